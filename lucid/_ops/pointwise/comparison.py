"""Comparing elements, and testing what kind of number they are."""

from __future__ import annotations

from functools import partial

import mlx.core as mx

from lucid._core import GENERAL, REDUCTION, ArrayKernel, Op, Tensor, apply
from lucid._core.api.arguments import as_real
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.situations import UNBATCHED
from lucid._core.kernels.bisection import bisect, bisect_one
from lucid._core.kernels.float_math import is_inexact
from lucid._ops.basics.conversion import item
from lucid._ops.pointwise.elementwise import (
    ANY,
    COMPOUND,
    EQUALITY,
    ORDERED,
    Operand,
    elementwise,
    promote,
)

_SMALL_POOL = 4  # up to this size, `isin` compares all pairs instead of sorting


@op
def eq(input: Operand, other: Operand) -> Tensor:
    """Return `input == other` for each element."""
    return elementwise(EQUALITY, mx.equal, input, other)


@op
def ne(input: Operand, other: Operand) -> Tensor:
    """Return `input != other` for each element."""
    return elementwise(EQUALITY, mx.not_equal, input, other)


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


@op(planned=False)
def equal(input: Tensor, other: Tensor) -> bool:
    """Tell whether two tensors have the same shape and elements. This evaluates them."""
    return input.shape == other.shape and _all(eq(input, other))


@op
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Tell where `abs(input - other) <= atol + rtol * abs(other)`.

    An infinity is close only to itself, and NaN only to NaN, if `equal_nan` is set.

    Args:
        input: The values to check.
        other: The reference values, which broadcast with `input`.
        rtol: The difference that is allowed as a fraction of `abs(other)`.
        atol: The difference that is allowed on top of that.
        equal_nan: Whether NaN is close to NaN.

    Example:
        >>> lucid.isclose(lucid.tensor([1.001, 2.1]), lucid.tensor([1.0, 2.0]), rtol=0.01)
        tensor([ True, False])
    """
    rtol, atol = float(as_real(rtol, "rtol")), float(as_real(atol, "atol"))
    if not (rtol >= 0 and atol >= 0):
        raise InvalidArgument(f"tolerances must be zero or more, got rtol={rtol} and atol={atol}")
    return elementwise(COMPOUND, partial(_isclose, rtol, atol, bool(equal_nan)), input, other)


@op(planned=False)
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Tell whether `isclose` holds for every element. This evaluates the tensors.

    Args:
        input: The values to check.
        other: The reference values, which broadcast with `input`.
        rtol: The difference that is allowed as a fraction of `abs(other)`.
        atol: The difference that is allowed on top of that.
        equal_nan: Whether NaN is close to NaN.

    Example:
        >>> lucid.allclose(lucid.tensor([1.001, 2.1]), lucid.tensor([1.0, 2.0]), rtol=0.01)
        False
    """
    return _all(isclose(input, other, rtol, atol, equal_nan))


@op
def isin(
    elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Tell which of `elements` occur in `test_elements`.

    Args:
        elements: A tensor or a number. The result is a bool tensor of its shape.
        test_elements: The values to look among: a tensor of any shape, or a number.
        assume_unique: Has no effect.
        invert: Tell which do not occur.

    Example:
        >>> lucid.isin(lucid.tensor([1, 2, 3]), lucid.tensor([3, 1]))
        tensor([ True, False,  True])
    """

    def kernel(search: ArrayKernel, x: mx.array, pool: mx.array) -> mx.array:
        return ~_occurs(search, x, pool) if invert else _occurs(search, x, pool)

    routes = {UNBATCHED: partial(kernel, bisect_one)}
    operands, _ = promote(ORDERED, elements, test_elements)
    return apply(Op(GENERAL, partial(kernel, bisect), axes=(), routes=routes), *operands)


@op
def isnan(input: Tensor) -> Tensor:
    """Tell which elements are NaN. A complex number is if either part is."""
    return elementwise(ANY, mx.isnan, input)


@op
def isinf(input: Tensor) -> Tensor:
    """Tell which elements are infinite. A complex number is if either part is."""
    return elementwise(ANY, mx.isinf, input)


@op
def isfinite(input: Tensor) -> Tensor:
    """Tell which elements are neither infinite nor NaN."""
    return elementwise(ANY, mx.isfinite, input)


@op
def isposinf(input: Tensor) -> Tensor:
    """Tell which elements are positive infinity."""
    return elementwise(ORDERED, mx.isposinf, input)


@op
def isneginf(input: Tensor) -> Tensor:
    """Tell which elements are negative infinity."""
    return elementwise(ORDERED, mx.isneginf, input)


@op
def isreal(input: Tensor) -> Tensor:
    """Tell which elements have no imaginary part."""
    return elementwise(ANY, lambda x: mx.imag(x) == 0, input)


not_equal = ne
less = lt
less_equal = le
greater = gt
greater_equal = ge


def _all(mask: Tensor) -> bool:
    return bool(item(apply(Op(REDUCTION, mx.all, axes=tuple(range(mask.ndim))), mask)))


def _isclose(rtol: float, atol: float, equal_nan: bool, a: mx.array, b: mx.array) -> mx.array:
    if is_inexact(a):
        gap, size = mx.abs(a - b), mx.abs(b)
    else:  # the gap between any two integers fits uint64
        exact = mx.maximum(a, b).astype(mx.uint64) - mx.minimum(a, b).astype(mx.uint64)
        gap, size = exact.astype(mx.float32), mx.abs(b.astype(mx.float32))
    close = (a == b) | (mx.isfinite(gap) & (gap <= atol + rtol * size))
    return close | (mx.isnan(a) & mx.isnan(b)) if equal_nan else close


def _occurs(search: ArrayKernel, x: mx.array, pool: mx.array) -> mx.array:
    if not pool.size or not x.size:
        return mx.zeros(x.shape, mx.bool_)
    if pool.size <= _SMALL_POOL:
        return mx.any(x[..., None] == pool.flatten(), axis=-1)
    ordered = mx.sort(pool.flatten())
    place = mx.minimum(search(ordered, x), pool.size - 1)
    return mx.take(ordered, place) == x
