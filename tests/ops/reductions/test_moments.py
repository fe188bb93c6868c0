import numpy as np
import pytest

import lucid
from tests.support.table import WIDE_FLOATS, Case, Data, Fails, Index, T, table_test

WIDE = (*WIDE_FLOATS, "complex64")
IMPORTANCE = Data([0.5, 1, 2, 0.25, 1])

CASES = [
    *[
        case
        for name in ("var", "std", "var_mean", "std_mean")
        for case in (
            Case(name, T(3, 4)).using(variants=("strided", "empty last")),
            Case(name, T(3, 4), False),
            Case(name, T(3, 4), 0, False, True),
            Case(name, T(2, 3, 4), (0, 2), correction=0.5),
            Case(name, T(2, 300), 1, correction=0).using(dtypes=WIDE),
            Case(name, T(3, 2), 1, correction=3).using(grad=0),
        )
    ],
    Case("std", Data([[2, 2, 2], [1, 2, 4]]), 1).using(grad=1),
    Case("std", Data([0, 1000]), correction=0).using(dtypes=("float16",)),
    Case("cov", T(3, 5)).using(dtypes=(*WIDE, "int64"), variants=("strided", "empty first")),
    Case("cov", T(5), correction=0).using(dtypes=WIDE),
    *[
        Case("cov", T(2, 5), **weights).using(dtypes=WIDE_FLOATS, variants=("strided",))
        for weights in (
            {"fweights": Index([1, 2, 0, 3, 1])},
            {"aweights": IMPORTANCE},
            {"fweights": Index([1, 2, 0, 3, 1]), "aweights": IMPORTANCE, "correction": 2},
        )
    ],
    Case("corrcoef", T(3, 5)).using(dtypes=(*WIDE, "int64"), variants=("strided",)),
    Case("corrcoef", T(5)).using(dtypes=WIDE_FLOATS, variants=()),
    Fails("var", T(3, dtype="int32"), error=TypeError, match="float"),
    Fails("var", T(3), unbiased=True, correction=1, match="both"),
    Fails("cov", T(2, 2), fweights=Index([1, -1]), match="negative"),
    Fails("cov", T(2, 2), fweights=Index([0, 0]), match="sum to zero"),
    Fails("cov", T(2, 2), aweights=T(3), match="each of 2"),
]

test_table = table_test(CASES)


@pytest.mark.parametrize(
    ("shape", "dim"), [((10**7,), 0), ((10**6, 2), 0), ((1201, 1000), 1), ((999, 2, 999), (0, 2))]
)
def test_a_large_offset_does_not_spoil_the_spread(shape, dim, device):
    data = np.random.default_rng(0).standard_normal(shape, np.float32) + 1000
    exact = data.std(dim, dtype=np.float64, ddof=1)
    np.testing.assert_allclose(lucid.tensor(data).std(dim).numpy(), exact, rtol=1e-6)


def test_a_mean_that_float32_cannot_hold_does_not_spoil_the_spread(device):
    assert lucid.tensor([1e8, 1e8 + 8] * 1000).std(correction=0).item() == 4


@pytest.mark.parametrize("length", [7, 10**6 + 1])
def test_a_constant_has_no_spread_and_no_gradient(length, device):
    x = lucid.full((length,), 0.1, requires_grad=True)
    spread = x.std()
    spread.backward()
    assert spread.item() == 0
    assert not x.grad.numpy().any()


@pytest.mark.parametrize("scale", [1e-30, 1e-12, 1e16, 1e30])
def test_squares_neither_overflow_nor_vanish(scale, device):
    x = (lucid.tensor([1.0, 2.0, 3.0]) * scale).requires_grad_()
    spread = x.std()
    spread.backward()
    np.testing.assert_allclose(spread.item(), scale, rtol=1e-6)
    np.testing.assert_allclose(x.grad.numpy(), [-0.5, 0, 0.5], atol=1e-6)


def test_a_leading_outlier_leaves_the_other_gradients_accurate(device):
    data = np.random.default_rng(0).standard_normal(10**5, np.float32)
    data[0] = 1e6
    x = lucid.tensor(data, requires_grad=True)
    x.var(correction=0).backward()
    exact = 2 * (data - data.mean(dtype=np.float64)) / data.size
    np.testing.assert_allclose(x.grad.numpy(), exact, rtol=1e-5)


def test_a_constant_has_no_weighted_covariance(device):
    weights = lucid.linspace(0.1, 2, 200)
    assert abs(lucid.cov(lucid.full((200,), 1e6 / 7), aweights=weights).item()) < 1e-12
