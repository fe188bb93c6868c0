"""The fully connected layer."""

from __future__ import annotations

import math

import mlx.core as mx

from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._core.dispatch.calls import apply
from lucid._core.dispatch.ops import PRODUCT, Op
from lucid._core.dispatch.writes import check_broadcast
from lucid._core.kernels.matmul import LONG, matrix_product
from lucid._core.tensor.base import Tensor
from lucid._ops.linalg.matmul import check_same_dtype, matmul


@op
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `input @ weight.T + bias`, for a weight of shape `(out_features, in_features)`."""
    shape, features = input.shape, weight.shape
    if not shape or not 1 <= len(features) <= 2 or shape[-1] != features[-1]:
        raise InvalidArgument(
            f"expected an input of shape (..., in_features) and a weight of shape "
            f"(out_features, in_features), got {shape} and {features}"
        )
    operands = (input, weight) if bias is None else (input, weight, bias)
    check_same_dtype(*operands)
    if bias is not None and bias.shape != features[:-1]:
        check_broadcast(bias.shape, shape[:-1] + features[:-1])
    if input.dtype.is_floating_point and len(features) == 2:
        return apply(Op(PRODUCT, _linear, vjp=_linear_vjp, axes=(len(shape) - 1,)), *operands)
    product = matmul(input, weight.t())
    return product if bias is None else product + bias


def _linear(x: mx.array, weight: mx.array, *bias: mx.array) -> mx.array:
    if bias and bias[0].ndim == 1 and x.ndim > 1 and x.size and x.shape[-1] <= LONG:
        return mx.addmm(bias[0], x, weight.T)
    product = matrix_product(x, weight.T)
    return product + bias[0] if bias else product


def _linear_vjp(
    grad: mx.array, result: mx.array, x: mx.array, weight: mx.array, *bias: mx.array
) -> tuple[mx.array, ...]:
    grads = grad
    if x.ndim != 2:
        rows = math.prod(x.shape[:-1])
        grads, x = grad.reshape(rows, weight.shape[0]), x.reshape(rows, weight.shape[1])
    return matrix_product(grad, weight), matrix_product(grads.T, x), grad
