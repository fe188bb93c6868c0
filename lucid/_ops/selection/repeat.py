"""Repeating elements, and the grids that are made that way."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Literal

import mlx.core as mx

from lucid._core import (
    GENERAL,
    Op,
    Relay,
    Tensor,
    apply,
    as_index,
    cast,
    check_result,
    host,
    rearrange,
    require,
)
from lucid._core.api.arguments import Size, as_int, as_ints, as_tensors, existing_dim
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument, InvalidType, LucidError
from lucid._core.base.layout import contiguous
from lucid._core.base.limits import MAX_DIMENSION, Shape, check_allocation
from lucid._core.kernels.summation import sum_to_shape
from lucid._ops.selection.gather import index_tensor, take_slices
from lucid._ops.shapes.join import stack
from lucid._ops.shapes.views import expand, reshape


@op
def repeat(input: Tensor, *counts: Size, repeats: Size | None = None) -> Tensor:
    """Lay copies of the tensor side by side, so many along each dimension.

    Extra counts at the front add dimensions.

    Args:
        input: The tensor to copy.
        *counts: The number of copies along each dimension, as in `(2, 3)` or `2, 3`.
        repeats: The counts, given by keyword.

    Raises:
        InvalidArgument: If there are fewer counts than dimensions.

    Example:
        >>> lucid.tensor([1, 2]).repeat(2, 2).tolist()
        [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    given = as_ints(counts if repeats is None else repeats, "repeats")
    if len(given) < input.ndim:
        raise InvalidArgument(
            f"expected a count for each of {input.ndim} dimensions, got {given}; tile takes fewer"
        )
    return _repeated(input, given, each_element=False)


@op
def tile(input: Tensor, *counts: Size, dims: Size | None = None) -> Tensor:
    """Like `repeat`, but counts that are missing at the front are 1.

    Args:
        input: The tensor to copy.
        *counts: The number of copies along each of the last dimensions.
        dims: The counts, given by keyword.

    Example:
        >>> lucid.tensor([[1, 2], [3, 4]]).tile(2).tolist()
        [[1, 2, 1, 2], [3, 4, 3, 4]]
    """
    given = as_ints(counts if dims is None else dims, "dims")
    return repeat(input, (1,) * (input.ndim - len(given)) + given)


@op
def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeat each slice along `dim` in place, as `numpy.repeat` does.

    Args:
        input: The tensor to repeat. Given alone, it holds the counts for `0, 1, 2, ...`.
        repeats: One count for all slices, or a tensor of counts, which is evaluated.
        dim: The dimension to repeat along. Without it, the tensor is flattened.
        output_size: The sum of the counts. With it, the result's shape depends on no values.

    Example:
        >>> x = lucid.tensor([7, 8])
        >>> x.repeat_interleave(2), x.repeat_interleave(lucid.tensor([1, 3]))
        (tensor([7, 7, 8, 8]), tensor([7, 8, 8, 8]))
    """
    if repeats is None:
        if input.ndim != 1:
            raise InvalidArgument(f"expected a 1-D tensor of counts, got shape {input.shape}")
        positions = _repeated_positions(as_index(input, input.device), output_size)
        return cast(positions, dtypes.int32) if input.dtype is dtypes.int32 else positions
    if dim is None:
        input, dim = reshape(input, -1), 0
    axis = existing_dim(input, dim)
    size = input.shape[axis]
    if isinstance(repeats, Tensor) or hasattr(repeats, "__len__"):
        counts = as_index(index_tensor(repeats), input.device)
        if counts.shape not in ((), (1,), (size,)):
            raise InvalidArgument(
                f"expected one count, or {size} for dimension {axis}, got shape {counts.shape}"
            )
        return take_slices(input, axis, _repeated_positions(expand(counts, size), output_size))
    count = as_int(repeats, "repeats")
    if output_size is not None and as_int(output_size, "output_size") != count * size:
        raise _counts_error(output_size, count, count, count * size)
    per_dim = tuple([count if each == axis else 1 for each in range(input.ndim)])
    return _repeated(input, per_dim, each_element=True)


@op
def meshgrid(
    *tensors: Tensor | Sequence[Tensor], indexing: Literal["ij", "xy"] | None = None
) -> tuple[Tensor, ...]:
    """Return a view of each vector, expanded over the grid that all of them span.

    Vector `i` runs along dimension `i`. `indexing="xy"` swaps the first two dimensions.

    Args:
        *tensors: Vectors of one dtype and device, or one list of them.
        indexing: `"ij"`, which None stands for, or `"xy"`.

    Example:
        >>> rows, columns = lucid.meshgrid(lucid.arange(2), lucid.arange(3), indexing="ij")
        >>> rows.tolist(), columns.tolist()
        ([[0, 0, 0], [1, 1, 1]], [[0, 1, 2], [0, 1, 2]])
    """
    if indexing not in (None, "ij", "xy"):
        raise InvalidArgument(f"indexing must be 'ij' or 'xy', got {indexing!r}")
    listed = len(tensors) == 1 and isinstance(tensors[0], list | tuple)
    vectors = as_tensors(tensors[0] if listed else tensors)  # type: ignore[arg-type]
    first = vectors[0]
    for each in vectors:
        if each.ndim > 1:
            raise InvalidArgument(f"expected 0-d or 1-D tensors, got shape {each.shape}")
        if (each.dtype, each.device) != (first.dtype, first.device):
            raise InvalidType(
                f"expected one dtype and device, got {first.dtype} on '{first.device}' "
                f"and {each.dtype} on '{each.device}'"
            )
    dims = list(range(len(vectors)))
    if indexing == "xy":
        dims[:2] = reversed(dims[:2])
    shape = [(vectors[dim].shape or (1,))[0] for dim in dims]
    return tuple(
        expand(reshape(each, [size if i == dim else 1 for i, size in enumerate(shape)]), shape)
        for each, dim in zip(vectors, dims, strict=True)
    )


@op
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """Return a row for each way to pick one element per vector, in `itertools.product`'s order.

    Args:
        *tensors: Vectors of one dtype and device. A single one is returned as it is.

    Example:
        >>> lucid.cartesian_prod(lucid.tensor([1, 2]), lucid.tensor([8, 9])).tolist()
        [[1, 8], [1, 9], [2, 8], [2, 9]]
    """
    for each in as_tensors(tensors):
        if each.ndim != 1:
            raise InvalidArgument(f"expected 1-D tensors, got shape {each.shape}")
    if len(tensors) == 1:
        return tensors[0]
    return stack([reshape(grid, -1) for grid in meshgrid(*tensors)], 1)


def run_numbers(lengths: mx.array, total: int) -> mx.array:
    """In a kernel, give `lengths[0]` zeros, then `lengths[1]` ones, ... as int64.

    The result has `total` valid positions even if the lengths do not add up to that.
    """
    if not total or lengths.size < 2:
        return mx.zeros(total, mx.int64)
    starts = mx.clip(mx.cumsum(lengths[:-1].astype(mx.int64)), 0, total)
    within = starts < total
    steps = mx.zeros(total, mx.int32).at[starts * within].add(within.astype(mx.int32))
    return mx.cumsum(steps).astype(mx.int64)


def _repeated(input: Tensor, counts: Shape, each_element: bool) -> Tensor:
    """Give each dimension a neighbour to broadcast along, then merge the two."""
    if min(counts, default=0) < 0:
        raise InvalidArgument(f"a count cannot be negative, got {min(counts)}")
    original = input.shape
    pairs = list(zip(counts, (1,) * (len(counts) - input.ndim) + original, strict=True))
    shape = tuple([count * size for count, size in pairs])
    check_result(shape, input.dtype.itemsize, input)
    if 0 in shape:
        return rearrange(lambda array: mx.zeros(shape, array.dtype), input)
    order = -1 if each_element else 1
    narrow = tuple([each for _, size in pairs for each in (1, size)[::order]])
    wide = tuple([each for pair in pairs for each in pair[::order]])
    changed = tuple([axis for axis, count in enumerate(counts) if count != 1])
    return rearrange(
        lambda array: mx.broadcast_to(array.reshape(narrow), wide).reshape(shape),
        input,
        vjp=lambda grad: sum_to_shape(grad.reshape(wide), narrow).reshape(original),
        axes=changed if len(shape) == len(original) else None,
        across=Relay(lambda: [contiguous(narrow).expand(wide), contiguous(shape)]),
    )


def _repeated_positions(counts: Tensor, output_size: int | None) -> Tensor:
    (size,) = counts.shape
    if output_size is None:
        total = int(host(counts).clip(0, MAX_DIMENSION).sum())
    else:
        total = as_int(output_size, "output_size")
    check_allocation((total,), 8, counts.device)

    def find_fault(array: mx.array) -> list[mx.array]:
        low, high, found = array.min(), array.max(), array.astype(mx.int64).sum()
        return [(low < 0) | (high > MAX_DIMENSION) | (found != total), low, high, found]

    if size:
        require(find_fault, counts, error=partial(_counts_error, total))
    elif total:
        raise _counts_error(total, 0, 0, 0)
    return apply(
        Op(GENERAL, lambda array: run_numbers(array, total), bounds=(0, max(size - 1, 0))), counts
    )


def _counts_error(expected: int, low: int, high: int, total: int) -> LucidError:
    if low < 0 or high > MAX_DIMENSION:
        return InvalidArgument(f"counts go from 0 to 2**31 - 1, got {low if low < 0 else high}")
    return InvalidArgument(f"the counts add up to {total}, but output_size is {expected}")
