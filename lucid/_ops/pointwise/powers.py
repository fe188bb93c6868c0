"""Powers and roots."""

from __future__ import annotations

from collections.abc import Callable

import mlx.core as mx

from lucid._core import Tensor
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument
from lucid._core.kernels.float_math import is_inexact, nonzero, safe_scale
from lucid._ops.pointwise.elementwise import (
    ANY,
    COMPOUND,
    REAL_ANALYTIC,
    Operand,
    analytic,
    as_operand,
    elementwise,
    holomorphic,
    operand_dtype,
)


@op
def pow(input: Operand, exponent: Operand) -> Tensor:
    """Return `input ** exponent`.

    Integers stay integers. A negative Python exponent raises for them, and a negative element of
    a tensor exponent gives the power without its fraction.
    """
    exponent = as_operand(exponent, (input,))
    if isinstance(exponent, int | float):
        if isinstance(input, Tensor) and input.dtype._differentiable:
            if exponent in _SHORTCUTS:
                return _SHORTCUTS[exponent](input)
        elif exponent < 0 and not operand_dtype(input, exponent)._differentiable:
            raise InvalidArgument(
                f"an integer cannot be raised to the negative power {exponent}; "
                f"use the exponent {exponent}.0 for a floating result"
            )
    return elementwise(COMPOUND, _power, input, exponent, vjp=_power_rule)


@op
def square(input: Tensor) -> Tensor:
    """Return `input ** 2`."""
    if input.dtype is dtypes.bool_:
        return pow(input, 2)
    return elementwise(ANY, mx.square, input, vjp=holomorphic(lambda grad, _, x: grad * (2 * x)))


@op
def sqrt(input: Tensor) -> Tensor:
    """Return the square root, which is NaN for a negative real number."""
    return analytic(mx.sqrt, input, lambda grad, y, _: grad / (2 * y))


@op
def rsqrt(input: Tensor) -> Tensor:
    """Return `1 / sqrt(input)`."""
    return analytic(mx.rsqrt, input, lambda grad, y, _: -0.5 * grad * y * y * y)


@op
def reciprocal(input: Tensor) -> Tensor:
    """Return `1 / input`."""
    return analytic(mx.reciprocal, input, lambda grad, y, _: -grad * y * y)


@op
def hypot(input: Operand, other: Operand) -> Tensor:
    """Return `sqrt(input**2 + other**2)`, even where the squares would overflow or vanish."""
    return elementwise(
        REAL_ANALYTIC,
        _hypot,
        input,
        other,
        vjp=lambda grad, length, a, b: [grad * (side / nonzero(length)) for side in (a, b)],
    )


def _cube(input: Tensor) -> Tensor:
    return analytic(lambda x: x * x * x, input, lambda grad, _, x: grad * (3 * x * x))


_SHORTCUTS: dict[float, Callable[[Tensor], Tensor]] = {
    2: square,
    3: _cube,
    0.5: sqrt,
    -0.5: rsqrt,
    -1: reciprocal,
}


def _power(base: mx.array, exponent: mx.array) -> mx.array:
    if base.dtype == mx.bool_:
        return base | ~exponent
    if base.dtype == mx.complex64:
        return mx.where(exponent == 0, 1, mx.power(base, exponent))
    if is_inexact(base) or mx.issubdtype(base.dtype, mx.unsignedinteger):
        return mx.power(base, exponent)
    # Of the negative powers, only those of 1 and -1 are not fractions.
    negative = exponent < 0
    power = mx.power(base, mx.where(negative, exponent & 1, exponent))
    return power * (~negative | (base == 1) | (base == -1))


@holomorphic
def _power_rule(
    grad: mx.array, result: mx.array, base: mx.array, exponent: mx.array
) -> tuple[mx.array, ...]:
    # Where the base has no effect on a slope, 1 stands in for one that would give 0 * inf.
    singular = ~mx.isfinite(1 / mx.stop_gradient(base))
    constant_slope = singular & ((exponent == 0) | (exponent == 1))
    by_base = exponent * mx.power(mx.where(constant_slope, 1, base), exponent - 1)
    by_exponent = result * mx.log(mx.where((base == 0) & (exponent.real >= 0), 1, base))
    return grad * by_base, grad * by_exponent


def _hypot(a: mx.array, b: mx.array) -> mx.array:
    scale = safe_scale(a, b)
    length = mx.sqrt(mx.square(a * scale) + mx.square(b * scale)) / scale
    return mx.where(mx.isinf(a), mx.abs(a), mx.where(mx.isinf(b), mx.abs(b), length))
