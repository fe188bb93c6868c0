"""The multivariate normal distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from lucid._core.api.arguments import broadcast_shapes
from lucid._core.base.errors import InvalidArgument
from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._sampling import normal_noise
from lucid.distributions._shared import Covariances, limits, log_diagonal, lower_factor, solve_lower

__all__ = ["MultivariateNormal"]


class MultivariateNormal(Covariances):
    """The normal distribution of vectors.

    Args:
        loc: The mean, along the last dimension.
        covariance_matrix: A positive definite matrix. Give exactly one of these three.
        precision_matrix: The inverse of that matrix.
        scale_tril: Its lower Cholesky factor, which saves a factorisation.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.MultivariateNormal(lucid.zeros(2), 4 * lucid.eye(2)).stddev
        tensor([2., 2.])
    """

    arg_constraints = limits(
        loc=constraints.real_vector,
        covariance_matrix=constraints.positive_definite,
        precision_matrix=constraints.positive_definite,
        scale_tril=constraints.lower_cholesky,
    )
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        matrix = self._chosen_matrix(
            covariance_matrix=covariance_matrix,
            precision_matrix=precision_matrix,
            scale_tril=scale_tril,
        )
        if loc.shape[-1:] != matrix.shape[-1:]:
            raise InvalidArgument(
                f"loc of shape {loc.shape} does not fit a matrix of shape {matrix.shape}"
            )
        batch_shape = broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch_shape, -1)
        setattr(self, self._matrix_name, matrix.expand(*batch_shape, -1, -1))
        super().__init__(batch_shape, loc.shape[-1:], validate_args)
        self._lower = lower_factor(self._matrix_name, matrix)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._lower.square().sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = normal_noise(self._extended_shape(sample_shape), self.loc)
        return self.loc + self._for_each_factor(Tensor.matmul, noise)

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._squared_distance(self._checked(value))
        return -(distance + self.event_shape[0] * math.log(math.tau)) / 2 - log_diagonal(
            self._lower
        )

    def entropy(self) -> Tensor:
        entropy = self.event_shape[0] * (1 + math.log(math.tau)) / 2 + log_diagonal(self._lower)
        return entropy.expand(self.batch_shape)

    def _squared_distance(self, points: Tensor) -> Tensor:
        return self._for_each_factor(solve_lower, points - self.loc).square().sum(-1)

    def _for_each_factor(
        self, action: Callable[[Tensor, Tensor], Tensor], vectors: Tensor
    ) -> Tensor:
        """Apply `action(factor, columns)`, with all the vectors of one factor as its columns.

        Broadcasting the factor instead would copy it for every vector.
        """
        *sizes, width = vectors.shape
        own = (1,) * (len(sizes) - self._lower.ndim + 2) + self._lower.shape[:-2]
        shared = [dim for dim, size in enumerate(own) if size == 1]
        last = list(range(-len(shared), 0))
        moved = vectors.movedim(shared, last)
        batch, count = [n for n in own if n != 1], math.prod([sizes[dim] for dim in shared])
        result = action(
            self._lower.reshape(*batch, width, width), moved.reshape(*batch, width, count)
        )
        return result.reshape(moved.shape).movedim(last, shared)
