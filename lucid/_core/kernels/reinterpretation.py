"""Kernels that show the bytes of an array as another dtype."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.base.limits import MAX_DIMENSION


def reinterpreted(dtype: mx.Dtype, array: mx.array) -> mx.array:
    """Change to a dtype of the same size. Any byte but 0 is True, and is stored as 1."""
    return array.view(mx.uint8) != 0 if dtype == mx.bool_ else array.view(dtype)


def split_elements(dtype: mx.Dtype, array: mx.array) -> mx.array:
    """Change to a smaller dtype. The pieces of each element form a new last dimension."""
    shape = (*array.shape, array.itemsize // dtype.size)
    if not array.size:
        return mx.zeros(shape, dtype)
    # MLX keeps the input's mark of being column-major, which stays true only of a vector.
    if array.size * shape[-1] <= MAX_DIMENSION:
        return array.reshape(-1).view(dtype).reshape(shape)
    return _copied(array[..., None].view(dtype))


def join_elements(dtype: mx.Dtype, array: mx.array) -> mx.array:
    """Undo `split_elements`."""
    if not array.size:
        return mx.zeros(array.shape[:-1], dtype)
    # A slice may start at any byte, from which a GPU cannot load a wider element.
    return _copied(array).view(dtype).squeeze(-1)


def _copied(array: mx.array) -> mx.array:
    """Return a row-major copy in memory of its own, which `mx.contiguous` does not promise."""
    axis = next(axis for axis, size in enumerate(array.shape) if size > 1)
    return mx.concatenate([*mx.split(array, [1], axis)], axis)
