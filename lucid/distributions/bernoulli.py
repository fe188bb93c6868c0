"""The Bernoulli distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

import math
from collections.abc import Sequence

from lucid._ops.basics.creation import arange
from lucid._ops.random import bernoulli
from lucid._ops.selection.fill_where import where
from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._shared import Odds, limits, listed_along_front, one_of
from lucid.distributions.utils import broadcast_all
from lucid.nn import functional as F

__all__ = ["Bernoulli"]


class Bernoulli(Odds):
    """The distribution of a coin that shows 1.0 or 0.0.

    Args:
        probs: The probability of a 1.
        logits: The logarithm of the odds of a 1. Give this or `probs`.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.Bernoulli(logits=0.0).probs
        tensor(0.5000)
    """

    arg_constraints = limits(probs=constraints.unit_interval, logits=constraints.real)
    support = constraints.boolean
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = one_of(probs=probs, logits=logits)
        self._set_odds(name, *broadcast_all(given))
        super().__init__(self.param_shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return where(self.probs == 0.5, math.nan, (self.probs > 0.5).to(self.probs.dtype))

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        logits, outcomes = broadcast_all(self.logits, self._checked(value))
        return -F.binary_cross_entropy_with_logits(logits, outcomes, reduction="none")

    def entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        values = arange(2, dtype=self._param.dtype, device=self._param.device)
        return listed_along_front(values, self.batch_shape, expand)
