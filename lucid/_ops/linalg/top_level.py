"""The linear algebra that PyTorch also offers at the top level and as methods."""

from __future__ import annotations

import math
from typing import NamedTuple

from lucid._core import Tensor
from lucid._core.api.arguments import Dims
from lucid._core.api.decorators import op
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidArgument
from lucid._ops.linalg import (
    determinants,
    least_squares,
    norms,
    orthogonal,
    special_products,
    systems,
)
from lucid._ops.linalg.checks import check_factorisable
from lucid._ops.reductions.axes import plan_reduction


class LegacySVDResult(NamedTuple):
    """The factors of `U @ diag(S) @ V.mH`."""

    U: Tensor
    S: Tensor
    V: Tensor


@op
def det(input: Tensor) -> Tensor:
    """Return the determinant of each matrix: see `linalg.det`."""
    return determinants.det(input)


@op
def slogdet(input: Tensor) -> determinants.SlogdetResult:
    """Return each determinant's sign and log-magnitude: see `linalg.slogdet`."""
    return determinants.slogdet(input)


@op
def logdet(input: Tensor) -> Tensor:
    """Return the logarithm of each determinant, which is NaN for a negative real one."""
    sign, magnitude = determinants.slogdet(input)
    if input.dtype.is_complex:
        return sign.log() + magnitude
    return magnitude.masked_fill(sign < 0, math.nan)


@op
def inverse(input: Tensor) -> Tensor:
    """Return the inverse of each matrix: see `linalg.inv`."""
    return systems.inv(input)


@op
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """Return the pseudoinverse: `linalg.pinv` with a smaller default tolerance."""
    return least_squares.pinv(input, rcond)


@op
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """Return the Cholesky factor of each matrix: see `linalg.cholesky`."""
    return systems.cholesky(input, upper=upper)


@op
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """Return the `X` with `A @ X == input`, given the Cholesky factor `input2` of `A`."""
    check_factorisable(input2, square=True)
    lower = input2.mH if upper else input2
    half = systems.solve_triangular(lower, input, upper=False)
    return systems.substituted(lower.mH, half, upper=True)


@op
def matrix_power(input: Tensor, n: int) -> Tensor:
    """Raise each square matrix to an integer power: see `linalg.matrix_power`."""
    return special_products.matrix_power(input, n)


@op
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """Like `linalg.cross`, but `dim` defaults to the first dimension of size 3."""
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else -1
    return special_products.cross(input, other, dim=dim)


@op
def qr(input: Tensor, some: bool = True) -> orthogonal.QRResult:
    """Return `linalg.qr` in the mode `"reduced"` if `some`, else `"complete"`."""
    return orthogonal.qr(input, "reduced" if some else "complete")


@op
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> LegacySVDResult:
    """Like `linalg.svd`, but reduced by default, and returning `V` rather than `Vh`.

    Without `compute_uv`, `U` and `V` are square matrices of zeros.
    """
    if compute_uv:
        U, S, Vh = orthogonal.svd(input, full_matrices=not some)
        return LegacySVDResult(U, S, Vh.mH)
    S = orthogonal.svdvals(input)
    U, V = (input.new_zeros((*input.shape[:-2], size, size)) for size in input.shape[-2:])
    return LegacySVDResult(U, S, V)


@op
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Return the `p`-norm of the elements in `dim`, or of all: see `linalg.vector_norm`.

    `"fro"` is the 2-norm, and `"nuc"` the nuclear norm of the matrices in two dimensions.
    """
    if p == "nuc":
        dims = plan_reduction(input, dim).axes
        return norms.matrix_norm(input, p, dims, keepdim, dtype=dtype)
    if isinstance(p, str) and p != "fro":
        raise InvalidArgument(f"p must be a number, 'fro' or 'nuc', got {p!r}")
    order = 2 if p is None or isinstance(p, str) else p
    return norms.vector_norm(input, order, dim, keepdim, dtype=dtype)


@op
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """Return the `p`-norm of `input - other`."""
    return norms.vector_norm(input - other, p)
