"""Sets of valid values, for the parameters and the support of a distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

import math

from lucid import linalg
from lucid._core.api.arguments import describe
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.type_info import finfo
from lucid._tensor import Tensor


class Constraint:
    """A set of valid values. A subclass defines `check`.

    Attributes:
        is_discrete: Whether the values are whole numbers.
        event_dim: How many of the last dimensions make up one value.

    Example:
        >>> lucid.distributions.constraints.positive.check(lucid.tensor([0.0, 2.0])).tolist()
        [False, True]
    """

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """Tell for each value whether it is in the set."""
        raise NotImplementedError(f"{type(self).__name__} defines no check")

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__.lstrip('_')}({settings})"


class _Dependent(Constraint):
    def check(self, value: Tensor) -> Tensor:
        raise InvalidArgument("this constraint depends on other values, so it cannot be checked")


class independent(Constraint):
    """The values whose last `reinterpreted_batch_ndims` dimensions all meet `base_constraint`."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        if value.ndim < self.event_dim:
            raise InvalidArgument(
                f"expected at least {self.event_dim} dimensions, got {describe(value)}"
            )
        valid = self.base_constraint.check(value)
        for _ in range(self.reinterpreted_batch_ndims):
            valid = valid.all(-1)
        return valid


class greater_than(Constraint):
    """The numbers above `lower_bound`."""

    def __init__(self, lower_bound: Tensor | float) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


class greater_than_eq(Constraint):
    """The numbers from `lower_bound` up."""

    def __init__(self, lower_bound: Tensor | float) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return value >= self.lower_bound


class less_than(Constraint):
    """The numbers below `upper_bound`."""

    def __init__(self, upper_bound: Tensor | float) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


class interval(Constraint):
    """The numbers from `lower_bound` to `upper_bound`, with both ends."""

    def __init__(self, lower_bound: Tensor | float, upper_bound: Tensor | float) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class half_open_interval(interval):
    """The numbers from `lower_bound` to below `upper_bound`."""

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


class integer_interval(interval):
    """The whole numbers from `lower_bound` to `upper_bound`, with both ends."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        is_inside = super().check(value)
        return is_inside & (value % 1 == 0) if value.is_floating_point() else is_inside


class _Real(Constraint):
    def check(self, value: Tensor) -> Tensor:
        return ~value.isnan()


class _Simplex(Constraint):
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-6)


class _OneHot(Constraint):
    is_discrete, event_dim = True, 1

    def check(self, value: Tensor) -> Tensor:
        return boolean.check(value).all(-1) & (value.sum(-1) == 1)


class _LowerCholesky(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return (value.tril() == value).all((-2, -1)) & (value.diagonal(0, -2, -1) > 0).all(-1)


class _PositiveDefinite(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        is_symmetric = value.isclose(value.mT, atol=1e-6).all((-2, -1))
        finite = value.detach().nan_to_num(0, 0, 0)
        # Scaled to a unit diagonal, small eigenvalues are not lost beside large ones.
        scale = finite.diagonal(0, -2, -1).clamp(min=finfo(value.dtype).tiny).rsqrt()
        scaled = (finite * scale[..., None] * scale[..., None, :]).clamp(-2, 2)
        return is_symmetric & (linalg.eigvalsh(scaled) > 0).all(-1)


def is_dependent(constraint: Constraint) -> bool:
    """Tell whether a constraint is `dependent`, which stands for one that cannot be checked."""
    return isinstance(constraint, _Dependent)


dependent: Constraint = _Dependent()
real: Constraint = _Real()
real_vector: Constraint = independent(real, 1)
positive: Constraint = greater_than(0.0)
nonnegative: Constraint = greater_than_eq(0.0)
unit_interval: Constraint = interval(0.0, 1.0)
boolean: Constraint = integer_interval(0, 1)
nonnegative_integer: Constraint = integer_interval(0, math.inf)
positive_integer: Constraint = integer_interval(1, math.inf)
simplex: Constraint = _Simplex()
one_hot: Constraint = _OneHot()
lower_cholesky: Constraint = _LowerCholesky()
positive_definite: Constraint = _PositiveDefinite()

__all__ = [
    "Constraint",
    "boolean",
    "dependent",
    "greater_than",
    "greater_than_eq",
    "half_open_interval",
    "independent",
    "integer_interval",
    "interval",
    "is_dependent",
    "less_than",
    "lower_cholesky",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "positive_definite",
    "positive_integer",
    "real",
    "real_vector",
    "simplex",
    "unit_interval",
]
