"""Sums, means, products and counts along dimensions."""

from __future__ import annotations

from functools import partial

import mlx.core as mx

from lucid._core import (
    ADDING,
    POINTWISE,
    REDUCTION,
    ArrayKernel,
    Fold,
    Op,
    Tensor,
    apply,
    cast,
    merging_by,
)
from lucid._core.api.arguments import Dims, as_ints
from lucid._core.api.decorators import op
from lucid._core.api.promotion import widened
from lucid._core.base import dtypes
from lucid._core.base.dtypes import DTypeLike, as_dtype
from lucid._core.base.errors import storage_only_error
from lucid._core.kernels.conversion import convert
from lucid._core.kernels.pieces import in_pieces
from lucid._core.kernels.summation import (
    divided,
    integer_sum,
    sum_for,
    sum_of,
    sums_in_int32,
    widen,
)
from lucid._ops.reductions.axes import Reduction, fractional, plan_reduction, total_dtype


@op
def sum(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Add up elements. Bool and integer input is summed as int64.

    Args:
        input: The tensor to reduce. No elements give 0.
        dim: The dimension or dimensions to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.
        dtype: The dtype of the result, to which the input is cast first.

    Example:
        >>> x = lucid.tensor([[1.0, 2.0], [3.0, 4.0]])
        >>> x.sum(), x.sum(0), x.sum(1, keepdim=True).shape
        (tensor(10.), tensor([4., 6.]), (2, 1))
    """
    plan, result_dtype = plan_reduction(input, dim, keepdim), total_dtype(input, dtype)
    total = apply(
        Op(
            REDUCTION,
            _summing(plan, input.dtype, result_dtype),
            vjp=lambda grad: mx.broadcast_to(plan.restored(grad), plan.source),
            linear=True,
            axes=plan.axes,
            across=Fold(ADDING),
        ),
        input,
    )
    return cast(total, result_dtype)


@op
def nansum(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Add up the elements that are not NaN.

    Args:
        input: The tensor to reduce.
        dim: The dimension or dimensions to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.
        dtype: The dtype of the result, to which the input is cast first.

    Example:
        >>> lucid.tensor([1.0, lucid.nan, 3.0]).nansum()
        tensor(4.)
    """
    if input.dtype._differentiable:
        input = apply(
            Op(POINTWISE, lambda a, keep: mx.where(keep, a, 0), linear=True), input, _not_nan(input)
        )
    return sum(input, dim, keepdim, dtype=dtype)


@op
def mean(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Return the average of floating elements.

    Args:
        input: The tensor to reduce. No elements give NaN.
        dim: The dimension or dimensions to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.
        dtype: The dtype of the result, to which the input is cast first.

    Example:
        >>> x = lucid.tensor([[1.0, 2.0], [3.0, 4.0]])
        >>> x.mean(), x.mean(0), x.mean(1, keepdim=True).shape
        (tensor(2.5000), tensor([2., 3.]), (2, 1))
    """
    plan = plan_reduction(input, dim, keepdim)
    result_dtype = fractional(as_dtype(dtype, input.dtype))
    input = cast(input, dtypes.int8) if input.dtype is dtypes.int4 else input
    total = _summing(plan, input.dtype, widened(result_dtype))
    average = apply(
        Op(
            REDUCTION,
            lambda array: divided(total(array), plan.length),
            vjp=lambda grad: mx.broadcast_to(
                divided(plan.restored(grad), plan.length), plan.source
            ),
            linear=True,
            axes=plan.axes,
            across=Fold(
                ADDING, lambda _, piece: [total(piece)], partial(divided, count=plan.length)
            ),
        ),
        input,
    )
    return cast(average, result_dtype)


@op
def nanmean(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Return the average of the elements that are not NaN, or NaN where there are none.

    Args:
        input: The tensor to reduce.
        dim: The dimension or dimensions to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.
        dtype: The dtype of the result, to which the input is cast first.

    Example:
        >>> lucid.tensor([1.0, lucid.nan, 3.0]).nanmean()
        tensor(2.)
    """
    result_dtype = fractional(as_dtype(dtype, fractional(input.dtype)))
    total = nansum(input, dim, keepdim, dtype=widened(result_dtype))
    return cast(total / sum(_not_nan(input), dim, keepdim), result_dtype)


@op
def prod(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Multiply elements together. Bool and integer input is multiplied as int64.

    Args:
        input: The tensor to reduce. No elements give 1.
        dim: The dimension or dimensions to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.
        dtype: The dtype of the result, to which the input is cast first.

    Example:
        >>> x = lucid.tensor([[1.0, 2.0], [3.0, 4.0]])
        >>> x.prod(), x.prod(0), x.prod(1, keepdim=True).shape
        (tensor(24.), tensor([3., 8.]), (2, 1))
    """
    plan, result_dtype = plan_reduction(input, dim, keepdim), total_dtype(input, dtype)

    def in_pairs(array: mx.array) -> mx.array:
        for axis in plan.axes:
            array = _multiply_in_pairs(array, axis)
        return array.reshape(plan.shape)

    def vjp(grad: mx.array, result: mx.array, array: mx.array) -> mx.array:
        return mx.vjp(in_pairs, [array], [grad])[1][0] if array.size else array

    def multiply(piece: mx.array) -> mx.array:
        return mx.prod(convert(piece, widened(result_dtype)._mlx), plan.axes, keepdims=True)

    def kernel(array: mx.array) -> mx.array:
        if array.dtype == widened(result_dtype)._mlx:
            return mx.prod(array, plan.axes, plan.keepdim)
        return plan.finished(in_pieces(multiply, multiply, plan.axes, array))

    if result_dtype is not dtypes.int64:  # which may be eight times as large, so goes in pieces
        input = cast(cast(input, result_dtype), widened(result_dtype))
    product = Op(REDUCTION, kernel, vjp=vjp, axes=plan.axes, across=Fold(merging_by(mx.multiply)))
    return cast(apply(product, input), result_dtype)


@op
def all(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    """Tell whether every element is non-zero. uint8 input gives uint8, as in PyTorch.

    Args:
        input: The tensor to test. No elements give True.
        dim: The dimension or dimensions to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.

    Example:
        >>> lucid.tensor([[1, 1], [1, 0], [0, 0]]).all(1)
        tensor([ True, False, False])
    """
    return _reduce_truth(mx.all, input, dim, keepdim)


@op
def any(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    """Tell whether some element is non-zero. uint8 input gives uint8, as in PyTorch.

    Args:
        input: The tensor to test. No elements give False.
        dim: The dimension or dimensions to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.

    Example:
        >>> lucid.tensor([[1, 1], [1, 0], [0, 0]]).any(1)
        tensor([ True,  True, False])
    """
    return _reduce_truth(mx.any, input, dim, keepdim)


@op
def count_nonzero(input: Tensor, dim: Dims | None = None) -> Tensor:
    """Count the elements that are not zero.

    Args:
        input: The tensor to look through.
        dim: The dimension or dimensions to reduce. If None, all of them.

    Example:
        >>> lucid.tensor([[0, 7], [8, 9]]).count_nonzero(1)
        tensor([1, 2])
    """
    if input.dtype is dtypes.bool_ or input.dtype is dtypes.int4:
        return sum(cast(input, dtypes.bool_), dim)
    plan = plan_reduction(input, dim)
    total = partial(integer_sum, axes=plan.axes)

    def kernel(array: mx.array) -> mx.array:
        counts = in_pieces(lambda piece: total(convert(piece, mx.bool_)), total, plan.axes, array)
        return plan.finished(counts)

    return apply(Op(REDUCTION, kernel, axes=plan.axes, across=Fold(ADDING)), input)


def _summing(plan: Reduction, given: dtypes.dtype, dtype: dtypes.dtype) -> ArrayKernel:
    """Return a kernel that sums elements as `dtype`, or wider, and casts only a piece at a time."""
    if dtype is dtypes.int4:
        raise storage_only_error()
    if given is dtype and dtype is widened(dtype):
        return sum_for(plan.source, dtype._mlx, plan.axes, plan.keepdim)
    if dtype is dtypes.int64 and not given._differentiable:
        if sums_in_int32(given._mlx, plan.length):
            return lambda array: mx.sum(array, plan.axes, plan.keepdim).astype(mx.int64)
        return lambda array: plan.finished(integer_sum(array, plan.axes))

    def term(piece: mx.array) -> mx.array:
        return widen(convert(piece, dtype._mlx))

    return lambda array: plan.finished(sum_of(term, plan.axes, array))


def _not_nan(input: Tensor) -> Tensor:
    return apply(Op(POINTWISE, lambda array: mx.equal(array, array)), input)


def _reduce_truth(reduce: ArrayKernel, input: Tensor, dim: Dims | None, keepdim: bool) -> Tensor:
    named = None if dim is None else as_ints(dim, "dim")
    axes = () if named == () else plan_reduction(input, named).axes  # unlike a sum's empty `dim`
    truth = apply(
        Op(
            REDUCTION,
            lambda array: reduce(convert(array, mx.bool_), axes, bool(keepdim)),
            axes=axes,
            across=Fold(merging_by(lambda *both: reduce(mx.stack([*both]), 0))),
        ),
        input,
    )
    return cast(truth, dtypes.uint8) if input.dtype is dtypes.uint8 else truth


def _multiply_in_pairs(array: mx.array, axis: int) -> mx.array:
    """Reduce by multiplications alone, whose derivatives of every order are right at zeros."""
    while (size := array.shape[axis]) > 1:
        even, *odd = mx.split(array, [size - 1], axis) if size % 2 else [array]
        left, right = mx.split(mx.unflatten(even, axis, (-1, 2)), 2, axis + 1)
        array = mx.concatenate([(left * right).squeeze(axis + 1), *odd], axis)
    return array
