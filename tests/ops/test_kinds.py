"""What each op says of itself, in `kind` and `axes`, is true of every step that the tables make.

A dimension is free if picking positions along it, in any order and with repeats, may be done to
the inputs instead of to the results. A permutation alone would not tell softmax from `exp`.

Every dimension of a POINTWISE op is free, and its inputs line up as they broadcast.

With `axes`, the other dimensions of the first input are free:

- In a result of another rank, those before all of `axes` keep their place from the front, and those
  after them keep it from the end. Any in between close up.
- A selection's other sources line up with the first input, if they have its rank.
- The other inputs of a PRODUCT or GENERAL op are used whole, as weights are.
- Otherwise, an input lines up with the first result if it has that rank, and else is used whole.

An input that has size 1 on a dimension is broadcast along it.
"""

import itertools

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core.base.streams import lock, streams
from lucid._core.dispatch.ops import (
    CREATION,
    GENERAL,
    LANEWISE,
    POINTWISE,
    PRODUCT,
    REDUCTION,
    SELECTION,
    Op,
)
from lucid._core.dispatch.steps import Step
from lucid._core.kernels import strided
from lucid._transforms.program import listed
from tests.support.replayed import CASES, as_function, first_of_each_kind


@pytest.fixture
def runs(monkeypatch, fresh_plans):
    """A list that gains the op and the input arrays of each kernel that runs."""
    seen, make = [], Step.__init__

    def make_and_watch(step, op, *arguments):
        make(step, op, *arguments)
        kernel = step.kernel
        if kernel is not strided.whole and (op.kind is not GENERAL or op.axes is not None):
            step.kernel = lambda *arrays: (seen.append((op, arrays)), kernel(*arrays))[1]

    monkeypatch.setattr(Step, "__init__", make_and_watch)
    return seen


def on_host(array):
    return np.array(array.astype(mx.float32) if array.dtype == mx.bfloat16 else array)


def picked(array, dim):
    """Reverse a dimension, and put its last position in place of the first too."""
    if dim is None or dim < 0 or array.shape[dim] < 2:
        return array
    size = array.shape[dim]
    return (
        array
        if not array.size
        else mx.take(array, mx.array([*range(size - 1, 0, -1), size - 1]), dim)
    )


def place_in(result, first, axes, dim):
    """Return where a free dimension of the first input lies in a result."""
    before = sum(axis < dim for axis in axes)
    if result.ndim == first.ndim or not before:
        return dim
    return dim + result.ndim - first.ndim if before == len(axes) else dim - before


def free_dims(op, arrays, results):
    """Yield for each free dimension where it lies in each input, or None, and in each result."""
    if op.kind is POINTWISE:
        shape = np.broadcast_shapes(*[array.shape for array in arrays])
        assert all(result.shape == shape for result in results)
        for dim in range(len(shape)):
            yield [dim + x.ndim - len(shape) for x in arrays], [dim] * len(results)
    elif op.axes is not None:
        first = arrays[0]
        assert set(op.axes) <= set(range(max(first.ndim, 1)))
        for dim in set(range(first.ndim)) - set(op.axes):
            places = [place_in(result, first, op.axes, dim) for result in results]
            assert all(
                x.shape[at] == first.shape[dim] or first.shape[dim] == 1
                for x, at in zip(results, places, strict=True)
            )
            dims = [dim]
            for position, array in enumerate(arrays[1:], 1):
                if position < op.sources:
                    dims.append(dim if array.ndim == first.ndim else None)
                else:
                    is_whole = op.kind in (PRODUCT, GENERAL) or array.ndim != results[0].ndim
                    dims.append(None if is_whole else places[0])
            yield dims, places


def check(op, arrays):
    results = listed(op.kernel(*arrays))
    if op.kind in (REDUCTION, LANEWISE):
        assert op.axes is not None
    if op.kind is REDUCTION:
        choices = [
            [(1,), ()] if dim in op.axes else [(size,)] for dim, size in enumerate(arrays[0].shape)
        ]
        assert results[0].shape in [sum(each, ()) for each in itertools.product(*choices)]
    if op.kind is CREATION and arrays:
        assert (arrays[0].shape, arrays[0].dtype) == ((2,), mx.uint32)  # a key
    if op.sources:
        pool = np.concatenate([on_host(array).ravel() for array in arrays[: op.sources]])
        found = on_host(results[0])
        assert np.isin(found[found == found], pool).all()
    else:
        assert op.kind is not SELECTION
    for dims, places in free_dims(op, arrays, results):
        moved = listed(op.kernel(*map(picked, arrays, dims)))
        for got, want in zip(moved, map(picked, results, places), strict=True):
            if not mx.array_equal(got, want, equal_nan=True):  # a sum may change its order
                limit = 2e-2 if got.itemsize == 2 else 1e-5
                np.testing.assert_allclose(on_host(got), on_host(want), limit, limit)


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_every_step_keeps_its_word(case, runs):
    for dtype in first_of_each_kind(case):
        try:
            as_function(case, lucid.clone)(*case.tensors(lucid, dtype, 0))
        except lucid.LucidError:  # the op does not take this dtype
            continue
    with lock, mx.stream(streams["cpu"]):
        for op, arrays in runs:
            check(op, arrays)


@pytest.mark.parametrize(
    "op",
    [
        Op(POINTWISE, lambda a, b: mx.softmax(a, 0)),
        Op(POINTWISE, lambda a, b: a + mx.arange(3)),
        Op(LANEWISE, lambda a, b: mx.cumsum(a, 0), axes=(1,)),
        Op(REDUCTION, lambda a, b: a.sum(0), axes=(1,)),
        Op(PRODUCT, lambda a, b: a * b, axes=(1,)),
        Op(LANEWISE, lambda a, b: a @ b, axes=(1,)),
        Op(SELECTION, lambda a, b: a + 0.5, sources=2),
    ],
)
def test_a_false_claim_is_caught(op):
    with lock, mx.stream(streams["cpu"]), pytest.raises(AssertionError):
        check(op, [mx.arange(9.0).reshape(3, 3) ** power for power in (1, 2)])


def test_the_steps_are_seen(runs):
    lucid.ones(2, 3).exp().sum(1)
    assert [op.kind for op, _ in runs][-2:] == [POINTWISE, REDUCTION]
