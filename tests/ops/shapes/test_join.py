from tests.support.table import Case, Fails, T, table_test

CASES = [
    Case("cat", [T(2, 3), T(1, 3), T(4, 3)]),
    Case("cat", (T(2, 3), T(2, 1, dtype="int8")), dim=-1),
    Case("cat", [T(0), T(2, 3)], 1),
    Case("cat", [T(0), T(0)]),
    Case("cat", [T(2, 3), T(2, 1)], axis=1),
    Case("stack", [T(2, 3), T(2, 3)], -1),
    Case("stack", [T(2), T(2, dtype="float32")]),
    Case("hstack", [T(2, 3), T(2, 1)]),
    Case("hstack", [T(2), T()]),
    Case("vstack", [T(3), T(2, 3)]),
    Case("dstack", [T(3), T(1, 3)]),
    Case("column_stack", [T(3), T(3, 2)]),
    Case("atleast_1d", T()),
    Case("atleast_2d", T(3), T(2, 2, 2)),
    Case("atleast_3d", [T(3), T(2, 3)]),
    Fails("cat", [], match="at least one"),
    Fails("cat", [T(2, 3), T(2, 4)], match=r"\(2, 3\) and \(2, 4\)"),
    Fails("cat", [T(2), [1.0]], error=TypeError, match="entry 1"),
    Fails("cat", T(2, 2), error=TypeError),
    Fails("atleast_1d", "a", error=TypeError),
    Fails("stack", [T(2), T(3)]),
]

test_table = table_test(CASES)
