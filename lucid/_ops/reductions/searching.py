"""Finding positions: of non-zero elements, and of values in sorted sequences."""

from __future__ import annotations

from functools import partial
from typing import Literal, overload

import mlx.core as mx

from lucid._core import GENERAL, LANEWISE, ArrayKernel, Op, Tensor, apply, cast, checked_index
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.situations import UNBATCHED
from lucid._core.kernels.bisection import bisect, bisect_one
from lucid._ops.basics.creation import new_zeros
from lucid._ops.pointwise.elementwise import ORDERED, Operand, promote
from lucid._ops.reductions.axes import pick
from lucid._ops.selection.indexing import mask_positions
from lucid._ops.shapes.join import stack
from lucid._ops.shapes.views import reshape


@overload
def nonzero(input: Tensor, *, as_tuple: Literal[False] = False) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
@op
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """Return the positions of non-zero elements, one per row, or one tensor per dimension.

    The shape of the result depends on the values, so this evaluates the input.

    Args:
        input: The tensor to look through, in row-major order.
        as_tuple: Return one vector of positions for each dimension, which can index `input`.

    Example:
        >>> x = lucid.tensor([[0, 7], [8, 9]])
        >>> x.nonzero().tolist()
        [[0, 1], [1, 0], [1, 1]]
        >>> x[x.nonzero(as_tuple=True)]
        tensor([7, 8, 9])
    """
    mask = cast(input, dtypes.bool_)
    positions = mask_positions(mask if mask.shape else reshape(mask, 1))
    if as_tuple:
        return tuple(positions)
    return stack(positions, 1) if mask.shape else new_zeros(positions[0], positions[0].shape[0], 0)


@op
def argwhere(input: Tensor) -> Tensor:
    """Return the positions of non-zero elements, one per row. This evaluates the input.

    Example:
        >>> lucid.tensor([[0, 7], [8, 0]]).argwhere().tolist()
        [[0, 1], [1, 0]]
    """
    return nonzero(input)


@op
def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Return where each value would be inserted to keep the last dimension in ascending order.

    Args:
        sorted_sequence: One sequence for all values, or one for each row of `input`.
        input: The values to place.
        out_int32: Give int32 instead of int64.
        right: Place a value after the elements that equal it, instead of before them.
        side: `"right"` is another way to set `right`.
        sorter: The positions that sort `sorted_sequence`, if that is not sorted already.

    Example:
        >>> sequence, values = lucid.tensor([10, 20, 30]), lucid.tensor([20, 25])
        >>> lucid.searchsorted(sequence, values), lucid.searchsorted(sequence, values, right=True)
        (tensor([1, 2]), tensor([2, 2]))
    """
    if side not in (None, "left", "right") or (right and side == "left"):
        raise InvalidArgument(f"side must be 'left' or 'right' and agree with right, got {side!r}")
    shape, right = sorted_sequence.shape, bool(right or side == "right")
    (sequence, values), _ = promote(ORDERED, sorted_sequence, input)
    if not shape or (len(shape) > 1 and shape[:-1] != values.shape[:-1]):
        raise InvalidArgument(
            "expected a 1-D sequence, or one that differs from the values in the last dimension "
            f"only; got shapes {shape} and {values.shape}"
        )
    if sorter is not None:
        if sorter.shape != shape:
            raise InvalidArgument(
                f"sorter must have the sequence's shape {shape}, got {sorter.shape}"
            )
        order = checked_index(sorter, shape[-1], len(shape) - 1, sequence.device, negative=False)
        sequence = pick(sequence, -1, order).values
    index_type = mx.int32 if out_int32 else mx.int64

    def kernel(search: ArrayKernel, wanted: mx.array, lanes: mx.array) -> mx.array:
        if not lanes.size or not wanted.size:
            return mx.zeros(wanted.shape, index_type)
        return search(lanes, wanted, right).astype(index_type)

    portable, bounds = partial(kernel, bisect), (0, shape[-1])
    if len(shape) > 1:
        return apply(
            Op(LANEWISE, portable, bounds=bounds, axes=(len(shape) - 1,)), values, sequence
        )
    routes = {UNBATCHED: partial(kernel, bisect_one)}
    return apply(Op(GENERAL, portable, bounds=bounds, axes=(), routes=routes), values, sequence)


@op
def bucketize(
    input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """Return the bucket of each value, given ascending 1-D boundaries. See `searchsorted`.

    Args:
        input: A tensor or a number.
        boundaries: The edges between buckets. Bucket 0 is below the first.
        out_int32: Give int32 instead of int64.
        right: Put a value that equals an edge in the bucket above it, instead of the one below.

    Example:
        >>> lucid.bucketize(lucid.tensor([5, 10, 15, 99]), lucid.tensor([10, 20]))
        tensor([0, 0, 1, 2])
    """
    if boundaries.ndim != 1:
        raise InvalidArgument(f"expected 1-D boundaries, got shape {boundaries.shape}")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)
