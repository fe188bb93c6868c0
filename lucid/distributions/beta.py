"""The beta distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

from collections.abc import Sequence

from lucid._ops.shapes.join import stack
from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._shared import limits
from lucid.distributions.dirichlet import Dirichlet
from lucid.distributions.distribution import Distribution
from lucid.distributions.utils import broadcast_all

__all__ = ["Beta"]


class Beta(Distribution):
    """The distribution with density proportional to `x**(a - 1) * (1 - x)**(b - 1)`.

    Args:
        concentration1: `a`, above 0, which draws values towards 1.
        concentration0: `b`, above 0, which draws values towards 0.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.Beta(1.0, 3.0).mean
        tensor(0.2500)
    """

    arg_constraints = limits(
        concentration1=constraints.positive, concentration0=constraints.positive
    )
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        pair = broadcast_all(concentration1, concentration0)
        self.concentration1, self.concentration0 = pair
        self._dirichlet = Dirichlet(stack(pair, -1), validate_args=False)
        super().__init__(pair[0].shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def mode(self) -> Tensor:
        return self._dirichlet.mode[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._dirichlet.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        return self._dirichlet.log_prob(stack([self._checked(value), 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()
