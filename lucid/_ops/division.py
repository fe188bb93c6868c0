"""Division with a whole quotient."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.entry import op
from lucid._core.tensor import Tensor
from lucid._ops.elementwise import (
    REAL,
    Operand,
    elementwise,
)


@op
def floor_divide(input: Operand, other: Operand) -> Tensor:
    """Return the quotient, rounded down."""
    return elementwise(REAL, mx.floor_divide, input, other)


@op
def remainder(input: Operand, other: Operand) -> Tensor:
    """Return the remainder, with the sign of `other`."""
    return elementwise(REAL, mx.remainder, input, other)
