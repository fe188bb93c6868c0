"""Treating a batch of distributions as one."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape
from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._shared import sum_last
from lucid.distributions.distribution import Distribution

__all__ = ["Independent"]


class Independent(Distribution):
    """A distribution whose last batch dimensions count as one event, so `log_prob` sums them.

    Args:
        base_distribution: The batch of distributions.
        reinterpreted_batch_ndims: How many of its batch dimensions join the event.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.Independent(lucid.distributions.Normal(lucid.zeros(5, 3), 1), 1)
        Independent(Normal(loc: (5, 3), scale: (5, 3)), 1)
    """

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        batch = base_distribution.batch_shape
        if not 0 <= reinterpreted_batch_ndims <= len(batch):
            raise InvalidArgument(
                f"reinterpreted_batch_ndims must be from 0 to {len(batch)}, for a batch of shape "
                f"{batch}, got {reinterpreted_batch_ndims}"
            )
        self.base_dist = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.has_rsample = base_distribution.has_rsample
        kept = len(batch) - reinterpreted_batch_ndims
        super().__init__(batch[:kept], batch[kept:] + base_distribution.event_shape, validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.independent(self.base_dist.support, self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return sum_last(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"

    def _expanded_arguments(self, batch_shape: Shape) -> dict[str, Any]:
        count = self.reinterpreted_batch_ndims
        base = self.base_dist.expand(batch_shape + self.event_shape[:count])
        return {"base_distribution": base, "reinterpreted_batch_ndims": count}
