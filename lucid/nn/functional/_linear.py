"""The fully connected layer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import mlx.core as mx

from lucid._core import (
    PRODUCT,
    ArrayKernel,
    Op,
    RoutedRule,
    Tensor,
    apply,
    apply_remembered,
    cast,
    check_broadcast,
    needs_grad,
    selection,
)
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape
from lucid._core.base.situations import ON_GPU, UNBATCHED
from lucid._core.kernels.matmul import LONG, is_plain_on_gpu, product_for
from lucid._ops.linalg.matmul import check_same_dtype, matmul
from lucid.nn.functional._arguments import check_shape_of, present, wide


@op
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `input @ weight.T + bias`, for a weight of shape `(out_features, in_features)`.

    Args:
        input: Of shape `(..., in_features)`.
        weight: Of the same dtype.
        bias: One number for each output feature.

    Example:
        >>> lucid.nn.functional.linear(lucid.ones(2), lucid.tensor([[3.0, 4.0]])).tolist()
        [7.0]
    """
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
        if not needs_grad(*operands):
            return _inference(input, weight, bias)
        return apply(_linear_op(shape, features, input.dtype._mlx, bias), *operands)
    product = matmul(input, weight.t())
    return product if bias is None else product + bias


@op
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `input1 @ weight[k] @ input2 + bias[k]` for each output feature `k`.

    Args:
        input1: Of shape `(..., in1_features)`.
        input2: Of shape `(..., in2_features)`, with the same leading dimensions.
        weight: Of shape `(out_features, in1_features, in2_features)`.
        bias: One number for each output feature.

    Example:
        >>> x = lucid.tensor([1.0, 2.0])
        >>> lucid.nn.functional.bilinear(x, x, lucid.eye(2)[None]).tolist()
        [5.0]
    """
    check_same_dtype(input1, input2, weight, *present(bias))
    expected = [(*input1.shape[:-1], features) for features in weight.shape[1:]]
    if [input1.shape, input2.shape] != expected:
        raise InvalidArgument(
            "expected shapes (..., in1_features), (..., in2_features) and (out_features, "
            f"in1_features, in2_features), got {input1.shape}, {input2.shape} and {weight.shape}"
        )
    check_shape_of("bias", bias, weight.shape[:1])
    rows = linear(wide(input2), wide(weight).flatten(0, 1)).unflatten(-1, weight.shape[:2])
    result = (rows * wide(input1).unsqueeze(-2)).sum(-1)
    return cast(result if bias is None else result + bias, input1.dtype)


def _inference(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    shape = input.shape
    # At equal rank MLX does not flatten and restore the input, which only a batch gains from.
    batch = shape[:-2] if math.prod(shape[:-2]) == 1 else ()
    columns = apply_remembered(_transposing, (batch,), weight)
    product = product_for(shape, columns.shape, input.dtype._mlx)
    if bias is None:
        return apply(Op(PRODUCT, product, axes=(len(shape) - 1,)), input, columns)

    def kernel(x: mx.array, columns: mx.array, bias: mx.array) -> mx.array:
        return product(x, columns) + bias

    def fused(x: mx.array, columns: mx.array, bias: mx.array) -> mx.array:
        return mx.addmm(bias, x, columns)

    routes = {UNBATCHED: fused} if _fuses(shape, bias) else None
    return apply(Op(PRODUCT, kernel, axes=_axes(shape, bias), routes=routes), input, columns, bias)


def _axes(shape: Shape, bias: Tensor | None) -> Shape | None:
    """Return the op's `axes`. A bias that differs between rows ties them to their positions."""
    return (len(shape) - 1,) if bias is None or bias.ndim < 2 else None


def _transposing(batch: Shape) -> Op:
    return selection(lambda weight: weight.reshape(batch + weight.shape).swapaxes(-1, -2))


def _fuses(shape: Shape, bias: Tensor | None) -> bool:
    """Tell whether `mx.addmm` takes these, and is accurate. `mx.vmap` fails on it."""
    return (
        bias is not None
        and bias.ndim == 1
        and len(shape) > 1
        and 0 not in shape
        and shape[-1] <= LONG
    )


def _as_matrix(array: mx.array) -> mx.array:
    """Flatten as MLX's own product does, so that `compile` finds the two to be the same."""
    return array.flatten(0, -2) if array.ndim > 1 else array[None]


def _linear_op(shape: Shape, features: Shape, dtype: mx.Dtype, bias: Tensor | None) -> Op:
    (outputs, inputs), rows = features, math.prod(shape[:-1])
    forward = product_for(shape, (inputs, outputs), dtype)
    backward = [((rows, outputs), features), ((outputs, rows), (rows, inputs))]
    portable = [product_for(*shapes, dtype) for shapes in backward]
    on_gpu = [
        mx.matmul if is_plain_on_gpu(*shapes, dtype) else product
        for shapes, product in zip(backward, portable, strict=True)
    ]

    def kernel(x: mx.array, weight: mx.array, bias: mx.array | None = None) -> mx.array:
        product = forward(x, weight.T)
        return product if bias is None else product + bias

    def fused(x: mx.array, weight: mx.array, bias: mx.array) -> mx.array:
        return mx.addmm(bias, x, weight.T)

    vjp = RoutedRule(partial(_linear_vjp, portable), {ON_GPU: partial(_linear_vjp, on_gpu)})
    routes = {UNBATCHED: fused} if _fuses(shape, bias) else None
    return Op(PRODUCT, kernel, vjp, axes=_axes(shape, bias), routes=routes)


def _linear_vjp(
    products: Sequence[ArrayKernel],
    grad: mx.array,
    result: mx.array,
    x: mx.array,
    weight: mx.array,
    *bias: mx.array,
) -> tuple[mx.array, ...]:
    (to_input, to_weight), grads = products, _as_matrix(grad)
    return to_input(grads, weight).reshape(x.shape), to_weight(grads.T, _as_matrix(x)), grad
