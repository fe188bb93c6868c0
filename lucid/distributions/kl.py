"""The Kullback-Leibler divergence of pairs of distributions."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import product
from typing import Any, TypeVar

from lucid._core.api.arguments import describe
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.selection.fill_where import where
from lucid._tensor import Tensor
from lucid.distributions._shared import Choices, log_diagonal, solve_lower, sum_last
from lucid.distributions.bernoulli import Bernoulli
from lucid.distributions.beta import Beta
from lucid.distributions.categorical import Categorical
from lucid.distributions.dirichlet import Dirichlet
from lucid.distributions.distribution import Distribution
from lucid.distributions.exponential import Exponential
from lucid.distributions.gamma import Gamma
from lucid.distributions.gumbel import EULER_GAMMA, Gumbel
from lucid.distributions.independent import Independent
from lucid.distributions.laplace import Laplace
from lucid.distributions.multivariate_normal import MultivariateNormal
from lucid.distributions.normal import Normal
from lucid.distributions.one_hot_categorical import OneHotCategorical
from lucid.distributions.poisson import Poisson
from lucid.distributions.transformed_distribution import TransformedDistribution
from lucid.distributions.transforms import ComposeTransform
from lucid.distributions.uniform import Uniform
from lucid.distributions.wishart import Wishart
from lucid.nn import functional as F

__all__ = ["kl_divergence", "register_kl"]

_Rule = TypeVar("_Rule", bound=Callable[[Any, Any], Tensor])
_rules: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type[Distribution], type_q: type[Distribution]) -> Callable[[_Rule], _Rule]:
    """Return a decorator that makes a function `f(p, q)` the rule of `kl_divergence` for a pair.

    Args:
        type_p: The class of the first distribution. The rule holds for subclasses too.
        type_q: The class of the second.

    Example:
        >>> from lucid.distributions import Distribution, kl_divergence, register_kl
        >>> class Fixed(Distribution): ...
        >>> @register_kl(Fixed, Fixed)
        ... def between_fixed(p, q):
        ...     return lucid.tensor(0.0)
        >>> kl_divergence(Fixed(), Fixed())
        tensor(0.)
    """
    for each in (type_p, type_q):
        if not isinstance(each, type) or not issubclass(each, Distribution):
            raise InvalidType(f"expected a subclass of Distribution, got {describe(each)}")

    def register(rule: _Rule) -> _Rule:
        _rules[type_p, type_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """Return the mean of `p.log_prob(x) - q.log_prob(x)` over draws `x` of `p`, exactly.

    Args:
        p: The distribution that is drawn from. The rule for its nearest class is taken.
        q: The one that it is compared with.

    Returns:
        A tensor of the shape that the two batches broadcast to.

    Raises:
        NotImplementedError: If the pair has no rule. `register_kl` adds one.

    Example:
        >>> from lucid.distributions import Normal, kl_divergence
        >>> kl_divergence(Normal(0, 1), Normal(2, 1))
        tensor(2.)
    """
    for pair in product(type(p).__mro__, type(q).__mro__):
        if pair in _rules:
            return _rules[pair](p, q)
    raise _no_rule(p, q)


def _no_rule(p: Distribution, q: Distribution, reason: str = "") -> NotImplementedError:
    return NotImplementedError(
        f"kl_divergence has no rule for {type(p).__name__} and {type(q).__name__}{reason}"
    )


def _require_same_events(p: Distribution, q: Distribution) -> None:
    if p.event_shape != q.event_shape:
        raise InvalidArgument(f"the event shapes {p.event_shape} and {q.event_shape} differ")


def _term(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """Return `p * log_ratio`, with the limits where either probability is 0."""
    is_plain = (p != 0) & (q != 0)
    return where(is_plain | (p == 0), p * where(is_plain, log_ratio, 0), math.inf)


@register_kl(Bernoulli, Bernoulli)
def _bernoulli(p: Bernoulli, q: Bernoulli) -> Tensor:
    ones = _term(p.probs, q.probs, F.logsigmoid(p.logits) - F.logsigmoid(q.logits))
    return ones + _term(1 - p.probs, 1 - q.probs, F.logsigmoid(-p.logits) - F.logsigmoid(-q.logits))


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categorical(p: Choices, q: Choices) -> Tensor:
    return _term(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio.square() + distance.square() - 1) / 2 - ratio.log()


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Tensor:
    return where((p.low < q.low) | (p.high > q.high), math.inf, q.entropy() - p.entropy())


@register_kl(Uniform, Normal)
def _uniform_normal(p: Uniform, q: Normal) -> Tensor:
    spread = (p.variance + (p.mean - q.loc).square()) / q.variance
    return q.entropy() - p.entropy() + (spread - 1) / 2


@register_kl(Exponential, Exponential)
def _exponential(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - ratio.log() - 1


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc).abs()
    return ratio * (-distance / p.scale).exp() + distance / q.scale - ratio.log() - 1


@register_kl(Gumbel, Gumbel)
def _gumbel(p: Gumbel, q: Gumbel) -> Tensor:
    ratio, shift = p.scale / q.scale, (q.loc - p.loc) / q.scale
    tail = (shift + (1 + ratio).lgamma()).exp()
    return tail - shift + EULER_GAMMA * (ratio - 1) - ratio.log() - 1


@register_kl(Gamma, Gamma)
def _gamma(p: Gamma, q: Gamma) -> Tensor:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    return (a - b) * a.digamma() + b.lgamma() - a.lgamma() + a * (ratio - 1) - b * ratio.log()


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    difference = p.concentration - q.concentration
    return (difference * p._mean_log()).sum(-1) + q._log_volume() - p._log_volume()


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return p.rate.xlogy(p.rate) - p.rate.xlogy(q.rate) + q.rate - p.rate


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    _require_same_events(p, q)
    trace = solve_lower(q._lower, p._lower).square().sum((-2, -1))
    spread = trace + q._squared_distance(p.loc) - p.event_shape[0]
    return spread / 2 + log_diagonal(q._lower) - log_diagonal(p._lower)


@register_kl(Wishart, Wishart)
def _wishart(p: Wishart, q: Wishart) -> Tensor:
    _require_same_events(p, q)
    return -p.entropy() - q._mean_log_prob(p)


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise _no_rule(p, q, " that reinterpret different numbers of dimensions")
    return sum_last(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    is_same = ComposeTransform(p.transforms)._is_same(ComposeTransform(q.transforms))
    if not is_same or p.event_shape != q.event_shape:
        raise _no_rule(p, q, " with different transforms or event shapes")
    return kl_divergence(p.base_dist, q.base_dist)
