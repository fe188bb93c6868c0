"""Signs and magnitudes, and the neighbours of a floating-point number."""

from __future__ import annotations

import mlx.core as mx

from lucid._core import Tensor
from lucid._core.api.decorators import op
from lucid._core.kernels import float_math
from lucid._ops.pointwise import bounds as bounds_rules
from lucid._ops.pointwise.elementwise import (
    ANY,
    FLOATING,
    NUMERIC,
    ORDERED,
    REAL_ANALYTIC,
    Operand,
    elementwise,
    stepwise,
)


@op
def abs(input: Tensor) -> Tensor:
    """Return the magnitude, which is real for a complex number too."""
    return elementwise(NUMERIC, mx.abs, input, vjp=_abs_rule, bounds=bounds_rules.of_magnitude)


@op
def sign(input: Tensor) -> Tensor:
    """Return -1, 0 or 1 for each real element. NaN gives 0."""
    return stepwise(ORDERED, mx.sign, input, bounds=lambda known: (-(known[0] < 0), 1))


@op
def sgn(input: Tensor) -> Tensor:
    """Like `sign`, but a complex number gives `input / abs(input)`, or zero at zero."""
    if not input.dtype.is_complex:
        return sign(input)
    return elementwise(ANY, mx.sign, input, vjp=_sgn_rule)


@op
def signbit(input: Tensor) -> Tensor:
    """Tell which elements have a minus sign, as -0.0 does."""
    return elementwise(ORDERED, float_math.signbit, input)


@op
def copysign(input: Operand, other: Operand) -> Tensor:
    """Return the magnitude of `input` with the sign of `other`."""
    return elementwise(
        REAL_ANALYTIC,
        float_math.copysign,
        input,
        other,
        vjp=lambda grad, result, x, _: (grad * mx.sign(x) * mx.sign(result), None),
    )


@op
def heaviside(input: Tensor, values: Operand) -> Tensor:
    """Return 0 where `input` is negative, 1 where it is positive, and `values` where it is zero.

    Example:
        >>> lucid.tensor([-2.0, 0.0, 3.0]).heaviside(0.5)
        tensor([0.0000, 0.5000, 1.0000])
    """
    return elementwise(
        ORDERED,
        lambda x, at_zero: mx.where(x == 0, at_zero, x > 0),
        input,
        values,
        vjp=lambda grad, result, x, _: (None, mx.where(x == 0, grad, 0)),
    )


@op
def nextafter(input: Operand, other: Operand) -> Tensor:
    """Return the floating-point number next to `input` in the direction of `other`."""
    return elementwise(
        FLOATING,
        _nextafter,
        input,
        other,
        vjp=lambda grad, _, x, target: (mx.where(x == target, 0, grad), None),
    )


absolute = abs


def _abs_rule(grad: mx.array, result: mx.array, x: mx.array) -> mx.array:
    if x.dtype != mx.complex64:
        return grad * mx.sign(x)
    length = float_math.nonzero(result)
    return grad * (x.real / length + 1j * (x.imag / length))


def _sgn_rule(grad: mx.array, result: mx.array, x: mx.array) -> mx.array:
    # Only the part of the gradient that turns the number counts.
    return 1j * result * ((grad * mx.conj(result)).imag / mx.abs(float_math.nonzero(x)))


def _nextafter(x: mx.array, target: mx.array) -> mx.array:
    # Read as integers, the bit patterns of magnitudes count up in order.
    pattern = float_math.bits(mx.abs(x))
    outwards = (x == 0) | ((target > x) == (x > 0))
    magnitude = mx.where(outwards, pattern + 1, pattern - 1).view(x.dtype)
    moved = float_math.copysign(magnitude, mx.where(x == 0, target, x))
    return mx.where((x == target) | mx.isnan(target), target, mx.where(mx.isnan(x), x, moved))
