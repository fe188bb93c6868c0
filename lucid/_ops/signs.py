"""Signs and magnitudes."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.entry import op
from lucid._core.tensor import Tensor
from lucid._ops.elementwise import (
    ANY,
    NUMERIC,
    ORDERED,
    elementwise,
)


@op
def abs(input: Tensor) -> Tensor:
    """Return the magnitude."""
    return elementwise(NUMERIC, lambda a: mx.abs(a).real, input)


@op
def sign(input: Tensor) -> Tensor:
    """Return -1, 0 or 1."""
    return elementwise(ORDERED, mx.sign, input)


@op
def sgn(input: Tensor) -> Tensor:
    """Return `input / abs(input)`, or 0."""
    return elementwise(ANY, mx.sign, input)
