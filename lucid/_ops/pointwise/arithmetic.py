"""Sums, products and quotients of elements."""

from __future__ import annotations

from typing import Literal

import mlx.core as mx

from lucid._core import Tensor
from lucid._core.api.arguments import as_number
from lucid._core.api.decorators import op
from lucid._core.api.promotion import number_dtype
from lucid._core.base import dtypes
from lucid._core.base.dtypes import Kind, Number
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.pointwise import bounds as bounds_rules
from lucid._ops.pointwise.division import floor_divide, truncating_divide
from lucid._ops.pointwise.elementwise import (
    ANY,
    COMPOUND,
    FULL_FLOATS,
    INEXACT_COMPOUND,
    NUMERIC,
    QUOTIENT,
    Operand,
    elementwise,
    holomorphic,
    operand_dtype,
    promote,
)


@op
def add(input: Operand, other: Operand, *, alpha: Number = 1) -> Tensor:
    """Return `input + alpha * other`.

    Args:
        input: A tensor or a number.
        other: A tensor or a number. The two broadcast, and promote to one dtype.
        alpha: A factor for `other`.

    Example:
        >>> lucid.tensor([1, 2]).add(lucid.tensor([3, 4]), alpha=10)
        tensor([31, 42])
    """
    if type(alpha) is not int or alpha != 1:
        return _add_scaled(input, other, _factor(alpha, "alpha", input, other))
    return elementwise(
        ANY, mx.add, input, other, vjp=_sum_rule, linear=True, bounds=bounds_rules.of_sum
    )


@op
def sub(input: Operand, other: Operand, *, alpha: Number = 1) -> Tensor:
    """Return `input - alpha * other`. Neither may be bool.

    Args:
        input: A tensor or a number.
        other: A tensor or a number. The two broadcast, and promote to one dtype.
        alpha: A factor for `other`.

    Example:
        >>> lucid.tensor([1, 2]).sub(lucid.tensor([3, 4]), alpha=10)
        tensor([-29, -38])
    """
    for each in (input, other):
        if type(each) is bool or getattr(each, "dtype", None) is dtypes.bool_:
            raise InvalidType("bool cannot be subtracted; invert a mask with ~, or cast it first")
    if type(alpha) is not int or alpha != 1:
        return _add_scaled(input, other, _factor(alpha, "alpha", input, other), subtract=True)
    return elementwise(
        NUMERIC,
        mx.subtract,
        input,
        other,
        vjp=lambda grad: (grad, -grad),
        linear=True,
        bounds=bounds_rules.of_difference,
    )


@op
def rsub(input: Operand, other: Operand, *, alpha: Number = 1) -> Tensor:
    """Return `other - alpha * input`.

    Args:
        input: A tensor or a number.
        other: A tensor or a number. The two broadcast, and promote to one dtype.
        alpha: A factor for `input`.

    Example:
        >>> lucid.rsub(lucid.tensor([1, 2]), 100, alpha=10)
        tensor([90, 80])
    """
    return sub(other, input, alpha=alpha)


@op
def mul(input: Operand, other: Operand) -> Tensor:
    """Return `input * other`."""
    if type(input) is float or type(input) is int:
        input, other = other, input
    if (factor := _real_scale(input, other)) is not None:
        return elementwise(
            ANY, mx.multiply, input, other, vjp=lambda grad: (grad * factor, None), linear=True
        )
    return elementwise(
        ANY, mx.multiply, input, other, vjp=_product_rule, bounds=bounds_rules.of_product
    )


@op
def div(
    input: Operand, other: Operand, *, rounding_mode: Literal["trunc", "floor"] | None = None
) -> Tensor:
    """Return `input / other`, which is floating unless it is rounded.

    Args:
        input: A tensor or a number.
        other: A tensor or a number. The two broadcast, and promote to one dtype.
        rounding_mode: `"floor"` rounds down, as `//` does, and `"trunc"` rounds towards zero. With
            either, integers stay integers.

    Raises:
        DivisionByZero: If an integer is divided by zero with a rounding mode.

    Example:
        >>> x = lucid.tensor([7, -7])
        >>> x.div(2), x.div(2, rounding_mode="floor"), x.div(2, rounding_mode="trunc")
        (tensor([ 3.5000, -3.5000]), tensor([ 3, -4]), tensor([ 3, -3]))
    """
    if rounding_mode == "floor":
        return floor_divide(input, other)
    if rounding_mode == "trunc":
        return truncating_divide(input, other)
    if rounding_mode is not None:
        raise InvalidArgument(
            f"rounding_mode must be None, 'trunc' or 'floor', got {rounding_mode!r}"
        )
    if (divisor := _real_scale(input, other)) is not None:
        return elementwise(
            QUOTIENT, mx.divide, input, other, vjp=lambda grad: (grad / divisor, None), linear=True
        )
    return elementwise(QUOTIENT, mx.divide, input, other, vjp=_quotient_rule)


@op
def true_divide(input: Operand, other: Operand) -> Tensor:
    """Return `input / other`, as `div` does without rounding."""
    return div(input, other)


@op
def neg(input: Tensor) -> Tensor:
    """Return `-input`."""
    return elementwise(
        NUMERIC, mx.negative, input, vjp=mx.negative, linear=True, bounds=bounds_rules.of_negation
    )


@op
def positive(input: Tensor) -> Tensor:
    """Return `input` itself, as `+input` does. It may not be bool."""
    promote(NUMERIC, input)  # for its checks
    return input


@op
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """Return `input + value * tensor1 * tensor2`. With integers, `value` loses its fraction.

    Args:
        input: The tensor to add to. All three tensors broadcast together.
        tensor1: The first factor.
        tensor2: The second factor.
        value: A number that scales the product.

    Example:
        >>> lucid.ones(2).addcmul(lucid.tensor([2.0, 4.0]), lucid.tensor(2.0), value=10)
        tensor([41., 81.])
    """
    operands = (input, tensor1, tensor2)
    value = as_number(value, "value")
    if isinstance(value, float) and operand_dtype(*operands)._kind is Kind.INTEGER:
        value = int(value) if abs(value) < 2**63 else value
    factor = _factor(value, "value", *operands)
    return elementwise(COMPOUND, lambda x, a, b, scale: x + scale * a * b, *operands, factor)


@op
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """Return `input + value * tensor1 / tensor2`. One of the last two must not be an integer.

    Args:
        input: The tensor to add to. All three tensors broadcast together.
        tensor1: The numerator.
        tensor2: The denominator.
        value: A number that scales the quotient.

    Example:
        >>> lucid.ones(2).addcdiv(lucid.tensor([2.0, 4.0]), lucid.tensor(2.0), value=10)
        tensor([11., 21.])
    """
    if not operand_dtype(tensor1, tensor2)._differentiable:
        raise InvalidType("tensor1 and tensor2 are both integers; cast one to a floating dtype")
    factor = _factor(value, "value", input, tensor1, tensor2)
    return elementwise(
        COMPOUND,
        lambda x, a, b, scale: x + scale * a / b,
        *(input, tensor1, tensor2, factor),
        vjp=_addcdiv_rule,
    )


@op
def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """Return `input + weight * (end - input)`, which is exactly `end` at a weight of one.

    Args:
        input: The values at a weight of 0.
        end: The values at a weight of 1.
        weight: A number or a tensor, which may lie outside 0 to 1. All three broadcast together.

    Example:
        >>> lucid.tensor([0.0, 4.0]).lerp(lucid.tensor(8.0), 0.25)
        tensor([2., 5.])
    """
    if not operand_dtype(input, end)._differentiable:
        raise InvalidType("input and end are both integers; cast them to a floating dtype")
    return elementwise(INEXACT_COMPOUND, _lerp, input, end, weight, vjp=_lerp_rule)


subtract = sub
multiply = mul
divide = div
negative = neg


def _real_scale(input: Operand, other: Operand) -> float | None:
    """Return `other` if it is a plain number that scales floats: then backward needs no tensor."""
    if type(other) is float or (type(other) is int and abs(other) <= 2**53):
        return float(other) if isinstance(input, Tensor) and input.dtype in FULL_FLOATS else None
    return None


def _factor(given: Number, name: str, *operands: Operand) -> Number:
    """Return a scale factor, which has no say in the dtype of the result."""
    factor, dtype = as_number(given, name), operand_dtype(*operands)
    if dtype is dtypes.bool_ and isinstance(factor, int):
        return bool(factor)
    if number_dtype(factor)._kind > dtype._kind:
        raise InvalidType(f"{name}={factor} does not fit {dtype}; cast the tensors first")
    return factor


def _add_scaled(input: Operand, other: Operand, alpha: Number, subtract: bool = False) -> Tensor:
    combine, slope = (mx.subtract, -alpha) if subtract else (mx.add, alpha)
    slope = slope.conjugate() if isinstance(slope, complex) else slope
    return elementwise(
        COMPOUND,
        lambda a, b, scale: combine(a, scale * b),
        *(input, other, alpha),
        vjp=lambda grad: (grad, grad * (slope * 1.0), None),
        linear=True,
        bounds=None if subtract else bounds_rules.of_scaled_sum,
    )


def _sum_rule(grad: mx.array) -> tuple[mx.array, ...]:
    return grad, grad


@holomorphic
def _product_rule(grad: mx.array, _: mx.array, a: mx.array, b: mx.array) -> tuple[mx.array, ...]:
    return grad * b, grad * a


@holomorphic
def _quotient_rule(
    grad: mx.array, result: mx.array, a: mx.array, b: mx.array
) -> tuple[mx.array, ...]:
    return grad / b, -grad * (result / b)  # the square of `b` could overflow


@holomorphic
def _addcdiv_rule(
    grad: mx.array, _: mx.array, x: mx.array, a: mx.array, b: mx.array, scale: mx.array
) -> tuple[mx.array | None, ...]:
    return grad, grad * (scale / b), -grad * scale * (a / b / b), None


def _lerp(start: mx.array, end: mx.array, weight: mx.array) -> mx.array:
    near_start = mx.abs(weight) < 0.5
    step = mx.where(near_start, weight, weight - 1) * (end - start)
    return mx.where(near_start, start, end) + step


@holomorphic
def _lerp_rule(
    grad: mx.array, _: mx.array, start: mx.array, end: mx.array, weight: mx.array
) -> tuple[mx.array, ...]:
    return grad * (1 - weight), grad * weight, grad * (end - start)
