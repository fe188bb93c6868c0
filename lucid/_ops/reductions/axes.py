"""What the ops that work along dimensions share: reading `dim`, result types and picking."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import mlx.core as mx

from lucid._core import (
    LANEWISE,
    REDUCTION,
    ArrayKernel,
    Fold,
    Op,
    Pick,
    Shares,
    State,
    Tensor,
    apply,
    check_result,
    rearrange,
)
from lucid._core.api.arguments import Dims, resolve_dim, resolve_dims
from lucid._core.base import dtypes
from lucid._core.base.dtypes import DTypeLike, as_dtype
from lucid._core.base.errors import InvalidDimension, InvalidType, storage_only_error
from lucid._core.base.limits import Shape
from lucid._core.base.situations import ON_CPU


class ValuesAndIndices(NamedTuple):
    """Elements picked along a dimension, and the positions that they came from."""

    values: Tensor
    indices: Tensor


class Reduction(NamedTuple):
    """Which axes a reduction removes, and the shapes on the way."""

    axes: tuple[int, ...]
    keepdim: bool
    source: Shape
    kept: Shape  # with size 1 on the axes, so that it broadcasts against the source
    shape: Shape  # of the result
    length: int  # how many elements go into each result

    def restored(self, array: mx.array) -> mx.array:
        """Give a result, or its gradient, the reduced axes back."""
        return array if self.keepdim else array.reshape(self.kept)

    def finished(self, kept: mx.array) -> mx.array:
        """Undo `restored`, whatever the sizes of the other dimensions."""
        return kept if self.keepdim or not self.axes else kept.squeeze(self.axes)

    def require_elements(self) -> None:
        """Raise if a result would have no element to come from."""
        if not self.length:
            raise InvalidDimension(
                f"dims {self.axes} of shape {self.source} hold no element to choose; "
                "reduce along a dim of non-zero size"
            )


def plan_reduction(input: Tensor, dim: Dims | None, keepdim: bool = False) -> Reduction:
    """Read a reduction's arguments. No `dim`, or an empty one, means every dimension."""
    source = input.shape
    named = () if dim is None else resolve_dims(dim, len(source))
    axes = tuple(sorted(named)) if named and source else tuple(range(len(source)))
    return reduction_of(source, axes, bool(keepdim))


def reduction_of(source: Shape, axes: tuple[int, ...], keepdim: bool) -> Reduction:
    """Return the reduction of a shape along axes that are in order."""
    kept = tuple([1 if axis in axes else size for axis, size in enumerate(source)])
    shape = kept if keepdim else tuple([n for axis, n in enumerate(source) if axis not in axes])
    length = math.prod([source[axis] for axis in axes])
    return Reduction(axes, keepdim, source, kept, shape, length)


def reduce_by_rank(
    input: Tensor, dim: int | None, keepdim: bool, find: ArrayKernel, *, is_extreme: bool = False
) -> Tensor:
    """Return the position that `find(lanes)` chooses along `dim`, or in the flattened tensor.

    `is_extreme` says that it chooses the same among the winners of the pieces of a lane.
    """
    axis = None if dim is None else resolve_dim(dim, input.ndim)
    plan = plan_reduction(ordered(input), axis, keepdim)
    plan.require_elements()
    check_result((plan.length,), 0, input)

    def lanes_of(array: mx.array) -> mx.array:
        return array.reshape(-1) if axis is None else to_lanes(array, axis)

    def shaped(positions: mx.array) -> mx.array:
        wide = positions.astype(mx.int64)
        return mx.expand_dims(wide, plan.axes) if plan.keepdim and plan.axes else wide

    def kernel(array: mx.array) -> mx.array:
        if not array.size:
            return mx.zeros(plan.shape, mx.int64)
        lanes = lanes_of(array)
        return shaped(find(lanes).reshape(lanes.shape[:-1]))

    def begin(first: int, piece: mx.array) -> State:
        lanes = lanes_of(piece)
        winner = find(lanes)[..., None]
        start = mx.array(first * (piece[0].size if axis is None else 1), mx.int64)
        return mx.take_along_axis(lanes, winner, -1), start + winner.astype(mx.int64)

    def merge(earlier: State, later: State, _: Shares) -> State:
        is_later = find(mx.concatenate([earlier[0], later[0]], -1))[..., None] > 0
        return [mx.where(is_later, new, old) for old, new in zip(earlier, later, strict=True)]

    fold = Fold(merge, begin, lambda _, at: shaped(at.squeeze(-1)), along=(axis or 0,))
    bounds, across = (0, plan.length - 1), fold if is_extreme else None
    return apply(Op(REDUCTION, kernel, bounds=bounds, axes=plan.axes, across=across), input)


def find_positions(
    input: Tensor,
    axis: int,
    find: ArrayKernel,
    count: int | None = None,
    find_on_cpu: ArrayKernel | None = None,
) -> Tensor:
    """Return the `count` positions that `find(lanes)` gives in each lane, by default a laneful."""
    source, length = ordered(input).shape, lane_length(input, axis)
    count = length if count is None else count
    shape = source and (*source[:axis], count, *source[axis + 1 :])

    def kernel(find: ArrayKernel, array: mx.array) -> mx.array:
        if length == 1 or 0 in shape:
            return mx.zeros(shape if 0 in shape else array.shape, mx.int64)
        return mx.moveaxis(find(to_lanes(array, axis)), -1, axis).astype(mx.int64)

    routes = find_on_cpu and {ON_CPU: partial(kernel, find_on_cpu)}
    op = Op(LANEWISE, partial(kernel, find), bounds=(0, length - 1), axes=(axis,), routes=routes)
    return apply(op, input)


def pick(input: Tensor, dim: int, indices: Tensor) -> ValuesAndIndices:
    """Pair valid positions along `dim`, which they may lack, with the elements found there."""
    axis, shape = resolve_dim(dim, input.ndim), indices.shape

    def kernel(array: mx.array, positions: mx.array) -> mx.array:
        if 0 in shape:
            return mx.zeros(shape, array.dtype)
        if not array.ndim:
            return array
        if positions.ndim == array.ndim:
            return mx.take_along_axis(array, positions, axis)
        return mx.take_along_axis(array, mx.expand_dims(positions, axis), axis).squeeze(axis)

    across = Pick((axis,), shape, 0, (axis,) if len(shape) == input.ndim else ())
    values = rearrange(kernel, input, by=[indices], axes=(axis,), across=across)
    return ValuesAndIndices(values, indices)


def to_lanes(array: mx.array, axis: int) -> mx.array:
    """Put `axis` last, so that each run of elements along it is a lane. 0-d is a lane of one."""
    return mx.moveaxis(array, axis, -1) if array.ndim else array.reshape(1)


def lane_length(input: Tensor, axis: int) -> int:
    """Return the size of a dimension, which is 1 for a 0-d tensor."""
    return input.shape[axis] if input.shape else 1


def same_value(first: mx.array, second: mx.array) -> mx.array:
    """Compare for equality, with NaN equal to NaN."""
    if not mx.issubdtype(first.dtype, mx.floating):
        return mx.equal(first, second)
    return mx.equal(first, second) | (mx.isnan(first) & mx.isnan(second))


def ordered(input: Tensor) -> Tensor:
    """Return a tensor whose elements can be ranked, or raise."""
    if input.dtype.is_complex:
        raise InvalidType("complex numbers have no order; use .abs(), .real or .imag")
    return input


def total_dtype(input: Tensor, dtype: DTypeLike | None) -> dtypes.dtype:
    """Return the dtype of a sum or product. Integers widen to int64, or they would wrap around."""
    if input.dtype is dtypes.int4:
        raise storage_only_error()
    return as_dtype(dtype, input.dtype if input.dtype._differentiable else dtypes.int64)


def fractional(dtype: dtypes.dtype, *, or_complex: bool = True) -> dtypes.dtype:
    """Return a floating dtype, or a complex one if that is allowed. Any other raises."""
    if not (dtype.is_floating_point or (or_complex and dtype.is_complex)):
        raise InvalidType(f"expected a floating dtype, got {dtype}; cast with .float()")
    return dtype
