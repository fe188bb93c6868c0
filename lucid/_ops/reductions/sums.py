"""Sums, means, products and counts along dimensions."""

from __future__ import annotations

import mlx.core as mx

from lucid._core import POINTWISE, REDUCTION, ArrayKernel, Op, Tensor, apply, cast
from lucid._core.api.arguments import Dims, as_ints
from lucid._core.api.decorators import op
from lucid._core.api.promotion import widened
from lucid._core.base import dtypes
from lucid._core.base.dtypes import DTypeLike, as_dtype
from lucid._core.base.limits import MAX_DIMENSION
from lucid._core.kernels.conversion import convert
from lucid._core.kernels.summation import divided, sum_for
from lucid._ops.reductions.axes import fractional, plan_reduction, total_dtype


@op
def sum(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Add up elements. Bool and integer input is summed as int64."""
    plan, result_dtype = plan_reduction(input, dim, keepdim), total_dtype(input, dtype)
    if input.dtype is dtypes.bool_ and dtype is None and plan.length <= MAX_DIMENSION:
        # MLX counts in int32, which spares a mask the copy at eight times its size.
        return apply(
            Op(
                REDUCTION,
                lambda mask: mx.sum(mask, plan.axes, plan.keepdim).astype(mx.int64),
                axes=plan.axes,
            ),
            input,
        )
    total = apply(
        Op(
            REDUCTION,
            sum_for(plan.source, result_dtype._mlx, plan.axes, plan.keepdim),
            vjp=lambda grad: mx.broadcast_to(plan.restored(grad), plan.source),
            linear=True,
            axes=plan.axes,
        ),
        cast(input, result_dtype),
    )
    return cast(total, result_dtype)


@op
def nansum(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Add up the elements that are not NaN."""
    if input.dtype._differentiable:
        input = apply(
            Op(POINTWISE, lambda a, keep: mx.where(keep, a, 0), linear=True), input, _not_nan(input)
        )
    return sum(input, dim, keepdim, dtype=dtype)


@op
def mean(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Return the average of floating elements."""
    plan = plan_reduction(input, dim, keepdim)
    result_dtype = fractional(as_dtype(dtype, input.dtype))
    total = sum_for(plan.source, widened(result_dtype)._mlx, plan.axes, plan.keepdim)
    average = apply(
        Op(
            REDUCTION,
            lambda array: divided(total(array), plan.length),
            vjp=lambda grad: mx.broadcast_to(
                divided(plan.restored(grad), plan.length), plan.source
            ),
            linear=True,
            axes=plan.axes,
        ),
        cast(input, widened(result_dtype)),
    )
    return cast(average, result_dtype)


@op
def nanmean(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Return the average of the elements that are not NaN, or NaN where there are none."""
    result_dtype = fractional(as_dtype(dtype, fractional(input.dtype)))
    total = nansum(input, dim, keepdim, dtype=widened(result_dtype))
    return cast(total / sum(_not_nan(input), dim, keepdim), result_dtype)


@op
def prod(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Multiply elements together. Bool and integer input is multiplied as int64."""
    plan, result_dtype = plan_reduction(input, dim, keepdim), total_dtype(input, dtype)

    def in_pairs(array: mx.array) -> mx.array:
        for axis in plan.axes:
            array = _multiply_in_pairs(array, axis)
        return array.reshape(plan.shape)

    def vjp(grad: mx.array, result: mx.array, array: mx.array) -> mx.array:
        return mx.vjp(in_pairs, [array], [grad])[1][0] if array.size else array

    product = apply(
        Op(
            REDUCTION,
            lambda array: mx.prod(array, plan.axes, plan.keepdim),
            vjp=vjp,
            axes=plan.axes,
        ),
        cast(cast(input, result_dtype), widened(result_dtype)),
    )
    return cast(product, result_dtype)


@op
def all(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    """Tell whether every element is non-zero. uint8 input gives uint8, as in PyTorch."""
    return _reduce_truth(mx.all, input, dim, keepdim)


@op
def any(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    """Tell whether some element is non-zero. uint8 input gives uint8, as in PyTorch."""
    return _reduce_truth(mx.any, input, dim, keepdim)


@op
def count_nonzero(input: Tensor, dim: Dims | None = None) -> Tensor:
    """Count the elements that are not zero."""
    return sum(cast(input, dtypes.bool_), dim)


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
