import numpy as np
import pytest

import lucid
from tests.ops.linalg.samples import LAPACK, Definite, Regular, case
from tests.support.table import Data, Fails, T, table_test

ERROR = lucid.linalg.LinAlgError
SINGULAR = Data([[1, 2], [2, 4]])

CASES = [
    case("linalg.solve", Regular(4, 4), T(4, 2)),
    case("linalg.solve", Regular(2, 3, 3), T(3)),
    case("linalg.solve", Regular(2, 3, 3), T(2, 3)),
    case("linalg.solve", Regular(2, 1, 3, 3), T(4, 3, 2)),
    case("linalg.solve", Regular(3, 3), T(2, 2, 3), left=False),
    case("linalg.solve", T(0, 0), T(0, 2)),
    case("linalg.solve", Data([[0, 1], [1, 0]]), T(2, 1)),
    case("linalg.solve_triangular", Definite(2, 3, 3), T(3, 2), upper=True),
    case("linalg.solve_triangular", T(3, 3, low=1), T(2, 2, 3), upper=False, left=False),
    case("linalg.solve_triangular", Regular(3, 3), T(3, 2), upper=False, unitriangular=True),
    case("linalg.inv", Regular(2, 4, 4)),
    case("linalg.inv", Regular(1, 1)),
    case("linalg.inv", T(2, 0, 0)),
    case("linalg.cholesky", Definite(2, 4, 4)),
    case("linalg.cholesky", Definite(3, 3), upper=True),
    case("linalg.cholesky", Data([[4, 100], [1, 4]])),
    case("linalg.cholesky", T(0, 0)),
    Fails("linalg.inv", SINGULAR, error=ERROR, match="pivot 2 is zero").using(dtypes=LAPACK[::2]),
    Fails("linalg.inv", Data([np.eye(2), np.ones((2, 2))]), error=ERROR, match=r"matrix \[1\]"),
    Fails("linalg.inv", T(2, 3), match="square"),
    Fails("linalg.inv", T(2, 2), error=TypeError).using(dtypes=["int64", "float16"]),
    Fails("linalg.solve", SINGULAR, T(2), error=ERROR, match="singular"),
    Fails("linalg.solve", T(2, 2), T(3), match="2 rows"),
    Fails("linalg.solve", T(2, 2), T(2, dtype="float16"), error=TypeError),
    Fails("linalg.solve_triangular", Data([[1, 1], [1, 0]]), T(2, 1), upper=True, error=ERROR),
    *[
        Fails("linalg.cholesky", Data(matrix), error=ERROR, match=f"order {order}").using(
            dtypes=LAPACK[::2]
        )
        for matrix, order in [([[-1, 0], [0, 1]], 1), ([[1, 2], [2, 1]], 2), ([[1, 1], [1, 1]], 2)]
    ],
]

test_table = table_test(CASES)


@pytest.mark.parametrize(("name", "size"), [("float32", 6), ("float64", 11)])
def test_an_ill_conditioned_system_leaves_a_small_residual(name, size):
    hilbert = (1 / (np.arange(size)[:, None] + np.arange(size) + 1)).astype(name)
    b = hilbert.sum(1)
    x = lucid.linalg.solve(lucid.tensor(hilbert), lucid.tensor(b)).numpy()
    assert np.abs(hilbert.astype(float) @ x - b).max() < 10 * np.finfo(name).eps


def test_the_unread_triangle_may_hold_anything(device):
    A = lucid.tensor([[4.0, float("nan")], [2.0, 2.0]])
    assert lucid.linalg.cholesky(A).tolist() == [[2, 0], [1, 1]]
    assert lucid.linalg.solve_triangular(A, A[:, :1], upper=False).tolist() == [[1], [0]]
