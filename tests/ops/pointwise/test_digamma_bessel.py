import math

import numpy as np
import pytest

import lucid
from tests.support.peers import peer
from tests.support.table import Case, T, table_test

FEW = {"dtypes": ("float32", "float64"), "variants": ()}

CASES = [
    Case("digamma", T(4, low=0.1, high=9)).using(**FEW, tolerance=10),
    Case("i0", T(4, low=-12, high=12)).using(**FEW),
]

test_against_pytorch = table_test(CASES)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 3e-6), ("float64", 1e-13)])
@pytest.mark.parametrize("name", ["digamma", "i0"])
def test_the_whole_range(name, dtype, tolerance):
    torch = peer("torch")
    edges = [0.0, -0.0, -3, 1e-20, 9, 20, math.nan] + [1e30, math.inf] * (name == "digamma")
    points = np.array([*np.linspace(-80, 80, 300), *edges], dtype)
    expected = getattr(torch, name)(torch.tensor(points).double())
    got = getattr(lucid, name)(lucid.tensor(points))
    np.testing.assert_allclose(got.numpy(), expected.numpy(), tolerance, tolerance)
