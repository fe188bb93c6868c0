"""Putting elements where an index or a mask says."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import mlx.core as mx

from lucid._core import (
    GENERAL,
    Op,
    Tensor,
    apply,
    cast,
    checked_index,
    constant,
    move,
    rearrange,
    require,
)
from lucid._core.api.arguments import as_number, describe, resolve_dim
from lucid._core.api.decorators import op, store
from lucid._core.api.promotion import can_cast, number_dtype, widened
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU
from lucid._core.base.dtypes import Number
from lucid._core.base.errors import InvalidArgument, InvalidIndex, InvalidType, mixed_devices_error
from lucid._core.base.limits import Shape
from lucid._ops.basics.conversion import clone
from lucid._ops.basics.creation import new_zeros
from lucid._ops.pointwise.elementwise import Operand
from lucid._ops.selection import scatter_rules
from lucid._ops.selection.fill_where import fill_value, masked_fill
from lucid._ops.selection.gather import index_tensor, take_slices
from lucid._ops.selection.indexing import getitem, mask_positions, put
from lucid._ops.shapes.views import broadcast_tensors, expand, movedim, numel, reshape

Combine = Callable[[Tensor, Tensor, Tensor], Tensor]

_REDUCTIONS: dict[str, Callable[[Tensor, Tensor, Tensor, bool], Tensor]] = {
    "sum": scatter_rules.total,
    "prod": scatter_rules.product,
    "mean": scatter_rules.mean,
    "amax": scatter_rules.maximum,
    "amin": scatter_rules.minimum,
}


@op
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: Number | None = None,
    reduce: Literal["add", "multiply"] | None = None,
) -> Tensor:
    """Return `input` with each element of `src` put where `index` says along `dim`.

    For a matrix and `dim=0`, `result[index[i, j], j] = src[i, j]`. If several elements go to one
    place, any of them may end up there. `take_along_dim` reads the same places.

    Args:
        input: The tensor to start from. It is left as it is; `scatter_` writes into it.
        dim: The dimension that `index` counts along.
        index: Positions from 0, of the rank of `input`. It may be smaller than `src` and `input`.
        src: A tensor of the dtype of `input`, or one number for all positions.
        value: Another name for a `src` that is a number.
        reduce: Add to or multiply what is there, and do not replace it.

    Raises:
        InvalidIndex: If a position is negative or past the end.
        InvalidArgument: If the ranks or dtypes differ, or `index` is too large. Nothing broadcasts.

    Example:
        >>> labels = lucid.tensor([[2], [0]])
        >>> lucid.zeros(2, 3).scatter(1, labels, 1.0).tolist()
        [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
        >>> lucid.scatter(lucid.zeros(4), 0, lucid.tensor([3, 1]), lucid.tensor([5.0, 6.0]))
        tensor([0., 6., 0., 5.])
    """
    if (src is None) == (value is None):
        raise InvalidType("expected either a src tensor or a value")
    if reduce not in (None, "add", "multiply"):
        raise InvalidArgument(
            f"reduce must be 'add' or 'multiply', got {reduce!r}; scatter_reduce has more"
        )
    index = index_tensor(index)
    if not isinstance(src, Tensor):
        fill = fill_value(as_number(value if src is None else src, "value"), input)
        src = expand(move(fill, input.device), index.shape)
    if reduce is None:
        return _by_element(scatter_rules.assign, input, dim, index, src)
    return scatter_reduce(input, dim, index, src, "sum" if reduce == "add" else "prod")


@op
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Return `input` with each element of `src` added where `index` says along `dim`.

    For a matrix and `dim=0`, `result[index[i, j], j] += src[i, j]`. Elements that go to one place
    all count.

    Args:
        input: The tensor to start from.
        dim: The dimension that `index` counts along.
        index: Positions from 0, of the rank of `input`. It may be smaller than `src` and `input`.
        src: What to add, in the dtype of `input`.

    Raises:
        InvalidIndex: If a position is negative or past the end.

    Example:
        >>> groups, amounts = lucid.tensor([0, 2, 0]), lucid.tensor([1.0, 2.0, 4.0])
        >>> lucid.zeros(3).scatter_add(0, groups, amounts)
        tensor([5., 0., 2.])
    """
    return _by_element(scatter_rules.total, input, dim, index, src)


@op
def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: Literal["sum", "prod", "mean", "amax", "amin"],
    *,
    include_self: bool = True,
) -> Tensor:
    """Like `scatter`, but reduce the elements that go to one place.

    A place that nothing goes to keeps its element of `input`. Elements that tie for an extreme
    share its gradient equally.

    Args:
        input: The tensor to start from.
        dim: The dimension that `index` counts along.
        index: Positions from 0, of the rank of `input`. It may be smaller than `src` and `input`.
        src: The elements to reduce, in the dtype of `input`.
        reduce: How to combine them. An integer mean is rounded down.
        include_self: Whether the element of `input` that is there takes part.

    Raises:
        InvalidIndex: If a position is negative or past the end.

    Example:
        >>> groups, amounts = lucid.tensor([0, 2, 0]), lucid.tensor([1.0, 2.0, 4.0])
        >>> lucid.zeros(3).scatter_reduce(0, groups, amounts, "mean", include_self=False)
        tensor([2.5000, 0.0000, 2.0000])
    """
    reduction = _REDUCTIONS.get({"max": "amax", "min": "amin"}.get(reduce, reduce))
    if reduction is None:
        raise InvalidArgument(f"reduce must be one of {', '.join(_REDUCTIONS)}, got {reduce!r}")
    keep = bool(include_self)
    return _by_element(lambda old, at, new: reduction(old, at, new, keep), input, dim, index, src)


@op
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1
) -> Tensor:
    """Return `input` with `alpha` times slice `i` of `source` added to slice `index[i]`.

    Args:
        input: The tensor to start from.
        dim: The dimension that the slices lie along.
        index: A vector of positions from 0. A position that repeats gets all of its slices.
        source: Of the dtype and shape of `input`, but with `len(index)` slices along `dim`.
        alpha: A factor for `source`.

    Raises:
        InvalidIndex: If a position is negative or past the end.

    Example:
        >>> lucid.zeros(3, 2).index_add(0, lucid.tensor([2, 0, 2]), lucid.ones(3, 2)).tolist()
        [[1.0, 1.0], [0.0, 0.0], [2.0, 2.0]]
    """
    scale, dtype = as_number(alpha, "alpha"), input.dtype
    if scale == 1:
        return _by_slice(scatter_rules.total, input, dim, index, source)
    if not can_cast(number_dtype(scale), dtype) and (scale.imag or scale.real % 1):
        raise InvalidType(f"an alpha of {scale} does not fit {dtype}")

    factor = constant(scale, widened(dtype)) if dtype._differentiable else int(scale.real)

    def add_scaled(target: Tensor, at: Tensor, values: Tensor) -> Tensor:
        wide = widened(dtype)
        scaled = cast(cast(values, wide) * factor, wide)
        return cast(scatter_rules.total(cast(target, wide), at, scaled), dtype)

    return _by_slice(add_scaled, input, dim, index, source)


@op
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Return `input` with slice `index[i]` along `dim` replaced by slice `i` of `source`.

    Args:
        input: The tensor to start from.
        dim: The dimension that the slices lie along.
        index: A vector of positions from 0. If one repeats, any of its slices may end up there.
        source: Of the dtype and shape of `input`, but with `len(index)` slices along `dim`.

    Raises:
        InvalidIndex: If a position is negative or past the end.

    Example:
        >>> lucid.zeros(3, 2).index_copy(0, lucid.tensor([2]), lucid.tensor([[5.0, 6.0]])).tolist()
        [[0.0, 0.0], [0.0, 0.0], [5.0, 6.0]]
    """
    return _by_slice(scatter_rules.assign, input, dim, index, source)


@op
def index_fill(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """Return `input` with the slices at `index` along `dim` set to a number or a 0-d tensor.

    Args:
        input: The tensor to start from.
        dim: The dimension that the slices lie along.
        index: A vector of positions. Negative ones count from the end.
        value: What to fill them with.

    Raises:
        InvalidIndex: If a position is out of range.

    Example:
        >>> lucid.ones(2, 3).index_fill(1, lucid.tensor([0, -1]), 0).tolist()
        [[0.0, 1.0, 0.0], [0.0, 1.0, 0.0]]
    """
    axis, positions = resolve_dim(dim, input.ndim), _vector(index)
    size = (input.shape or (1,))[axis]
    positions = checked_index(positions, size, axis, input.device)
    fill = fill_value(value, input)
    if input.shape and not fill.requires_grad and len(positions) <= size:
        result = clone(input)
        put(result, (*[slice(None)] * axis, positions), fill, accumulate=False)
        return result
    # A mask costs a pass over the input, but counts a repeated index once: in the value's gradient,
    # and in memory.
    mask = new_zeros(input, size, dtype=dtypes.bool_)
    put(mask, positions, constant(True, dtypes.bool_), accumulate=False)
    upright = [size if each == axis else 1 for each in range(input.ndim)]
    return masked_fill(input, reshape(mask, upright), fill)


@op
def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """Return a copy of `input` after `copy[indices] = values`.

    Args:
        input: The tensor to start from.
        indices: Index tensors or masks for the leading dimensions. They broadcast together.
        values: Of the dtype of `input`. They broadcast to the shape of `input[indices]`.
        accumulate: Add the values, once for each time that a position occurs.

    Raises:
        InvalidIndex: If a position is out of range.

    Example:
        >>> rows, columns = lucid.tensor([0, 1, 1]), lucid.tensor([1, 0, 0])
        >>> lucid.zeros(2, 2).index_put((rows, columns), lucid.ones(3), accumulate=True).tolist()
        [[0.0, 1.0], [2.0, 0.0]]
    """
    return index_put_(clone(input), indices, values, accumulate)


@op
def index_put_(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """Like `index_put`, but write the result into this tensor."""
    if not isinstance(indices, tuple | list) or not indices:
        raise InvalidType(f"indices must be a tuple of index tensors, got {describe(indices)}")
    _check_dtype(input, values)
    if accumulate and input.dtype in dtypes.HALVES:
        wide = widened(input.dtype)
        return store(input, index_put_(cast(input, wide), indices, cast(values, wide), True))
    put(input, tuple([index_tensor(each) for each in indices]), values, bool(accumulate))
    return input


@op
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """Return the elements where the mask is true, as a vector. The two broadcast together.

    The mask is evaluated, since it decides the length of the result.

    Args:
        input: The tensor to pick from, in row-major order.
        mask: A bool tensor.

    Example:
        >>> x = lucid.tensor([[1, -2], [-3, 4]])
        >>> x.masked_select(x > 0)
        tensor([1, 4])
    """
    input, mask = _with_mask(input, mask)
    (positions,) = mask_positions(reshape(mask, -1))
    return take_slices(reshape(input, -1), 0, positions)


@op
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Return `input` with the elements of `source`, in order, wherever the mask is true.

    `source` may have elements to spare. If it has fewer than the mask, the mask is evaluated to
    check that there are enough.

    Args:
        input: The tensor to start from.
        mask: A bool tensor, which broadcasts with `input`.
        source: The new elements, of any shape and of the dtype of `input`.

    Raises:
        InvalidArgument: If `source` has fewer elements than the mask has true ones.

    Example:
        >>> mask = lucid.tensor([True, False, True])
        >>> lucid.zeros(3).masked_scatter(mask, lucid.tensor([7.0, 8.0, 9.0]))
        tensor([7., 0., 8.])
    """
    _check_source(input, source)
    input, mask = _with_mask(input, mask)
    flags, available = reshape(mask, -1), numel(source)

    def find_shortage(array: mx.array) -> list[mx.array]:
        needed = array.sum()
        return [needed > available, needed]

    if available < numel(flags):
        require(find_shortage, flags, error=partial(_shortage_error, available))
    if not available or not numel(flags):
        return _unchanged(input, source)

    def kernel(old: mx.array, new: mx.array, at: mx.array) -> mx.array:
        ranks = mx.minimum(mx.cumsum(at.astype(mx.int32), inclusive=False), available - 1)
        return mx.where(at, mx.take_along_axis(new, mx.stop_gradient(ranks), 0), old)

    result = rearrange(kernel, reshape(input, -1), reshape(source, -1), by=[flags])
    return _shaped(result, input.shape)


def _by_element(combine: Combine, input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Scatter single elements. Flat positions let MLX use its fastest kernels."""
    axis, index = resolve_dim(dim, input.ndim), index_tensor(index)
    _check_source(input, src)
    if 0 in index.shape:
        return _unchanged(input, src)
    shape, used, given = (each.shape or (1,) for each in (input, index, src))
    if not len(shape) == len(used) == len(given):
        raise InvalidArgument(
            f"expected an input, index and src of one rank, got {shape}, {used} and {given}"
        )
    if any(n > given[d] or (n > shape[d] and d != axis) for d, n in enumerate(used)):
        raise InvalidArgument(
            f"an index of shape {used} must fit within src, {given}, and apart from dimension "
            f"{axis} within the input, {shape}"
        )
    target = reshape(input, -1)
    valid = checked_index(index, shape[axis], axis, input.device, negative=False)
    positions = apply(Op(GENERAL, partial(_flat_positions, shape, axis)), reshape(valid, used))
    values = src if used == given else getitem(src, tuple([slice(size) for size in used]))
    return _shaped(combine(target, positions, reshape(values, -1)), input.shape)


def _flat_positions(shape: Shape, axis: int, index: mx.array) -> mx.array:
    if len(shape) == 1:
        return index
    starts = mx.array(0, index.dtype)
    for dim, size in enumerate(index.shape):
        steps = mx.arange(1 if dim == axis else size, dtype=index.dtype)
        starts = starts[..., None] + steps * math.prod(shape[dim + 1 :])
    return (starts + index * math.prod(shape[axis + 1 :])).reshape(-1)


def _by_slice(combine: Combine, input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    axis, positions = resolve_dim(dim, input.ndim), _vector(index)
    _check_source(input, source)
    shape = input.shape or (1,)
    expected = (*shape[:axis], *positions.shape, *shape[axis + 1 :])
    if (source.shape or (1,)) != expected:
        raise InvalidArgument(
            f"expected a source of shape {expected}, with a slice per index, got {source.shape}"
        )
    valid = checked_index(positions, shape[axis], axis, input.device, negative=False)
    if 0 in expected:
        return _unchanged(input, source)
    target = movedim(reshape(input, shape), axis, 0)
    result = combine(target, valid, movedim(reshape(source, expected), axis, 0))
    return _shaped(movedim(result, 0, axis), input.shape)


def _shaped(result: Tensor, shape: Shape) -> Tensor:
    """Reshape into a contiguous tensor of its own, where `reshape` would give a view."""
    return rearrange(lambda array: array.reshape(shape), result)


def _unchanged(input: Tensor, source: Tensor) -> Tensor:
    """Copy `input` in such a way that `source` gets a gradient of zero."""
    return rearrange(lambda old, _: old, input, source, vjp=lambda grad: (grad, None))


def _vector(index: Tensor) -> Tensor:
    index = index_tensor(index)
    if index.ndim > 1:
        raise InvalidIndex(f"expected a 1-D index, got shape {index.shape}")
    return reshape(index, -1)


def _with_mask(input: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
    if mask.dtype is not dtypes.bool_:
        raise InvalidType(f"expected a bool mask, got {mask.dtype}; compare, or cast with .bool()")
    if mask.device not in (input.device, CPU):
        raise mixed_devices_error(input.device, mask.device)
    return broadcast_tensors(input, move(mask, input.device))


def _check_dtype(input: Tensor, source: Tensor) -> None:
    if source.dtype is not input.dtype:
        raise InvalidType(
            f"cannot put {source.dtype} values into a tensor of {input.dtype}; "
            f"cast them with .to({input.dtype})"
        )


def _check_source(input: Tensor, source: Tensor) -> None:
    _check_dtype(input, source)
    if source.device is not input.device:
        raise mixed_devices_error(input.device, source.device)


def _shortage_error(available: int, needed: int) -> InvalidArgument:
    return InvalidArgument(f"the mask selects {needed} elements, but source has only {available}")
