"""Distinct values, and how often values occur."""

from __future__ import annotations

import math
from typing import Any

import mlx.core as mx

from lucid._core import (
    ADDING,
    GENERAL,
    Fold,
    Op,
    Tensor,
    apply,
    as_index,
    cast,
    constant,
    host,
    is_deferred,
    rearrange,
    require,
)
from lucid._core.api.arguments import as_int, as_real, existing_dim
from lucid._core.api.decorators import op
from lucid._core.api.promotion import widened
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.limits import MAX_DIMENSION, check_allocation
from lucid._core.kernels.scattering import slot_sums
from lucid._core.kernels.summation import SHORT, accurate_sum
from lucid._ops.reductions.axes import fractional, ordered
from lucid._ops.reductions.extrema import aminmax
from lucid._ops.reductions.sorting import argsort, run_starts, sorting_order
from lucid._ops.selection.gather import take_slices
from lucid._ops.selection.indexing import mask_positions
from lucid._ops.shapes.join import stack
from lucid._ops.shapes.views import movedim, reshape

_PLAIN_INTEGERS = (dtypes.uint8, dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64)
_WORTH_TALLYING = 2**13  # fewer elements are sorted in the time that one more evaluation takes
_BINS_PER_ELEMENT = 4  # so that the bins take no more memory than a sort would


@op
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """Return the distinct elements, or the distinct slices along `dim`, in ascending order.

    Each NaN is distinct. The shape of the result depends on the values, so this evaluates them.

    Args:
        input: The tensor to look through.
        sorted: Has no effect: the result is always sorted.
        return_inverse: Also return each element's or slice's position in the result.
        return_counts: Also return how often each distinct value occurs.
        dim: The dimension whose slices are compared. Without it, the input is flattened.

    Returns:
        The distinct values. If more is asked for, a tuple: those, then the inverse, then the
        counts.

    Example:
        >>> x = lucid.tensor([7, 3, 7, 5])
        >>> x.unique()
        tensor([3, 5, 7])
        >>> x.unique(return_inverse=True, return_counts=True)
        (tensor([3, 5, 7]), tensor([2, 0, 2, 1]), tensor([1, 1, 2]))
    """
    if dim is None and input.dtype in _PLAIN_INTEGERS:
        if span := _narrow_span(input):
            return _tallied(input, span, return_inverse, return_counts)
        if not return_inverse:  # sorting values takes far less time than finding their order
            ascending = rearrange(mx.sort, reshape(input, -1))
            return _runs(ascending, None, False, return_counts, sort_first=False)
    return _runs(ordered(input), dim, return_inverse, return_counts, sort_first=True)


@op
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Like `unique`, but keep the order and merge only neighbours that are equal.

    Args:
        input: The tensor to look through. It is evaluated.
        return_inverse: Also return each element's or slice's position in the result.
        return_counts: Also return the length of each run.
        dim: The dimension whose slices are compared. Without it, the input is flattened.

    Returns:
        One value for each run. If more is asked for, a tuple: those, then the inverse, then the
        counts.

    Example:
        >>> lucid.tensor([7, 7, 3, 7]).unique_consecutive(return_counts=True)
        (tensor([7, 3, 7]), tensor([2, 1, 1]))
    """
    return _runs(input, dim, return_inverse, return_counts, sort_first=False)


@op
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """Count how often each of 0, 1, 2, ... occurs in a 1-D tensor, or add up its `weights`.

    There is a bin for the largest element, so this evaluates the input. Weights other than float32
    are summed as float64, or as float32 on Metal.

    Args:
        input: A vector of integers, none of them negative.
        weights: What each element adds to its bin, in place of 1. Of the shape of `input`.
        minlength: The least number of bins.

    Example:
        >>> lucid.tensor([1, 3, 1]).bincount()
        tensor([0, 2, 0, 1])
        >>> lucid.tensor([1, 3, 1]).bincount(lucid.tensor([0.5, 1.0, 2.0]), minlength=5)
        tensor([0.0000, 2.5000, 0.0000, 1.0000, 0.0000])
    """
    bins, size = as_index(input, input.device), as_int(minlength, "minlength")
    if input.ndim != 1 or size < 0:
        raise InvalidArgument(
            f"expected a 1-D tensor and minlength >= 0, got shape {input.shape} and {size}"
        )
    if weights is not None and weights.shape != input.shape:
        raise InvalidArgument(f"weights must have shape {input.shape}, got {weights.shape}")
    if input.shape[0]:
        lowest, highest = host(stack(aminmax(bins))).tolist()
        if lowest < 0:
            raise InvalidArgument(f"expected no negative element, got {lowest}")
        size = max(size, highest + 1)
    check_allocation((size,), 8)
    if weights is None or not input.shape[0]:
        counting = Op(GENERAL, lambda positions: _count(positions, size).astype(mx.int64))
        counting.across = Fold(ADDING, cuts=(0,))
        return apply(counting, bins)
    if weights.dtype.is_complex:
        raise InvalidType("weights must be real; count .real and .imag separately")
    single = weights.dtype is dtypes.float32 or weights.device is not CPU
    return apply(
        Op(
            GENERAL,
            lambda positions, amounts: _add_into_bins(positions, amounts, size),
            vjp=lambda grad, positions: (None, grad[positions]),
            linear=True,
            across=Fold(ADDING, cuts=(0, 0)),
        ),
        bins,
        cast(weights, dtypes.float32 if single else dtypes.float64),
    )


@op
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """Count the elements in each of `bins` equal intervals from `min` to `max`, ends included.

    If `min` equals `max`, the range is that of the data, which is then evaluated.

    Args:
        input: A floating tensor of any shape. NaN and elements outside the range are not counted.
        bins: The number of intervals.
        min: The lower end of the first interval.
        max: The upper end of the last interval.

    Returns:
        A vector of `bins` counts, in the dtype of `input`.

    Example:
        >>> lucid.tensor([0.5, 1.5, 1.7, 3.0, 9.0]).histc(bins=3, min=0, max=3)
        tensor([1., 2., 1.])
    """
    dtype, size = fractional(input.dtype, or_complex=False), as_int(bins, "bins")
    if not 0 < size < MAX_DIMENSION:
        raise InvalidArgument(f"bins must be from 1 to 2**31 - 2, got {size}")
    data = cast(reshape(input.detach(), -1), widened(dtype))
    given = as_real(min, "min"), as_real(max, "max")
    low, high = (constant(end, data.dtype) for end in given)
    if given[0] == given[1] and data.shape[0]:
        low, high = aminmax(data)
        require(lambda a, b: (~mx.isfinite(b - a), a, b), low, high, error=_range_error)
    elif not 0 <= given[1] - given[0] < math.inf:
        raise _range_error(*given)

    def kernel(values: mx.array, start: mx.array, end: mx.array) -> mx.array:
        margin = mx.equal(start, end)
        start, end = start - margin, end + margin
        position = ((values - start) * size / (end - start)).astype(mx.int32)
        inside = (values >= start) & (values <= end)
        counts = _count(mx.where(inside, mx.clip(position, 0, size - 1), size), size + 1)
        return counts[:size].astype(mx.int64)

    counting = Op(GENERAL, kernel, across=Fold(ADDING, cuts=(0, None, None)))
    return cast(apply(counting, data, low, high), dtype)


def _range_error(low: float, high: float) -> InvalidArgument:
    return InvalidArgument(f"expected a finite range with min <= max, got {low} to {high}")


def _count(positions: mx.array, size: int) -> mx.array:
    if not positions.size:
        return mx.zeros(size, mx.int32)
    # Metal cannot scatter int64, and no tensor is that long.
    return slot_sums(size, positions, mx.broadcast_to(mx.array(1, mx.int32), positions.shape))


def _add_into_bins(positions: mx.array, amounts: mx.array, size: int) -> mx.array:
    """Give each stretch of the input bins of its own, so that no running total grows long."""
    stretch = max(SHORT, size)
    tables = mx.zeros((math.ceil(positions.size / stretch), size), amounts.dtype)
    return accurate_sum(
        tables.at[mx.arange(positions.size) // stretch, positions].add(amounts), [0]
    )


def _narrow_span(input: Tensor) -> range | None:
    """Return the range of many integers, if counting each value in it is quicker than a sort.

    On Metal a sort is quick, and learning the range would be one more wait.
    """
    count = math.prod(input.shape)
    if input.device is not CPU or count < _WORTH_TALLYING:
        return None
    if is_deferred(input):  # it would be read twice
        return None
    lowest, highest = host(stack(aminmax(input))).tolist()
    is_narrow = highest - lowest < min(_BINS_PER_ELEMENT * count, MAX_DIMENSION)
    return range(lowest, highest + 1) if is_narrow else None


def _tallied(
    input: Tensor, span: range, with_inverse: bool, with_counts: bool
) -> Tensor | tuple[Tensor, ...]:
    """Do `unique` with a bin for each integer of a range that holds every element."""
    lowest = constant(span.start, dtypes.int64)
    bins = cast(reshape(input, -1), dtypes.int64) - lowest
    counts = apply(Op(GENERAL, lambda positions: _count(positions, len(span))), bins)
    is_used = cast(counts, dtypes.bool_)
    (used,) = mask_positions(is_used)
    results = [cast(used + lowest, input.dtype)]
    if with_inverse:
        shape = input.shape

        def ranks(flags: mx.array, positions: mx.array) -> mx.array:
            numbers = mx.take_along_axis(_run_numbers(flags), positions, 0)
            return numbers.reshape(shape).astype(mx.int64)

        results.append(apply(Op(GENERAL, ranks, bounds=(0, used.shape[0] - 1)), is_used, bins))
    if with_counts:
        results.append(cast(take_slices(counts, 0, used), dtypes.int64))
    return tuple(results) if len(results) > 1 else results[0]


def _runs(
    input: Tensor, dim: int | None, with_inverse: bool, with_counts: bool, sort_first: bool
) -> Tensor | tuple[Tensor, ...]:
    source, axis = (reshape(input, -1), 0) if dim is None else (input, existing_dim(input, dim))
    length = source.shape[axis]
    if length and 0 in source.shape:
        raise InvalidArgument(f"the slices along dim {axis} of shape {input.shape} are empty")
    fields = reshape(movedim(source.detach(), axis, -1), -1 if length else 1, length)
    order = argsort(apply(Op(GENERAL, _sort_key), fields)) if sort_first else None
    fields = fields if order is None else take_slices(fields, 1, order)
    starts = apply(Op(GENERAL, lambda array: run_starts(array).any(0)), fields)
    (firsts,) = mask_positions(starts)
    results = [
        take_slices(source, axis, firsts if order is None else take_slices(order, 0, firsts))
    ]
    if with_inverse:
        inputs = [starts] if order is None else [starts, order]
        shape = input.shape if dim is None else (length,)
        results.append(
            apply(
                Op(
                    GENERAL,
                    lambda *arrays: _run_numbers(*arrays).reshape(shape).astype(mx.int64),
                    bounds=(0, firsts.shape[0] - 1),
                ),
                *inputs,
            )
        )
    if with_counts:
        results.append(
            apply(Op(GENERAL, lambda at: mx.concatenate([at, mx.array([length])])[1:] - at), firsts)
        )
    return tuple(results) if len(results) > 1 else results[0]


def _run_numbers(starts: mx.array, order: mx.array | None = None) -> mx.array:
    """Number the runs from 0, and put the numbers where the elements were before `order`."""
    numbers = mx.cumsum(starts.astype(mx.int32), -1) - 1
    if order is None or not numbers.size:
        return numbers
    return mx.put_along_axis(mx.zeros_like(numbers), order, numbers, -1)


def _sort_key(fields: mx.array) -> mx.array:
    """Return one key per column that orders as its fields do, by merging ranks in pairs."""
    while fields.shape[0] > 1:
        order = sorting_order(fields)
        ranks = _run_numbers(run_starts(mx.take_along_axis(fields, order, -1)), order)
        ranks = mx.pad(ranks, [(0, fields.shape[0] % 2), (0, 0)]).astype(mx.int64)
        fields = ranks[0::2] * fields.shape[1] + ranks[1::2]
    return fields[0]
