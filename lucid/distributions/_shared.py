"""What several distributions have in common."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from lucid import linalg
from lucid._core.api.arguments import describe
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape
from lucid._core.base.type_info import finfo
from lucid._ops.basics.creation import eye
from lucid._ops.random import multinomial
from lucid._ops.shapes.views import broadcast_tensors
from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions.distribution import Distribution
from lucid.distributions.utils import broadcast_all, lazy_property, logits_to_probs, probs_to_logits


def limits(**named: constraints.Constraint) -> Mapping[str, constraints.Constraint]:
    """Return the `arg_constraints` of a class."""
    return named


def one_of(**alternatives: Any) -> tuple[str, Any]:
    """Return the name and the value of the one argument that is not None."""
    given = [(name, value) for name, value in alternatives.items() if value is not None]
    if len(given) != 1:
        raise InvalidArgument(f"give exactly one of {' and '.join(alternatives)}")
    return given[0]


def sum_last(values: Tensor, count: int) -> Tensor:
    """Sum over the last `count` dimensions, which may be none."""
    return values.sum(tuple(range(-count, 0))) if count else values


def listed_along_front(values: Tensor, batch_shape: Shape, expand: bool) -> Tensor:
    """Put batch dimensions after the first dimension, as `enumerate_support` has them."""
    count, *event = values.shape
    column = values.reshape(count, *[1] * len(batch_shape), *event)
    return column.expand(count, *batch_shape, *event) if expand else column


def lower_factor(name: str, matrix: Tensor) -> Tensor:
    """Return the Cholesky factor of a covariance, given it, its inverse or that factor."""
    if name == "precision_matrix":
        # With rows and columns reversed, the factor of the inverse is the inverse of a factor.
        lower = linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT
        return solve_lower(lower, eye(lower.shape[-1], dtype=lower.dtype, device=lower.device))
    return linalg.cholesky(matrix) if name == "covariance_matrix" else matrix


def solve_lower(lower: Tensor, columns: Tensor) -> Tensor:
    """Return `inv(lower) @ columns`."""
    return linalg.solve_triangular(lower, columns, upper=False)


def log_diagonal(lower: Tensor) -> Tensor:
    """Return the logarithm of the determinant of a triangular matrix."""
    return lower.diagonal(0, -2, -1).log().sum(-1)


class LocationScale(Distribution):
    """A distribution of `loc + scale * noise`."""

    arg_constraints = limits(loc=constraints.real, scale=constraints.positive)
    support = constraints.real
    has_rsample = True

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _standardised(self, value: Tensor) -> Tensor:
        return (self._checked(value) - self.loc) / self.scale


class Odds(Distribution):
    """A distribution that is given either `probs` or `logits`, and derives the other."""

    _is_binary = True
    _param: Tensor
    _param_name: str

    @lazy_property
    def probs(self) -> Tensor:
        """The probabilities."""
        return logits_to_probs(self.logits, self._is_binary)

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithms of the odds of a 1, or of the probabilities of categories."""
        return probs_to_logits(self.probs, self._is_binary)

    @property
    def param_shape(self) -> Shape:
        """The shape of `probs` and `logits`."""
        return self._param.shape

    def _set_odds(self, name: str, value: Tensor) -> None:
        self._param_name, self._param = name, value
        setattr(self, name, value)

    def _parameters(self) -> dict[str, Tensor]:
        derived = {"probs", "logits"} - {self._param_name}
        return {name: x for name, x in super()._parameters().items() if name not in derived}


class Choices(Odds):
    """A distribution over the categories along the last dimension of its parameter."""

    arg_constraints = limits(probs=constraints.simplex, logits=constraints.real_vector)
    _is_binary = False

    def _set_choices(self, probs: Tensor | None, logits: Tensor | None) -> None:
        name, given = one_of(probs=probs, logits=logits)
        if not isinstance(given, Tensor) or not given.ndim:
            raise InvalidArgument(f"{name} needs a dimension of categories, got {describe(given)}")
        if name == "probs":
            self._set_odds(name, given / given.sum(-1, keepdim=True))
        else:
            self._set_odds(name, given - given.logsumexp(-1, keepdim=True))

    def _drawn_categories(self, sample_shape: Sequence[int]) -> Tensor:
        rows = self.probs.reshape(-1, self.param_shape[-1])
        drawn = multinomial(rows, math.prod(sample_shape), replacement=True)
        return drawn.T.reshape((*sample_shape, *self.batch_shape))

    def _log_prob_of(self, categories: Tensor) -> Tensor:
        index, logits = broadcast_tensors(categories.long()[..., None], self.logits)
        return logits.take_along_dim(index[..., :1], -1).squeeze(-1)

    def _entropy(self) -> Tensor:
        return -(self.logits.clamp(min=finfo(self.logits.dtype).min) * self.probs).sum(-1)


class Covariances(Distribution):
    """A distribution that is given a covariance in one of three forms, and derives the others."""

    _lower: Tensor  # the Cholesky factor, without the batch dimensions that it need not have
    _matrix_name: str

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._over_batch(self._lower)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        return self._over_batch(self._lower @ self._lower.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        lower = self._lower
        inverse = solve_lower(lower, eye(lower.shape[-1], dtype=lower.dtype, device=lower.device))
        return self._over_batch(inverse.mT @ inverse)

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self.batch_shape, -1, -1)

    def _chosen_matrix(self, **forms: Tensor | None) -> Tensor:
        self._matrix_name, matrix = one_of(**forms)
        if not isinstance(matrix, Tensor) or matrix.ndim < 2 or matrix.size(-1) != matrix.size(-2):
            raise InvalidArgument(f"{self._matrix_name} must be square, got {describe(matrix)}")
        return matrix

    def _parameters(self) -> dict[str, Tensor]:
        derived = {"scale_tril", "covariance_matrix", "precision_matrix"} - {self._matrix_name}
        return {name: x for name, x in super()._parameters().items() if name not in derived}
