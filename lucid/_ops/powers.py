"""Powers and roots."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.entry import op
from lucid._core.tensor import Tensor
from lucid._ops.elementwise import (
    ANALYTIC,
    ANY,
    Operand,
    elementwise,
)


@op
def sqrt(input: Tensor) -> Tensor:
    """Return the square root."""
    return elementwise(ANALYTIC, mx.sqrt, input)


@op
def rsqrt(input: Tensor) -> Tensor:
    """Return `1 / sqrt(input)`."""
    return elementwise(ANALYTIC, mx.rsqrt, input)


@op
def square(input: Tensor) -> Tensor:
    """Return the square."""
    return elementwise(ANY, mx.square, input)


@op
def reciprocal(input: Tensor) -> Tensor:
    """Return `1 / input`."""
    return elementwise(ANALYTIC, mx.reciprocal, input)


@op
def pow(input: Operand, exponent: Operand) -> Tensor:
    """Return `input ** exponent`."""
    return elementwise(ANY, mx.power, input, exponent)
