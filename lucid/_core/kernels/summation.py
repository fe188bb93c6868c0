"""Sums and running sums that stay accurate when they are long.

MLX's CPU sum adds one element at a time, so its error grows with the length: ten million float32
tenths come out 9% too large. Summing in blocks, then summing the blocks, keeps PyTorch's accuracy
without float64. Metal shares a sum among at least 32 threads, so it needs blocks that much later.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller

import mlx.core as mx

from lucid._core.base.limits import MAX_DIMENSION, Shape
from lucid._core.kernels.metal_math import builds_on_gpu
from lucid._core.kernels.pieces import in_pieces

SHORT = 256  # sums up to this length are a single MLX op
BLOCK = 64
_GPU_THREADS = 32  # the fewest that share a long sum, whatever the strides of its array
_HALVES = (mx.float16, mx.bfloat16)


def sum_for(shape: Shape, dtype: mx.Dtype, axes: Shape, keepdims: bool) -> Callable[..., mx.array]:
    """Return `accurate_sum` for arrays of this shape and dtype, with its choice already made."""
    if axes and dtype not in _HALVES and math.prod([shape[axis] for axis in axes]) <= SHORT:
        return methodcaller("sum", axes, keepdims)
    return partial(accurate_sum, axes=axes, keepdims=keepdims)


def accurate_sum(array: mx.array, axes: Sequence[int], keepdims: bool = False) -> mx.array:
    """Sum over distinct, non-negative axes. Half precision is accumulated in float32."""
    shape, dtype = array.shape, array.dtype
    if not axes:
        return array
    if dtype in _HALVES:
        total = sum_of(widen, axes, array).astype(dtype)
        return total if keepdims else total.squeeze(tuple(axes))
    if _is_short(shape, axes) or not array.size or not mx.issubdtype(dtype, mx.inexact):
        return mx.sum(array, tuple(axes), keepdims)
    by_stages = builds_on_gpu() and all(shape[axis] <= SHORT for axis in axes)
    array = (_sum_in_stages if by_stages else _sum_by_runs)(array, sorted(axes))
    kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
    return array.reshape(kept) if keepdims else array


def sum_of(
    term: Callable[..., mx.array], axes: Sequence[int], array: mx.array, *operands: mx.array
) -> mx.array:
    """Sum `term(array, *operands)` without holding all of it. The axes are kept, with size 1."""
    total = partial(accurate_sum, axes=axes, keepdims=True)
    return in_pieces(lambda *piece: total(term(*piece)), total, axes, array, *operands)


def integer_sum(array: mx.array, axes: Sequence[int]) -> mx.array:
    """Sum bools or integers as int64, keeping the axes."""

    def total(piece: mx.array) -> mx.array:
        is_exact = sums_in_int32(piece.dtype, math.prod([piece.shape[axis] for axis in axes]))
        return mx.sum(piece if is_exact else piece.astype(mx.int64), axes, True).astype(mx.int64)

    return in_pieces(total, total, axes, array)


def sums_in_int32(dtype: mx.Dtype, length: int) -> bool:
    """Tell whether MLX's 32-bit sum of narrow integers, which needs no wide copy, cannot wrap."""
    return length << (0 if dtype == mx.bool_ else 8 * dtype.size) < 2**31


def widen(array: mx.array) -> mx.array:
    """Return half precision as float32, and anything else as it is."""
    return array.astype(mx.float32) if array.dtype in _HALVES else array


def _is_short(shape: Shape, axes: Sequence[int]) -> bool:
    """Tell whether a plain sum is accurate. On a GPU no thread may add more than a block."""
    length = math.prod([shape[axis] for axis in axes])
    return length <= SHORT or (length <= BLOCK * _GPU_THREADS and builds_on_gpu())


def _sum_in_stages(array: mx.array, axes: list[int]) -> mx.array:
    """Sum short axes, which are blocks already, as many at a time as stays accurate."""
    while axes:
        stage = [axes.pop()]
        while axes and _is_short(array.shape, [axes[-1], *stage]):
            stage.append(axes.pop())
        array = array.sum(stage)
    return array


def _sum_by_runs(array: mx.array, axes: list[int]) -> mx.array:
    """Sum each run of neighbouring axes in blocks."""
    while axes:
        first = last = axes.pop()
        while axes[-1:] == [first - 1] and _size(array.shape, first - 1, last) <= MAX_DIMENSION:
            first = axes.pop()
        array = _sum_in_blocks(array.flatten(first, last), first)
    return array


def _size(shape: Shape, first: int, last: int) -> int:
    return math.prod(shape[first : last + 1])


def _sum_in_blocks(array: mx.array, axis: int) -> mx.array:
    blocks, rest = divmod(array.shape[axis], BLOCK)
    if blocks < 2:
        return array.sum(axis)
    head, *tail = mx.split(array, [blocks * BLOCK], axis) if rest else [array]
    total = _sum_in_blocks(mx.unflatten(head, axis, (blocks, BLOCK)).sum(axis + 1), axis)
    return total + tail[0].sum(axis) if rest else total


def sum_in_pairs(arrays: Sequence[mx.array]) -> mx.array:
    """Add up one or more arrays accurately, without holding them all at once as a stack would."""
    half = len(arrays) // 2
    return sum_in_pairs(arrays[:half]) + sum_in_pairs(arrays[half:]) if half else arrays[0]


def sum_to_shape(array: mx.array, shape: Shape) -> mx.array:
    """Undo a broadcast from `shape` by summing."""
    if array.shape == shape:
        return array
    padded = (1,) * (array.ndim - len(shape)) + shape
    axes = [axis for axis, size in enumerate(padded) if size != array.shape[axis]]
    return accurate_sum(array, axes).reshape(shape)


def divided(array: mx.array, count: float) -> mx.array:
    """Divide by a count, which may be too large for MLX to take as a Python integer."""
    return array / mx.array(float(count), mx.float64 if array.dtype == mx.float64 else mx.float32)


def accurate_cumsum(lanes: mx.array) -> mx.array:
    """Return running sums along the last axis. Widen half precision first.

    A long sum is corrected by the running sum of what each step lost. That rounds it about as well
    as adding in float64 would, so a distribution function does not step back between blocks.
    """
    if lanes.shape[-1] <= SHORT or lanes.dtype not in (mx.float32, mx.complex64):
        return mx.cumsum(lanes, -1)
    rough = scan_in_blocks(mx.cumsum, mx.add, 0, lanes)
    lost = lanes - (rough - delayed(rough, 0))
    return rough + scan_in_blocks(mx.cumsum, mx.add, 0, finite_or_zero(lost))


def scan_in_blocks(
    scan: Callable[[mx.array, int], mx.array],
    combine: Callable[[mx.array, mx.array], mx.array],
    identity: float,
    lanes: mx.array,
) -> mx.array:
    """Scan each block of the last axis alone, then `combine` it with the blocks before it."""
    *batch, length = lanes.shape
    if length <= BLOCK or not lanes.size:
        return scan(lanes, -1)
    if length % BLOCK:
        lanes = mx.concatenate([lanes, mx.zeros((*batch, -length % BLOCK), lanes.dtype)], -1)
    within = scan(mx.unflatten(lanes, -1, (-1, BLOCK)), -1)
    before = delayed(scan_in_blocks(scan, combine, identity, within[..., -1]), identity)
    return combine(before[..., None], within).flatten(-2)[..., :length]


def delayed(lanes: mx.array, first: float) -> mx.array:
    """Move elements one step along the last axis, with `first` in the place that this frees."""
    return mx.concatenate(
        [mx.full((*lanes.shape[:-1], 1), first, lanes.dtype), lanes[..., :-1]], -1
    )


def finite_or_zero(array: mx.array) -> mx.array:
    """Replace infinities and NaN by zero."""
    return mx.where(mx.abs(array) < math.inf, array, 0)
