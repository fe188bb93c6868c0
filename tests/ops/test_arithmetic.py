from tests.support.table import Case, T, table_test

CASES = [
    Case("add", T(2, 3), T(3)),
    Case("sub", T(2, 3), T(3)),
    Case("mul", T(2, 3), T(2, 1)),
    Case("div", T(2, 3), T(2, 1, low=1)),
    Case("neg", T(2, 3)),
]

test_table = table_test(CASES)
