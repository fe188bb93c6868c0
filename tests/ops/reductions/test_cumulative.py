import math
from math import inf, nan

import numpy as np
import pytest

import lucid
from tests.support.table import FLOATS, WIDE_FLOATS, Case, Data, DType, Fails, T, table_test

ZEROS = Data([[2, 0, 3, 1, 2], [0, 2, 0, 3, 1], [0, 0, 0, 2, 2], [1, 2, 3, 2, 0]])
SPECIAL = [[-inf, -inf, 1, 2], [1, inf, 2, -inf], [1, nan, 2, nan], [inf, inf, 0, 1]]

CASES = [
    *[
        case
        for name in ("cumsum", "cumprod", "logcumsumexp", "cummax", "cummin")
        for case in (
            Case(name, T(2, 5, 3, low=-1.5, high=1.5), 1),
            Case(name, T(3, 1), -1),
            Case(name, ZEROS, 1),
            Case(name, T(300, 2, low=0.9, high=1.1), 0).using(dtypes=WIDE_FLOATS),
            Case(name, Data(SPECIAL), 1).using(dtypes=FLOATS, grad=0),
            Case(name, Data(np.repeat(SPECIAL, 70, 1)), 1).using(dtypes=("float32",), grad=0),
        )
    ],
    Case("cumsum", T(2, 300), 1).using(dtypes=("complex64", "int8", "bool")),
    Case("cumsum", T(2, 3), 0, dtype=DType("float32")).using(dtypes=("float32", "float16", "bool")),
    Case("cumsum", Data([100, 100]), 0).using(dtypes=("int8",)),
    Case("cumprod", Data([100, 100]), 0).using(dtypes=("int8",)),
    Case("logcumsumexp", Data([-1e3, 0, 1e3, 999]), 0).using(dtypes=("float64",), grad=1),
    Case("diff", T(3, 4)),
    Case("diff", T(4, 3), 2, 0),
    Case("diff", T(2, 3), 5),
    Case("diff", T(2, 3), 0, prepend=T(2, 1)),
    Case("diff", T(2, 3), 2, prepend=T(2, 1), append=T(2, 2)).using(variants=("strided",)),
    Fails("diff", T(3), -1, match="negative"),
    Fails("cumsum", T(3), 1, error=IndexError),
]

test_table = table_test(CASES)


@pytest.mark.parametrize("dim", [0, 1])
def test_long_running_sums_round_once(dim, device):
    tenths = lucid.full((10**6, 2), 0.1).movedim(0, dim).requires_grad_()
    exact = tenths.numpy(force=True).astype(np.float64).cumsum(dim)
    sums = tenths.cumsum(dim)
    sums.backward(tenths.detach())
    np.testing.assert_allclose(sums.numpy(force=True), exact, rtol=1e-7)
    np.testing.assert_allclose(tenths.grad.numpy(), np.flip(exact, dim), rtol=1e-7)


def test_a_distribution_function_stays_level_across_zeros(device):
    weights = lucid.rand(10**5) * (lucid.rand(10**5) < 0.1)
    steps = weights.cumsum(0).diff().numpy()
    assert steps.min() >= 0
    assert not steps[weights.numpy()[1:] == 0].any()


def test_long_running_products_do_not_drift(device):
    factors = np.full(10**6, 1 + 2**-23, np.float32)
    exact = factors.astype(np.float64).cumprod()
    np.testing.assert_allclose(lucid.tensor(factors).cumprod(0).numpy(), exact, rtol=1e-6)


def test_long_logcumsumexp(device):
    x, counts = lucid.zeros(10**5, requires_grad=True), np.arange(1, 10**5 + 1)
    logs = x.logcumsumexp(0)
    logs.sum().backward()
    np.testing.assert_allclose(logs.numpy(force=True), np.log(counts), rtol=1e-6)
    np.testing.assert_allclose(x.grad.numpy(), (1 / counts)[::-1].cumsum()[::-1], rtol=2e-5)


@pytest.mark.parametrize("dtype", [lucid.float16, lucid.bfloat16])
def test_half_precision_scans_do_not_stall(dtype, device):
    ones = lucid.ones(5000, dtype=dtype)
    assert ones.cumsum(0)[-1].item() == pytest.approx(5000, rel=4e-3)
    assert ones.logcumsumexp(0)[-1].item() == pytest.approx(1 + math.log(5000), rel=4e-3)


def test_the_logcumsumexp_gradient_ignores_a_large_offset(device):
    x = lucid.tensor([-inf, 1e6, 1e6, 1e6], requires_grad=True)
    x.logcumsumexp(0)[1:].sum().backward()
    assert x.grad[1:].tolist() == pytest.approx([11 / 6, 5 / 6, 1 / 3], rel=1e-6)


def test_second_derivative_of_cumprod_at_zero(device):
    x = lucid.tensor([2.0, 0.0], requires_grad=True)
    (grad,) = lucid.autograd.grad(x.cumprod(0).sum(), x, create_graph=True)
    rows = [lucid.autograd.grad(each, x, retain_graph=True)[0].tolist() for each in grad]
    assert rows == [[0, 1], [1, 0]]
