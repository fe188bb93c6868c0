import numpy as np
import pytest

import lucid
from tests.ops.linalg.samples import Regular, adjoint, case
from tests.support.table import Data, Fails, T, table_test

SHAPES = [(2, 3, 3), (5, 3), (2, 4), (1, 1)]


def svd_invariants(xp, A, **options):
    U, S, Vh = xp.linalg.svd(A, **options)
    rank = S.shape[-1]
    return U.shape[-1], Vh.shape[-2], S, U[..., :rank] @ (S.unsqueeze(-1) ** 2 * Vh[..., :rank, :])


CASES = [
    *[case("linalg.qr", Regular(*shape)) for shape in SHAPES],
    case("linalg.qr", Regular(2, 4, 2), "complete").using(grad=0),
    case("linalg.qr", Regular(2, 4), "complete").using(peer_gap="nrows > ncols"),
    case("linalg.qr", Regular(4, 2), "r").using(grad=0),
    case("linalg.qr", Data([[0, 1], [0, 2], [0, 2]])).using(grad=0),
    *[
        case("linalg.svd", Regular(*shape), full_matrices=full).using(call=svd_invariants)
        for shape in [*SHAPES, (2, 140, 2), (2, 140)]
        for full in (False, True)
    ],
    *[case("linalg.svdvals", Regular(*shape)) for shape in SHAPES],
    case("linalg.svdvals", Regular(2, 4, 3)).using(grad=0),
    case("linalg.svdvals", Data(np.eye(3))).using(
        call=lambda xp, A: xp.linalg.svdvals(A).sum(), grad=1
    ),
    Fails("linalg.qr", T(2, 2), "thin", match="mode"),
    Fails("linalg.svd", T(3), match="matrix"),
    Fails("linalg.svd", T(2, 2), driver="gesvd", match="CUDA"),
]

test_table = table_test(CASES)


def test_a_tall_matrix_needs_no_square_factor(device):
    A = lucid.rand(300_000, 2)
    U, S, Vh = lucid.linalg.svd(A, full_matrices=False)
    np.testing.assert_allclose(((U * S) @ Vh).numpy(), A.numpy(), atol=1e-6)
    with pytest.raises(MemoryError):
        lucid.linalg.svd(lucid.ones(3_000_000, 1))


def test_full_factors_are_unitary(device):
    U, _, Vh = lucid.linalg.svd(lucid.randn(5, 2, dtype=lucid.complex64))
    for factor in (U, Vh):
        np.testing.assert_allclose(
            (factor @ adjoint(factor)).numpy(), np.eye(len(factor)), atol=1e-5
        )


def test_gradients_that_are_not_defined_raise(device):
    A = lucid.randn(4, 2, dtype=lucid.complex64, requires_grad=True)
    with pytest.raises(RuntimeError, match="reduced"):
        lucid.linalg.qr(A, "complete").Q.real.sum().backward()
    with pytest.raises(RuntimeError, match="phase"):
        lucid.linalg.svd(A).U.imag.sum().backward()
