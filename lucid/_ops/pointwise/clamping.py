"""The larger or smaller of two elements, and keeping elements within limits."""

from __future__ import annotations

import mlx.core as mx

from lucid._core import ArrayKernel, BoundsRule, Tensor
from lucid._core.api.arguments import as_real
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.dtypes import Kind
from lucid._core.base.errors import InvalidArgument
from lucid._core.kernels.conversion import make_complex
from lucid._core.kernels.float_math import is_inexact
from lucid._ops.pointwise import bounds as bounds_rules
from lucid._ops.pointwise.elementwise import ANY, ORDERED, REAL, Operand, elementwise, operand_dtype


@op
def maximum(input: Operand, other: Operand) -> Tensor:
    """Return the larger element, or NaN if either is. A tie shares the gradient equally."""
    return elementwise(
        ORDERED,
        mx.maximum,
        input,
        other,
        vjp=lambda grad, _, a, b: _to_the_larger(grad, a, b),
        bounds=bounds_rules.of_maximum,
    )


@op
def minimum(input: Operand, other: Operand) -> Tensor:
    """Return the smaller element, or NaN if either is. A tie shares the gradient equally."""
    return elementwise(
        ORDERED,
        mx.minimum,
        input,
        other,
        vjp=lambda grad, _, a, b: _to_the_larger(grad, b, a),
        bounds=bounds_rules.of_minimum,
    )


@op
def fmax(input: Operand, other: Operand) -> Tensor:
    """Return the larger element, passing over a NaN unless both are."""
    return _prefer(mx.greater_equal, input, other, bounds_rules.of_maximum)


@op
def fmin(input: Operand, other: Operand) -> Tensor:
    """Return the smaller element, passing over a NaN unless both are."""
    return _prefer(mx.less_equal, input, other, bounds_rules.of_minimum)


@op
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limit each element to the range from `min` to `max`. Where those cross, `max` wins.

    An element that lies on a limit keeps its whole gradient.

    Args:
        input: A real tensor. NaN stays NaN.
        min: The lower limit: a number, a tensor that broadcasts, or None for no limit.
        max: The upper limit, likewise. At least one limit is needed.

    Example:
        >>> lucid.tensor([-5, 1, 9]).clamp(0, 3)
        tensor([0, 1, 3])
    """
    if min is None:
        if max is None:
            raise InvalidArgument("expected min, max or both, got neither")
        return clamp_max(input, max)
    if max is None:
        return clamp_min(input, min)
    _check_reachable(input, min, max)
    return elementwise(
        ORDERED,
        lambda x, low, high: mx.minimum(mx.maximum(x, low), high),
        *(input, min, max),
        vjp=_clamp_rule,
        bounds=bounds_rules.of_clamp,
    )


@op
def clamp_min(input: Tensor, min: Operand) -> Tensor:
    """Raise the elements below `min` to it."""
    _check_reachable(input, min, input)
    return elementwise(
        ORDERED,
        mx.maximum,
        input,
        min,
        vjp=lambda grad, _, x, low: _only_where(grad, x >= low, x < low),
        bounds=bounds_rules.of_maximum,
    )


@op
def clamp_max(input: Tensor, max: Operand) -> Tensor:
    """Lower the elements above `max` to it."""
    _check_reachable(input, input, max)
    return elementwise(
        ORDERED,
        mx.minimum,
        input,
        max,
        vjp=lambda grad, _, x, high: _only_where(grad, x <= high, x > high),
        bounds=bounds_rules.of_minimum,
    )


@op
def relu(input: Tensor) -> Tensor:
    """Replace negative elements by zero. The gradient at zero is zero."""
    return elementwise(
        REAL,
        lambda x: mx.maximum(0, x),
        input,
        vjp=lambda grad, result, _: mx.where(result == 0, 0, grad),
        bounds=lambda known: bounds_rules.of_maximum(known, (0, 0)),
    )


@op
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the infinities, by default with zero and the dtype's finite extremes.

    Args:
        input: The tensor to clean.
        nan: What NaN becomes.
        posinf: What positive infinity becomes.
        neginf: What negative infinity becomes.

    Example:
        >>> lucid.tensor([lucid.nan, lucid.inf, 2.0]).nan_to_num(posinf=9.0)
        tensor([0., 9., 2.])
    """
    for_nan, for_posinf, for_neginf = (
        None if value is None else float(as_real(value, name))
        for name, value in (("nan", nan), ("posinf", posinf), ("neginf", neginf))
    )

    def replace(x: mx.array) -> mx.array:
        if x.dtype == mx.complex64:
            return make_complex(replace(x.real), replace(x.imag))
        if not is_inexact(x):
            return x
        largest = mx.finfo(x.dtype).max
        result = mx.where(mx.isnan(x), for_nan or 0.0, x)
        result = mx.where(mx.isposinf(x), largest if for_posinf is None else for_posinf, result)
        return mx.where(mx.isneginf(x), -largest if for_neginf is None else for_neginf, result)

    return elementwise(
        ANY, replace, input, vjp=lambda grad, _, x: mx.where(mx.isfinite(x), grad, 0)
    )


clip = clamp


def _check_reachable(input: Tensor, low: Operand, high: Operand) -> None:
    """Refuse a number that would push every integer out of its dtype."""
    if input.dtype._kind is not Kind.INTEGER:
        return
    dtype = operand_dtype(input, low, high)
    if dtype._kind is Kind.INTEGER:
        smallest, largest = dtypes.integer_range(dtype)
        if isinstance(low, int) and low > largest:
            raise InvalidArgument(f"min={low} does not fit {dtype}; cast to a wider dtype first")
        if isinstance(high, int) and high < smallest:
            raise InvalidArgument(f"max={high} does not fit {dtype}; cast to a wider dtype first")


def _prefer(beats: ArrayKernel, input: Operand, other: Operand, bounds: BoundsRule) -> Tensor:
    def first_wins(a: mx.array, b: mx.array) -> mx.array:
        return beats(a, b) | mx.isnan(b)

    return elementwise(
        ORDERED,
        lambda a, b: mx.where(first_wins(a, b), a, b),
        input,
        other,
        vjp=lambda grad, _, a, b: _only_where(grad, first_wins(a, b), ~first_wins(a, b)),
        bounds=bounds,
    )


def _only_where(grad: mx.array, *masks: mx.array) -> list[mx.array]:
    return [mx.where(mask, grad, 0) for mask in masks]  # a product would let inf and NaN through


def _to_the_larger(grad: mx.array, a: mx.array, b: mx.array) -> list[mx.array]:
    return _only_where(mx.where(a == b, grad / 2, grad), ~(a < b), ~(b < a))


def _clamp_rule(
    grad: mx.array, _: mx.array, x: mx.array, low: mx.array, high: mx.array
) -> list[mx.array]:
    inside = (x >= low) & (x <= high)
    return _only_where(grad, inside, (x < low) & (low < high), (x > high) | (high < low))
