"""Elementwise comparisons."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.entry import op
from lucid._core.tensor import Tensor
from lucid._ops.elementwise import ANY, ORDERED, Operand, elementwise


@op
def eq(input: Operand, other: Operand) -> Tensor:
    """Return `input == other` for each element."""
    return elementwise(ANY, mx.equal, input, other)


@op
def ne(input: Operand, other: Operand) -> Tensor:
    """Return `input != other` for each element."""
    return elementwise(ANY, mx.not_equal, input, other)


@op
def lt(input: Operand, other: Operand) -> Tensor:
    """Return `input < other` for each element."""
    return elementwise(ORDERED, mx.less, input, other)


@op
def le(input: Operand, other: Operand) -> Tensor:
    """Return `input <= other` for each element."""
    return elementwise(ORDERED, mx.less_equal, input, other)


@op
def gt(input: Operand, other: Operand) -> Tensor:
    """Return `input > other` for each element."""
    return elementwise(ORDERED, mx.greater, input, other)


@op
def ge(input: Operand, other: Operand) -> Tensor:
    """Return `input >= other` for each element."""
    return elementwise(ORDERED, mx.greater_equal, input, other)
