"""Logical and bitwise ops."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.entry import op
from lucid._core.tensor import Tensor
from lucid._ops.elementwise import (
    ANY,
    BITWISE,
    Operand,
    elementwise,
)


@op
def logical_not(input: Tensor) -> Tensor:
    """Tell which elements are zero."""
    return elementwise(ANY, lambda a: a == 0, input)


@op
def bitwise_not(input: Tensor) -> Tensor:
    """Flip every bit."""
    return elementwise(BITWISE, lambda a: ~a, input)


@op
def logical_and(input: Operand, other: Operand) -> Tensor:
    """Return the logical and."""
    return elementwise(ANY, lambda a, b: (a != 0) & (b != 0), input, other)


@op
def logical_or(input: Operand, other: Operand) -> Tensor:
    """Return the logical or."""
    return elementwise(ANY, lambda a, b: (a != 0) | (b != 0), input, other)


@op
def logical_xor(input: Operand, other: Operand) -> Tensor:
    """Return the logical xor."""
    return elementwise(ANY, lambda a, b: (a != 0) ^ (b != 0), input, other)


@op
def bitwise_and(input: Operand, other: Operand) -> Tensor:
    """Return the bitwise and."""
    return elementwise(BITWISE, mx.bitwise_and, input, other)


@op
def bitwise_or(input: Operand, other: Operand) -> Tensor:
    """Return the bitwise or."""
    return elementwise(BITWISE, mx.bitwise_or, input, other)


@op
def bitwise_xor(input: Operand, other: Operand) -> Tensor:
    """Return the bitwise xor."""
    return elementwise(BITWISE, mx.bitwise_xor, input, other)


@op
def bitwise_left_shift(input: Operand, other: Operand) -> Tensor:
    """Return the bitwise left_shift."""
    return elementwise(BITWISE, mx.left_shift, input, other)


@op
def bitwise_right_shift(input: Operand, other: Operand) -> Tensor:
    """Return the bitwise right_shift."""
    return elementwise(BITWISE, mx.right_shift, input, other)
