"""Elementwise comparisons."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.dispatch import apply, host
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


@op
def isnan(input: Tensor) -> Tensor:
    """Test each element with isnan."""
    return elementwise(ANY, mx.isnan, input)


@op
def isinf(input: Tensor) -> Tensor:
    """Test each element with isinf."""
    return elementwise(ANY, mx.isinf, input)


@op
def isfinite(input: Tensor) -> Tensor:
    """Test each element with isfinite."""
    return elementwise(ANY, mx.isfinite, input)


@op
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Tell which elements are close."""
    return elementwise(
        ANY, lambda a, b: mx.isclose(a, b, rtol, atol, equal_nan=equal_nan), input, other
    )


@op
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Tell whether all elements are close."""
    return bool(host(apply(mx.all, isclose(input, other, rtol, atol, equal_nan))))


@op
def equal(input: Tensor, other: Tensor) -> bool:
    """Tell whether shapes and elements agree."""
    return input.shape == other.shape and bool(host(apply(mx.all, eq(input, other))))
