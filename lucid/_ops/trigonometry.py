"""Circular and hyperbolic functions."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.entry import op
from lucid._core.tensor import Tensor
from lucid._ops.elementwise import (
    ANALYTIC,
    elementwise,
)


@op
def sin(input: Tensor) -> Tensor:
    """Return sin of each element."""
    return elementwise(ANALYTIC, mx.sin, input)


@op
def cos(input: Tensor) -> Tensor:
    """Return cos of each element."""
    return elementwise(ANALYTIC, mx.cos, input)


@op
def tanh(input: Tensor) -> Tensor:
    """Return tanh of each element."""
    return elementwise(ANALYTIC, mx.tanh, input)
