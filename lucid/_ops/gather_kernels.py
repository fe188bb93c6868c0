"""The fastest way to pick slices on the CPU, for each shape.

A row is what one index picks from the dimensions after the indexed one. `mx.take` pays a fixed
price for each index, which only a wide row earns back, and with dimensions before the indexed one
it copies element by element, slowly. `mx.take_along_axis` has a tight loop for each column.
"""

from __future__ import annotations

import math

import mlx.core as mx

_NARROW = 4  # elements in a row, up to which going column by column wins
_NARROW_IN_BATCH = 16  # the same, with dimensions before the indexed one
_WORD = mx.uint64


def take(array: mx.array, positions: mx.array, dim: int, *, as_words: bool) -> mx.array:
    """Return `mx.take(array, positions, dim)`, which must not be empty.

    `as_words` lets narrow rows move as 8-byte words. MLX cannot differentiate that.
    """
    before, after = array.shape[:dim], array.shape[dim + 1 :]
    row, is_batch = math.prod(after), math.prod(before) > 1
    if as_words and _gains_from_words(array, positions, dim):
        return take(array.view(_WORD), positions, dim, as_words=False).view(array.dtype)
    if row <= (_NARROW_IN_BATCH if is_batch else _NARROW):
        upright = positions.reshape((1,) * dim + (-1,) + (1,) * len(after))
        return mx.take_along_axis(array, upright, dim).reshape(before + positions.shape + after)
    if not is_batch:
        return mx.take(array, positions, dim)
    # With an index for each earlier dimension too, every slice is one row, copied as a block.
    rank = dim + positions.ndim
    grids = [mx.arange(n).reshape(n, *(1,) * (rank - 1 - axis)) for axis, n in enumerate(before)]
    return array[(*grids, positions)]


def _gains_from_words(array: mx.array, positions: mx.array, dim: int) -> bool:
    return (
        dim < array.ndim - 1
        and array.itemsize < _WORD.size
        and array.shape[-1] * array.itemsize % _WORD.size == 0
        and math.prod(array.shape[dim + 1 :]) * array.itemsize <= _NARROW * _WORD.size
        and 2 * positions.size >= array.shape[dim]  # viewing a strided array copies all of it
    )
