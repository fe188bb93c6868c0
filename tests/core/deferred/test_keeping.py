"""Weights that come back are loaded, data is not, and no plan grows without end."""

import numpy as np
import pytest

import lucid
from lucid._core import is_deferred
from lucid._core.deferred import keeping
from lucid.nn import functional as F
from tests.support.deferred import Computed, Watched

WEIGHT = np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32) / 4
USES = {
    "x @ w.T": lambda x, w: x @ w.T,
    "x @ w": lambda x, w: x @ w,
    "residual": lambda x, w: x + x @ w,
    "cast": lambda x, w: F.linear(x, w.half().float()),
    "parts": lambda x, w: lucid.cat([F.linear(x, part) for part in w.chunk(2)], 1),
    "same shape": lambda x, w: x * w,
    "broadcast": lambda x, w: (w * x[:, None]).sum(1),
}


@pytest.mark.parametrize("name", USES)
def test_a_weight_is_read_at_most_twice(device, name):
    source, use = Watched(WEIGHT), USES[name]
    w = source.tensor()
    for _ in range(5):
        x = lucid.randn(8, 8)
        lucid.testing.assert_close(use(x, w).eval(), use(x, lucid.tensor(WEIGHT)))
    assert len(source.rows_read()) <= 2 * len(WEIGHT)
    assert not is_deferred(w)


@pytest.mark.parametrize("name", USES)
def test_a_loop_that_feeds_on_itself_leaves_no_plan(name):
    w, use = Watched(WEIGHT).tensor(), USES[name]
    found = expected = lucid.randn(8, 8)
    for _ in range(40):
        found, expected = use(found, w).cos() / 2, use(expected, lucid.tensor(WEIGHT)).cos() / 2
    assert not is_deferred(found)
    lucid.testing.assert_close(found, expected)


def test_data_is_not_taken_for_a_weight():
    source, w = Watched(np.tile(WEIGHT, (9, 1))), lucid.tensor(WEIGHT)
    x, mask = source.tensor(), lucid.ones(72, 8)
    for _ in range(3):
        lucid.eval(x @ w, x * w[0], x * x.cos(), x - x.mean(0), F.embedding(lucid.arange(72), x))
    source.rows_read()
    for _ in range(3):
        lucid.eval((w @ x.T)[:, 3:5], (x * mask)[3:5])
    assert set(source.rows_read()) == {3, 4}


def test_a_weight_that_is_too_large_goes_on_streaming(monkeypatch):
    monkeypatch.setattr(keeping, "_LARGEST_WEIGHT", WEIGHT.nbytes - 1)
    w = Watched(WEIGHT).tensor()
    for _ in range(3):
        np.testing.assert_array_equal((lucid.eye(8) @ w).numpy(), WEIGHT)
    assert is_deferred(w)


def test_only_the_batch_is_loaded_when_data_and_weights_are_both_deferred():
    source = Computed(2**42, 8)
    found = (source.tensor().float() @ Watched(WEIGHT).tensor())[3:5]
    np.testing.assert_allclose(found.numpy(), np.outer([3, 4], WEIGHT.sum(0)), 1e-5)
    assert source.rows_read() == [3, 4]


NESTED = {
    "needed whole": lambda x, table: (lucid.eye(5)[table] @ x[:, None].float())[:, 0].long(),
    "index": lambda x, table: table[x],
}


@pytest.mark.parametrize("name", NESTED)
def test_rounds_do_not_nest_past_pythons_stack(name):
    table = lucid.tensor([1, 2, 3, 4, 0])
    x, deferred = lucid.arange(5), table.defer()
    for _ in range(301):
        x = NESTED[name](x, deferred)
    assert x.tolist() == table.tolist()


def test_only_a_small_result_is_loaded_for_its_depth():
    small, huge = Computed(9).tensor().int(), Computed(2**42).tensor().int()
    for _ in range(1500):
        small, huge = small + 1, huge + 1
    assert (is_deferred(small), is_deferred(huge)) == (False, True)
    assert small[3].item() == huge[3].item() == 1503
