"""Student's t-distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

import math
from collections.abc import Sequence

from lucid._ops.selection.fill_where import where
from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._sampling import log_gamma_draws, normal_noise
from lucid.distributions._shared import limits
from lucid.distributions.distribution import Distribution
from lucid.distributions.utils import broadcast_all

__all__ = ["StudentT"]


class StudentT(Distribution):
    """Student's t-distribution, whose tails are heavier than the normal one's.

    Args:
        df: The degrees of freedom, above 0. The mean is NaN up to 1, and the variance infinite
            from there up to 2.
        loc: The centre.
        scale: The width, above 0.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.StudentT(4.0).variance
        tensor(2.)
    """

    arg_constraints = limits(
        df=constraints.positive, loc=constraints.real, scale=constraints.positive
    )
    support = constraints.real
    has_rsample = True

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, self.loc, self.scale = broadcast_all(df, loc, scale)
        super().__init__(self.df.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return where(self.df > 1, self.loc, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        is_finite = self.df > 2
        finite = self.scale.square() * self.df / where(is_finite, self.df - 2, 1)
        return where(self.df > 1, where(is_finite, finite, math.inf), math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        half = self.df.expand(self._extended_shape(sample_shape)) / 2
        stretch = ((half.log() - log_gamma_draws(half)) / 2).exp().to(half.dtype)
        return self.loc + self.scale * stretch * normal_noise(half.shape, half)

    def log_prob(self, value: Tensor) -> Tensor:
        distance = (self._checked(value) - self.loc) / self.scale
        return -(self.df + 1) / 2 * (distance.square() / self.df).log1p() - self._log_area()

    def entropy(self) -> Tensor:
        upper = (self.df + 1) / 2
        return self._log_area() + upper * (upper.digamma() - (self.df / 2).digamma())

    def _log_area(self) -> Tensor:
        gammas = (self.df / 2).lgamma() - ((self.df + 1) / 2).lgamma()
        return self.scale.log() + (math.pi * self.df).log() / 2 + gammas
