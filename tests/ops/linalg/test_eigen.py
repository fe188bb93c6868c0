import numpy as np
import pytest

import lucid
from tests.ops.linalg.samples import Definite, Regular, adjoint, case
from tests.support.table import Data, Fails, T, table_test

SINGLE = ("float32", "complex64")


def eigh_invariants(xp, *args):
    result = xp.linalg.eigh(*args)
    V = result.eigenvectors
    return result.eigenvalues, (V * result.eigenvalues.unsqueeze(-2) ** 2) @ adjoint(V)


def eig_invariants(xp, A):
    values, V = xp.linalg.eig(A)
    return (values**3).sum(-1), (V * values.unsqueeze(-2)) @ adjoint(V)


CASES = [
    case("linalg.eigh", Definite(2, 4, 4)).using(call=eigh_invariants),
    case("linalg.eigh", Regular(3, 3), "U").using(call=eigh_invariants),
    case("linalg.eigh", T(2, 0, 0)),
    case("linalg.eigvalsh", Definite(2, 3, 3)),
    case("linalg.eigvalsh", Regular(3, 3), UPLO="U").using(grad=0),
    case("linalg.eigvalsh", Data(np.eye(3))).using(
        call=lambda xp, A: xp.linalg.eigvalsh(A).sum(), grad=1
    ),
    case("linalg.eig", Regular(2, 4, 4)).using(call=eig_invariants, dtypes=SINGLE, tolerance=10),
    case("linalg.eig", T(0, 0)).using(dtypes=SINGLE),
    *[
        case("linalg.eigvals", Regular(2, 3, 3)).using(
            call=lambda xp, A: (xp.linalg.eigvals(A) ** 2).sum(-1), grad=order, dtypes=SINGLE
        )
        for order in (0, 2)
    ],
    Fails("linalg.eigh", T(2, 2), "X", match="UPLO"),
    Fails("linalg.eigvalsh", T(2, 3), match="square"),
]

test_table = table_test(CASES)


def test_float64_is_not_quietly_narrowed():
    with pytest.raises(TypeError, match="complex128"):
        lucid.linalg.eigvals(lucid.eye(2, dtype=lucid.float64))


@pytest.mark.parametrize("size", [1, 2, 9])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_complex_eigenvectors_solve_their_equation(size, scale, device):
    A = lucid.complex(lucid.randn(3, size, size), lucid.randn(3, size, size))
    values, V = lucid.linalg.eig(A * scale)
    lucid.testing.assert_close(A @ V, V * (values * (1 / scale))[:, None], rtol=1e-4, atol=1e-4)
