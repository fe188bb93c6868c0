"""The log-normal distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._shared import limits
from lucid.distributions.distribution import Distribution
from lucid.distributions.normal import Normal
from lucid.distributions.transformed_distribution import TransformedDistribution
from lucid.distributions.transforms import ExpTransform

__all__ = ["LogNormal"]


class LogNormal(TransformedDistribution):
    """The distribution of `exp(x)` for a normal `x`.

    Args:
        loc: The mean of `x`.
        scale: The standard deviation of `x`, above 0.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.LogNormal(0.0, 1.0).cdf(lucid.tensor(1.0))
        tensor(0.5000)
    """

    arg_constraints = limits(loc=constraints.real, scale=constraints.positive)

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        normal = Normal(loc, scale, validate_args)
        self.loc, self.scale = normal.loc, normal.scale
        super().__init__(normal, ExpTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        return self.scale.square().expm1() * self.mean.square()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc

    _expanded_arguments = Distribution._expanded_arguments
