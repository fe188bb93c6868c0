import lucid
from tests.ops.linalg.samples import Regular, case
from tests.support.table import Case, Fails, T, table_test

CASES = [
    Case("linalg.cross", T(2, 3), T(1, 3)).using(tolerance=4),
    Case("linalg.cross", T(3, 2), T(3, 2), dim=0).using(tolerance=4),
    Case("linalg.vecdot", T(2, 3), T(3)).using(tolerance=2),
    Case("linalg.vecdot", T(2, 3), T(2, 1), dim=0).using(tolerance=2),
    *[case("linalg.matrix_power", Regular(2, 3, 3), n) for n in (0, 1, 2, 5, -3)],
    Case("linalg.matrix_power", T(3, 3), 6).using(dtypes=["int64", "int8"]),
    case("linalg.multi_dot", [T(2, 3), T(3, 4)]),
    case("linalg.multi_dot", [T(2), T(2, 5), T(5, 3), T(3)]),
    case("linalg.multi_dot", [T(4, 2), T(2, 5), T(5, 1), T(1, 3)]),
    Case("linalg.diagonal", T(2, 3, 4), offset=1),
    Fails("linalg.cross", T(2), T(2), match="size 3"),
    Fails("linalg.matrix_power", T(2, 3), 2, match="square"),
    Fails("linalg.multi_dot", [T(2, 2)]),
    Fails("linalg.multi_dot", [T(2, 2), T(2), T(2, 2)]),
    Fails("linalg.multi_dot", [T(2, 2), T(3, 2)], match="chain"),
]

test_table = table_test(CASES)


def test_multi_dot_avoids_a_huge_intermediate(device):
    column = lucid.ones(10**6, 1)
    assert lucid.linalg.multi_dot([column, column.T, column])[0].item() == 10**6
