"""Activation functions. Half precision is computed in float32."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import mlx.core as mx

from lucid._core import POINTWISE, ArrayKernel, Op, RoutedRule, Tensor, apply, apply_many, cast
from lucid._core.api.arguments import as_real, existing_dim
from lucid._core.api.decorators import in_place, op, store
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.situations import EAGER, ON_GPU
from lucid._core.kernels.fusing import fused_in_float32, in_float32
from lucid._core.kernels.metal_math import unfused
from lucid._ops.pointwise import clamping
from lucid._ops.pointwise.elementwise import REAL, elementwise
from lucid.nn.functional._arguments import check_choice, on_gpu, wide, working_dtype

_SQRT_HALF = math.sqrt(0.5)
_NORMAL_PEAK = 1 / math.sqrt(math.tau)
_TANH_SCALE = 2 * math.sqrt(2 / math.pi)  # doubled, since (1 + tanh(u)) / 2 is sigmoid(2 * u)
_TANH_CUBIC = 0.044715
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@op
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Replace negative elements by zero."""
    return delivered(input, clamping.relu(input), inplace)


@op
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Clamp to the range from 0 to 6. The gradient at both ends is zero."""
    result = elementwise(
        REAL,
        lambda x: mx.clip(x, 0, 6),
        input,
        vjp=lambda grad, _, x: mx.where((x <= 0) | (x >= 6), 0, grad),
    )
    return delivered(input, result, inplace)


@op
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Scale negative elements by `negative_slope`.

    Args:
        input: A floating tensor.
        negative_slope: The factor.
        inplace: Write the result into `input`.

    Example:
        >>> lucid.nn.functional.leaky_relu(lucid.tensor([-4.0, 4.0]), 0.25).tolist()
        [-1.0, 4.0]
    """
    slope = as_real(negative_slope, "negative_slope")
    return delivered(input, activation(_leaky_relu, _leaky_relu_vjp, input, slope), inplace)


@op
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Replace negative elements by `alpha * (exp(x) - 1)`.

    Args:
        input: A floating tensor.
        alpha: Very negative elements approach `-alpha`.
        inplace: Write the result into `input`.

    Example:
        >>> lucid.nn.functional.elu(lucid.tensor([-100.0, 3.0])).tolist()
        [-1.0, 3.0]
    """
    return delivered(input, activation(_elu, _elu_vjp, input, as_real(alpha, "alpha")), inplace)


@op
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Replace negative elements by `alpha * (exp(x / alpha) - 1)`, which has slope 1 at zero.

    Args:
        input: A floating tensor.
        alpha: Very negative elements approach `-alpha`. It must not be zero.
        inplace: Write the result into `input`.

    Example:
        >>> lucid.nn.functional.celu(lucid.tensor([-100.0, 3.0]), alpha=2).tolist()
        [-2.0, 3.0]
    """
    if not (alpha := as_real(alpha, "alpha")):
        raise InvalidArgument("alpha must not be zero")
    result = activation(_scaled_elu, _scaled_elu_vjp, input, 1.0, alpha, 1 / alpha)
    return delivered(input, result, inplace)


@op
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return about `1.0507 * elu(x, 1.6733)`, which keeps mean 0 and variance 1."""
    numbers = SELU_SCALE, SELU_SCALE * SELU_ALPHA, 1.0
    return delivered(input, activation(_scaled_elu, _scaled_elu_vjp, input, *numbers), inplace)


@op
def softsign(input: Tensor) -> Tensor:
    """Return `x / (1 + abs(x))`."""
    return activation(_softsign, _softsign_vjp, input)


@op
def tanhshrink(input: Tensor) -> Tensor:
    """Return `x - tanh(x)`."""
    x = wide(input)
    return cast(x - x.tanh(), input.dtype)


@op
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """Split a dimension in halves `a` and `b`, and return the gated unit `a * sigmoid(b)`.

    Args:
        input: A floating tensor.
        dim: The dimension to halve. Its size must be even.

    Example:
        >>> lucid.nn.functional.glu(lucid.tensor([2.0, 6.0, 0.0, 0.0])).tolist()
        [1.0, 3.0]
    """
    axis = existing_dim(input, dim)
    half, is_odd = divmod(input.shape[axis], 2)
    if is_odd:
        raise InvalidArgument(f"dimension {dim} must have an even size, got shape {input.shape}")
    values, gates = wide(input).split([half, half], axis)
    return cast(values * gates.sigmoid(), input.dtype)


@op
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """Return `log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x > threshold`.

    Args:
        input: A floating tensor.
        beta: The larger it is, the nearer this is to `relu`. It must not be zero.
        threshold: Where the straight line takes over.

    Example:
        >>> lucid.nn.functional.softplus(lucid.tensor([0.0, 30.0])).tolist()
        [0.693..., 30.0]
    """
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
    """Multiply by the normal distribution function, or by its `"tanh"` approximation.

    Args:
        input: A floating tensor.
        approximate: `"none"` for `x * (1 + erf(x / sqrt(2))) / 2`. `"tanh"` replaces the `erf` by
            `tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3))`.

    Example:
        >>> lucid.nn.functional.gelu(lucid.tensor(1.0))
        tensor(0.8413)
    """
    check_choice("approximate", approximate, ("none", "tanh"))
    return (_GELU if approximate == "none" else _TANH_GELU).of(input)


@op
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `x * sigmoid(x)`."""
    return delivered(input, _SILU.of(input), inplace)


@op
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `x * tanh(softplus(x))`."""
    result = _gated(
        input, lambda x: mx.tanh(_softplus(x)), lambda x, gate: (1 - gate * gate) * mx.sigmoid(x)
    )
    return delivered(input, result, inplace)


relu_, leaky_relu_, elu_ = in_place(relu), in_place(leaky_relu), in_place(elu)
celu_, selu_ = in_place(celu), in_place(selu)


class _Gate(NamedTuple):
    """The activation `x * gate_of(x)`, with the gate's derivative `slope_of(x, gate)`."""

    gate_of: ArrayKernel
    slope_of: ArrayKernel

    def of(self, input: Tensor) -> Tensor:
        """Apply it. A GPU computes the gate again for less than it would pay to store it."""
        if on_gpu(input):
            return activation(self._value, self._vjp, input)
        return _gated(input, *self)

    def _value(self, x: mx.array) -> mx.array:
        return x * self.gate_of(x)

    def _vjp(self, grad: mx.array, x: mx.array) -> mx.array:
        gate = self.gate_of(x)
        return grad * (gate + x * self.slope_of(x, gate))


def activation(function: ArrayKernel, vjp: ArrayKernel, input: Tensor, *numbers: float) -> Tensor:
    """Return `function(x, *numbers)`, whose derivative is `vjp(grad, x, *numbers)`.

    A GPU runs each as one kernel, so they must suit `fused_in_float32`.
    """

    def portable(each: ArrayKernel) -> ArrayKernel:
        def kernel(*arrays: mx.array) -> mx.array:
            return each(*arrays, *numbers)

        return kernel if working_dtype(input) is input.dtype else partial(in_float32, kernel)

    def fused(each: ArrayKernel, *arrays: mx.array) -> mx.array:
        return fused_in_float32(each, *arrays, *[mx.array(float(n)) for n in numbers])

    backward = portable(vjp)
    rule = RoutedRule(
        lambda grad, _, x: backward(grad, x),
        {ON_GPU | EAGER: lambda grad, _, x: fused(vjp, grad, x)},
    )
    routes = {ON_GPU | EAGER: partial(fused, function)}
    return apply(Op(POINTWISE, portable(function), rule, routes=routes), input)


def _gated(input: Tensor, gate_of: ArrayKernel, slope_of: ArrayKernel) -> Tensor:
    """Return `x * gate_of(x)`. The gate is a second result, so that backward need not redo it."""

    def kernel(x: mx.array) -> tuple[mx.array, mx.array]:
        gate = gate_of(x)
        return x * gate, gate

    def vjp(grads: list[mx.array], results: list[mx.array], x: mx.array) -> mx.array:
        (grad, gate_grad), gate = grads, results[1]
        return grad * gate + (grad * x + gate_grad) * slope_of(x, gate)

    return cast(apply_many(Op(POINTWISE, kernel, vjp=vjp), wide(input))[0], input.dtype)


def delivered(input: Tensor, result: Tensor, inplace: bool) -> Tensor:
    """Return the result in the dtype of the input, or the input with the result written in."""
    return store(input, result) if inplace else cast(result, input.dtype)


def _leaky_relu(x: mx.array, slope: float) -> mx.array:
    return mx.where(x > 0, x, x * slope)


def _leaky_relu_vjp(grad: mx.array, x: mx.array, slope: float) -> mx.array:
    return mx.where(x > 0, grad, grad * slope)


def _elu(x: mx.array, alpha: float) -> mx.array:
    return mx.where(x > 0, x, alpha * mx.expm1(x))


def _elu_vjp(grad: mx.array, x: mx.array, alpha: float) -> mx.array:
    return mx.where(x > 0, grad, grad * alpha * mx.exp(mx.where(x > 0, 0, x)))


def _scaled_elu(x: mx.array, slope: float, depth: float, rate: float) -> mx.array:
    return mx.where(x > 0, x * slope, depth * mx.expm1(x * rate))


def _scaled_elu_vjp(
    grad: mx.array, x: mx.array, slope: float, depth: float, rate: float
) -> mx.array:
    return mx.where(x > 0, grad * slope, grad * depth * rate * mx.exp(mx.where(x > 0, 0, x) * rate))


def _softsign(x: mx.array) -> mx.array:
    return x / (1 + mx.abs(x))


def _softsign_vjp(grad: mx.array, x: mx.array) -> mx.array:
    divisor = 1 + mx.abs(x)
    return grad / divisor / divisor


@unfused  # fused, Metal would approximate its logarithm
def _softplus(x: mx.array) -> mx.array:
    return mx.logaddexp(x, 0)


def _normal_cdf(x: mx.array) -> mx.array:
    return 0.5 + 0.5 * mx.erf(x * _SQRT_HALF)


def _tanh_cdf(x: mx.array) -> mx.array:
    return mx.sigmoid(x * (_TANH_SCALE + _TANH_SCALE * _TANH_CUBIC * x * x))


def _tanh_density(x: mx.array, gate: mx.array) -> mx.array:
    return gate * (1 - gate) * (_TANH_SCALE + 3 * _TANH_SCALE * _TANH_CUBIC * x * x)


_GELU = _Gate(_normal_cdf, lambda x, _: _NORMAL_PEAK * mx.exp(-0.5 * x * x))
_TANH_GELU = _Gate(_tanh_cdf, _tanh_density)
_SILU = _Gate(mx.sigmoid, lambda _, gate: gate * (1 - gate))
