import numpy as np
import pytest

import lucid
from tests.support.table import Case, Data, T, table_test

WITHIN_ONE = T(2, 3, low=-0.9, high=0.9)

CASES = [
    *[Case(name, T(2, 3)) for name in ("sin", "cos", "sinh", "cosh", "deg2rad", "rad2deg")],
    *[Case(name, T(2, 3)) for name in ("atan", "arctan", "asinh", "arcsinh")],
    *[Case(name, WITHIN_ONE) for name in ("tan", "tanh", "asin", "arcsin", "acos", "arccos")],
    *[Case(name, WITHIN_ONE) for name in ("atanh", "arctanh", "sinc")],
    *[Case(name, T(2, 3, low=1.2)) for name in ("acosh", "arccosh")],
    *[Case(name, T(2, 3), T(3)) for name in ("atan2", "arctan2")],
    Case("atan2", Data([0]), Data([0])).using(dtypes=("float32",), grad=1),
    Case("tanh", Data([100, -100])).using(dtypes=("float32", "float64")),
    Case("sinc", T(6)).using(dtypes=("float32", "float64")),
]

test_table = table_test(CASES)


def test_sinc_has_its_curvature_at_zero(device):
    x = lucid.zeros((), requires_grad=True)
    (slope,) = lucid.autograd.grad(x.sinc(), x, create_graph=True)
    assert slope.item() == 0
    assert lucid.autograd.grad(slope, x)[0].item() == pytest.approx(-(np.pi**2) / 3)


@pytest.mark.parametrize(
    ("name", "cut", "across"),
    [("asin", 2, 1j), ("asin", -2, 1j), ("acos", 2, 1j), ("acosh", -2, 1j), ("asinh", 2j, 1)],
)
def test_the_gradient_on_a_branch_cut_belongs_to_the_side_of_the_value(name, cut, across, device):
    z = lucid.tensor([complex(cut), cut + 1e-6 * across], requires_grad=True)
    getattr(z, name)().backward(lucid.ones_like(z))
    on, beside = z.grad.tolist()
    assert on == pytest.approx(beside, rel=1e-4)
