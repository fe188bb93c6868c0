"""Elementwise arithmetic."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.entry import op
from lucid._core.promotion import Number
from lucid._core.tensor import Tensor
from lucid._ops.elementwise import ANY, NUMERIC, QUOTIENT, Operand, elementwise


@op
def add(input: Operand, other: Operand, *, alpha: Number = 1) -> Tensor:
    """Return `input + alpha * other`."""
    other = other if alpha == 1 else mul(other, alpha)
    return elementwise(ANY, mx.add, input, other, vjp=lambda grad: (grad, grad), linear=True)


@op
def sub(input: Operand, other: Operand, *, alpha: Number = 1) -> Tensor:
    """Return `input - alpha * other`."""
    other = other if alpha == 1 else mul(other, alpha)
    return elementwise(NUMERIC, mx.subtract, input, other, vjp=lambda g: (g, -g), linear=True)


@op
def mul(input: Operand, other: Operand) -> Tensor:
    """Return `input * other`."""
    return elementwise(ANY, mx.multiply, input, other)


@op
def div(input: Operand, other: Operand) -> Tensor:
    """Return `input / other`."""
    return elementwise(QUOTIENT, mx.divide, input, other)


@op
def neg(input: Tensor) -> Tensor:
    """Return `-input`."""
    return elementwise(NUMERIC, mx.negative, input, vjp=mx.negative, linear=True)
