"""Division with a whole quotient, and what it leaves over."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import mlx.core as mx

from lucid._core import (
    POINTWISE,
    BoundsRule,
    Op,
    Tensor,
    apply,
    cast,
    every_call,
    known_bounds,
    require,
)
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.errors import DivisionByZero, LucidError
from lucid._core.kernels import metal_math
from lucid._core.kernels.float_math import copysign, is_inexact
from lucid._ops.pointwise import bounds as bounds_rules
from lucid._ops.pointwise.elementwise import REAL_COMPOUND, Operand, promote

Binary = Callable[[mx.array, mx.array], mx.array]


@op
def floor_divide(input: Operand, other: Operand) -> Tensor:
    """Return `input // other`, rounded down as in Python.

    An integer divided by zero raises `DivisionByZero`. To know that, a divisor that may hold a
    zero is evaluated.

    Example:
        >>> lucid.tensor([7, -7]).floor_divide(3)
        tensor([ 2, -3])
    """
    return _divide(_floor_quotient, input, other, bounds_rules.of_floor_quotient)


@op
def remainder(input: Operand, other: Operand) -> Tensor:
    """Return `input % other`, which has the sign of `other`. Zeros are as in `floor_divide`.

    Example:
        >>> lucid.tensor([7, -7]).remainder(3)
        tensor([1, 2])
    """
    return _divide(_remainder, input, other, bounds_rules.of_remainder, _floor_quotient)


@op
def fmod(input: Operand, other: Operand) -> Tensor:
    """Return the remainder that has the sign of `input`. Zeros are as in `floor_divide`.

    Example:
        >>> lucid.tensor([7, -7]).fmod(3)
        tensor([ 1, -1])
    """
    return _divide(_fmod, input, other, bounds_rules.of_fmod, _whole_multiples)


def truncating_divide(input: Operand, other: Operand) -> Tensor:
    """Return `input / other`, rounded towards zero."""
    return _divide(_truncated_quotient, input, other, bounds_rules.of_truncated_quotient)


def _divide(
    kernel: Binary,
    input: Operand,
    other: Operand,
    bounds: BoundsRule,
    quotient: Binary | None = None,
) -> Tensor:
    """Apply a kernel that gives a whole quotient, or else the remainder that `quotient` leaves."""
    (dividend, divisor), dtype = promote(REAL_COMPOUND, input, other)
    if not dtype.is_floating_point:
        known = bounds_rules.unless_wrapped(bounds, dividend.dtype)
        result = apply(Op(POINTWISE, kernel, bounds=known), dividend, divisor)
        if 0 not in result.shape:
            _require_nonzero(divisor)
    elif quotient is None:
        result = apply(
            Op(POINTWISE, kernel, vjp=lambda _: (None, None), linear=True), dividend, divisor
        )
    else:
        result = apply(
            Op(POINTWISE, kernel, vjp=partial(_remainder_rule, quotient)), dividend, divisor
        )
    return cast(result, dtype)


@every_call
def _require_nonzero(divisor: Tensor) -> None:
    bounds = known_bounds(divisor) or dtypes.integer_range(divisor.dtype)
    if bounds == (0, 0):
        raise _zero_error()
    if bounds_rules.has_zero(bounds):
        require(lambda array: [mx.any(array == 0)], divisor, error=_zero_error)


def _zero_error() -> LucidError:
    return DivisionByZero("integer division by zero; with a floating dtype it gives inf or NaN")


def _remainder_rule(
    quotient: Binary, grad: mx.array, _: mx.array, a: mx.array, b: mx.array
) -> tuple[mx.array, ...]:
    return grad, -grad * quotient(*map(mx.stop_gradient, metal_math.batched_alike(a, b)))


def _harmless(divisor: mx.array) -> mx.array:
    """Put 1 for the divisors that can trap the processor: 0, and -1 under the smallest integer."""
    if mx.issubdtype(divisor.dtype, mx.unsignedinteger):
        return mx.maximum(divisor, 1)
    return mx.where((divisor == 0) | (divisor == -1), 1, divisor)


def _remainder(a: mx.array, b: mx.array) -> mx.array:
    return metal_math.remainder(a, b if is_inexact(b) else _harmless(b))


def _fmod(a: mx.array, b: mx.array) -> mx.array:
    if is_inexact(a):
        return copysign(metal_math.remainder(mx.abs(a), mx.abs(b)), a)
    rest = _remainder(a, b)
    return rest - b * _rounds_away(a, b, rest)


def _floor_quotient(a: mx.array, b: mx.array) -> mx.array:
    if not is_inexact(a):
        quotient = mx.floor_divide(a, _harmless(b))
        unsigned = mx.issubdtype(b.dtype, mx.unsignedinteger)
        return quotient if unsigned else quotient * mx.where(b == -1, b, 1)
    # Flooring `a / b` would be wrong where that rounds up to a whole number, as 1 / 0.1 does.
    rest = _fmod(a, b)
    quotient = mx.round((a - rest) / b - _rounds_away(a, b, rest))
    return mx.where(b == 0, a / b, copysign(quotient, a / b))


def _truncated_quotient(a: mx.array, b: mx.array) -> mx.array:
    if is_inexact(a):
        return mx.trunc(a / b)
    return _floor_quotient(a, b) + _rounds_away(a, b, _remainder(a, b))


def _whole_multiples(a: mx.array, b: mx.array) -> mx.array:
    """Return how often `fmod` took `b` from `a`."""
    return mx.round((a - _fmod(a, b)) / b)


def _rounds_away(a: mx.array, b: mx.array, rest: mx.array) -> mx.array:
    """Tell where the floor of `a / b` is farther from zero than the quotient itself."""
    return (rest != 0) & ((a < 0) != (b < 0))
