import itertools

import pytest
from hypothesis import given, settings, strategies as st

import lucid

FUNCTIONS = [
    *[lucid.add, lucid.sub, lucid.mul, lucid.maximum, lucid.minimum, lucid.fmax, lucid.fmin],
    *[lucid.floor_divide, lucid.remainder, lucid.fmod, lucid.bitwise_and],
    lambda a, b: lucid.div(a, b, rounding_mode="trunc"),
    lambda a, b: lucid.add(a, b, alpha=-3),
    lambda a, b: a.clamp(b, 7),
    lambda a, b: a + 200,
    *[lambda a, b, f=f: f(a) for f in (lucid.neg, lucid.abs, lucid.sign, lucid.relu, lucid.floor)],
]
INT8 = st.sampled_from([-128, -1, 1, 127]) | st.integers(-9, 9) | st.integers(-128, 127)


@settings(max_examples=150)
@given(st.lists(INT8, min_size=1, max_size=4), st.lists(INT8.filter(bool), min_size=1, max_size=4))
def test_a_declared_range_holds_every_element(firsts, seconds):
    pairs = zip(*itertools.product(firsts, seconds), strict=True)
    a, b = (lucid.tensor(each, dtype=lucid.int8) for each in pairs)
    for function in FUNCTIONS:
        result = function(a, b)
        low, high = result._storage.value.bounds or (-128, 127)
        assert all(low <= each <= high for each in result.tolist())


@pytest.mark.parametrize(
    "index",
    [
        lambda perm, unknown: perm + 1,
        lambda perm, unknown: 9 - 2 * perm,
        lambda perm, unknown: -perm // 2,
        lambda perm, unknown: unknown % 10,
        lambda perm, unknown: unknown.fmod(10),
        lambda perm, unknown: unknown & 7,
        lambda perm, unknown: unknown.clamp(0, 9),
        lambda perm, unknown: unknown.clamp(min=0).clamp(max=9),
    ],
)
def test_arithmetic_on_an_index_stays_lazy(index, evaluations):
    chosen = index(lucid.randperm(5), (lucid.randn(5) * 100).long())
    picked = lucid.arange(10)[chosen]
    assert not evaluations
    assert picked.tolist() == [each % 10 for each in chosen.tolist()]


def test_arithmetic_that_leaves_the_range_is_caught(device):
    with pytest.raises(IndexError, match="index 5"):
        lucid.arange(5)[lucid.randperm(5) + 1]
