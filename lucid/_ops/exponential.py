"""Exponentials and logarithms."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.entry import op
from lucid._core.tensor import Tensor
from lucid._ops.elementwise import (
    ANALYTIC,
    Operand,
    elementwise,
)


@op
def exp(input: Tensor) -> Tensor:
    """Return exp of each element."""
    return elementwise(ANALYTIC, mx.exp, input)


@op
def expm1(input: Tensor) -> Tensor:
    """Return expm1 of each element."""
    return elementwise(ANALYTIC, mx.expm1, input)


@op
def log(input: Tensor) -> Tensor:
    """Return log of each element."""
    return elementwise(ANALYTIC, mx.log, input)


@op
def log2(input: Tensor) -> Tensor:
    """Return log2 of each element."""
    return elementwise(ANALYTIC, mx.log2, input)


@op
def log10(input: Tensor) -> Tensor:
    """Return log10 of each element."""
    return elementwise(ANALYTIC, mx.log10, input)


@op
def log1p(input: Tensor) -> Tensor:
    """Return log1p of each element."""
    return elementwise(ANALYTIC, mx.log1p, input)


@op
def sigmoid(input: Tensor) -> Tensor:
    """Return sigmoid of each element."""
    return elementwise(ANALYTIC, mx.sigmoid, input)


@op
def logaddexp(input: Operand, other: Operand) -> Tensor:
    """Return `log(exp(input) + exp(other))`."""
    return elementwise(ANALYTIC, mx.logaddexp, input, other)
