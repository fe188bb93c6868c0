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


def take(array: mx.array, positions: mx.array, dim: int) -> mx.array:
    """Return `mx.take(array, positions, dim)`, which must not be empty."""
    if array.ndim == positions.ndim == 1:
        return mx.take_along_axis(array, positions, 0)
    before, after = array.shape[:dim], array.shape[dim + 1 :]
    row, is_batch = math.prod(after), math.prod(before) > 1
    if row <= (_NARROW_IN_BATCH if is_batch else _NARROW):
        upright = positions.reshape((1,) * dim + (-1,) + (1,) * len(after))
        return mx.take_along_axis(array, upright, dim).reshape(before + positions.shape + after)
    if not is_batch:
        return mx.take(array, positions, dim)
    # With an index for each earlier dimension too, every slice is one row, copied as a block.
    rank = dim + positions.ndim
    grids = [
        mx.arange(size, dtype=positions.dtype).reshape(size, *(1,) * (rank - 1 - axis))
        for axis, size in enumerate(before)
    ]
    return array[(*grids, positions)]
