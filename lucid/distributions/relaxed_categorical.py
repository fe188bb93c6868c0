"""The concrete, or Gumbel-softmax, distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from lucid._core.base.limits import Shape
from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._sampling import gumbel_noise
from lucid.distributions._shared import Choices
from lucid.distributions.utils import broadcast_all

__all__ = ["RelaxedOneHotCategorical"]


class RelaxedOneHotCategorical(Choices):
    """A `OneHotCategorical` softened to probability vectors, so that its draws have gradients.

    Args:
        temperature: Above 0. The lower it is, the nearer draws come to one-hot vectors.
        probs: Weights of at least 0 along the last dimension, which are scaled to add up to 1.
        logits: Their logarithms, up to a constant. Give this or `probs`.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.RelaxedOneHotCategorical(0.5, lucid.ones(3)).rsample().shape
        (3,)
    """

    support = constraints.simplex
    has_rsample = True

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_choices(probs, logits)
        self.temperature = temperature
        super().__init__(self.param_shape[:-1], self.param_shape[-1:], validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = gumbel_noise(self._extended_shape(sample_shape), self.logits)
        return ((self.logits + noise) / self.temperature).softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        logs, count = self._checked(value).log(), self.param_shape[-1]
        temperature, logits = broadcast_all(self.temperature, self.logits)
        scores = (logits - temperature * logs).log_softmax(-1)
        return (
            (scores - logs).sum(-1) + math.lgamma(count) + (count - 1) * temperature[..., 0].log()
        )

    def _expanded_arguments(self, batch_shape: Shape) -> dict[str, Any]:
        return {"temperature": self.temperature, **super()._expanded_arguments(batch_shape)}
