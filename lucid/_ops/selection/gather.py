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
    Pick,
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
from lucid._core.base.layout import contiguous
from lucid._core.base.limits import Shape
from lucid._core.base.situations import EAGER, ON_CPU, Situation
from lucid._core.kernels.take import BULK, take_in_bulk, taker_on_cpu
from lucid._ops.basics.from_data import tensor
from lucid._ops.selection.sparse_picks import along, is_sparse, pick_sparse, slices_at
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
    if _looks_per_element(input, dim, index):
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
    index, sizes = index_tensor(index), input.shape
    if not is_sparse(input, index.shape):
        return gather(reshape(input, -1), 0, index)

    def coordinates(flat: mx.array) -> list[mx.array]:
        flat = flat.astype(mx.int64) % mx.array(math.prod(sizes), mx.int64)
        return [flat // mx.array(step, mx.int64) for step in contiguous(sizes).strides]

    def kernel(array: mx.array, flat: mx.array) -> mx.array:
        pairs = zip(coordinates(flat), sizes, strict=True)
        return array[tuple([each % size for each, size in pairs])]

    valid = checked_index(index, math.prod(sizes), 0, input.device)
    return pick_sparse(
        input, valid, op=selection(kernel), coordinates=coordinates, shape=valid.shape
    )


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
    taking = selection(
        lambda array, index: mx.take_along_axis(array, index, axis),
        axes=(axis,),
        across=Pick((axis,), shape, 0, (axis,)),
    )
    if not is_sparse(input, shape):
        return apply(taking, input, valid)
    sizes = list(enumerate(input.shape))

    def coordinates(index: mx.array) -> list[mx.array]:
        return [index if dim == axis else along(size, dim, len(sizes)) for dim, size in sizes]

    return pick_sparse(input, valid, op=taking, coordinates=coordinates, shape=shape)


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
    result = (*shape[:dim], *index.shape, *shape[dim + 1 :])
    if is_sparse(input, result):
        taking, coordinates = _taking(shape, index.shape, dim), slices_at(shape, [dim], dim)
        return pick_sparse(input, index, op=taking, coordinates=coordinates, shape=result)
    if math.prod(result) >= BULK:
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
        nothing = Pick((dim,), result, dim, ())
        return selection(lambda array, _: mx.zeros(result, array.dtype), across=nothing)
    routes: dict[Situation, Kernel] = {}
    if wraps is not None:
        routes[ON_CPU | EAGER] = partial(take_in_bulk, dim=dim, wraps=wraps)
    routes[ON_CPU] = taker_on_cpu(shape, index_shape, dim)
    pick = Pick((dim,), result, dim, range(len(index_shape)), takes_slices=True)
    return selection(
        lambda array, at: mx.take(array, at, dim), axes=(dim,), routes=routes, across=pick
    )


def _looks_per_element(input: Tensor, dim: int, index: Tensor) -> bool:
    """Tell whether PyTorch's `gather` would take this index, and more likely than `numpy.take`."""
    if not index.ndim == input.ndim > 1:
        return False
    pairs = list(zip(_others(index, dim), _others(input, dim), strict=True))
    if all(ours == theirs for ours, theirs in pairs):
        return True
    # A small matrix of row numbers is an ordinary lookup in a table.
    is_unusual = index.ndim > 2 or (dim == 1 and index.shape[1] == 1)
    return is_unusual and all(ours <= theirs for ours, theirs in pairs)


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
