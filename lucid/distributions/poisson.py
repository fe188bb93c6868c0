"""The Poisson distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

from collections.abc import Sequence

from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._sampling import poisson_draws
from lucid.distributions._shared import limits
from lucid.distributions.distribution import Distribution
from lucid.distributions.utils import broadcast_all

__all__ = ["Poisson"]


class Poisson(Distribution):
    """The distribution of a count of independent events. `sample` evaluates, and gives floats.

    Args:
        rate: The mean count, at least 0.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.Poisson(2.0).log_prob(lucid.tensor(0.0))
        tensor(-2.)
    """

    arg_constraints = limits(rate=constraints.nonnegative)
    support = constraints.nonnegative_integer

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return poisson_draws(self.rate.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        rate, counts = broadcast_all(self.rate, self._checked(value))
        return counts.xlogy(rate) - rate - (counts + 1).lgamma()
