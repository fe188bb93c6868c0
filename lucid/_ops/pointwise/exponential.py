"""Exponentials and logarithms."""

from __future__ import annotations

import math

import mlx.core as mx

from lucid._core import Tensor
from lucid._core.api.arguments import as_real
from lucid._core.api.decorators import op
from lucid._core.kernels import float_math, metal_math
from lucid._core.kernels.conversion import make_complex
from lucid._ops.pointwise.elementwise import (
    ANALYTIC,
    REAL_ANALYTIC,
    Operand,
    analytic,
    elementwise,
    holomorphic,
)

_LN2, _LN10 = math.log(2), math.log(10)


@op
def exp(input: Tensor) -> Tensor:
    """Return e to the power of each element."""
    return analytic(float_math.exp, input, lambda grad, y, _: grad * y)


@op
def exp2(input: Tensor) -> Tensor:
    """Return 2 to the power of each element."""
    return analytic(_exp2, input, lambda grad, y, _: grad * y * _LN2)


@op
def expm1(input: Tensor) -> Tensor:
    """Return `exp(input) - 1`, accurately near zero."""
    return analytic(_expm1, input, lambda grad, _, x: grad * float_math.exp(x))


@op
def log(input: Tensor) -> Tensor:
    """Return the natural logarithm."""
    return analytic(metal_math.log, input, lambda grad, _, x: grad / x)


@op
def log2(input: Tensor) -> Tensor:
    """Return the logarithm to base 2."""
    return analytic(metal_math.complex_on_cpu(mx.log2), input, lambda grad, _, x: grad / _LN2 / x)


@op
def log10(input: Tensor) -> Tensor:
    """Return the logarithm to base 10."""
    return analytic(metal_math.complex_on_cpu(mx.log10), input, lambda grad, _, x: grad / _LN10 / x)


@op
def log1p(input: Tensor) -> Tensor:
    """Return `log(1 + input)`, accurately near zero."""
    return analytic(metal_math.log1p, input, lambda grad, _, x: grad / (1 + x))


@op
def sigmoid(input: Tensor) -> Tensor:
    """Return the logistic function, `1 / (1 + exp(-input))`."""
    return analytic(float_math.sigmoid, input, lambda grad, y, _: grad * (y * (1 - y)))


@op
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """Return `log(input / (1 - input))`, the inverse of `sigmoid`.

    Args:
        input: Probabilities. 0 and 1 give infinities, and anything outside them NaN.
        eps: If given, first clamp `input` to the range from `eps` to `1 - eps`.

    Example:
        >>> lucid.tensor([0.0, 0.5]).logit(eps=0.01)
        tensor([-4.5951,  0.0000])
    """
    margin = -1.0 if eps is None else float(as_real(eps, "eps"))

    def kernel(x: mx.array) -> mx.array:
        if margin >= 0:
            x = mx.where(x < margin, margin, mx.minimum(x, 1 - mx.array(margin, x.dtype)))
        return mx.log(x / (1 - x))

    def rule(grad: mx.array, result: mx.array, x: mx.array) -> mx.array:
        if margin < 0:
            return grad / mx.where(mx.isnan(result), result, x * (1 - x))
        inside = (x >= margin) & (x <= 1 - mx.array(margin, x.dtype))
        return mx.where(inside, grad / mx.where(inside, x * (1 - x), 1), 0)

    return elementwise(REAL_ANALYTIC, kernel, input, vjp=rule)


@op
def logaddexp(input: Operand, other: Operand) -> Tensor:
    """Return `log(exp(input) + exp(other))`, without overflow."""
    return elementwise(ANALYTIC, _logaddexp, input, other, vjp=_logaddexp_rule)


@op
def logaddexp2(input: Operand, other: Operand) -> Tensor:
    """Return `log2(2**input + 2**other)`, without overflow."""

    def kernel(a: mx.array, b: mx.array) -> mx.array:
        larger, gap = _larger_and_gap(a, b)
        return larger + metal_math.log1p(_exp2(gap)) / _LN2

    return elementwise(
        REAL_ANALYTIC, kernel, input, other, vjp=lambda g, _, a, b: _shares(g, (a - b) * _LN2)
    )


@op
def xlogy(input: Operand, other: Operand) -> Tensor:
    """Return `input * log(other)`, but zero where `input` is zero and `other` is not NaN."""
    return elementwise(
        REAL_ANALYTIC,
        lambda x, y: mx.where((x == 0) & ~mx.isnan(y), 0, x * mx.log(y)),
        input,
        other,
        vjp=_xlogy_rule,
    )


def _exp2(x: mx.array) -> mx.array:
    if x.dtype == mx.complex64:
        return float_math.exp(x * _LN2)
    return metal_math.power(mx.array(2, x.dtype), x)


def _expm1(x: mx.array) -> mx.array:
    if x.dtype != mx.complex64:
        return mx.expm1(x)
    real = mx.expm1(x.real) * mx.cos(x.imag) - 2 * mx.square(mx.sin(x.imag / 2))
    imag = float_math.keep_zeros(x.imag, float_math.exp(x.real) * mx.sin(x.imag))
    return mx.where(mx.abs(x.real) < 1, make_complex(real, imag), float_math.exp(x) - 1)


def _larger_and_gap(a: mx.array, b: mx.array) -> tuple[mx.array, mx.array]:
    """Return the operand with the larger real part, and the other one less that."""
    if a.dtype == mx.complex64:
        larger, smaller = mx.where(a.real < b.real, b, a), mx.where(a.real < b.real, a, b)
    else:
        larger, smaller = mx.maximum(a, b), mx.minimum(a, b)
    return larger, mx.where(a == b, 0, smaller - larger)  # equal infinities have no gap either


def _logaddexp(a: mx.array, b: mx.array) -> mx.array:
    larger, gap = _larger_and_gap(a, b)
    return larger + metal_math.log1p(float_math.exp(gap))


@holomorphic
def _logaddexp_rule(grad: mx.array, _: mx.array, a: mx.array, b: mx.array) -> list[mx.array]:
    return _shares(grad, a - b)


def _shares(grad: mx.array, lead: mx.array) -> list[mx.array]:
    """Divide a gradient between two terms, the first of which is `exp(lead)` times the second."""
    # Only MLX's own sigmoid has a derivative that stays finite for a large lead.
    logistic = float_math.sigmoid if lead.dtype == mx.complex64 else mx.sigmoid
    return [grad * logistic(lead), grad * logistic(-lead)]


def _xlogy_rule(grad: mx.array, _: mx.array, x: mx.array, y: mx.array) -> tuple[mx.array, ...]:
    y = mx.where((x == 0) & (y <= 0), 1, y)
    return grad * mx.log(y), grad * (x / y)
