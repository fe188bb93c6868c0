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
    """Return the pseudoinverse: `linalg.pinv` with a smaller default tolerance.

    Args:
        input: A matrix of any shape, or a batch of them.
        rcond: Singular values up to this fraction of the largest count as zero.

    Example:
        >>> lucid.tensor([[3.0], [4.0]]).pinverse()
        tensor([[0.1200, 0.1600]])
    """
    return least_squares.pinv(input, rcond)


@op
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """Return the Cholesky factor of each matrix: see `linalg.cholesky`.

    Args:
        input: A positive definite matrix, or a batch of them.
        upper: Return the upper triangular factor, instead of the lower.

    Example:
        >>> lucid.tensor([[4.0, 2.0], [2.0, 10.0]]).cholesky().tolist()
        [[2.0, 0.0], [1.0, 3.0]]
    """
    return systems.cholesky(input, upper=upper)


@op
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """Return the `X` with `A @ X == input`, given the Cholesky factor `input2` of `A`.

    Args:
        input: The right-hand sides, of shape `(..., n, k)`.
        input2: The factor, of shape `(..., n, n)`.
        upper: Whether that is the upper triangular factor.

    Example:
        >>> factor = lucid.linalg.cholesky(lucid.tensor([[4.0, 2.0], [2.0, 10.0]]))
        >>> lucid.cholesky_solve(lucid.tensor([[8.0], [22.0]]), factor).tolist()
        [[1.0], [2.0]]
    """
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
    """Like `linalg.cross`, but `dim` defaults to the first dimension of size 3.

    Args:
        input: The vectors on the left.
        other: The vectors on the right, of the same dtype and rank.
        dim: The dimension that holds each vector. Give it if a batch may have size 3 too.

    Example:
        >>> lucid.cross(lucid.tensor([1, 0, 0]), lucid.tensor([0, 1, 0]))
        tensor([0, 0, 1])
    """
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else -1
    return special_products.cross(input, other, dim=dim)


@op
def qr(input: Tensor, some: bool = True) -> orthogonal.QRResult:
    """Return `linalg.qr` in the mode `"reduced"` if `some`, else `"complete"`.

    Args:
        input: Of shape `(..., m, n)`.
        some: Give `Q` only `min(m, n)` columns, instead of `m`.

    Example:
        >>> Q, R = lucid.qr(lucid.eye(3, 2))
        >>> Q.shape, R.shape
        ((3, 2), (2, 2))
    """
    return orthogonal.qr(input, "reduced" if some else "complete")


@op
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> LegacySVDResult:
    """Like `linalg.svd`, but reduced by default, and returning `V` rather than `Vh`.

    Without `compute_uv`, `U` and `V` are square matrices of zeros.

    Args:
        input: Of shape `(..., m, n)`.
        some: Give `U` and `V` only `min(m, n)` columns, instead of making them square.
        compute_uv: Whether to compute the singular vectors.

    Example:
        >>> U, S, V = lucid.svd(lucid.eye(3, 2))
        >>> U.shape, S, V.shape
        ((3, 2), tensor([1., 1.]), (2, 2))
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

    Args:
        input: A floating or complex tensor. The result is real.
        p: The order of the norm.
        dim: The dimension or dimensions to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.
        dtype: The dtype to cast the input to first.

    Example:
        >>> x = lucid.tensor([3.0, -4.0])
        >>> x.norm(), x.norm(1)
        (tensor(5.), tensor(7.))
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
    """Return the `p`-norm of `input - other`.

    Args:
        input: A floating or complex tensor.
        other: A tensor that broadcasts with it.
        p: The order of the norm, which is taken over all elements.

    Example:
        >>> lucid.dist(lucid.tensor([4.0, 5.0]), lucid.ones(2))
        tensor(5.)
    """
    return norms.vector_norm(input - other, p)
