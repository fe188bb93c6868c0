"""The digamma function and the modified Bessel function of order zero."""

from __future__ import annotations

import math

import mlx.core as mx

from lucid._core import Tensor
from lucid._core.api.decorators import op
from lucid._core.kernels.float_math import exp, polynomial, sin_pi
from lucid._ops.pointwise.elementwise import REAL_ANALYTIC, elementwise

_DIGAMMA_SHIFT = 10
# B(2k) / 2k, the coefficients of log(x) - 1 / 2x - digamma(x) in powers of 1 / x**2.
_DIGAMMA_SERIES = [0, 1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12]


@op
def digamma(input: Tensor) -> Tensor:
    """Return the derivative of `lgamma`, which is NaN at the negative integers."""
    return elementwise(REAL_ANALYTIC, _digamma, input)


@op
def i0(input: Tensor) -> Tensor:
    """Return the modified Bessel function of the first kind, of order zero."""
    return elementwise(REAL_ANALYTIC, bessel_i0, input)


def _digamma(x: mx.array) -> mx.array:
    # MLX differentiates this, so a branch that is not taken gets an argument that keeps it finite.
    reflected = x < 0
    positive = mx.where(reflected, 1 - x, x)
    far = positive + _DIGAMMA_SHIFT
    total = mx.log(far) - 0.5 / far - polynomial(mx.square(1 / far), _DIGAMMA_SERIES)
    for step in reversed(range(_DIGAMMA_SHIFT)):
        total = total - 1 / (positive + step if step else positive)  # -0.0 + 0 would lose its sign
    turns = mx.where(reflected, x - mx.stop_gradient(mx.round(x)), 0.5)
    mirrored = total - math.pi * sin_pi(0.5 - turns) / sin_pi(turns)
    return mx.where(reflected, mx.where(turns == 0, math.nan, mirrored), total)


def bessel_i0(x: mx.array) -> mx.array:
    """In a kernel, return `i0` from its power series, or for a large `x` its asymptotic one."""
    limit, terms, corrections = (20, 36, 24) if x.dtype == mx.float64 else (9, 17, 10)
    is_large = mx.abs(x) > limit
    quarter, far = mx.square(mx.where(is_large, 0, x)) / 4, mx.where(is_large, mx.abs(x), limit)
    near = tail = mx.ones_like(x)
    for k in range(terms, 0, -1):
        near = 1 + near * quarter / (k * k)
    for k in range(corrections, 0, -1):
        tail = 1 + tail * ((2 * k - 1) ** 2 / (8 * k)) / far
    return mx.where(is_large, exp(far) * (tail / mx.sqrt(math.tau * far)), near)
