"""Powers and roots."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import mlx.core as mx

from lucid._core import POINTWISE, Op, Tensor, apply, attach, cast, move, needs_grad
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.context import GradMode
from lucid._core.base.devices import CPU
from lucid._core.base.errors import InvalidArgument
from lucid._core.kernels import metal_math
from lucid._core.kernels.float_math import is_inexact, nonzero, safe_scale
from lucid._ops.pointwise.arithmetic import mul, sub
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
    promote,
)


@op
def pow(input: Operand, exponent: Operand) -> Tensor:
    """Return `input ** exponent`.

    Integers stay integers. A negative Python exponent raises for them, and a negative element of
    a tensor exponent gives the power without its fraction.

    Example:
        >>> lucid.tensor([2, 3]).pow(2), lucid.pow(2, lucid.tensor([-1.0, 3.0]))
        (tensor([4, 9]), tensor([0.5000, 8.0000]))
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
    tensors = [each for each in (input, exponent) if isinstance(each, Tensor)]
    metal = next((each.device for each in tensors if each.device is not CPU), None)
    if metal is not None and needs_grad(*tensors):
        (base, power), dtype = promote(COMPOUND, input, exponent)
        if dtype.is_floating_point:
            operands = [move(x, metal) if not x.shape else x for x in (base, power)]
            return cast(_power_with_unfused_derivatives(*operands), dtype)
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
    return analytic(metal_math.sqrt, input, lambda grad, y, _: grad / (2 * y))


@op
def rsqrt(input: Tensor) -> Tensor:
    """Return `1 / sqrt(input)`."""
    return analytic(metal_math.rsqrt, input, lambda grad, y, _: -0.5 * grad * y * y * y)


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
        return mx.where(exponent == 0, 1, metal_math.power(base, exponent))
    if is_inexact(base) or mx.issubdtype(base.dtype, mx.unsignedinteger):
        return metal_math.power(base, exponent)
    # Of the negative powers, only those of 1 and -1 are not fractions.
    negative = exponent < 0
    power = mx.power(base, mx.where(negative, exponent & 1, exponent))
    return power * (~negative | (base == 1) | (base == -1))


@holomorphic
def _power_rule(
    grad: mx.array, result: mx.array, base: mx.array, exponent: mx.array
) -> tuple[mx.array, ...]:
    by_base = exponent * metal_math.power(_regular_base(base, exponent), exponent - 1)
    return grad * by_base, grad * (result * _log_base(base, exponent))


def _power_with_unfused_derivatives(base: Tensor, exponent: Tensor) -> Tensor:
    """Return a power whose derivatives of every order call `pow`, and not MLX's own rule."""

    def backward(
        grads: Sequence[Tensor], base: Tensor, exponent: Tensor, result: Tensor
    ) -> list[Tensor | None]:
        by_base = by_exponent = None
        if base.requires_grad:
            lowered = pow(elementwise(ANY, _regular_base, base, exponent), sub(exponent, 1))
            by_base = mul(grads[0], mul(exponent, lowered))
        if exponent.requires_grad:
            by_exponent = mul(grads[0], mul(result, elementwise(ANY, _log_base, base, exponent)))
        return [by_base, by_exponent]

    with GradMode(False):
        result = apply(Op(POINTWISE, _power), base, exponent)
    return attach([result], [base, exponent], backward, saved=[base, exponent, result])[0]


def _regular_base(base: mx.array, exponent: mx.array) -> mx.array:
    """Where the base has no effect on the slope, put 1 for one that would give 0 * inf."""
    singular = ~mx.isfinite(1 / mx.stop_gradient(base))
    return mx.where(singular & ((exponent == 0) | (exponent == 1)), 1, base)


def _log_base(base: mx.array, exponent: mx.array) -> mx.array:
    return metal_math.log(mx.where((base == 0) & (exponent.real >= 0), 1, base))


def _hypot(a: mx.array, b: mx.array) -> mx.array:
    scale = safe_scale(a, b)
    length = mx.sqrt(mx.square(a * scale) + mx.square(b * scale)) / scale
    return mx.where(mx.isinf(a), mx.abs(a), mx.where(mx.isinf(b), mx.abs(b), length))
