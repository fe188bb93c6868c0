"""The normal distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

import math
from collections.abc import Sequence

from lucid._tensor import Tensor
from lucid.distributions._sampling import normal_noise
from lucid.distributions._shared import LocationScale

__all__ = ["Normal"]


class Normal(LocationScale):
    """The normal distribution.

    Args:
        loc: The mean.
        scale: The standard deviation, above 0.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.Normal(0.0, 1.0).log_prob(lucid.tensor(0.0))
        tensor(-0.9189)
    """

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + self.scale * normal_noise(self._extended_shape(sample_shape), self.loc)

    def log_prob(self, value: Tensor) -> Tensor:
        return -(self._standardised(value).square() + math.log(math.tau)) / 2 - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return (self._standardised(value) * -math.sqrt(0.5)).erfc() / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + math.log(math.tau)) / 2
