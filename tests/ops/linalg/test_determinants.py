import math

import numpy as np
import pytest

import lucid
from tests.ops.linalg.samples import Regular, case
from tests.support.table import Data, Fails, T, table_test

CASES = [
    *[
        case(op, matrices)
        for op in ("linalg.det", "linalg.slogdet")
        for matrices in (Regular(1, 1), Regular(3, 2, 2), Regular(2, 5, 5), T(2, 0, 0))
    ],
    case("linalg.det", Data([[1, 2], [2, 4]])).using(grad=0),
    case("linalg.slogdet", Data([[[1, 2], [2, 4]], [[0, 1], [1, 0]]])).using(grad=0),
    Fails("linalg.det", T(2, 3), match="square"),
]

test_table = table_test(CASES)


@pytest.mark.parametrize("size", [2, 3, 4])
@pytest.mark.parametrize("scale", [1e-30, 1e-20, 1e15, 1e30])
@pytest.mark.parametrize("name", ["float32", "complex64"])
def test_slogdet_of_a_determinant_out_of_range(size, scale, name, device):
    sign, magnitude = lucid.linalg.slogdet(lucid.eye(size, dtype=name) * scale)
    assert (sign.item(), magnitude.item()) == (1, pytest.approx(size * math.log(scale)))


@pytest.mark.parametrize(("name", "big"), [("float32", 1e30), ("float64", 1e200)])
def test_det_survives_partial_products_out_of_range(name, big):
    for pivots in ([big, big, 1 / big, -1 / big], [1 / big, -1 / big, big, big]):
        assert lucid.tensor(np.diag(pivots), dtype=name).det().item() == pytest.approx(-1)


@pytest.mark.parametrize("rank", [0, 1, 2, 3])
def test_two_derivatives_of_det_at_any_rank(rank, device):
    rng = np.random.default_rng(0)
    data = rng.integers(-2, 3, (3, rank)) @ rng.integers(-2, 3, (rank, 3))
    A, direction = lucid.tensor(data).float().requires_grad_(), lucid.randn(3, 3)

    def derivatives(determinant):
        (first,) = lucid.autograd.grad(determinant, A, create_graph=True)
        return [
            each.detach().numpy() for each in (first, *lucid.autograd.grad(first, A, direction))
        ]

    triple_product = A[0] @ lucid.linalg.cross(A[1], A[2])
    np.testing.assert_allclose(derivatives(A.det()), derivatives(triple_product), atol=1e-4)


def test_a_third_derivative_of_det_raises(device):
    result = (A := lucid.randn(3, 3, requires_grad=True)).det()
    for _ in range(2):
        result = lucid.autograd.grad(result, A, create_graph=True)[0].square().sum()
    with pytest.raises(RuntimeError, match="slogdet"):
        result.backward()
