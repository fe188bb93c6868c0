import math
from statistics import NormalDist

import numpy as np
import pytest

import lucid
from tests.support.table import WIDE_FLOATS, Case, T, table_test

CASES = [
    Case("erf", T(2, 3)),
    Case("erfc", T(2, 3)),
    Case("erfinv", T(2, 3, low=-0.95, high=0.95)),
    Case("lgamma", T(12, low=0.1, high=14)).using(grad=1),
    # PyTorch's second derivative has about eight digits.
    Case("lgamma", T(12, low=-9, high=14)).using(dtypes=WIDE_FLOATS[:1]),
]

test_table = table_test(CASES)


def erfinv(y):
    if y > 0.5:
        return -NormalDist().inv_cdf((1 - y) / 2) / math.sqrt(2)
    x = y
    for _ in range(8):
        x -= (math.erf(x) - y) * math.sqrt(math.pi) / 2 * math.exp(x * x)
    return x


SMALL = np.logspace(-30, 0, 200, endpoint=False)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 4e-6), ("float64", 1e-14)])
@pytest.mark.parametrize(
    ("name", "exact", "points"),
    [
        ("erf", math.erf, [*SMALL, *np.linspace(-6, 6, 400)]),
        ("erfc", math.erfc, [*SMALL, *np.linspace(-6, 27, 2000)]),
        ("erfinv", erfinv, [*SMALL, *np.linspace(0.01, 0.99, 99), *(1 - SMALL[95:])]),
        ("lgamma", math.lgamma, [*SMALL, *-SMALL, *np.linspace(2.6, 20, 200), *(2 + 1 / SMALL)]),
        ("expm1", math.expm1, [*SMALL, *-SMALL]),
        ("log1p", math.log1p, [*SMALL, *-SMALL]),
        ("exp", math.exp, np.linspace(-87, 88.7, 500)),
        ("sin", math.sin, [*SMALL, *(1 / SMALL)]),
    ],
)
def test_relative_accuracy(name, exact, points, dtype, tolerance):
    x = np.array(points, dtype)
    x = x[x < 1] if name == "erfinv" else x
    got = getattr(lucid, name)(lucid.tensor(x, device="cpu")).numpy()
    expected = [exact(each) for each in x.tolist()]
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=np.finfo(dtype).tiny)


@pytest.mark.parametrize(("zero", "slope"), [(1, -np.euler_gamma), (2, 1 - np.euler_gamma)])
def test_lgamma_is_accurate_beside_its_zeros(zero, slope, device):
    got = lucid.tensor([zero, zero + 2.0**-20]).lgamma().tolist()
    assert got == pytest.approx([0, slope * 2.0**-20], rel=1e-5, abs=0)
