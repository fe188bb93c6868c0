"""Diagonal, triangular and block matrices."""

from __future__ import annotations

from functools import reduce
from typing import Unpack

import mlx.core as mx

from lucid._core import Tensor, cast, constant, rearrange, write
from lucid._core.api.arguments import as_int, as_shape, as_tensors, resolve_dims
from lucid._core.api.decorators import op
from lucid._core.api.promotion import promote_types
from lucid._core.base import dtypes
from lucid._core.base.dtypes import as_dtype
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.limits import check_allocation
from lucid._ops.basics.conversion import clone
from lucid._ops.basics.creation import Options, create, new_zeros, zeros
from lucid._ops.selection.repeat import run_numbers
from lucid._ops.shapes.join import cat, vstack
from lucid._ops.shapes.views import diagonal as diagonal_view, reshape


@op
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """Make a matrix with a vector on a diagonal, or copy a diagonal out of a matrix.

    Args:
        input: A vector or a matrix. For batches, use `diag_embed` or `diagonal`.
        diagonal: Which diagonal: 0 is the main one, and a positive one is above it.

    Example:
        >>> matrix = lucid.diag(lucid.tensor([1, 2]))
        >>> matrix.tolist(), matrix.diag()
        ([[1, 0], [0, 2]], tensor([1, 2]))
    """
    if input.ndim not in (1, 2):
        raise InvalidArgument(
            f"expected a vector or a matrix, got shape {input.shape}; "
            "diag_embed and diagonal take batches"
        )
    return diag_embed(input, diagonal) if input.ndim == 1 else clone(diagonal_view(input, diagonal))


@op
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Put the last dimension on a diagonal of two new ones, `dim1` and `dim2`, amid zeros.

    Args:
        input: A vector, or a batch of them.
        offset: Which diagonal: 0 is the main one, and a positive one is above it.
        dim1: The dimension of the rows in the result.
        dim2: The dimension of the columns in the result.

    Example:
        >>> lucid.tensor([[1, 2], [3, 4]]).diag_embed().tolist()
        [[[1, 0], [0, 2]], [[3, 0], [0, 4]]]
    """
    if not input.shape:
        raise InvalidArgument("expected a tensor with at least one dimension, got a 0-d tensor")
    plane = resolve_dims((dim1, dim2), input.ndim + 1)
    *shape, length = input.shape
    for dim in sorted(plane):
        shape.insert(dim, length + abs(as_int(offset, "offset")))
    result = new_zeros(input, shape)
    write(diagonal_view(result, offset, *plane), input)
    return result


@op
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """Make a matrix with all the elements of `input` on a diagonal.

    Args:
        input: A tensor of any shape, which is flattened.
        offset: Which diagonal: 0 is the main one, and a positive one is above it.

    Example:
        >>> lucid.tensor([[1], [2]]).diagflat().tolist()
        [[1, 0], [0, 2]]
    """
    return diag_embed(reshape(input, -1), offset)


@op
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero what lies above a diagonal of the last two dimensions.

    Args:
        input: A matrix, or a batch of them.
        diagonal: The last diagonal to keep: 0 is the main one, and a positive one is above it.

    Example:
        >>> lucid.arange(1, 10).reshape(3, 3).tril().tolist()
        [[1, 0, 0], [4, 5, 0], [7, 8, 9]]
    """
    return _triangle(input, diagonal, lower=True)


@op
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero what lies below a diagonal of the last two dimensions.

    Args:
        input: A matrix, or a batch of them.
        diagonal: The last diagonal to keep: 0 is the main one, and a positive one is above it.

    Example:
        >>> lucid.arange(1, 10).reshape(3, 3).triu().tolist()
        [[1, 2, 3], [0, 5, 6], [0, 0, 9]]
    """
    return _triangle(input, diagonal, lower=False)


@op
def tril_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """Return the rows and the columns that `tril` keeps of a `row` by `col` matrix, stacked.

    Args:
        row: The number of rows.
        col: The number of columns.
        offset: The last diagonal to keep: 0 is the main one, and a positive one is above it.
        dtype: The dtype of the result. If None, int64.
        device: Where the result lives. If None, the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.tril_indices(2, 2).tolist()
        [[0, 1, 1], [0, 0, 1]]
    """
    return _triangle_indices(row, col, as_int(offset, "offset") + 1, True, options)


@op
def triu_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """Return the rows and the columns that `triu` keeps of a `row` by `col` matrix, stacked.

    Args:
        row: The number of rows.
        col: The number of columns.
        offset: The last diagonal to keep: 0 is the main one, and a positive one is above it.
        dtype: The dtype of the result. If None, int64.
        device: Where the result lives. If None, the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.triu_indices(2, 2).tolist()
        [[0, 0, 1], [0, 1, 1]]
    """
    return _triangle_indices(row, col, as_int(offset, "offset"), False, options)


@op
def block_diag(*tensors: Tensor) -> Tensor:
    """Place matrices corner to corner along a diagonal, amid zeros. A vector is one row.

    Args:
        *tensors: Tensors of at most two dimensions. The result has the dtype that they promote to.

    Example:
        >>> lucid.block_diag(lucid.tensor([[1, 2]]), lucid.tensor([[3]])).tolist()
        [[1, 2, 0], [0, 0, 3]]
    """
    if not tensors:
        return zeros(1, 0)
    for each in as_tensors(tensors):
        if each.ndim > 2:
            raise InvalidArgument(f"expected at most 2 dimensions, got shape {each.shape}")
    dtype = reduce(promote_types, [each.dtype for each in tensors])
    blocks = [reshape(cast(each, dtype), (1, 1, *each.shape)[-2:]) for each in tensors]
    bands, left, right = [], 0, sum([block.shape[1] for block in blocks])
    for block in blocks:
        height, width = block.shape
        right -= width
        before, after = new_zeros(block, height, left), new_zeros(block, height, right)
        bands.append(cat([before, block, after], 1))
        left += width
    return vstack(bands)


def _triangle(input: Tensor, diagonal: int, lower: bool) -> Tensor:
    if input.ndim < 2:
        raise InvalidArgument(f"expected at least 2 dimensions, got shape {input.shape}")
    rows, columns = input.shape[-2:]
    offset = min(max(as_int(diagonal, "diagonal"), -rows), columns)
    if 0 in input.shape:
        return clone(input)

    def kernel(array: mx.array, zero: mx.array) -> mx.array:
        edge, column = mx.arange(rows)[:, None], mx.arange(columns) - offset
        return mx.where(column <= edge if lower else column >= edge, array, zero)

    # The zero is a source too, so that it counts towards the known range of an index.
    return rearrange(kernel, input, constant(0, input.dtype), axes=(input.ndim - 2, input.ndim - 1))


def _triangle_indices(row: int, col: int, cut: int, lower: bool, options: Options) -> Tensor:
    """List the positions to one side of a line that cuts row `i` before column `i + cut`."""
    rows, columns = as_shape((row, col))
    dtype = as_dtype(options.get("dtype"), dtypes.int64)
    if dtype not in (dtypes.int32, dtypes.int64):
        raise InvalidType(f"expected dtype int32 or int64, got {dtype}")
    cut = min(max(cut, -rows), columns)
    on_the_left = _sum_of_positives(cut, rows) - _sum_of_positives(cut - columns, rows)
    total = on_the_left if lower else rows * columns - on_the_left
    check_allocation((rows if total else 0,), 8)

    def kernel() -> mx.array:
        if not total:
            return mx.zeros((2, 0), dtype._mlx)
        cuts = mx.clip(mx.arange(rows, dtype=mx.int64) + cut, 0, columns)
        lengths = cuts if lower else columns - cuts
        past_last_column = cuts if lower else columns
        to_column = past_last_column - mx.cumsum(lengths)
        of_row = run_numbers(lengths, total)
        of_column = mx.arange(total, dtype=mx.int64) + to_column[of_row]
        return mx.stack([of_row, of_column]).astype(dtype._mlx)

    return create(kernel, (2, total), dtype, options, bounds=(0, max(rows, columns, 1) - 1))


def _sum_of_positives(first: int, count: int) -> int:
    """Add up the positive numbers among `count` consecutive integers from `first`."""
    start, stop = max(first, 0), max(first + count, 0)
    return (start + stop - 1) * (stop - start) // 2
