"""The base of every distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from lucid._core import require
from lucid._core.api.arguments import broadcast_shapes, describe
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape
from lucid._tensor import Tensor
from lucid.autograd import no_grad
from lucid.distributions import constraints
from lucid.distributions.utils import lazy_property

__all__ = ["Distribution"]


class Distribution:
    """A batch of probability distributions.

    A sample has the shape `sample_shape + batch_shape + event_shape`. What a distribution does not
    define, such as the `cdf` of a `Categorical`, raises `NotImplementedError`.

    Args:
        batch_shape: The shape of the batch of separate distributions.
        event_shape: The shape of one draw from one of them.
        validate_args: Whether to check the parameters now, and later each value that `log_prob`
            and `cdf` get. A check evaluates its tensor. None means what
            `set_default_validate_args` chose, which at first is True. The ops underneath, such as
            `multinomial` and `cholesky`, keep their own checks.

    Attributes:
        has_rsample: Whether there is an `rsample`.
        has_enumerate_support: Whether there is an `enumerate_support`.

    Raises:
        InvalidArgument: If a parameter breaks its entry in `arg_constraints`.

    Example:
        >>> normal = lucid.distributions.Normal(lucid.zeros(3), 1.0)
        >>> normal.batch_shape, normal.event_shape, normal.sample((5,)).shape
        ((3,), (), (5, 3))
    """

    has_rsample = False
    has_enumerate_support = False
    _validate_args = True

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = _as_tuple(batch_shape), _as_tuple(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, value in self._parameters().items():
                if not constraints.is_dependent(constraint := self.arg_constraints[name]):
                    self._require(constraint, value, name)

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether distributions without a `validate_args` of their own check values."""
        if value not in (True, False):
            raise InvalidArgument(f"expected True or False, got {describe(value)}")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Shape:
        """The shape of the batch of separate distributions."""
        return self._batch_shape

    @property
    def event_shape(self) -> Shape:
        """The shape of one draw from one distribution."""
        return self._event_shape

    @property
    def arg_constraints(self) -> Mapping[str, constraints.Constraint]:
        """The valid values of each parameter, by its name."""
        return {}

    @property
    def support(self) -> constraints.Constraint:
        """The values that a draw can take."""
        raise self._lacks("support")

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element of a draw."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw `sample_shape` values from each distribution, without gradients."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Like `sample`, as a function of the parameters that can be differentiated."""
        raise self._lacks("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the logarithm of the density, or of the probability, at `value`."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability that a draw is at most `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """Return the point at which `cdf` is `value`."""
        raise self._lacks("icdf")

    def entropy(self) -> Tensor:
        """Return the entropy of each distribution, in nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """Return `exp(entropy())`."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Return every possible value along a first dimension, with `expand` for all the batch."""
        raise self._lacks("enumerate_support")

    def expand(self, batch_shape: Sequence[int]) -> Self:
        """Return this distribution with its parameters broadcast to a larger batch."""
        # Only Lucid's own constructors are known to take their parameters back.
        if not type(self).__init__.__module__.startswith("lucid.distributions."):
            raise self._lacks("expand")
        expanded = type(self)(**self._expanded_arguments(tuple(batch_shape)), validate_args=False)
        expanded._validate_args = self._validate_args
        return expanded

    def __repr__(self) -> str:
        shown = [
            f"{name}: {value if value.numel() == 1 else value.shape}"
            for name, value in self._parameters().items()
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def _parameters(self) -> dict[str, Tensor]:
        """Return the parameters, less those that would first have to be computed from others."""
        return {
            name: getattr(self, name)
            for name in self.arg_constraints
            if name in vars(self) or not isinstance(getattr(type(self), name, None), lazy_property)
        }

    def _expanded_arguments(self, batch_shape: Shape) -> dict[str, Any]:
        return {
            name: value.expand(batch_shape + value.shape[len(self.batch_shape) :])
            for name, value in self._parameters().items()
        }

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Shape:
        return (*sample_shape, *self.batch_shape, *self.event_shape)

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise InvalidArgument(f"the value must be a Tensor, got {describe(value)}")
        if value.shape[max(value.ndim - len(self.event_shape), 0) :] != self.event_shape:
            raise InvalidArgument(
                f"the value's shape {value.shape} must end in the event shape {self.event_shape}"
            )
        broadcast_shapes(value.shape, self._extended_shape())
        with suppress(NotImplementedError):  # a subclass need not say what its support is
            self._require(self.support, value, "the value")

    def _checked(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value

    def _require(self, constraint: constraints.Constraint, value: Tensor, name: str) -> None:
        subject = f"{name} of {type(self).__name__}, a {describe(value)},"
        # A bound that is a tensor would be evaluated by printing it, and kept alive by a trace.
        has_tensor = any(
            isinstance(each, Tensor | constraints.Constraint) for each in vars(constraint).values()
        )
        rule = type(constraint).__name__ if has_tensor else repr(constraint)
        require(
            lambda is_valid: [~is_valid.all()],
            constraint.check(value.detach()),
            error=lambda: InvalidArgument(f"{subject} has an element outside {rule}"),
        )

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} defines no {name}")


def _as_tuple(shape: Sequence[int]) -> Shape:
    return shape if isinstance(shape, tuple) else tuple(shape)
