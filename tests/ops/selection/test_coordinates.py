from tests.support.table import Case, Fails, T, table_test

CASES = [
    Case("unravel_index", T(4, low=-9, high=30), (2, 3, 4)).using(
        dtypes=("int64", "int8"), variants=("0-d",)
    ),
    Fails("unravel_index", T(2), (2,), error=TypeError, match="integers"),
    Fails("unravel_index", T(2, dtype="int64"), (2, 0), match="positive"),
]

test_against_pytorch = table_test(CASES)
