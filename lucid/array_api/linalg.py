"""The standard's linear algebra extension."""

from __future__ import annotations

from typing import Literal

from lucid._core import Tensor
from lucid._core.api.arguments import Dims
from lucid._core.api.decorators import op
from lucid._core.base.dtypes import DTypeLike
from lucid._ops.linalg import (
    determinants,
    eigen,
    least_squares,
    matmul as matrix_products,
    norms,
    orthogonal,
    special_products,
    systems,
)
from lucid.array_api import _statistics
from lucid.array_api._adapting import promoted, reduced
from lucid.array_api._linear_algebra import (
    aligned_vectors,
    matmul,
    matrix_transpose,
    tensordot,
    vecdot,
)

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


@op
def cholesky(x: Tensor, /, *, upper: bool = False) -> Tensor:
    """Return the triangular factor of each positive definite matrix.

    Args:
        x: A matrix, or a batch of them.
        upper: Return the upper triangular factor, instead of the lower.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.linalg.cholesky(xp.asarray([[4.0, 2.0], [2.0, 10.0]])).tolist()
        [[2.0, 0.0], [1.0, 3.0]]
    """
    return systems.cholesky(x, upper=upper)


@op
def cross(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """Return the cross products of the 3-vectors along `axis`. The other axes broadcast.

    Args:
        x1: The vectors on the left.
        x2: The vectors on the right.
        axis: The axis of size 3.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.linalg.cross(xp.asarray([1, 0, 0]), xp.asarray([0, 1, 0]))
        tensor([0, 0, 1])
    """
    return special_products.cross(*aligned_vectors(x1, x2, axis), dim=axis)


@op
def det(x: Tensor, /) -> Tensor:
    """Return the determinant of each matrix."""
    return determinants.det(x)


@op
def diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    """Return a view of the diagonal that lies `offset` above the main one in each matrix.

    Args:
        x: A matrix, or a batch of them.
        offset: Which diagonal. A negative one is below the main one.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.linalg.diagonal(xp.asarray([[1, 2], [3, 4]]))
        tensor([1, 4])
    """
    return special_products.diagonal(x, offset=offset)


@op
def eig(x: Tensor, /) -> eigen.EigenResult:
    """Return the complex eigenvalues and eigenvectors of each matrix."""
    return eigen.eig(x)


@op
def eigh(x: Tensor, /) -> eigen.EigenResult:
    """Return the ascending eigenvalues and the eigenvectors of each Hermitian matrix."""
    return eigen.eigh(x)


@op
def eigvals(x: Tensor, /) -> Tensor:
    """Return the eigenvalues that `eig` gives."""
    return eigen.eigvals(x)


@op
def eigvalsh(x: Tensor, /) -> Tensor:
    """Return the eigenvalues that `eigh` gives."""
    return eigen.eigvalsh(x)


@op
def inv(x: Tensor, /) -> Tensor:
    """Return the inverse of each matrix. A singular one raises."""
    return systems.inv(x)


@op
def matrix_norm(
    x: Tensor, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro"
) -> Tensor:
    """Return a norm of each matrix.

    Args:
        x: A matrix, or a batch of them.
        keepdims: Keep the last two axes, with size 1.
        ord: `"fro"`, `"nuc"`, or plus or minus 1, 2 or `inf`, as in `lucid.linalg.matrix_norm`.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.linalg.matrix_norm(xp.ones((2, 2)))
        tensor(2.)
    """
    return norms.matrix_norm(x, ord, keepdim=keepdims)


@op
def matrix_power(x: Tensor, n: int, /) -> Tensor:
    """Raise each matrix to an integer power."""
    return special_products.matrix_power(x, n)


@op
def matrix_rank(x: Tensor, /, *, rtol: float | Tensor | None = None) -> Tensor:
    """Count the singular values of each matrix that exceed `rtol` times its largest.

    Args:
        x: A matrix, or a batch of them.
        rtol: Singular values up to this fraction of the largest count as zero. If None, the dtype's
            epsilon times the longer side.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.linalg.matrix_rank(xp.ones((2, 2)))
        tensor(1)
    """
    return least_squares.matrix_rank(x, rtol=rtol)


@op
def outer(x1: Tensor, x2: Tensor, /) -> Tensor:
    """Return the outer product of two vectors."""
    return matrix_products.outer(x1, x2)


@op
def pinv(x: Tensor, /, *, rtol: float | Tensor | None = None) -> Tensor:
    """Return pseudo-inverses, leaving out the singular values that `matrix_rank` does.

    Args:
        x: A matrix, or a batch of them.
        rtol: Singular values up to this fraction of the largest count as zero. If None, the dtype's
            epsilon times the longer side.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.linalg.pinv(xp.asarray([[3.0], [4.0]]))
        tensor([[0.1200, 0.1600]])
    """
    return least_squares.pinv(x, rtol=rtol)


@op
def qr(x: Tensor, /, *, mode: Literal["reduced", "complete"] = "reduced") -> orthogonal.QRResult:
    """Factorise each matrix into orthonormal columns `Q` and an upper triangle `R`.

    Args:
        x: Of shape `(..., m, n)`.
        mode: `"reduced"` gives `Q` only `min(m, n)` columns, and `"complete"` gives it `m`.

    Example:
        >>> import lucid.array_api as xp
        >>> [factor.shape for factor in xp.linalg.qr(xp.eye(3, 2))]
        [(3, 2), (2, 2)]
    """
    return orthogonal.qr(x, mode)


@op
def slogdet(x: Tensor, /) -> determinants.SlogdetResult:
    """Return the sign of each determinant and the logarithm of its magnitude."""
    return determinants.slogdet(x)


@op
def solve(x1: Tensor, x2: Tensor, /) -> Tensor:
    """Solve `x1 @ result = x2`. Only a 1-D `x2` is a vector; any other holds matrices."""
    if 1 < x2.ndim < x1.ndim:  # PyTorch could take it for a batch of vectors
        x2 = x2.reshape((1,) * (x1.ndim - x2.ndim) + x2.shape)
    return systems.solve(*promoted(x1, x2))


@op
def svd(x: Tensor, /, *, full_matrices: bool = True) -> orthogonal.SVDResult:
    """Factorise each matrix into `U`, descending singular values `S`, and `Vh`.

    Args:
        x: Of shape `(..., m, n)`.
        full_matrices: If false, `U` has only `min(m, n)` columns, and `Vh` as many rows.

    Example:
        >>> import lucid.array_api as xp
        >>> [factor.shape for factor in xp.linalg.svd(xp.eye(3, 2))]
        [(3, 3), (2,), (2, 2)]
    """
    return orthogonal.svd(x, full_matrices)


@op
def svdvals(x: Tensor, /) -> Tensor:
    """Return the singular values that `svd` gives."""
    return orthogonal.svdvals(x)


@op
def trace(x: Tensor, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """Return the `sum` of a diagonal of each matrix.

    Args:
        x: A matrix, or a batch of them.
        offset: Which diagonal: 0 is the main one, and a positive one is above it.
        dtype: The dtype of the result. If None, integers widen as in `sum`.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.linalg.trace(xp.asarray([[1, 2], [3, 4]]))
        tensor(5)
    """
    return _statistics.sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)


@op
def vector_norm(
    x: Tensor, /, *, axis: Dims | None = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """Return the norm of the elements along the given axes, by default along all.

    Args:
        x: A floating or complex tensor.
        axis: The axis or axes to reduce. If None, all of them.
        keepdims: Keep the reduced axes, with size 1.
        ord: The order of the norm, as in `lucid.linalg.vector_norm`.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.linalg.vector_norm(xp.asarray([3.0, -4.0]))
        tensor(5.)
    """
    return reduced(norms.vector_norm, x, axis, keepdims, ord=ord)
