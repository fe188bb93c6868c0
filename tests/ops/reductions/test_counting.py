from math import inf, nan

import numpy as np
import pytest

import lucid
from tests.support.table import (
    FLOATS,
    INTEGERS,
    WIDE_FLOATS,
    Case,
    Data,
    Fails,
    Index,
    T,
    table_test,
)

EVERYTHING = {"return_inverse": True, "return_counts": True}
BITS = Data(np.random.default_rng(0).integers(0, 2, (40, 5)))
BINS = Index([3, 0, 3, 1])

CASES = [
    *[
        case.using(grad=0)
        for name in ("unique", "unique_consecutive")
        for case in (
            Case(name, T(3, 4)),
            Case(name, T(3, 4), **EVERYTHING),
            Case(name, BITS, return_counts=True),
            Case(name, BITS, dim=0, **EVERYTHING),
            Case(name, T(2, 9, 1, low=0, high=2), dim=-2, return_inverse=True),
            Case(name, T(0, 3), dim=0, **EVERYTHING).using(variants=()),
            Case(name, Data([1, 1, nan, nan]), return_counts=True).using(dtypes=FLOATS),
        )
    ],
    Case("bincount", T(20, low=0, high=6)).using(dtypes=INTEGERS),
    Case("bincount", BINS, minlength=7),
    Case("bincount", BINS, T(4)).using(
        dtypes=("float32",), variants=("strided",), peer_gap="aten::bincount"
    ),
    Case("histc", T(4, 10), 5).using(dtypes=WIDE_FLOATS, grad=0),
    Case("histc", T(40), 4, -1, 2).using(dtypes=WIDE_FLOATS, grad=0),
    Case("histc", Data([0, 1, 2, 4, nan, inf]), 4, 0, 4).using(dtypes=FLOATS, grad=0),
    Fails("bincount", Index([1, -1]), match="negative"),
    Fails("bincount", Index([2**40]), match="sizes go"),
    Fails("bincount", T(3), error=TypeError),
    Fails("bincount", BINS, T(3), match="weights"),
    Fails("histc", Data([1, inf]), match="finite"),
    Fails("histc", T(3), 4, 2, 1, match="min <= max"),
    Fails("histc", T(3), 0, match="bins"),
]

test_table = table_test(CASES)


def test_weights_add_up_accurately_and_have_a_gradient(device):
    weights = lucid.full((10**6,), 0.1, requires_grad=True)
    totals = lucid.bincount(lucid.arange(10**6) % 2, weights)
    assert totals.tolist() == pytest.approx([5e4, 5e4], rel=3e-6)
    totals.backward(lucid.tensor([2.0, 3.0]))
    assert weights.grad[:3].tolist() == [2, 3, 2]


def test_integer_weights_give_the_widest_float_of_the_device(device):
    totals = lucid.bincount(lucid.tensor([1, 1]), lucid.tensor([100, 100], dtype=lucid.int8))
    assert totals.tolist() == [0, 200]
    assert totals.dtype is (lucid.float64 if device == "cpu" else lucid.float32)


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("int8", -128, 127),
        ("uint8", 0, 255),
        ("int32", -20_000, 10_000),
        ("int64", 7, 7),
        ("int64", -(2**63), -(2**63) + 99),
        ("int64", 2**63 - 99, 2**63 - 1),
        ("int64", -(2**63), 2**63 - 1),
    ],
)
def test_unique_of_many_integers(device, dtype, low, high):
    data = np.random.default_rng(0).integers(low, high, (100, 90), dtype, endpoint=True)
    found = lucid.tensor(data).T.unique(**EVERYTHING)
    for mine, theirs in zip(found, np.unique(data.T, **EVERYTHING), strict=True):
        np.testing.assert_array_equal(mine.cpu().numpy(), theirs, strict=True)
    assert lucid.tensor(data).unique().equal(found[0])
