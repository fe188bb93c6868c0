"""An operand that a batch shares costs its own size once, in derivatives of any order."""

import numpy as np
import pytest

import lucid
from tests.support.table import Case, T

SHAPES = [
    ((12, 10), (9, 10, 1)),
    ((9, 1, 10), (1, 10, 12)),
    ((2, 1, 12, 10), (2, 9, 10, 2)),
    ((7, 2, 1, 1, 20), (2, 8, 20, 2)),
]


@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_values_and_derivatives_are_pytorchs(left, right, device):
    operands = T(*left, low=-1, high=1), T(*right, low=-1, high=1)
    Case("matmul", *operands).using(dtypes=("float32", "complex64", "int8")).check(device)


@pytest.mark.parametrize(
    "product",
    [
        lambda w, x: w @ x[:, :, None],
        lambda w, x: x[:, None] @ w[None],
        lambda w, x: w.reshape(2, 1, 128, 256) @ x[:, :, None],
        lambda w, x: lucid.einsum("bij,bj->bi", w[None], x),
    ],
)
def test_no_gradient_is_built_for_each_sample(product, device):
    w, x = (lucid.ones(256, 256, requires_grad=True).eval() for _ in range(2))
    start = lucid.get_active_memory()
    lucid.reset_peak_memory()
    first = lucid.autograd.grad(product(w, x).sum(), [w, x], create_graph=True)
    (second,) = lucid.autograd.grad(first[1].sum(), w)
    np.testing.assert_array_equal([first[0].detach().numpy(), second.numpy()], 256)
    assert lucid.get_peak_memory() - start < 2**23  # one for each sample would be 2**26


@pytest.mark.parametrize("dtype", [lucid.int8, lucid.int32])
def test_tensordot_keeps_its_dtype_where_it_only_broadcasts(dtype, device):
    result = lucid.tensordot(lucid.ones(1, dtype=dtype), lucid.ones(3, 2, dtype=dtype), 1)
    assert (result.dtype, result.tolist()) == (dtype, [3, 3])
