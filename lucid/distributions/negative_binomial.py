"""The negative binomial distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

from collections.abc import Sequence

from lucid._ops.selection.fill_where import where
from lucid._tensor import Tensor
from lucid.autograd import no_grad
from lucid.distributions import constraints
from lucid.distributions._sampling import log_gamma_draws, poisson_draws
from lucid.distributions._shared import Odds, limits, one_of
from lucid.distributions.utils import broadcast_all
from lucid.nn import functional as F

__all__ = ["NegativeBinomial"]


class NegativeBinomial(Odds):
    """The distribution of the number of ones that a coin shows before `total_count` zeros.

    `sample` evaluates, and gives floats.

    Args:
        total_count: At least 0. It need not be whole.
        probs: The probability of a 1, below 1.
        logits: The logarithm of the odds of a 1. Give this or `probs`.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.NegativeBinomial(3, logits=0.0).mean
        tensor(3.)
    """

    arg_constraints = limits(
        total_count=constraints.nonnegative,
        probs=constraints.half_open_interval(0.0, 1.0),
        logits=constraints.real,
    )
    support = constraints.nonnegative_integer

    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = one_of(probs=probs, logits=logits)
        count, odds = broadcast_all(total_count, given)
        self.total_count = count.to(odds.dtype)
        self._set_odds(name, odds)
        super().__init__(self.param_shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():
            logs = log_gamma_draws(self.total_count.expand(self._extended_shape(sample_shape)))
            return poisson_draws((logs + self.logits).exp()).to(self.logits.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        ones, zeros = self._checked(value), self.total_count
        is_certain = ones + zeros == 0
        n = where(is_certain, 1, zeros)
        orders = (n + ones).lgamma() - n.lgamma() - (ones + 1.0).lgamma()
        return orders + ones * F.logsigmoid(self.logits) + zeros * F.logsigmoid(-self.logits)
