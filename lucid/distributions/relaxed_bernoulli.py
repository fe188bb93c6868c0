"""The binary concrete distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lucid._core.base.limits import Shape
from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._sampling import gumbel_noise
from lucid.distributions._shared import Odds, limits, one_of
from lucid.distributions.transforms import SigmoidTransform
from lucid.distributions.utils import broadcast_all
from lucid.nn import functional as F

__all__ = ["RelaxedBernoulli"]


class RelaxedBernoulli(Odds):
    """A `Bernoulli` softened to values between 0 and 1, so that its draws have gradients.

    Args:
        temperature: Above 0. The lower it is, the nearer draws come to 0 and 1.
        probs: The probability of a 1.
        logits: The logarithm of the odds of a 1. Give this or `probs`.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.RelaxedBernoulli(0.5, probs=lucid.rand(3)).rsample().shape
        (3,)
    """

    arg_constraints = limits(probs=constraints.unit_interval, logits=constraints.real)
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = one_of(probs=probs, logits=logits)
        self._set_odds(name, *broadcast_all(given))
        self.temperature = temperature
        super().__init__(self.param_shape, (), validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        up, down = gumbel_noise((2, *self._extended_shape(sample_shape)), self.logits)
        return SigmoidTransform()((self.logits + up - down) / self.temperature)

    def log_prob(self, value: Tensor) -> Tensor:
        squash = SigmoidTransform()
        point = squash.inv(self._checked(value))
        temperature, logits = broadcast_all(self.temperature, self.logits)
        gap = logits - point * temperature
        density = temperature.log() + F.logsigmoid(gap) + F.logsigmoid(-gap)
        return density - squash.log_abs_det_jacobian(point, value)

    def _expanded_arguments(self, batch_shape: Shape) -> dict[str, Any]:
        return {"temperature": self.temperature, **super()._expanded_arguments(batch_shape)}
