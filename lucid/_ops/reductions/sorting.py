"""Sorting, and picking elements by rank. NaN ranks above every number, and -0.0 ties with 0.0."""

from __future__ import annotations

import math
from functools import partial

import mlx.core as mx

from lucid._core import Tensor
from lucid._core.api.arguments import as_int, resolve_dim
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._ops.reductions.axes import (
    ValuesAndIndices,
    find_positions,
    lane_length,
    pick,
    plan_reduction,
    reduce_by_rank,
    same_value,
)

_WORTH_PARTITIONING = 32  # shorter lanes sort as quickly as they partition
_LONG_LANE = 2**12
_ABOVE_INFINITY = 0x7F800001  # as the bits of a float32


@op
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = False
) -> Tensor:
    """Return the int64 positions that sort along `dim`. NaN ranks above every number.

    Args:
        input: The tensor to rank.
        dim: The dimension to sort along.
        descending: Put the largest first.
        stable: Has no effect: equal elements always keep their order.

    Example:
        >>> lucid.tensor([30, 10, 20]).argsort()
        tensor([1, 2, 0])
    """
    axis, descending = resolve_dim(dim, input.ndim), bool(descending)
    packs = input.dtype.is_floating_point and input.dtype.itemsize <= 4
    is_long = packs and lane_length(input, axis) >= _LONG_LANE
    on_cpu = partial(_order_of_packed, descending=descending) if is_long else None
    return find_positions(input, axis, partial(sorting_order, descending=descending), None, on_cpu)


@op
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False
) -> ValuesAndIndices:
    """Sort along `dim`. NaN ranks above every number.

    Args:
        input: The tensor to sort.
        dim: The dimension to sort along.
        descending: Put the largest first.
        stable: Has no effect: equal elements always keep their order.

    Returns:
        The named tuple `(values, indices)`: the sorted elements, and where each was along `dim`.

    Example:
        >>> values, indices = lucid.tensor([30, 10, 20]).sort()
        >>> values, indices
        (tensor([10, 20, 30]), tensor([1, 2, 0]))
    """
    return pick(input, dim, argsort(input, dim, descending))


@op
def msort(input: Tensor) -> Tensor:
    """Return the values sorted along the first dimension."""
    return sort(input, 0).values


@op
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> ValuesAndIndices:
    """Return the `k` largest or smallest elements along `dim`, the most extreme first.

    NaN ranks above every number. Which of several equal elements are returned is not specified.

    Args:
        input: The tensor to pick from.
        k: How many to pick, from 0 to the size of `dim`.
        dim: The dimension to pick along.
        largest: If false, pick the smallest.
        sorted: Has no effect: the result is always in order.

    Returns:
        The named tuple `(values, indices)`, each of size `k` along `dim`.

    Example:
        >>> values, indices = lucid.tensor([3, 9, 1, 7]).topk(2)
        >>> values, indices
        (tensor([9, 7]), tensor([1, 3]))
    """
    axis, largest = resolve_dim(dim, input.ndim), bool(largest)
    k, length = _checked_k(k, 0, input, axis), lane_length(input, axis)

    def by_sorting(lanes: mx.array) -> mx.array:
        return sorting_order(lanes, largest)[..., :k]

    def foremost(lanes: mx.array) -> mx.array:
        order = mx.argpartition(_sortable(lanes), lanes.shape[-1] - k if largest else k - 1, -1)
        return mx.sort(order[..., -k:] if largest else order[..., :k], -1)

    def by_partition(lanes: mx.array) -> mx.array:
        chosen = foremost(lanes)
        ranking = sorting_order(mx.take_along_axis(lanes, chosen, -1), largest)
        return mx.take_along_axis(chosen, ranking, -1)

    def by_groups(lanes: mx.array) -> mx.array:
        """Look only in the `k` groups with the best extremes, and at what is left over."""
        size = math.isqrt(length // k)
        groups = length // size
        grouped = mx.unflatten(lanes[..., : size * groups], -1, (size, groups))
        best = foremost(grouped.max(-2) if largest else _lowest_ranked(grouped))[..., None, :]
        places = (mx.arange(0, size * groups, groups, dtype=mx.uint32)[:, None] + best).flatten(-2)
        if rest := length - size * groups:
            last = mx.arange(length - rest, length, dtype=mx.uint32)
            places = mx.concatenate([places, mx.broadcast_to(last, (*lanes.shape[:-1], rest))], -1)
        return mx.take_along_axis(places, by_partition(mx.take_along_axis(lanes, places, -1)), -1)

    # Metal's partition is a whole sort, so there it would only add a second one.
    on_cpu = by_partition if length >= max(2 * k, _WORTH_PARTITIONING) else None
    if on_cpu and length >= 16 * k and math.prod(input.shape) >= _LONG_LANE:
        on_cpu = by_groups
    return pick(input, axis, find_positions(input, axis, by_sorting, k, on_cpu))


@op
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """Return `(values, indices)` of the `k`-th smallest element along `dim`, counting from 1.

    Args:
        input: The tensor to pick from.
        k: The rank, from 1 to the size of `dim`.
        dim: The dimension to reduce.
        keepdim: Keep that dimension, with size 1.

    Example:
        >>> values, indices = lucid.tensor([3, 9, 1, 7]).kthvalue(2)
        >>> values, indices
        (tensor(3), tensor(0))
    """
    axis = resolve_dim(dim, input.ndim)
    plan_reduction(input, axis).require_elements()
    find = partial(position_of_rank, rank=_checked_k(k, 1, input, axis) - 1)
    return pick(input, axis, reduce_by_rank(input, axis, keepdim, find))


@op
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """Return `(values, indices)` of the commonest value along `dim`, at its last position.

    Of values that are equally common, the smallest wins.

    Args:
        input: The tensor to look through.
        dim: The dimension to reduce.
        keepdim: Keep that dimension, with size 1.

    Example:
        >>> values, indices = lucid.tensor([5, 2, 5, 1]).mode()
        >>> values, indices
        (tensor(5), tensor(2))
    """

    def find(lanes: mx.array) -> mx.array:
        order, ranks = sorting_order(lanes), mx.arange(lanes.shape[-1])
        starts = run_starts(mx.take_along_axis(lanes, order, -1))
        repeats = ranks - mx.cummax(mx.where(starts, ranks, 0), -1)
        return mx.take_along_axis(order, mx.argmax(repeats, -1, keepdims=True), -1)

    return pick(input, dim, reduce_by_rank(input, dim, keepdim, find))


def sorting_order(lanes: mx.array, descending: bool = False) -> mx.array:
    """Return the stable order of the last axis."""
    if not descending:
        return mx.argsort(_sortable(lanes), -1)
    # Negating would misplace NaN, unsigned values and the lowest integer; reversing twice does not.
    return lanes.shape[-1] - 1 - sorting_order(lanes[..., ::-1])[..., ::-1]


def _order_of_packed(lanes: mx.array, descending: bool) -> mx.array:
    """Do `sorting_order` for floats by sorting values, which takes the CPU half as long.

    Each becomes an integer of the same rank, with its position in the lower 32 bits.
    """
    lanes = lanes.astype(mx.float32)
    sizes = mx.minimum(mx.abs(lanes).view(mx.int32), _ABOVE_INFINITY).astype(mx.int64)
    unit = mx.array(-(2**32) if descending else 2**32, mx.int64)
    ranks = sizes * (1 - 2 * (lanes < 0).astype(mx.int64)) * unit
    return mx.sort(ranks + mx.arange(lanes.shape[-1], dtype=mx.int64), -1).astype(mx.uint32)


def position_of_rank(lanes: mx.array, rank: int) -> mx.array:
    """Return `sorting_order(lanes)[..., rank]`, without sorting long lanes."""
    if lanes.shape[-1] < _WORTH_PARTITIONING:
        return sorting_order(lanes)[..., rank]
    parted = mx.partition(lanes := _sortable(lanes), rank, -1)
    value = parted[..., rank : rank + 1]
    earlier_ties = same_value(parted[..., :rank], value).sum(-1, keepdims=True)
    return mx.argmax(mx.cumsum(same_value(lanes, value).astype(mx.int32), -1) > earlier_ties, -1)


def run_starts(lanes: mx.array) -> mx.array:
    """Mark the elements that differ from the one before them on the last axis."""
    first = mx.ones_like(lanes[..., :1]).astype(mx.bool_)
    return mx.concatenate([first, mx.not_equal(lanes[..., 1:], lanes[..., :-1])], -1)


def _lowest_ranked(groups: mx.array) -> mx.array:
    """Return the least along the second last axis, where NaN is above every number."""
    if not mx.issubdtype(groups.dtype, mx.floating):
        return groups.min(-2)
    is_nan = mx.isnan(groups)
    return mx.where(is_nan.all(-2), mx.nan, mx.where(is_nan, mx.inf, groups).min(-2))


def _sortable(lanes: mx.array) -> mx.array:
    return lanes.astype(mx.uint8) if lanes.dtype == mx.bool_ else lanes  # Metal sorts no bools


def _checked_k(k: int, lowest: int, input: Tensor, axis: int) -> int:
    k, length = as_int(k, "k"), lane_length(input, axis)
    if not lowest <= k <= length:
        raise InvalidArgument(
            f"k must be from {lowest} to {length}, the size of dim {axis}; got {k}"
        )
    return k
