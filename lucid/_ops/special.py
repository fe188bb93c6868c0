"""The error function and its relatives."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.entry import op
from lucid._core.tensor import Tensor
from lucid._ops.elementwise import (
    ANALYTIC,
    elementwise,
)


@op
def erf(input: Tensor) -> Tensor:
    """Return erf of each element."""
    return elementwise(ANALYTIC, mx.erf, input)


@op
def erfinv(input: Tensor) -> Tensor:
    """Return erfinv of each element."""
    return elementwise(ANALYTIC, mx.erfinv, input)
