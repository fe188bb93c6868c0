"""The gamma distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

from collections.abc import Sequence

from lucid._core.base.type_info import finfo
from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._sampling import log_gamma_draws
from lucid.distributions._shared import limits
from lucid.distributions.distribution import Distribution
from lucid.distributions.utils import broadcast_all

__all__ = ["Gamma"]


class Gamma(Distribution):
    """The distribution with density proportional to `x**(concentration - 1) * exp(-rate * x)`.

    Args:
        concentration: The shape, above 0.
        rate: The inverse of the scale, above 0.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.Gamma(3.0, 2.0).mean
        tensor(1.5000)
    """

    arg_constraints = limits(concentration=constraints.positive, rate=constraints.positive)
    support = constraints.nonnegative
    has_rsample = True

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        logs = log_gamma_draws(self.concentration.expand(self._extended_shape(sample_shape)))
        drawn = (logs.exp() / self.rate).to(self.mean.dtype)
        return drawn.clamp(min=finfo(drawn.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        a, x = self.concentration, self._checked(value)
        return a.xlogy(self.rate) + (a - 1).xlogy(x) - self.rate * x - a.lgamma()

    def entropy(self) -> Tensor:
        a = self.concentration
        return a + a.lgamma() + (1 - a) * a.digamma() - self.rate.log()
