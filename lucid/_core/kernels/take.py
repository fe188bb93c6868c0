"""The fastest way to pick slices on the CPU, for each shape.

A row is what one index picks from the dimensions after the indexed one. `mx.take` pays a fixed
price for each index, which only a wide row earns back, and with dimensions before the indexed one
it copies element by element, slowly. `mx.take_along_axis` has a tight loop for each column.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import mlx.core as mx

from lucid._core.base.limits import MAX_DIMENSION, Shape
from lucid._core.base.streams import streams

_NARROW = 4  # elements in a row, up to which going column by column wins
_NARROW_IN_BATCH = 16  # the same, with dimensions before the indexed one

BULK = 2**16  # elements in a result, from which `take_in_bulk` earns back its extra ops

_WORD = mx.uint64
_TILE = 128  # rows that stay in the cache while they are copied column by column
_TILED_ROW = 8  # elements, beyond which copying each row as a block wins
_LANE = 1024  # picks that one pass of MLX's inner loop should make
# Two threads gain where they wait for memory: on short rows of a source that outgrows the cache.
_SHARED_SOURCE_BYTES = 2**24
_SHARED_ROW_BYTES = 256
_SHARED_RESULT_BYTES = 2**28  # joining the halves holds the result twice


def taker_on_cpu(shape: Shape, index_shape: Shape, dim: int) -> Callable[..., mx.array]:
    """Return a kernel that gives `mx.take(array, positions, dim)`, which must not be empty."""
    if len(shape) == len(index_shape) == 1:
        return lambda array, positions: mx.take_along_axis(array, positions, 0)
    before, after = shape[:dim], shape[dim + 1 :]
    row, is_batch = math.prod(after), math.prod(before) > 1
    upright, result = (1,) * dim + (-1,) + (1,) * len(after), before + index_shape + after

    def by_column(array: mx.array, positions: mx.array) -> mx.array:
        return mx.take_along_axis(array, positions.reshape(upright), dim).reshape(result)

    def by_row(array: mx.array, positions: mx.array) -> mx.array:
        """With an index for each earlier dimension too, every slice is copied as one block."""
        rank = dim + len(index_shape)
        grids = [
            mx.arange(size, dtype=positions.dtype).reshape(size, *(1,) * (rank - 1 - axis))
            for axis, size in enumerate(before)
        ]
        return array[(*grids, positions)]

    if row <= (_NARROW_IN_BATCH if is_batch else _NARROW):
        return by_column
    return by_row if is_batch else lambda array, positions: mx.take(array, positions, dim)


def _take(array: mx.array, positions: mx.array, dim: int) -> mx.array:
    return taker_on_cpu(array.shape, positions.shape, dim)(array, positions)


def take_in_bulk(array: mx.array, positions: mx.array, dim: int, *, wraps: bool) -> mx.array:
    """Do a large gather on the CPU. `wraps` says that a position may be negative.

    It reinterprets bytes, which MLX cannot differentiate, and uses a second stream, which an export
    does not have.
    """
    shape = (*array.shape[:dim], *positions.shape, *array.shape[dim + 1 :])
    if max(array.size, positions.size) > MAX_DIMENSION:
        return _take(array, positions, dim)
    flat, source = positions.reshape(-1), array
    if not wraps:  # MLX then leaves the test for a negative index out of its loop
        flat = flat.view(mx.uint64 if flat.itemsize == 8 else mx.uint32)
    # Viewing or reshaping a strided source copies it, which only a gather of most of it can afford.
    is_dense = 2 * flat.size >= array.shape[dim]
    if is_dense and _has_rows_of_words(array, dim):
        source = array.view(_WORD)
    if dim == 0:
        picked = _rows(source, flat)
    elif is_dense and dim == array.ndim - 1:
        picked = _columns(source.flatten(0, -2), flat)
    else:
        picked = _take(source, flat, dim)
    return (picked if source is array else picked.view(array.dtype)).reshape(shape)


def _has_rows_of_words(array: mx.array, dim: int) -> bool:
    return (
        dim < array.ndim - 1
        and array.itemsize < _WORD.size
        and array.shape[-1] * array.itemsize % _WORD.size == 0
        and math.prod(array.shape[dim + 1 :]) * array.itemsize <= _TILED_ROW * _WORD.size
    )


def _rows(array: mx.array, positions: mx.array) -> mx.array:
    row_bytes, count = array.nbytes // array.shape[0], positions.size
    if (
        array.nbytes < _SHARED_SOURCE_BYTES
        or row_bytes > _SHARED_ROW_BYTES
        or not BULK <= count <= _SHARED_RESULT_BYTES // row_bytes
    ):
        return _rows_on_one_stream(array, positions)
    with mx.stream(streams["cpu-helper"]):
        first = _rows_on_one_stream(array, positions[: count // 2])
    return mx.concatenate([first, _rows_on_one_stream(array, positions[count // 2 :])])


def _rows_on_one_stream(array: mx.array, positions: mx.array) -> mx.array:
    if not 1 < array.size // array.shape[0] <= _TILED_ROW:
        return _take(array, positions, 0)
    count = positions.size
    tiles = mx.pad(positions, (0, -count % _TILE)).reshape(-1, _TILE, *(1,) * (array.ndim - 1))
    return mx.take_along_axis(array[None], tiles, 1).flatten(0, 1)[:count]


def _columns(matrix: mx.array, positions: mx.array) -> mx.array:
    """Treat several rows as one, since MLX pays a fixed price for each."""
    rows, width = matrix.shape
    most = min(32, _LANE // positions.size)
    joined = next((count for count in range(most, 1, -1) if rows % count == 0), 1)
    if joined == 1:
        return _take(matrix, positions, 1)
    starts = mx.arange(0, joined * width, width, dtype=mx.uint32)[:, None]
    lane = (starts + (positions % width).astype(mx.uint32)).reshape(1, -1)
    return mx.take_along_axis(matrix.reshape(-1, joined * width), lane, 1)
