"""Softmax and its logarithms."""

from __future__ import annotations

import math
from functools import partial

import mlx.core as mx

from lucid._core import LANEWISE, REDUCTION, Fold, Op, Tensor, apply, cast, merging_by
from lucid._core.api.arguments import Dims, resolve_dim
from lucid._core.api.decorators import op
from lucid._core.api.promotion import floating, widened
from lucid._core.base.devices import is_gpu
from lucid._core.base.dtypes import DTypeLike, as_dtype
from lucid._core.base.situations import ON_GPU
from lucid._core.kernels import softmax as kernels
from lucid._core.kernels.fusing import in_float32
from lucid._core.kernels.softmax import Axes, fuses_on_gpu
from lucid._core.kernels.summation import accurate_sum
from lucid._ops.reductions.axes import fractional, plan_reduction


@op
def softmax(input: Tensor, dim: int, dtype: DTypeLike | None = None) -> Tensor:
    """Exponentiate, and scale so that each run along `dim` sums to 1.

    Args:
        input: Floating scores. Large ones do not overflow.
        dim: The dimension to normalise along.
        dtype: The dtype of the result, to which the input is cast first.

    Example:
        >>> lucid.tensor([0.0, 1.0, 2.0]).softmax(0)
        tensor([0.0900, 0.2447, 0.6652])
    """
    x, axes = _lanes(input, dim, dtype)
    kernel, vjp = partial(kernels.softmax, axes), partial(_softmax_vjp, axes)
    if is_gpu(x.device) and fuses_on_gpu(x.shape, axes):  # half precision stays as it is
        return apply(Op(LANEWISE, kernels.fused_softmax, partial(in_float32, vjp), axes=axes), x)
    return cast(apply(Op(LANEWISE, kernel, vjp, axes=axes), cast(x, widened(x.dtype))), x.dtype)


@op
def log_softmax(input: Tensor, dim: int, dtype: DTypeLike | None = None) -> Tensor:
    """Return the logarithm of `softmax`, which stays finite where that would round to 0.

    Args:
        input: Floating scores. Large ones do not overflow.
        dim: The dimension to normalise along.
        dtype: The dtype of the result, to which the input is cast first.

    Example:
        >>> lucid.tensor([0.0, 1.0, 2.0]).log_softmax(0)
        tensor([-2.4076, -1.4076, -0.4076])
    """
    x, axes = _lanes(input, dim, dtype)
    kernel, vjp = partial(kernels.log_softmax, axes), partial(_log_softmax_vjp, axes)
    routes = {ON_GPU: partial(kernel, fuses=True)} if fuses_on_gpu(x.shape, axes) else None
    logs = apply(Op(LANEWISE, kernel, vjp, axes=axes, routes=routes), cast(x, widened(x.dtype)))
    return cast(logs, x.dtype)


@op
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """Return `log(sum(exp(input)))` along `dim`, without overflow.

    Args:
        input: The exponents. Integers give a floating result.
        dim: The dimension or dimensions to reduce.
        keepdim: Keep the reduced dimensions, with size 1.

    Example:
        >>> lucid.tensor([200.0, 200.0]).logsumexp(0)
        tensor(200.6931)
    """
    plan, result_dtype = plan_reduction(input, dim, keepdim), floating(input.dtype)

    def kernel(array: mx.array) -> mx.array:
        if not array.size:
            return mx.full(plan.shape, -math.inf, array.dtype)
        return plan.finished(kernels.logsumexp(plan.axes, array))

    def vjp(grad: mx.array, result: mx.array, array: mx.array) -> mx.array:
        return plan.restored(grad) * mx.exp(array - plan.restored(result)).conj()

    fuses = fuses_on_gpu(input.shape, plan.axes) and not input.dtype.is_complex
    routes = {ON_GPU: lambda array: mx.logsumexp(array, -1, plan.keepdim)} if fuses else None
    fold = Fold(merging_by(lambda *both: kernels.logsumexp((0,), mx.stack([*both]))[0]))
    total = Op(REDUCTION, kernel, vjp, axes=plan.axes, routes=routes, across=fold)
    return cast(apply(total, cast(input, widened(result_dtype))), result_dtype)


def _lanes(input: Tensor, dim: int, dtype: DTypeLike | None) -> tuple[Tensor, Axes]:
    """Return the input in the dtype of the result, and the axes to normalise."""
    axis = resolve_dim(dim, input.ndim)
    result_dtype = fractional(as_dtype(dtype, input.dtype), or_complex=False)
    return cast(input, result_dtype), (axis,) if input.shape else ()


def _softmax_vjp(axes: Axes, grad: mx.array, result: mx.array, array: mx.array) -> mx.array:
    return result * (grad - accurate_sum(grad * result, axes, keepdims=True))


def _log_softmax_vjp(axes: Axes, grad: mx.array, result: mx.array, array: mx.array) -> mx.array:
    return grad - mx.exp(result) * accurate_sum(grad, axes, keepdims=True)
