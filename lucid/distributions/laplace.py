"""The Laplace distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

from collections.abc import Sequence

from lucid._ops.selection.fill_where import where
from lucid._tensor import Tensor
from lucid.distributions._sampling import exponential_noise
from lucid.distributions._shared import LocationScale

__all__ = ["Laplace"]


class Laplace(LocationScale):
    """The distribution with density `exp(-abs(x - loc) / scale) / (2 * scale)`.

    Args:
        loc: The mean.
        scale: The mean distance from `loc`, above 0.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.Laplace(0.0, 2.0).variance
        tensor(8.)
    """

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        up, down = exponential_noise((2, *self._extended_shape(sample_shape)), self.loc)
        return self.loc + self.scale * (up - down)

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardised(value).abs() - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        distance = self._standardised(value)
        is_below = distance < 0
        tail = where(is_below, distance, -distance).exp() / 2
        return where(is_below, tail, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        is_below = value < 0.5
        depth = (2 * where(is_below, value, 1 - value)).log()
        return self.loc + self.scale * where(is_below, depth, -depth)

    def entropy(self) -> Tensor:
        return (2 * self.scale).log() + 1
