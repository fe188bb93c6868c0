"""The Wishart distribution."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from lucid import linalg
from lucid._ops.basics.creation import arange
from lucid._ops.selection.fill_where import where
from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._sampling import log_gamma_draws, normal_noise
from lucid.distributions._shared import Covariances, limits, log_diagonal, lower_factor
from lucid.distributions.utils import broadcast_all

__all__ = ["Wishart"]


class Wishart(Covariances):
    """The distribution of the sum of `df` outer products of centred normal vectors.

    Args:
        df: The degrees of freedom, above the size of the matrix less one.
        covariance_matrix: A positive definite matrix. Give exactly one of these three.
        precision_matrix: The inverse of that matrix.
        scale_tril: Its lower Cholesky factor, which saves a factorisation.
        validate_args: Whether to check parameters and values. See `Distribution`.

    Example:
        >>> lucid.distributions.Wishart(3.0, lucid.eye(2)).mean.tolist()
        [[3.0, 0.0], [0.0, 3.0]]
    """

    support = constraints.positive_definite
    has_rsample = True

    def __init__(
        self,
        df: Tensor | float,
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
        self.df = broadcast_all(df, matrix[..., 0, 0])[0].to(matrix.dtype)
        setattr(self, self._matrix_name, matrix.expand(*self.df.shape, -1, -1))
        super().__init__(self.df.shape, matrix.shape[-2:], validate_args)
        self._lower = lower_factor(self._matrix_name, matrix)

    @property
    def arg_constraints(self) -> Mapping[str, constraints.Constraint]:
        return limits(
            df=constraints.greater_than(self.event_shape[0] - 1),
            covariance_matrix=constraints.positive_definite,
            precision_matrix=constraints.positive_definite,
            scale_tril=constraints.lower_cholesky,
        )

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = self.df - self.event_shape[0] - 1
        return where(excess > 0, excess, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        matrix = self.covariance_matrix
        diagonal = matrix.diagonal(0, -2, -1)
        products = diagonal[..., None] * diagonal[..., None, :]
        return self.df[..., None, None] * (matrix.square() + products)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)  # this is Bartlett's decomposition
        lengths = ((log_gamma_draws(self._halves().expand(shape[:-1])) + math.log(2)) / 2).exp()
        triangle = normal_noise(shape, self.df).tril(-1) + lengths.to(self.df.dtype).diag_embed()
        factor = self._lower @ triangle
        return factor @ factor.mT

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_density(value, 2 * log_diagonal(linalg.cholesky(self._checked(value))))

    def entropy(self) -> Tensor:
        return -self._mean_log_prob(self)

    def _mean_log_prob(self, source: Wishart) -> Tensor:
        """Return the mean of `log_prob` over the draws of a distribution."""
        log_det = (source._halves().digamma() + math.log(2)).sum(-1) + 2 * log_diagonal(
            source._lower
        )
        return self._log_density(source.mean, log_det)

    def _log_density(self, matrix: Tensor, log_det: Tensor) -> Tensor:
        trace = (self.precision_matrix * matrix).sum((-2, -1))
        return ((self.df - self.event_shape[0] - 1) * log_det - trace) / 2 - self._log_volume()

    def _halves(self) -> Tensor:
        return (self.df[..., None] - arange(self.event_shape[0], device=self.df.device)) / 2

    def _log_volume(self) -> Tensor:
        size = self.event_shape[0]
        log_gamma = self._halves().lgamma().sum(-1) + size * (size - 1) / 4 * math.log(math.pi)
        return self.df * (size * math.log(2) / 2 + log_diagonal(self._lower)) + log_gamma
