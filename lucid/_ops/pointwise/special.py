"""The error function, its relatives, and the logarithm of the gamma function."""

from __future__ import annotations

import math

import mlx.core as mx

from lucid._core import Tensor
from lucid._core.api.decorators import op
from lucid._core.kernels.float_math import copysign, exp, keep_zeros, polynomial, sin_pi
from lucid._core.kernels.metal_math import log1p, unfused
from lucid._ops.pointwise.elementwise import REAL_ANALYTIC, elementwise

_ERF_SLOPE = 2 / math.sqrt(math.pi)  # at zero
_ERF_SERIES = [_ERF_SLOPE * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(7)]

_EULER_GAMMA = 0.5772156649015329
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B2, B4, ...
_STIRLING_SERIES = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
_STIRLING_FROM = 8.5


def _zeta_less_one(s: int, cut: int = 20) -> float:
    """Sum `n**-s` from n = 2, with the Euler-Maclaurin formula for the terms from `cut` on."""
    terms = [n**-s for n in range(2, cut)] + [cut ** (1 - s) / (s - 1), cut**-s / 2]
    for k, bernoulli in enumerate(_BERNOULLI, 1):
        rising = math.perm(s + 2 * k - 2, 2 * k - 1)
        terms.append(bernoulli / math.factorial(2 * k) * rising * cut ** (1 - s - 2 * k))
    return math.fsum(terms)


# Of lgamma(2 + z) / z. For |z| <= 1/2, each term adds two bits.
_LGAMMA_SERIES = [1 - _EULER_GAMMA] + [(-1) ** k * _zeta_less_one(k) / k for k in range(2, 29)]


@op
def erf(input: Tensor) -> Tensor:
    """Return the error function."""
    return elementwise(REAL_ANALYTIC, _erf, input, vjp=lambda grad, _, x: grad * _erf_slope(x))


@op
def erfc(input: Tensor) -> Tensor:
    """Return `1 - erf(input)`, accurately where that is tiny."""
    return elementwise(REAL_ANALYTIC, _erfc, input, vjp=lambda grad, _, x: -grad * _erf_slope(x))


@op
def erfinv(input: Tensor) -> Tensor:
    """Return the inverse of `erf`, which is NaN outside -1 to 1."""
    return elementwise(REAL_ANALYTIC, _erfinv, input, vjp=lambda grad, y, _: grad / _erf_slope(y))


@op
def lgamma(input: Tensor) -> Tensor:
    """Return the natural logarithm of the magnitude of the gamma function."""
    return elementwise(REAL_ANALYTIC, _lgamma, input)


def _erf_slope(x: mx.array) -> mx.array:
    return _ERF_SLOPE * exp(-mx.square(x))


def _erf(x: mx.array) -> mx.array:
    if x.dtype == mx.float64:
        return mx.erf(x)
    # MLX's float32 erf has a small absolute error, which near zero is a large relative one.
    return mx.where(mx.abs(x) < 0.5, x * polynomial(x * x, _ERF_SERIES), mx.erf(x))


def _erfc(x: mx.array) -> mx.array:
    return mx.where(x < 0.5, 1 - mx.erf(x), _erfc_tail(mx.minimum(x, 30)))


def _erfc_tail(x: mx.array) -> mx.array:
    """Integrate `erfc(x) = x / pi * exp(-x**2) * integral of exp(-t**2) / (t**2 + x**2) dt`.

    The trapezoid rule, with a term for the poles at `t = ±ix`, errs by `exp(-(pi / step)**2)`.
    """
    step, count = (0.5, 12) if x.dtype == mx.float64 else (0.7, 6)
    squared = x * x
    total = 0.5 / squared
    for node in [(n * step) ** 2 for n in range(1, count + 1)]:
        total = total + math.exp(-node) / (squared + node)
    poles = mx.where(x < math.pi / step, 2 / mx.expm1(x * (math.tau / step)), 0)
    head = mx.floor(x * 64) / 64  # its square is exact, so the exponential magnifies no rounding
    return (
        total * x * (2 * step / math.pi) * exp((head - x) * (head + x)) * exp(-head * head) - poles
    )


def _erfinv(y: mx.array) -> mx.array:
    if y.dtype != mx.float64:
        return keep_zeros(y, unfused(mx.erfinv)(y))
    # MLX's answer has float32's accuracy and range. Newton's method supplies the rest.
    size = mx.abs(y)
    rest = 1 - size
    decay = -mx.log(rest)
    x = mx.where(rest < 1e-5, mx.sqrt(decay - mx.log(math.pi * decay) / 2), mx.erfinv(size))
    for _ in range(3):
        tail = _erfc_tail(x)  # its logarithm is nearly straight, so it converges faster
        excess = mx.where(size < 0.6, mx.erf(x) - size, tail * mx.log(rest / tail))
        x = x - excess / _erf_slope(x)
    return mx.where(size == 1, y / rest, copysign(x, y))


def _lgamma(x: mx.array) -> mx.array:
    # MLX differentiates this, so a branch that is not taken gets an argument that keeps it finite.
    reflected = x < -0.5
    positive = mx.where(reflected, 1 - x, x)
    large = positive >= _STIRLING_FROM
    direct = mx.where(
        large,
        _stirling(mx.where(large, positive, _STIRLING_FROM)),
        _small_lgamma(mx.where(large, 2, positive)),
    )
    sine = mx.abs(sin_pi(mx.where(reflected, x, 0.5)))
    result = mx.where(reflected, math.log(math.pi) - mx.log(sine) - direct, direct)
    pole = mx.isinf(x) | (sine == 0)
    return mx.where(pole, mx.stop_gradient(mx.abs(x) / 0), result)


def _stirling(x: mx.array) -> mx.array:
    inverse = 1 / x
    correction = inverse * polynomial(inverse * inverse, _STIRLING_SERIES)
    return (x - 0.5) * (mx.log(x) - 1) + (math.log(math.tau) - 1) / 2 + correction


def _small_lgamma(x: mx.array) -> mx.array:
    """Step from the series around 2 by `gamma(x + 1) = x * gamma(x)`, keeping both zeros exact."""
    whole = mx.stop_gradient(mx.round(x))
    z = x - whole
    series = z * polynomial(z, _LGAMMA_SERIES if x.dtype == mx.float64 else _LGAMMA_SERIES[:14])
    product = mx.ones_like(x)
    for k in range(2, int(_STIRLING_FROM)):
        product = product * mx.where(whole > k, z + k, 1)
    down = log1p(mx.where(whole < 2, z, 0)) + mx.log(mx.abs(mx.where(whole < 1, z, 1)))
    return series + mx.log(product) - down
