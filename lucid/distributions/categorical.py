"""The categorical distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

import math
from collections.abc import Sequence

from lucid._ops.basics.creation import arange
from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._shared import Choices, listed_along_front

__all__ = ["Categorical"]


class Categorical(Choices):
    """The distribution of one index from 0 to `K - 1`, drawn as int64.

    Args:
        probs: Weights of at least 0 along the last dimension, which are scaled to add up to 1.
        logits: Their logarithms, up to a constant. Give this or `probs`.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.Categorical(lucid.tensor([0.0, 0.0, 5.0])).sample((2,))
        tensor([2, 2])
    """

    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_choices(probs, logits)
        super().__init__(self.param_shape[:-1], (), validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.param_shape[-1] - 1)

    @property
    def mean(self) -> Tensor:
        return self.probs.new_full(self.batch_shape, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return self.mean

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._drawn_categories(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob_of(self._checked(value))

    def entropy(self) -> Tensor:
        return self._entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        values = arange(self.param_shape[-1], device=self._param.device)
        return listed_along_front(values, self.batch_shape, expand)
