"""The few steps that recipes add of their own, on values that are not deferred."""

from __future__ import annotations

from collections.abc import Sequence

import mlx.core as mx

from lucid._core.base import dtypes
from lucid._core.base.devices import device
from lucid._core.base.layout import Layout, contiguous
from lucid._core.base.limits import Shape
from lucid._core.base.situations import ON_CPU
from lucid._core.base.specs import Spec
from lucid._core.deferred.rows import Positions, Rows
from lucid._core.dispatch.constants import host_value
from lucid._core.dispatch.ops import CREATION, Op, selection
from lucid._core.dispatch.running import perform
from lucid._core.dispatch.steps import Step, reading_step, recurring_step
from lucid._core.kernels import strided
from lucid._core.kernels.take import taker_on_cpu
from lucid._core.lazy.values import Value
from lucid._core.tensor.base import wrap


def run(step: Step, values: Sequence[Value]) -> list[Value]:
    """Return the results of a step."""
    return [each._storage.value for each in perform(step, [*map(wrap, values)])]


def run_op(op: Op, values: Sequence[Value], device: device | None = None) -> list[Value]:
    """Like `run`, for an op that has no step yet."""
    return run(Step(op, [value.spec for value in values], device), values)


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    """Return a shape with one size replaced."""
    return (*shape[:axis], size, *shape[axis + 1 :])


def blank(spec: Spec) -> Value:
    """Return zeros."""
    shape, dtype = spec.shape, spec.dtype
    op = Op(CREATION, lambda: mx.zeros(shape, dtype._mlx), dtype=dtype)
    return run_op(op, (), spec.device)[0]


def index_of(positions: Positions, device: device) -> Value:
    """Return host positions as a value."""
    return host_value(positions, dtypes.int64, device)


def laid_out(value: Value, layout: Layout) -> Value:
    """Return the elements of a value that a layout shows."""
    step = reading_step(layout, None, value.spec)
    return value if step.kernel is strided.whole else run(step, [value])[0]


def reshaped(value: Value, shape: Shape) -> Value:
    """Return a value in another shape."""
    return value if shape == value.spec.shape else laid_out(value, contiguous(shape))


def cut(value: Value, axis: int, rows: Rows) -> Value:
    """Return some positions of one dimension."""
    shape = value.spec.shape
    if isinstance(rows, range):
        return laid_out(value, contiguous(shape).narrow(axis, rows.start, len(rows)))
    index = index_of(rows, value.spec.device)
    step = recurring_step(_taking, (shape, len(rows), axis), (value.spec, index.spec))
    return run(step, [value, index])[0]


def joined(values: Sequence[Value], axis: int) -> Value:
    """Concatenate one or more values."""
    if len(values) == 1:
        return values[0]
    op = selection(lambda *arrays: mx.concatenate(list(arrays), axis), len(values))
    return run_op(op, values)[0]


def overwritten(whole: Value, axis: int, start: int, part: Value) -> Value:
    """Return a value with a run of one dimension replaced. MLX does it in place if it can."""
    shape, size = whole.spec.shape, part.spec.shape[axis]
    layout = contiguous(shape).narrow(axis, start, size)
    op = selection(strided.writer(shape, layout, part.spec.shape, False), 2)
    return run_op(op, [whole, part])[0]


def _taking(shape: Shape, count: int, axis: int) -> Op:
    routes = None if 0 in shape else {ON_CPU: taker_on_cpu(shape, (count,), axis)}
    return selection(lambda array, at: mx.take(array, at, axis), routes=routes)
