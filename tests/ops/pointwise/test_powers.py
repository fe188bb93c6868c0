import math

import pytest

import lucid
from tests.support.table import FLOATS, Case, Data, Fails, T, table_test

POSITIVE = T(2, 3, low=0.5)

CASES = [
    *[Case(name, POSITIVE) for name in ("sqrt", "rsqrt", "reciprocal")],
    Case("square", T(2, 3)),
    Case("pow", POSITIVE, T(3)),
    *[Case("pow", POSITIVE, n) for n in (0, 1, 2, 2.0, 3, 4, 0.5, -0.5, -1, -2.0, 1.7, True)],
    *[Case("pow", n, T(4)) for n in (2, 0.5)],
    *[Case("pow", Data([0, -1, 2]), n).using(dtypes=("float32",)) for n in (0, 1, 2, 4)],
    Case("pow", Data([1, -1, -1, 2, 0]), Data([-1, -1, -2, -1, 0])).using(dtypes=("int64", "int8")),
    Case("pow", POSITIVE, 1 + 1j).using(dtypes=("complex64", "float32")),
    Case("hypot", T(2, 3), T(3)).using(dtypes=FLOATS),
    Fails("pow", T(2), -1, match="negative power").using(dtypes=("int64",)),
]

test_table = table_test(CASES)


@pytest.mark.parametrize(
    ("function", "first", "second"),
    [
        (lambda x: x**0, 0, 0),
        (lambda x: (x ** lucid.arange(3)).sum(), 1, 2),
        (lambda x: 0**x, 0, 0),
    ],
)
def test_derivatives_at_zero(function, first, second, device):
    x = lucid.zeros((), requires_grad=True)
    (slope,) = lucid.autograd.grad(function(x), x, create_graph=True)
    assert slope.item() == first
    assert lucid.autograd.grad(slope, x)[0].item() == second


def test_integer_powers_are_exact(device):
    assert (lucid.tensor([3, -3]) ** 39).tolist() == [3**39, -(3**39)]


@pytest.mark.parametrize("scale", [1, 2.0**100, 2.0**-100])
def test_hypot_neither_overflows_nor_vanishes(scale, device):
    assert lucid.hypot(lucid.tensor(5.0 * scale), lucid.tensor(12.0 * scale)).item() == 13 * scale


def test_hypot_has_no_slope_at_the_origin(device):
    x = lucid.zeros((), requires_grad=True)
    lucid.hypot(x, x).backward()
    assert x.grad.item() == 0
    assert lucid.hypot(x - math.inf, x + math.nan).item() == math.inf
