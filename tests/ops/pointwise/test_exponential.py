import math
import sys

import numpy as np
import pytest

import lucid
from tests.support.metal_rules import HAS_GPU
from tests.support.table import FLOATS, REALS, Case, Data, T, table_test

CASES = [
    *[Case(name, T(2, 3)) for name in ("exp", "exp2", "expm1", "sigmoid")],
    *[Case(name, T(2, 3, low=0.3)) for name in ("log", "log2", "log10", "log1p")],
    Case("logit", T(2, 3, low=0.1, high=0.9)).using(dtypes=REALS),
    *[Case("logit", T(8, low=-1, high=2), eps).using(dtypes=REALS) for eps in (0.2, 0.7)],
    Case("logaddexp", T(2, 3), T(3)),
    Case("logaddexp", Data([1, 500, -500]), Data([1, 0, 0])).using(dtypes=("float32",), grad=1),
    Case("logaddexp2", T(2, 3), T(3)).using(dtypes=FLOATS),
    Case("xlogy", T(2, 3), T(3, low=1)),
    Case("xlogy", 2, T(3, low=1)),
]

test_table = table_test(CASES)


def test_tails_do_not_saturate_early(device):
    assert lucid.tensor(-12.5).half().sigmoid().item() == pytest.approx(3.76e-6, rel=0.01)
    if device == "metal" and HAS_GPU and sys.platform != "darwin":
        pytest.skip("a GPU computes MLX's own exp, and only Metal's is known to have no early cut")
    assert lucid.tensor(88.5).exp().item() == pytest.approx(math.exp(88.5), rel=5e-6)


def test_float32_error_does_not_grow_with_the_argument():
    x = lucid.linspace(-85, 85, 1001)
    exact = np.exp(x.numpy().astype(np.float64))
    np.testing.assert_allclose(x.exp().numpy(), exact, rtol=4e-7)
    np.testing.assert_allclose(x.sigmoid().numpy(), exact / (1 + exact), rtol=4e-7)


def test_exp_reaches_subnormal_numbers():
    x = lucid.tensor(-88.0, device="cpu")
    assert x.exp().item() == pytest.approx(math.exp(-88), rel=5e-6, abs=0)


def test_complex_expm1_is_accurate_near_zero(device):
    assert lucid.tensor(1e-9 + 2e-9j).expm1().item() == pytest.approx(1e-9 + 2e-9j, rel=1e-6, abs=0)


def test_zero_times_the_log_of_zero_has_no_gradient(device):
    x, y = lucid.zeros(2, requires_grad=True), lucid.zeros(2, requires_grad=True)
    lucid.xlogy(x, y).sum().backward()
    assert x.grad.tolist() == y.grad.tolist() == [0, 0]
