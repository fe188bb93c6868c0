"""Softmax and its logarithms.

MLX's fused kernels add a lane's exponentials one by one, so long lanes use the accurate sum.
"""

from __future__ import annotations

import math
from functools import partial

import mlx.core as mx

from lucid._core import LANEWISE, REDUCTION, ArrayKernel, Op, Tensor, apply, cast
from lucid._core.api.arguments import Dims, resolve_dim
from lucid._core.api.decorators import op
from lucid._core.api.promotion import floating, widened
from lucid._core.base.dtypes import DTypeLike, as_dtype
from lucid._core.kernels.summation import SHORT, accurate_sum, finite_or_zero
from lucid._ops.reductions.axes import fractional, plan_reduction

Axes = tuple[int, ...]


@op
def softmax(input: Tensor, dim: int, dtype: DTypeLike | None = None) -> Tensor:
    """Exponentiate, and scale so that each run along `dim` sums to 1."""
    return _normalise(_softmax, _softmax_vjp, input, dim, dtype)


@op
def log_softmax(input: Tensor, dim: int, dtype: DTypeLike | None = None) -> Tensor:
    """Return the logarithm of `softmax`, which stays finite where that would round to 0."""
    return _normalise(_log_softmax, _log_softmax_vjp, input, dim, dtype)


@op
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """Return `log(sum(exp(input)))` along `dim`, without overflow."""
    plan, result_dtype = plan_reduction(input, dim, keepdim), floating(input.dtype)

    def kernel(array: mx.array) -> mx.array:
        if not array.size:
            return mx.full(plan.shape, -math.inf, array.dtype)
        if _is_short(array, plan.axes) and array.dtype != mx.complex64:
            return mx.logsumexp(array, plan.axes, plan.keepdim)
        peak = finite_or_zero(mx.max(array.real, plan.axes, keepdims=True))
        return (_log_sum_exp(array - peak, plan.axes) + peak).reshape(plan.shape)

    def vjp(grad: mx.array, result: mx.array, array: mx.array) -> mx.array:
        return plan.restored(grad) * mx.exp(array - plan.restored(result)).conj()

    return cast(
        apply(Op(REDUCTION, kernel, vjp=vjp, axes=plan.axes), cast(input, widened(result_dtype))),
        result_dtype,
    )


def _normalise(
    kernel: ArrayKernel, vjp: ArrayKernel, input: Tensor, dim: int, dtype: DTypeLike | None
) -> Tensor:
    axis = resolve_dim(dim, input.ndim)
    axes = (axis,) if input.shape else ()
    result_dtype = fractional(as_dtype(dtype, input.dtype), or_complex=False)
    wide = cast(cast(input, result_dtype), widened(result_dtype))
    return cast(
        apply(Op(LANEWISE, partial(kernel, axes), vjp=partial(vjp, axes), axes=axes), wide),
        result_dtype,
    )


def _is_short(array: mx.array, axes: Axes) -> bool:
    return len(axes) == 1 and array.shape[axes[0]] <= SHORT


def _softmax(axes: Axes, array: mx.array) -> mx.array:
    if not axes or not array.size:
        return array - array + 1
    shares = mx.softmax(array, axes)
    return shares if _is_short(array, axes) else shares / accurate_sum(shares, axes, keepdims=True)


def _softmax_vjp(axes: Axes, grad: mx.array, result: mx.array, array: mx.array) -> mx.array:
    return result * (grad - accurate_sum(grad * result, axes, keepdims=True))


def _log_softmax(axes: Axes, array: mx.array) -> mx.array:
    if not array.size:
        return array
    # Subtracting the peak first keeps the digits that `x - logsumexp(x)` loses for large x.
    shifted = array - mx.max(array, axes, keepdims=True)
    if _is_short(array, axes):
        return shifted - mx.logsumexp(shifted, axes, keepdims=True)
    return shifted - _log_sum_exp(shifted, axes)


def _log_softmax_vjp(axes: Axes, grad: mx.array, result: mx.array, array: mx.array) -> mx.array:
    return grad - mx.exp(result) * accurate_sum(grad, axes, keepdims=True)


def _log_sum_exp(shifted: mx.array, axes: Axes) -> mx.array:
    return mx.log(accurate_sum(mx.exp(shifted), axes, keepdims=True))
