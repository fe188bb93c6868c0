"""The random numbers that distributions make their draws from."""

from __future__ import annotations

import math
from typing import Any

from lucid._core.api.promotion import widened
from lucid._core.base.devices import float64_home
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape
from lucid._ops.basics.creation import ones_like, zeros_like
from lucid._ops.random import rand, rand_like, randn, randn_like
from lucid._ops.selection.fill_where import where
from lucid._tensor import Tensor
from lucid.autograd import Function
from lucid.autograd._function import once_differentiable

_GAMMA_ROUNDS = 10  # each refuses under 5% of its proposals, which leaves 1e-13
_LARGE_RATE = 10


def uniform_noise(shape: Shape, like: Tensor) -> Tensor:
    """Return numbers in [0, 1), with the dtype and device of `like`."""
    return rand(shape, dtype=like.dtype, device=like.device)


def normal_noise(shape: Shape, like: Tensor) -> Tensor:
    """Return standard normal numbers."""
    return randn(shape, dtype=like.dtype, device=like.device)


def exponential_noise(shape: Shape, like: Tensor) -> Tensor:
    """Return positive exponential numbers of mean 1."""
    return like.new_empty(shape).exponential_()


def gumbel_noise(shape: Shape, like: Tensor) -> Tensor:
    """Return standard Gumbel numbers."""
    return -exponential_noise(shape, like).log()


def log_gamma_draws(concentration: Tensor) -> Tensor:
    """Return the logarithms of gamma draws of rate 1, in at least float32, with gradients.

    A draw for `a` is one for `a + 1` times `uniform ** (1 / a)`, which as such may underflow.
    """
    wide = concentration.to(widened(concentration.dtype))
    boosted: Tensor = _GammaFromOne.apply(wide + 1)
    return boosted.log() - exponential_noise(wide.shape, wide) / wide


class _GammaFromOne(Function):
    """Gamma draws for a concentration of at least 1, by the method of Marsaglia and Tsang."""

    @staticmethod
    def forward(ctx: Any, concentration: Tensor) -> Tensor:
        centre = concentration - 1 / 3
        spread, drawn = (9 * centre).rsqrt(), centre
        for _ in range(_GAMMA_ROUNDS):
            noise = randn_like(centre)
            step = noise * spread
            growth = step * (3 + step * (3 + step))  # (1 + step) ** 3 - 1
            log_odds = noise * noise / 2 + centre * (3 * step.log1p() - growth)
            drawn = where(rand_like(centre).log() < log_odds, centre * (1 + step) ** 3, drawn)
        ctx.save_for_backward(concentration, drawn)
        return drawn

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad * gamma_quantile_slope(*ctx.saved_tensors)


def gamma_quantile_slope(concentration: Tensor, point: Tensor) -> Tensor:
    """Return how fast a point must move to keep its quantile as a concentration from 1 up grows.

    That is the integral of `|log(t) - digamma(a)| * density(t) / density(point)` over the tail in
    which the difference keeps its sign. It is taken over `u = |log(t / point)|`, by the trapezoid
    rule after the substitution `u = width * exp(s - exp(-s))`.
    """
    excess = point.log() - concentration.digamma()
    side = ones_like(excess).copysign(excess)
    width = 1 / ((point - concentration).abs() + point.sqrt())
    total, spacing = zeros_like(point), 0.125
    for s in [spacing * k for k in range(-24, 29)]:
        u = width * math.exp(s - math.exp(-s))
        falloff = (concentration * side * u - point * (side * u).expm1()).exp()
        total = total + (excess.abs() + u) * falloff * u * (1 + math.exp(-s))
    return point * total * spacing


def poisson_draws(rate: Tensor) -> Tensor:
    """Return a Poisson count for each rate. This evaluates, until every draw is accepted."""
    wide = rate.detach().to(float64_home(rate.device)).double()
    if not ((wide >= 0) & wide.isfinite()).all():
        raise InvalidArgument("the rate of a Poisson draw must be finite and at least 0")
    is_large = wide >= _LARGE_RATE
    counts = _count_arrivals(where(is_large, 0, wide))
    while is_large.any():
        proposed, is_accepted = _propose_counts(wide.clamp(min=_LARGE_RATE))
        counts = where(is_large & is_accepted, proposed, counts)
        is_large = is_large & ~is_accepted
    return counts.to(rate.dtype).to(rate.device)


def _count_arrivals(duration: Tensor) -> Tensor:
    counts, left = zeros_like(duration), duration
    while (arrived := (left := left - exponential_noise(left.shape, left)) > 0).any():
        counts = counts + arrived
    return counts


def _propose_counts(rate: Tensor) -> tuple[Tensor, Tensor]:
    """Do one round of Hörmann's transformed rejection, which holds for rates from 10 up."""
    b = 0.931 + 2.53 * rate.sqrt()
    a = 0.02483 * b - 0.059
    offset = rand_like(rate) - 0.5
    margin = 0.5 - offset.abs()
    counts = ((2 * a / margin + b) * offset + rate + 0.43).floor()
    height = rand_like(rate) * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin.square() + b)
    log_mass = counts * rate.log() - rate - (counts + 1).lgamma()
    return counts, (counts >= 0) & (height.log() <= log_mass)
