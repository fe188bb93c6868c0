"""Quicker routes for a large gather on the CPU that no transform will replay.

They reinterpret bytes, which MLX cannot differentiate, and use a second stream, which an export
does not have. Their extra ops would cost a small gather more than they save.
"""

from __future__ import annotations

import math

import mlx.core as mx

from lucid._core.limits import MAX_DIMENSION
from lucid._core.streams import streams
from lucid._ops import gather_kernels

_LARGE = 2**16  # elements in the result

_WORD = mx.uint64
_TILE = 128  # rows that stay in the cache while they are copied column by column
_TILED_ROW = 8  # elements, beyond which copying each row as a block wins
_LANE = 1024  # picks that one pass of MLX's inner loop should make
# Two threads gain where they wait for memory: on short rows of a source that outgrows the cache.
_SHARED_SOURCE_BYTES = 2**24
_SHARED_ROW_BYTES = 256
_SHARED_RESULT_BYTES = 2**28  # joining the halves holds the result twice


def take(array: mx.array, positions: mx.array, dim: int, *, wraps: bool) -> mx.array:
    """Return `mx.take(array, positions, dim)`. `wraps` says that a position may be negative."""
    shape = (*array.shape[:dim], *positions.shape, *array.shape[dim + 1 :])
    if math.prod(shape) < _LARGE or max(array.size, positions.size) > MAX_DIMENSION:
        return gather_kernels.take(array, positions, dim)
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
        picked = gather_kernels.take(source, flat, dim)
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
        or not _LARGE <= count <= _SHARED_RESULT_BYTES // row_bytes
    ):
        return _rows_on_one_stream(array, positions)
    with mx.stream(streams["cpu-helper"]):
        first = _rows_on_one_stream(array, positions[: count // 2])
    return mx.concatenate([first, _rows_on_one_stream(array, positions[count // 2 :])])


def _rows_on_one_stream(array: mx.array, positions: mx.array) -> mx.array:
    if not 1 < array.size // array.shape[0] <= _TILED_ROW:
        return gather_kernels.take(array, positions, 0)
    count = positions.size
    tiles = mx.pad(positions, (0, -count % _TILE)).reshape(-1, _TILE, *(1,) * (array.ndim - 1))
    return mx.take_along_axis(array[None], tiles, 1).flatten(0, 1)[:count]


def _columns(matrix: mx.array, positions: mx.array) -> mx.array:
    """Treat several rows as one, since MLX pays a fixed price for each."""
    rows, width = matrix.shape
    most = min(32, _LANE // positions.size)
    joined = next((count for count in range(most, 1, -1) if rows % count == 0), 1)
    if joined == 1:
        return gather_kernels.take(matrix, positions, 1)
    starts = mx.arange(0, joined * width, width, dtype=mx.uint32)[:, None]
    lane = (starts + (positions % width).astype(mx.uint32)).reshape(1, -1)
    return mx.take_along_axis(matrix.reshape(-1, joined * width), lane, 1)
