"""The larger or smaller of two elements."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.entry import op
from lucid._core.tensor import Tensor
from lucid._ops.elementwise import (
    ORDERED,
    Operand,
    elementwise,
)


@op
def maximum(input: Operand, other: Operand) -> Tensor:
    """Return the larger element."""
    return elementwise(ORDERED, mx.maximum, input, other)


@op
def minimum(input: Operand, other: Operand) -> Tensor:
    """Return the smaller element."""
    return elementwise(ORDERED, mx.minimum, input, other)


@op
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limit each element to a range."""
    return _at_most(input if min is None else maximum(input, min), max)


@op
def relu(input: Tensor) -> Tensor:
    """Replace negative elements by zero."""
    return maximum(input, 0)


def _at_most(input: Tensor, limit: Operand | None) -> Tensor:
    return input if limit is None else minimum(input, limit)
