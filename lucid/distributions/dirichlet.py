"""The Dirichlet distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

from collections.abc import Sequence

from lucid._core.api.arguments import describe
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.type_info import finfo
from lucid._ops.basics.creation import zeros_like
from lucid._ops.selection.fill_where import where
from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._sampling import log_gamma_draws
from lucid.distributions._shared import limits
from lucid.distributions.distribution import Distribution
from lucid.nn import functional as F

__all__ = ["Dirichlet"]


class Dirichlet(Distribution):
    """The distribution of probability vectors with density proportional to `prod(x**(a - 1))`.

    Args:
        concentration: The numbers `a`, above 0, along the last dimension.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.Dirichlet(lucid.tensor([1.0, 3.0])).mean
        tensor([0.2500, 0.7500])
    """

    arg_constraints = limits(concentration=constraints.independent(constraints.positive, 1))
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not isinstance(concentration, Tensor) or not concentration.ndim:
            raise InvalidArgument(f"concentration needs a dimension, got {describe(concentration)}")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        is_at_corners = (self.concentration < 1).all(-1, keepdim=True)
        corner = F.one_hot(zeros_like(excess[..., 0], dtype=dtypes.int64), excess.shape[-1])
        weights = where(is_at_corners, corner, excess)
        return weights / weights.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        logs = log_gamma_draws(self.concentration.expand(self._extended_shape(sample_shape)))
        info = finfo(self.mean.dtype)
        return logs.softmax(-1).to(self.mean.dtype).clamp(info.tiny, 1 - info.eps / 2)

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.concentration - 1).xlogy(self._checked(value)).sum(-1) - self._log_volume()

    def entropy(self) -> Tensor:
        return self._log_volume() - ((self.concentration - 1) * self._mean_log()).sum(-1)

    def _log_volume(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()
