"""Picking elements by index."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Literal

import mlx.core as mx

from lucid._core import (
    POINTWISE,
    Kernel,
    Op,
    Tensor,
    apply,
    apply_recurring,
    as_index,
    checked_index,
    every_call,
    index_error,
    known_bounds,
    rearrange,
    selection,
    within,
)
from lucid._core.api.arguments import broadcast_shapes, existing_dim, resolve_dim
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU
from lucid._core.base.errors import GatherWarning, InvalidArgument, InvalidIndex, warn
from lucid._core.base.limits import Shape
from lucid._core.base.situations import EAGER, ON_CPU, Situation
from lucid._core.kernels.take import BULK, take_in_bulk, taker_on_cpu
from lucid._ops.basics.from_data import tensor
from lucid._ops.shapes.views import reshape

Mode = Literal["raise", "clip", "wrap"]


@op
def gather(input: Tensor, dim: int, index: Tensor, *, mode: Mode = "raise") -> Tensor:
    """Pick whole slices along `dim`, as `numpy.take` does.

    The result has the shape of `input` with the shape of `index` in place of `dim`. For PyTorch's
    per-element gather, use `take_along_dim`.

    Args:
        input: The tensor to pick from.
        dim: The dimension to pick along.
        index: Integer positions of any rank. A list or NumPy array works too.
        mode: What an index out of range does. `"raise"` lets negative ones count from the end.
            `"clip"` moves each to the nearer of 0 and the last position, and `"wrap"` takes the
            remainder; these two never evaluate anything.
    """
    dim, index = existing_dim(input, dim), index_tensor(index)
    size = input.shape[dim]
    if mode == "raise":
        valid = checked_index(index, size, dim, input.device)
    elif mode in ("clip", "wrap"):
        valid = _brought_into_range(index, size, dim, input, mode)
    else:
        raise InvalidArgument(f"mode must be 'raise', 'clip' or 'wrap', got {mode!r}")
    if index.ndim == input.ndim > 1 and _others(index, dim) == _others(input, dim):
        warn(
            f"lucid.gather picks whole slices, as numpy.take does, so an index of shape "
            f"{index.shape} adds dimensions; for PyTorch's gather use lucid.take_along_dim",
            GatherWarning,
        )
    return take_slices(input, dim, valid)


@op
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Pick slices along `dim` by a 1-D index of positions from 0."""
    dim, index = resolve_dim(dim, input.ndim), index_tensor(index)
    if index.ndim > 1:
        raise InvalidIndex(f"expected a 1-D index, got shape {index.shape}; gather takes any rank")
    if not input.shape:
        return reshape(index_select(reshape(input, 1), 0, index), ())
    valid = checked_index(index, input.shape[dim], dim, input.device, negative=False)
    return take_slices(input, dim, valid if valid.shape else reshape(valid, 1))


@op
def take(input: Tensor, index: Tensor) -> Tensor:
    """Pick elements of the flattened tensor. The result has the shape of `index`."""
    return gather(reshape(input, -1), 0, index)


@op
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """Pick one element per index along `dim`, as PyTorch's `gather` does.

    The other dimensions broadcast. Without `dim`, both tensors are flattened first.
    """
    indices = index_tensor(indices)
    if dim is None:
        return take(input, reshape(indices, -1))
    axis = existing_dim(input, dim)
    if indices.ndim != input.ndim:
        raise InvalidArgument(
            f"expected indices with {input.ndim} dimensions, like the input, got {indices.shape}"
        )
    others = broadcast_shapes(_others(input, axis), _others(indices, axis))
    shape = (*others[:axis], indices.shape[axis], *others[axis:])
    if 0 in shape:
        index = as_index(indices, input.device)
        return rearrange(lambda array, _: mx.zeros(shape, array.dtype), input, by=[index])
    valid = checked_index(indices, input.shape[axis], axis, input.device)
    return rearrange(
        lambda array, index: mx.take_along_axis(array, index, axis), input, by=[valid], axes=(axis,)
    )


def index_tensor(index: Any) -> Tensor:
    """Return an index or mask that may be host data as a tensor."""
    if isinstance(index, Tensor):
        return index
    result = tensor(index, device=CPU)
    untyped = 0 in result.shape and isinstance(index, list | tuple | range)
    return tensor(index, dtypes.int64, CPU) if untyped else result


def take_slices(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Do `gather` with an index that `checked_index` has passed. Its routes are all here."""
    shape = input.shape
    if math.prod((*shape[:dim], *index.shape, *shape[dim + 1 :])) >= BULK:
        return _take_many(input, index, dim)
    return apply_recurring(_taking, (shape, index.shape, dim), input, index)[0]


@every_call
def _take_many(input: Tensor, index: Tensor, dim: int) -> Tensor:
    wraps = not within(known_bounds(index), 0, input.shape[dim])
    return apply_recurring(_taking, (input.shape, index.shape, dim, wraps), input, index)[0]


def _taking(shape: Shape, index_shape: Shape, dim: int, wraps: bool | None = None) -> Op:
    """Return the op of a gather. For a large one, `wraps` says if an index may be negative."""
    result = (*shape[:dim], *index_shape, *shape[dim + 1 :])
    if 0 in result:
        return selection(lambda array, _: mx.zeros(result, array.dtype), axes=(dim,))
    routes: dict[Situation, Kernel] = {}
    if wraps is not None:
        routes[ON_CPU | EAGER] = partial(take_in_bulk, dim=dim, wraps=wraps)
    routes[ON_CPU] = taker_on_cpu(shape, index_shape, dim)
    return selection(lambda array, at: mx.take(array, at, dim), axes=(dim,), routes=routes)


def _others(input: Tensor, dim: int) -> tuple[int, ...]:
    return input.shape[:dim] + input.shape[dim + 1 :]


def _brought_into_range(index: Tensor, size: int, dim: int, input: Tensor, mode: Mode) -> Tensor:
    if not size and 0 not in index.shape:
        raise index_error(0, size, dim, 0)
    if mode == "wrap" and index.dtype is dtypes.uint64:
        index = apply(Op(POINTWISE, lambda array: array % max(size, 1)), index)
    index = as_index(index, input.device)
    return apply(
        Op(POINTWISE, lambda a: mx.clip(a, 0, size - 1) if mode == "clip" else a % max(size, 1)),
        index,
    )
