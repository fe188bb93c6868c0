"""Joining tensors into one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import compress

import mlx.core as mx

from lucid._core import Join, Tensor, cast, check_result, rearrange
from lucid._core.api.arguments import as_tensors, existing_dim, resolve_dim
from lucid._core.api.decorators import op
from lucid._core.api.promotion import promote_types
from lucid._core.base.errors import InvalidArgument
from lucid._ops.shapes.views import reshape


@op
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along an existing dimension, in the dtype that they promote to.

    Args:
        tensors: One or more tensors on one device, whose shapes differ only in `dim`. One of shape
            `(0,)` fits any.
        dim: The dimension to join along.

    Example:
        >>> lucid.cat([lucid.tensor([1, 2]), lucid.tensor([3])])
        tensor([1, 2, 3])
        >>> lucid.cat([lucid.zeros(2, 3), lucid.zeros(2, 1)], dim=1).shape
        (2, 4)
    """
    given = _promoted(tensors)
    # As in PyTorch, a tensor of shape (0,) joins anything, so a result can start from one.
    parts = [each for each in given if each.shape != (0,)]
    if not parts:
        return rearrange(lambda *arrays: arrays[0], *given)
    first = parts[0].shape
    axis = existing_dim(parts[0], dim)
    for part in parts:
        shape = part.shape
        if len(shape) != len(first) or (*shape[:axis], first[axis], *shape[axis + 1 :]) != first:
            raise InvalidArgument(f"shapes {first} and {shape} may differ only in dimension {axis}")
    length = sum([part.shape[axis] for part in parts])
    check_result((*first[:axis], length, *first[axis + 1 :]), 0, *parts)
    kept = [each.shape != (0,) for each in given]
    axes = (axis,) if all(kept) else None
    return rearrange(
        lambda *arrays: mx.concatenate([*compress(arrays, kept)], axis),
        *given,
        axes=axes,
        across=Join(axis),
    )


concat = concatenate = cat


@op
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension.

    Args:
        tensors: One or more tensors on one device. The result has the dtype that they promote to.
        dim: Where the new dimension goes in the result.

    Example:
        >>> lucid.stack([lucid.tensor([1, 2]), lucid.tensor([3, 4])], dim=1).tolist()
        [[1, 3], [2, 4]]
    """
    parts = _promoted(tensors)
    first = parts[0].shape
    axis = resolve_dim(dim, len(first) + 1)
    for part in parts:
        if part.shape != first:
            raise InvalidArgument(f"expected tensors of one shape, got {first} and {part.shape}")
    axes = (axis,) if axis < len(first) else ()  # the dimension that makes way for the new one
    across = Join(axis, is_new=True)
    return rearrange(lambda *arrays: mx.stack(list(arrays), axis), *parts, axes=axes, across=across)


@op
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors end to end, or other tensors along their columns.

    Example:
        >>> lucid.hstack([lucid.tensor([1, 2]), lucid.tensor([3, 4])]).tolist()
        [1, 2, 3, 4]
    """
    parts = [_at_least(1, each) for each in as_tensors(tensors)]
    return cat(parts, 0 if parts[0].ndim == 1 else 1)


@op
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along their rows. A vector counts as one row.

    Example:
        >>> lucid.vstack([lucid.tensor([1, 2]), lucid.tensor([3, 4])]).tolist()
        [[1, 2], [3, 4]]
    """
    return cat([_at_least(2, each) for each in as_tensors(tensors)], 0)


row_stack = vstack


@op
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along dimension 2, after `atleast_3d`.

    Example:
        >>> lucid.dstack([lucid.tensor([1, 2]), lucid.tensor([3, 4])]).tolist()
        [[[1, 3], [2, 4]]]
    """
    return cat([_at_least(3, each) for each in as_tensors(tensors)], 2)


@op
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along their columns. A vector counts as one column.

    Example:
        >>> lucid.column_stack([lucid.tensor([1, 2]), lucid.tensor([3, 4])]).tolist()
        [[1, 3], [2, 4]]
    """
    parts = as_tensors(tensors)
    return cat([x if x.ndim > 1 else reshape(x, (*(x.shape or (1,)), 1)) for x in parts], 1)


@op
def atleast_1d(*tensors: Tensor) -> Tensor | tuple[Tensor, ...]:
    """Give a 0-d tensor one dimension. Several tensors give a tuple.

    Args:
        *tensors: Tensors of any shape.

    Example:
        >>> lucid.atleast_1d(lucid.zeros(())).shape
        (1,)
    """
    return _each_at_least(1, tensors)


@op
def atleast_2d(*tensors: Tensor) -> Tensor | tuple[Tensor, ...]:
    """Add leading dimensions of size 1 until there are two. Several tensors give a tuple.

    Args:
        *tensors: Tensors of any shape.

    Example:
        >>> lucid.atleast_2d(lucid.zeros(4)).shape
        (1, 4)
    """
    return _each_at_least(2, tensors)


@op
def atleast_3d(*tensors: Tensor) -> Tensor | tuple[Tensor, ...]:
    """Like `atleast_2d`, then add a last dimension to a matrix. Several tensors give a tuple.

    Args:
        *tensors: Tensors of any shape.

    Example:
        >>> lucid.atleast_3d(lucid.zeros(4)).shape
        (1, 4, 1)
    """
    return _each_at_least(3, tensors)


def _each_at_least(ndim: int, tensors: Sequence[Tensor]) -> Tensor | tuple[Tensor, ...]:
    if len(tensors) != 1:
        return tuple([_at_least(ndim, each) for each in tensors])
    (only,) = tensors
    return (
        _at_least(ndim, only)
        if isinstance(only, Tensor)
        else _each_at_least(ndim, as_tensors(only))
    )


def _at_least(ndim: int, input: Tensor) -> Tensor:
    if input.ndim >= ndim:
        return input
    shape = (1,) * (min(ndim, 2) - input.ndim) + input.shape
    return reshape(input, (*shape, 1) if ndim == 3 else shape)


def _promoted(tensors: Sequence[Tensor]) -> list[Tensor]:
    parts = as_tensors(tensors)
    dtype = reduce(promote_types, [part.dtype for part in parts])
    return [cast(part, dtype) for part in parts]
