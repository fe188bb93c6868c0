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

SHORT = 256  # sums up to this length are a single MLX op
BLOCK = 64
_GPU_THREADS = 32  # the fewest that share a long sum, whatever the strides of its array


def sum_for(shape: Shape, dtype: mx.Dtype, axes: Shape, keepdims: bool) -> Callable[..., mx.array]:
    """Return `accurate_sum` for arrays of this shape and dtype, with its choice already made."""
    is_half = dtype.size == 2 and mx.issubdtype(dtype, mx.floating)
    if axes and not is_half and math.prod([shape[axis] for axis in axes]) <= SHORT:
        return methodcaller("sum", axes, keepdims)
    return partial(accurate_sum, axes=axes, keepdims=keepdims)


def accurate_sum(array: mx.array, axes: Sequence[int], keepdims: bool = False) -> mx.array:
    """Sum over distinct, non-negative axes. Half precision is accumulated in float32."""
    shape, dtype = array.shape, array.dtype
    if not axes:
        return array
    if dtype.size == 2 and mx.issubdtype(dtype, mx.floating):
        return accurate_sum(array.astype(mx.float32), axes, keepdims).astype(dtype)
    length = math.prod([shape[axis] for axis in axes])
    if _is_short(length) or not array.size or not mx.issubdtype(dtype, mx.inexact):
        return mx.sum(array, tuple(axes), keepdims)
    remaining = sorted(axes)
    while remaining:
        first = last = remaining.pop()
        while remaining[-1:] == [first - 1] and _size(shape, first - 1, last) <= MAX_DIMENSION:
            first = remaining.pop()
        array = _sum_in_blocks(array.flatten(first, last), first)
    kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
    return array.reshape(kept) if keepdims else array


def _is_short(length: int) -> bool:
    """Tell whether a plain sum is accurate. On a GPU no thread may add more than a block."""
    return length <= SHORT or (length <= BLOCK * _GPU_THREADS and _builds_for_gpu())


def _builds_for_gpu() -> bool:
    """Ask the stream and not the step, so that derivatives and `on_cpu` detours are right too."""
    return mx.default_device().type == mx.gpu


def _size(shape: Shape, first: int, last: int) -> int:
    return math.prod(shape[first : last + 1])


def _sum_in_blocks(array: mx.array, axis: int) -> mx.array:
    blocks, rest = divmod(array.shape[axis], BLOCK)
    if blocks < 2:
        return array.sum(axis)
    head, *tail = mx.split(array, [blocks * BLOCK], axis) if rest else [array]
    total = _sum_in_blocks(mx.unflatten(head, axis, (blocks, BLOCK)).sum(axis + 1), axis)
    return total + tail[0].sum(axis) if rest else total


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
