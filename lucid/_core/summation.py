"""Sums that stay accurate when they are long.

MLX's CPU sum adds one element at a time, so its error grows with the length: ten million float32
tenths come out 9% too large. Summing in blocks, then summing the blocks, keeps PyTorch's accuracy
without float64.
"""

import math
from collections.abc import Sequence

import mlx.core as mx

from lucid._core.limits import MAX_DIMENSION, Shape

SHORT = 256  # sums up to this length are a single MLX op
BLOCK = 64


def accurate_sum(array: mx.array, axes: Sequence[int], keepdims: bool = False) -> mx.array:
    """Sum over distinct, non-negative axes. Half precision is accumulated in float32."""
    shape, dtype = array.shape, array.dtype
    length = math.prod([shape[axis] for axis in axes])
    if length <= SHORT or not array.size or not mx.issubdtype(dtype, mx.inexact):
        return mx.sum(array, tuple(axes), keepdims) if axes else array
    if dtype.size == 2:
        array = array.astype(mx.float32)
    remaining = sorted(axes)
    while remaining:
        first = last = remaining.pop()
        while remaining[-1:] == [first - 1] and _size(shape, first - 1, last) <= MAX_DIMENSION:
            first = remaining.pop()
        array = _sum_in_blocks(array.flatten(first, last), first)
    kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
    return (array.reshape(kept) if keepdims else array).astype(dtype)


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
