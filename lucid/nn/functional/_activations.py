"""Activation functions. Half precision is computed in float32."""

from __future__ import annotations

import math

import mlx.core as mx

from lucid._core import POINTWISE, ArrayKernel, Op, Tensor, apply, apply_many, cast
from lucid._core.api.arguments import as_real
from lucid._core.api.decorators import op, store
from lucid._core.base.errors import InvalidArgument
from lucid._ops.pointwise import clamping
from lucid._ops.pointwise.elementwise import REAL, elementwise
from lucid.nn.functional._arguments import check_choice, wide

_SQRT_HALF = math.sqrt(0.5)
_NORMAL_PEAK = 1 / math.sqrt(math.tau)
_TANH_SCALE = 2 * math.sqrt(2 / math.pi)  # doubled, since (1 + tanh(u)) / 2 is sigmoid(2 * u)
_TANH_CUBIC = 0.044715


@op
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Replace negative elements by zero."""
    return _delivered(input, clamping.relu(input), inplace)


@op
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Clamp to the range from 0 to 6. The gradient at both ends is zero."""
    result = elementwise(
        REAL,
        lambda x: mx.clip(x, 0, 6),
        input,
        vjp=lambda grad, _, x: mx.where((x <= 0) | (x >= 6), 0, grad),
    )
    return _delivered(input, result, inplace)


@op
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Scale negative elements by `negative_slope`."""
    slope = as_real(negative_slope, "negative_slope")
    result = apply(
        Op(
            POINTWISE,
            lambda x: mx.where(x > 0, x, x * slope),
            vjp=lambda grad, _, x: mx.where(x > 0, grad, grad * slope),
        ),
        wide(input),
    )
    return _delivered(input, result, inplace)


@op
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Replace negative elements by `alpha * (exp(x) - 1)`."""
    scale = as_real(alpha, "alpha")
    result = apply(
        Op(
            POINTWISE,
            lambda x: mx.where(x > 0, x, scale * mx.expm1(x)),
            vjp=lambda grad, _, x: mx.where(
                x > 0, grad, grad * scale * mx.exp(mx.where(x > 0, 0, x))
            ),
        ),
        wide(input),
    )
    return _delivered(input, result, inplace)


@op
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """Return `log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x > threshold`."""
    beta, threshold = as_real(beta, "beta"), as_real(threshold, "threshold")
    if not beta:
        raise InvalidArgument("beta must not be zero")
    result = apply(
        Op(
            POINTWISE,
            lambda x: mx.where(x * beta > threshold, x, _softplus(x * beta) / beta),
            vjp=lambda grad, _, x: mx.where(
                x * beta > threshold, grad, grad * mx.sigmoid(x * beta)
            ),
        ),
        wide(input),
    )
    return cast(result, input.dtype)


@op
def logsigmoid(input: Tensor) -> Tensor:
    """Return `log(sigmoid(x))`, which stays finite where the sigmoid would round to 0."""
    result = apply(
        Op(POINTWISE, lambda x: -_softplus(-x), vjp=lambda grad, _, x: grad * mx.sigmoid(-x)),
        wide(input),
    )
    return cast(result, input.dtype)


@op
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """Multiply by the normal distribution function, or by its `"tanh"` approximation."""
    if approximate == "none":
        return _gated(input, _normal_cdf, lambda x, _: _NORMAL_PEAK * mx.exp(-0.5 * x * x))
    check_choice("approximate", approximate, ("none", "tanh"))
    return _gated(input, _tanh_cdf, _tanh_density)


@op
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `x * sigmoid(x)`."""
    result = _gated(input, mx.sigmoid, lambda _, gate: gate * (1 - gate))
    return _delivered(input, result, inplace)


@op
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `x * tanh(softplus(x))`."""
    result = _gated(
        input, lambda x: mx.tanh(_softplus(x)), lambda x, gate: (1 - gate * gate) * mx.sigmoid(x)
    )
    return _delivered(input, result, inplace)


def _gated(input: Tensor, gate_of: ArrayKernel, slope_of: ArrayKernel) -> Tensor:
    """Return `x * gate_of(x)`. The gate is a second result, so that backward need not redo it."""

    def kernel(x: mx.array) -> tuple[mx.array, mx.array]:
        gate = gate_of(x)
        return x * gate, gate

    def vjp(grads: list[mx.array], results: list[mx.array], x: mx.array) -> mx.array:
        (grad, gate_grad), gate = grads, results[1]
        return grad * gate + (grad * x + gate_grad) * slope_of(x, gate)

    return cast(apply_many(Op(POINTWISE, kernel, vjp=vjp), wide(input))[0], input.dtype)


def _delivered(input: Tensor, result: Tensor, inplace: bool) -> Tensor:
    return store(input, result) if inplace else cast(result, input.dtype)


def _softplus(x: mx.array) -> mx.array:
    return mx.logaddexp(x, 0)


def _normal_cdf(x: mx.array) -> mx.array:
    return 0.5 + 0.5 * mx.erf(x * _SQRT_HALF)


def _tanh_cdf(x: mx.array) -> mx.array:
    return mx.sigmoid(x * (_TANH_SCALE + _TANH_SCALE * _TANH_CUBIC * x * x))


def _tanh_density(x: mx.array, gate: mx.array) -> mx.array:
    return gate * (1 - gate) * (_TANH_SCALE + 3 * _TANH_SCALE * _TANH_CUBIC * x * x)
