from math import inf, nan

import numpy as np
import pytest

import lucid
from tests.support.peers import peer
from tests.support.table import FLOATS, WIDE_FLOATS, Case, Data, Fails, T, table_test

SPECIAL = Data([0.0, nan, -0.0, inf, -nan, 1, -inf, 0.0, -0.0])
DISTINCT = Data(np.random.default_rng(0).permutation(120).reshape(60, 2))
LONG_SPECIAL = Data([*range(20), nan, -inf, inf, *range(20, 40)])
NUMBERS = (*FLOATS, "int64", "uint8")


def top_values(xp, *args):
    return xp.topk(*args).values


CASES = [
    *[
        case
        for name in ("sort", "argsort")
        for descending in (False, True)
        for options in [{"descending": descending, "stable": True}]
        for case in (
            Case(name, T(3, 40), **options),
            Case(name, T(3, 4, 2), dim=-2, **options),
            Case(name, SPECIAL, **options).using(dtypes=FLOATS),
            Case(name, Data([0, -128, 127, -128]), **options).using(dtypes=("int8",)),
            Case(name, Data([0, -(2**63), 2**63 - 1]), **options).using(dtypes=("int64",)),
        )
    ],
    Case("msort", T(4, 3)).using(grad=0),
    *[
        case
        for largest in (True, False)
        for case in (
            Case("topk", T(3, 5), 1, -1, largest).using(dtypes=WIDE_FLOATS),
            Case("topk", Data([1, 9, 3, 7, 5, 8, 2, 6]), 4, 0, largest).using(dtypes=NUMBERS),
            Case("topk", DISTINCT, 5, 0, largest).using(dtypes=NUMBERS),
            Case("topk", LONG_SPECIAL, 3, 0, largest).using(dtypes=FLOATS),
            Case("topk", T(2, 50), 9, 1, largest).using(dtypes=NUMBERS, call=top_values, grad=0),
        )
    ],
    Case("topk", DISTINCT, 0, 0).using(dtypes=NUMBERS),
    Case("kthvalue", T(3, 5), 1).using(dtypes=WIDE_FLOATS),
    Case("kthvalue", DISTINCT, 17, 0, True).using(dtypes=NUMBERS),
    Case("kthvalue", LONG_SPECIAL, 43).using(dtypes=FLOATS),
    Case("mode", Data([[1, 2, 2, 1, 0], [3, 0, 3, 3, 0], [4, 3, 2, 1, 5]])),
    Case("mode", T(5, 3), 0, True),
    Fails("topk", T(3), 4, match="from 0 to 3"),
    Fails("kthvalue", T(3), 0, match="from 1 to 3"),
    Fails("sort", T(3, dtype="complex64"), error=TypeError, match="no order"),
]

test_table = table_test(CASES)


def test_unsigned_values_sort_by_magnitude(device):
    values = lucid.tensor(np.array([1, 2**64 - 1, 0, 2**63], np.uint64))
    assert values.argsort(descending=True).tolist() == [1, 3, 0, 2]


def test_positions_are_signed(device):
    assert (lucid.tensor([2, 1]).argsort() - 1).tolist() == [0, -1]


@pytest.mark.parametrize("k", [1, 20, 50, 95, 100])
def test_kthvalue_agrees_with_the_stable_sort_at_ties(k, device):
    x = lucid.randint(0, 4, (3, 100)).float()
    x[:, ::9] = nan
    assert x.kthvalue(k).indices.tolist() == x.argsort()[:, k - 1].tolist()


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "bool"])
@pytest.mark.parametrize("length", [4096, 5003])
def test_long_lanes_with_ties_and_special_values(dtype, length):
    torch, rng = peer("torch"), np.random.default_rng(length)
    data = (rng.normal(size=(length, 3)) * 50).round(1)
    data[-1], data[::400, 1] = 999, 500
    if "float" in dtype:
        data[rng.choice(length, 27, replace=False), 2] = np.tile(SPECIAL.data, 3)
    mine, theirs = (xp.tensor(data.astype(dtype)) for xp in (lucid, torch))
    for descending in (False, True):
        expected = theirs.sort(dim=0, descending=descending, stable=True)
        assert mine.argsort(0, descending).tolist() == expected.indices.tolist()
        for k in (1, 20):
            values, indices = mine.topk(k, 0, descending)
            np.testing.assert_array_equal(values.numpy(), expected.values[:k])
            assert all(len(set(column)) == k for column in indices.T.tolist())


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("k", [1, 3])
def test_topk_of_many_short_lanes_that_are_mostly_nan(k, largest):
    rng = np.random.default_rng(k)
    data = rng.choice([nan, inf, -inf, 1, 2], (200, 67), p=[0.95, 0.02, 0.01, 0.01, 0.01])
    data[::2] = np.where(rng.random((100, 67)) < 0.02, nan, rng.normal(size=(100, 67)))
    expected = np.sort(data)[:, ::-1] if largest else np.sort(data)
    values, indices = lucid.tensor(data).topk(k, largest=largest)
    np.testing.assert_array_equal(values.numpy(), expected[:, :k])
    assert all(len(set(lane)) == k for lane in indices.tolist())
