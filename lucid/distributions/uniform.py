"""The uniform distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from lucid._ops.selection.fill_where import where
from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._sampling import uniform_noise
from lucid.distributions._shared import limits
from lucid.distributions.distribution import Distribution
from lucid.distributions.utils import broadcast_all

__all__ = ["Uniform"]


class Uniform(Distribution):
    """The distribution that is even on `[low, high)`.

    Args:
        low: The lower end.
        high: The upper end, above `low`.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.Uniform(1.0, 5.0).cdf(lucid.tensor(2.0))
        tensor(0.2500)
    """

    has_rsample = True

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)

    @property
    def arg_constraints(self) -> Mapping[str, constraints.Constraint]:
        return limits(low=constraints.less_than(self.high), high=constraints.greater_than(self.low))

    @property
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        drawn = self.icdf(uniform_noise(self._extended_shape(sample_shape), self.low))
        return where(drawn < self.high, drawn, self.low)  # rounding can reach the open end

    def log_prob(self, value: Tensor) -> Tensor:
        is_inside = (self._checked(value) >= self.low) & (value < self.high)
        return is_inside.to(self.low.dtype).log() - self.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        return ((self._checked(value) - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
