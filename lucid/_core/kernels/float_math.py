"""Functions of MLX arrays for use inside kernels, where MLX's own are missing or inaccurate."""

from __future__ import annotations

import math
from collections.abc import Sequence

import mlx.core as mx

from lucid._core.kernels.metal_math import builds_on_gpu, builds_on_metal, power, unfused

UNSIGNED_OF_SIZE = {1: mx.uint8, 2: mx.uint16, 4: mx.uint32, 8: mx.uint64}
_SIGNED_OF_SIZE = {2: mx.int16, 4: mx.int32, 8: mx.int64}
# The base's rounding error grows with the exponent: to 3e-6 from e, but only to 8e-8 from e**8.
_EIGHTH_POWER_OF_E = math.exp(8)
_unfused_exp = unfused(mx.exp)  # that of complex numbers holds a sine and a cosine


def is_inexact(x: mx.array) -> bool:
    """Tell whether an array is floating or complex."""
    return mx.issubdtype(x.dtype, mx.inexact)


def exp(x: mx.array) -> mx.array:
    """Return e to the `x`. MLX's float32 `exp` on the CPU gives 0 or inf from ±88 on."""
    if x.dtype == mx.float32 and not builds_on_metal():
        return mx.power(_EIGHTH_POWER_OF_E, x * 0.125)
    if x.dtype == mx.float32 and not builds_on_gpu():  # the emulation has the CPU's `exp`
        return power(mx.array(_EIGHTH_POWER_OF_E), x * 0.125)
    return _unfused_exp(x) if x.dtype == mx.complex64 else mx.exp(x)


def sigmoid(x: mx.array) -> mx.array:
    """Return the logistic function, which on the CPU is built on the same power as `exp`."""
    if x.dtype == mx.float32 and not builds_on_metal():
        return mx.reciprocal(1 + mx.power(_EIGHTH_POWER_OF_E, x * -0.125))
    if x.dtype != mx.complex64 and builds_on_gpu():
        return mx.sigmoid(x)
    return mx.reciprocal(1 + exp(-x))


def bits(x: mx.array) -> mx.array:
    """Return the bit patterns of real numbers, as unsigned integers."""
    return mx.stop_gradient(x).view(UNSIGNED_OF_SIZE[x.dtype.size])


def signbit(x: mx.array) -> mx.array:
    """Tell which real numbers have a minus sign, as -0.0 does."""
    return (mx.stop_gradient(x).view(_SIGNED_OF_SIZE[x.dtype.size]) if is_inexact(x) else x) < 0


def copysign(x: mx.array, sign: mx.array) -> mx.array:
    """Return the magnitude of `x` with the sign of `sign`."""
    magnitude = mx.abs(x)
    return mx.where(signbit(sign), -magnitude, magnitude)


def keep_zeros(x: mx.array, result: mx.array) -> mx.array:
    """Give an odd function's `result` the sign of `x` where that is zero."""
    return mx.where(x == 0, x, result)


def nonzero(x: mx.array) -> mx.array:
    """Replace zeros by ones: a divisor for a quotient that should vanish with its dividend."""
    return mx.where(x == 0, 1, x)


def safe_scale(x: mx.array, y: mx.array) -> mx.array:
    """Return a power of two after scaling by which `x**2 + y**2` is neither too large nor small."""
    limit, step = (2.0**400, 2.0**700) if x.dtype == mx.float64 else (2.0**50, 2.0**90)
    larger, one = mx.maximum(mx.abs(x), mx.abs(y)), mx.array(1, x.dtype)
    return mx.where(larger > limit, one / step, mx.where(larger < 1 / limit, one * step, one))


def polynomial(x: mx.array, coefficients: Sequence[float]) -> mx.array:
    """Evaluate a polynomial of degree one or more, whose coefficients start at the constant."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


def sin_pi(x: mx.array) -> mx.array:
    """Return `sin(pi * x)` for real `x`, reducing the argument before pi can round it."""
    whole = mx.stop_gradient(mx.round(x))
    return mx.sin(math.pi * (x - whole)) * (1 - 2 * (whole - 2 * mx.floor(whole / 2)))
