"""The distribution of a function of a draw."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lucid._core.api.arguments import describe
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape
from lucid._tensor import Tensor
from lucid.autograd import no_grad
from lucid.distributions import constraints
from lucid.distributions._shared import sum_last
from lucid.distributions.distribution import Distribution
from lucid.distributions.independent import Independent
from lucid.distributions.transforms import ComposeTransform, Transform

__all__ = ["TransformedDistribution"]


class TransformedDistribution(Distribution):
    """The distribution of the draws of another after some invertible functions.

    Args:
        base_distribution: What is drawn from.
        transforms: A `Transform`, or a list of them to apply from first to last.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> from lucid.distributions import AffineTransform, TransformedDistribution, Uniform
        >>> TransformedDistribution(Uniform(0, 1), AffineTransform(2, 4)).cdf(lucid.tensor(3.0))
        tensor(0.2500)
    """

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = list(transforms) if isinstance(transforms, Sequence) else [transforms]
        if not all(isinstance(each, Transform) for each in self.transforms):
            raise InvalidArgument(
                f"expected a Transform or a list of them, got {describe(transforms)}"
            )
        base, whole = base_distribution, ComposeTransform(self.transforms)
        base_shape, base_events = base.batch_shape + base.event_shape, len(base.event_shape)
        if len(base_shape) < whole.domain.event_dim:
            raise InvalidArgument(
                f"the transforms need {whole.domain.event_dim} dimensions, "
                f"but a draw has shape {base_shape}"
            )
        shape = whole.forward_shape(base_shape)
        if (needed := whole.inverse_shape(shape)) != base_shape:
            base = base.expand(needed[: len(needed) - base_events])
        if whole.domain.event_dim > base_events:
            base = Independent(base, whole.domain.event_dim - base_events)
        self.base_dist, self.has_rsample = base, base.has_rsample
        events = len(base.event_shape) + whole.codomain.event_dim - whole.domain.event_dim
        cut = len(shape) - events
        super().__init__(shape[:cut], shape[cut:], validate_args)

    @property
    def support(self) -> constraints.Constraint:
        last = self.transforms[-1].codomain if self.transforms else self.base_dist.support
        added = len(self.event_shape) - last.event_dim
        return constraints.independent(last, added) if added else last

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():
            return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        y, events, corrections = self._checked(value), len(self.event_shape), []
        for transform in reversed(self.transforms):
            x, events = transform.inv(y), events - transform.codomain.event_dim
            corrections.append(sum_last(transform.log_abs_det_jacobian(x, y), events))
            y, events = x, events + transform.domain.event_dim
        return self.base_dist.log_prob(y) - sum(corrections)

    def cdf(self, value: Tensor) -> Tensor:
        return self._turned(self.base_dist.cdf(ComposeTransform(self.transforms).inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self._turned(value)))

    def _turned(self, probability: Tensor) -> Tensor:
        """Return the other tail's probability where the transforms reverse the order."""
        sign = ComposeTransform(self.transforms).sign
        return probability * sign + (1 - sign) / 2

    def _expanded_arguments(self, batch_shape: Shape) -> dict[str, Any]:
        shape = ComposeTransform(self.transforms).inverse_shape(batch_shape + self.event_shape)
        base = self.base_dist.expand(shape[: len(shape) - len(self.base_dist.event_shape)])
        return {"base_distribution": base, "transforms": self.transforms}
