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

    For a matrix and `dim=0`, `result[i] = input[index[i]]`. This is not PyTorch's `gather`, which
    picks one element per index and is `take_along_dim` here. So that ported code cannot mix them
    up, there is no `Tensor.gather`.

    Args:
        input: The tensor to pick from, of any dtype and with at least one dimension.
        dim: The dimension to pick along.
        index: Integer positions of any rank, which may repeat. A list or NumPy array works too. A
            tensor is on the CPU or on the device of `input`.
        mode: What an index out of range does. `"raise"` lets negative ones count from the end.
            `"clip"` moves each to the nearer of 0 and the last position, and `"wrap"` takes the
            remainder.

    Returns:
        A new tensor of the dtype of `input`. Its shape is that of `input` with the shape of `index`
        in place of `dim`, so a 0-d index removes that dimension.

    Raises:
        InvalidIndex: If a position is out of range.
        InvalidType: If `index` does not hold integers.
        InvalidDimension: If `input` is 0-d, or has no dimension `dim`.

    Warns:
        GatherWarning: If `index` is shaped as for PyTorch's `gather`: of the rank of `input`, which
            is 2 or more, and of its size along every other dimension. It may also be smaller there,
            if it has three dimensions or more, or is a single column for `dim=1`.

    Note:
        `input` is not evaluated. With `mode="raise"`, `index` is evaluated to check it, unless its
        range is known, as that of host data, `arange`, `randperm` or `argsort` is. The other modes
        evaluate nothing. A slice that is picked several times gets the sum of their gradients.

    Example:
        >>> lucid.gather(lucid.tensor([4, 5, 6]), 0, lucid.tensor([2, 0, 2]))
        tensor([6, 4, 6])

        Rows or columns of a table:

        >>> table = lucid.arange(6).reshape(3, 2)
        >>> lucid.gather(table, 0, [2, 0]).tolist()
        [[4, 5], [0, 1]]
        >>> lucid.gather(table, 1, [1]).tolist()
        [[1], [3], [5]]

        An index with more dimensions adds them:

        >>> lucid.gather(table, 0, [[0, 1, 2, 0]]).shape
        (1, 4, 2)

        Positions out of range:

        >>> x = lucid.arange(10)
        >>> lucid.gather(x, 0, [-3, 12], mode="clip"), lucid.gather(x, 0, [-3, 12], mode="wrap")
        (tensor([0, 9]), tensor([7, 2]))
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
    """Pick slices along `dim` by a 1-D index of positions from 0.

    Args:
        input: The tensor to pick from.
        dim: The dimension to pick along.
        index: A vector of integer positions, which may repeat. It is checked as in `gather`.

    Returns:
        A new tensor with `len(index)` slices along `dim`. A slice that is picked several times gets
        the sum of their gradients.

    Raises:
        InvalidIndex: If a position is negative or past the end, or `index` has two or more
            dimensions. `gather` takes negative positions and any rank.

    Example:
        >>> table = lucid.arange(6).reshape(2, 3)
        >>> table.index_select(1, lucid.tensor([2, 0])).tolist()
        [[2, 0], [5, 3]]
    """
    dim, index = resolve_dim(dim, input.ndim), index_tensor(index)
    if index.ndim > 1:
        raise InvalidIndex(f"expected a 1-D index, got shape {index.shape}; gather takes any rank")
    if not input.shape:
        return reshape(index_select(reshape(input, 1), 0, index), ())
    valid = checked_index(index, input.shape[dim], dim, input.device, negative=False)
    return take_slices(input, dim, valid if valid.shape else reshape(valid, 1))


@op
def take(input: Tensor, index: Tensor) -> Tensor:
    """Pick elements of the flattened tensor. The result has the shape of `index`.

    Args:
        input: The tensor to pick from, counted in row-major order.
        index: Integer positions of any rank. Negative ones count from the end.

    Raises:
        InvalidIndex: If a position is out of range.

    Example:
        >>> lucid.tensor([[1, 2], [3, 4]]).take(lucid.tensor([2, -1]))
        tensor([3, 4])
    """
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

    For a matrix and `dim=1`, `result[i, j] = input[i, indices[i, j]]`. So it takes what `argsort`,
    `topk` and `argmax(keepdim=True)` return.

    Args:
        input: The tensor to pick from.
        indices: Integer positions, of the rank of `input`. Negative ones count from the end. They
            are checked as in `gather`.
        dim: The dimension to pick along; the others broadcast. If None, both tensors are flattened.

    Returns:
        A new tensor, of the size of `indices` along `dim`. An element that is picked several times
        gets the sum of their gradients.

    Raises:
        InvalidIndex: If a position is out of range.
        InvalidArgument: If the ranks differ, or the other dimensions do not broadcast.

    Example:
        >>> scores = lucid.tensor([[10, 30, 20], [60, 40, 50]])
        >>> scores.take_along_dim(lucid.tensor([[2], [0]]), dim=1).tolist()
        [[20], [60]]
        >>> scores.take_along_dim(scores.argsort(1), dim=1).tolist()
        [[10, 20, 30], [40, 50, 60]]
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
