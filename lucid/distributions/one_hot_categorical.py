"""The categorical distribution of one-hot vectors."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

from collections.abc import Sequence

from lucid._ops.basics.creation import eye
from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._shared import Choices, listed_along_front
from lucid.nn import functional as F

__all__ = ["OneHotCategorical"]


class OneHotCategorical(Choices):
    """Like `Categorical`, with each draw as a vector of zeros that has a single 1.

    Args:
        probs: Weights of at least 0 along the last dimension, which are scaled to add up to 1.
        logits: Their logarithms, up to a constant. Give this or `probs`.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.OneHotCategorical(lucid.tensor([0.0, 1.0])).sample()
        tensor([0., 1.])
    """

    support = constraints.one_hot
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_choices(probs, logits)
        super().__init__(self.param_shape[:-1], self.param_shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return F.one_hot(self.probs.argmax(-1), self.param_shape[-1]).to(self.probs.dtype)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        drawn = F.one_hot(self._drawn_categories(sample_shape), self.param_shape[-1])
        return drawn.to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob_of(self._checked(value).argmax(-1))

    def entropy(self) -> Tensor:
        return self._entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        values = eye(self.param_shape[-1], dtype=self._param.dtype, device=self._param.device)
        return listed_along_front(values, self.batch_shape, expand)
