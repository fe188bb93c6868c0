"""Rounding to whole numbers."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.entry import op
from lucid._core.tensor import Tensor
from lucid._ops.elementwise import (
    REAL,
    elementwise,
)


@op
def floor(input: Tensor) -> Tensor:
    """Return floor of each element."""
    return elementwise(REAL, mx.floor, input)


@op
def ceil(input: Tensor) -> Tensor:
    """Return ceil of each element."""
    return elementwise(REAL, mx.ceil, input)


@op
def round(input: Tensor) -> Tensor:
    """Return round of each element."""
    return elementwise(REAL, mx.round, input)
