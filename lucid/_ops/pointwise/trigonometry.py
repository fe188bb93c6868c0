"""Circular and hyperbolic functions, and their inverses. Angles are in radians."""

from __future__ import annotations

import math

import mlx.core as mx

from lucid._core import Tensor
from lucid._core.api.decorators import op
from lucid._core.kernels.float_math import keep_zeros, nonzero, polynomial, safe_scale, sin_pi
from lucid._core.kernels.metal_math import complex_on_cpu, rsqrt
from lucid._ops.pointwise.elementwise import ANALYTIC, REAL_ANALYTIC, Operand, analytic, elementwise

_SINC_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(10)]


@op
def sin(input: Tensor) -> Tensor:
    """Return the sine."""
    return analytic(_sin, input, lambda grad, _, x: grad * mx.cos(x))


@op
def cos(input: Tensor) -> Tensor:
    """Return the cosine."""
    return analytic(mx.cos, input, lambda grad, _, x: -grad * mx.sin(x))


@op
def tan(input: Tensor) -> Tensor:
    """Return the tangent."""
    return analytic(mx.tan, input, lambda grad, y, _: grad * (1 + y * y))


@op
def asin(input: Tensor) -> Tensor:
    """Return the inverse sine."""
    return analytic(complex_on_cpu(mx.arcsin), input, lambda grad, _, x: grad * _asin_slope(x))


@op
def acos(input: Tensor) -> Tensor:
    """Return the inverse cosine."""
    return analytic(complex_on_cpu(mx.arccos), input, lambda grad, _, x: -grad * _asin_slope(x))


@op
def atan(input: Tensor) -> Tensor:
    """Return the inverse tangent."""
    return analytic(complex_on_cpu(mx.arctan), input, lambda grad, _, x: grad / (1 + x * x))


@op
def atan2(input: Operand, other: Operand) -> Tensor:
    """Return the angle, from -pi to pi, of the point whose y is `input` and whose x is `other`."""
    return elementwise(REAL_ANALYTIC, mx.arctan2, input, other, vjp=_atan2_rule)


@op
def sinh(input: Tensor) -> Tensor:
    """Return the hyperbolic sine."""
    return analytic(mx.sinh, input, lambda grad, _, x: grad * mx.cosh(x))


@op
def cosh(input: Tensor) -> Tensor:
    """Return the hyperbolic cosine."""
    return analytic(mx.cosh, input, lambda grad, _, x: grad * mx.sinh(x))


@op
def tanh(input: Tensor) -> Tensor:
    """Return the hyperbolic tangent."""
    return analytic(mx.tanh, input, lambda grad, y, _: grad * (1 - y * y))


@op
def asinh(input: Tensor) -> Tensor:
    """Return the inverse hyperbolic sine."""
    return analytic(
        complex_on_cpu(mx.arcsinh), input, lambda grad, _, x: grad * rsqrt(_plus_one(x * x))
    )


@op
def acosh(input: Tensor) -> Tensor:
    """Return the inverse hyperbolic cosine."""
    return analytic(
        complex_on_cpu(mx.arccosh),
        input,
        lambda grad, _, x: grad * rsqrt(x - 1) * rsqrt(_plus_one(x)),
    )


@op
def atanh(input: Tensor) -> Tensor:
    """Return the inverse hyperbolic tangent."""
    return analytic(
        complex_on_cpu(mx.arctanh), input, lambda grad, _, x: grad / ((1 - x) * (1 + x))
    )


@op
def sinc(input: Tensor) -> Tensor:
    """Return `sin(pi * input) / (pi * input)`, which is one at zero."""
    return elementwise(ANALYTIC, _sinc, input)


@op
def deg2rad(input: Tensor) -> Tensor:
    """Convert degrees to radians."""
    return _scaled(input, math.pi / 180)


@op
def rad2deg(input: Tensor) -> Tensor:
    """Convert radians to degrees."""
    return _scaled(input, 180 / math.pi)


arcsin = asin
arccos = acos
arctan = atan
arctan2 = atan2
arcsinh = asinh
arccosh = acosh
arctanh = atanh


def _scaled(input: Tensor, factor: float) -> Tensor:
    def scale(x: mx.array) -> mx.array:
        return x * factor

    return elementwise(REAL_ANALYTIC, scale, input, vjp=scale, linear=True)


def _sin(x: mx.array) -> mx.array:
    return keep_zeros(x, mx.sin(x)) if x.dtype == mx.float32 else mx.sin(x)


def _plus_one(x: mx.array) -> mx.array:
    """Add one and keep an imaginary part of -0.0, which chooses the side of a branch cut."""
    return x - (-1)


def _asin_slope(x: mx.array) -> mx.array:
    one_less = -(x - 1) if x.dtype == mx.complex64 else 1 - x
    return rsqrt(one_less) * rsqrt(_plus_one(x))


def _atan2_rule(grad: mx.array, _: mx.array, y: mx.array, x: mx.array) -> tuple[mx.array, ...]:
    scale = safe_scale(y, x)
    y, x = y * scale, x * scale
    squared = nonzero(x * x + y * y)
    return grad * (x / squared * scale), -grad * (y / squared * scale)


def _sinc(x: mx.array) -> mx.array:
    # The derivatives of the quotient cancel near zero, and those of the series do not.
    small = mx.abs(x) < 0.25
    near, far = math.pi * mx.where(small, x, 0), mx.where(small, 1, x)
    sine = mx.sin(math.pi * far) if x.dtype == mx.complex64 else sin_pi(far)
    return mx.where(small, polynomial(near * near, _SINC_SERIES), sine / math.pi / far)
