import math

import numpy as np

import lucid
from tests.support.table import FLOATS, INTEGERS, Case, Data, Fails, T, table_test

NUMBERS = (*FLOATS, *INTEGERS)
TIES = Data([0, 1, math.nan, 2, math.nan]), Data([0, math.nan, 1, 3, math.nan])
NOT_FINITE = Data([1, math.nan, math.inf, -math.inf])
PAIRWISE = ("maximum", "minimum", "fmax", "fmin", "clamp_min", "clamp_max")

CASES = [
    *[Case(name, T(2, 3), T(3)) for name in PAIRWISE],
    *[Case(name, *TIES).using(dtypes=("float32",)) for name in PAIRWISE],
    *[Case(name, T(4, 3), T(3), T(4, 1)) for name in ("clamp", "clip")],
    Case("clamp", Data([0, 1, 2, 3]), 1, 2).using(dtypes=NUMBERS),
    Case("clamp", T(6), 2, 1).using(dtypes=NUMBERS),
    Case("clamp", T(6), min=0.5),
    Case("clamp", T(6), max=0.5),
    Case("relu", T(2, 3)),
    Case("relu", Data([0, math.nan, -1])).using(dtypes=FLOATS),
    Case("nan_to_num", T(3)).using(grad=0),
    Case("nan_to_num", NOT_FINITE).using(dtypes=FLOATS),
    Case("nan_to_num", NOT_FINITE).using(dtypes=("complex64",), grad=0),
    Case("nan_to_num", NOT_FINITE, 0.1, 2, -3).using(dtypes=FLOATS),
    Fails("clamp", T(2), match="neither"),
    Fails("clamp", T(2), 300, match="does not fit").using(dtypes=("uint8",)),
    Fails("clamp", T(2), -5, -1, match="does not fit").using(dtypes=("uint8",)),
]

test_table = table_test(CASES)


def test_a_limit_beyond_the_dtype_has_no_effect(device):
    assert lucid.tensor([0, 200], dtype=lucid.uint8).clamp(-1, 300).tolist() == [0, 200]


def test_an_infinite_gradient_stops_at_a_limit(device):
    x = lucid.tensor([-1.0, 4.0], requires_grad=True)
    (x.relu().sqrt() + x.clamp(min=0).sqrt() + lucid.maximum(x, 0).sqrt()).sum().backward()
    np.testing.assert_array_equal(x.grad.numpy(), [0, 0.75])
