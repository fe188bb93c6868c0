from tests.support.table import Case, T, table_test

CASES = [Case("split_with_sizes", T(2, 3), [1, 2], 1).using(dtypes=("float32",), variants=())]

test_against_pytorch = table_test(CASES)
