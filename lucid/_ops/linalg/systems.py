"""Square systems of equations: solving, inverting, and the Cholesky factor."""

from __future__ import annotations

from functools import partial

import mlx.core as mx

from lucid._core import Kernel, Tensor, attach
from lucid._core.api.arguments import broadcast_shapes
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import check_allocation
from lucid._core.kernels import factorisations
from lucid._core.kernels.matmul import matrix_product
from lucid._ops.linalg.checks import (
    Grads,
    check_factorisable,
    factorise,
    fault_codes,
    identity_like,
    or_zeros,
    require_sound,
)
from lucid._ops.linalg.matmul import check_same_dtype

_SINGULAR = "is singular (pivot {} is zero); linalg.lstsq and linalg.pinv accept such a matrix"
_INDEFINITE = "is not positive definite (its leading minor of order {} is not positive)"


@op
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """Return the `X` with `A @ X == B`, or with `X @ A == B` if not `left`.

    `B` holds vectors if it is 1-d or has the shape `A.shape[:-1]`. A singular or non-finite `A`
    raises `LinAlgError`.

    Args:
        A: Square matrices, of shape `(..., n, n)`.
        B: The right-hand sides, in the same dtype. The batches broadcast.
        left: Whether `A` stands to the left of `X`.

    Example:
        >>> lucid.linalg.solve(lucid.tensor([[2.0, 0.0], [1.0, 1.0]]), lucid.tensor([4.0, 5.0]))
        tensor([2., 3.])
    """
    check_factorisable(A, square=True)
    if holds_vectors(A, B):
        if not left:
            raise InvalidArgument(f"with left=False, B must hold matrices, got shape {B.shape}")
        return solve(A, B.unsqueeze(-1)).squeeze(-1)
    check_system(A, B, left)
    return solved(A, B, checked=True) if left else solved(A.mT, B.mT, checked=True).mT


@op
def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """Like `solve`, reading one triangle of `A`, whose diagonal is ones if `unitriangular`.

    Args:
        A: Square matrices, of shape `(..., n, n)`.
        B: Matrices of shape `(..., n, k)`, or `(..., k, n)` if not `left`.
        upper: Read the upper triangle, instead of the lower.
        left: If false, solve `X @ A == B`.
        unitriangular: Take the diagonal to be ones, without reading it.

    Example:
        >>> A, B = lucid.tensor([[2.0, 0.0], [1.0, 1.0]]), lucid.tensor([[4.0], [5.0]])
        >>> lucid.linalg.solve_triangular(A, B, upper=False).tolist()
        [[2.0], [3.0]]
    """
    check_factorisable(A, square=True)
    check_system(A, B, left)
    if left:
        return substituted(A, B, upper, unitriangular, checked=True)
    return substituted(A.mT, B.mT, not upper, unitriangular, checked=True).mT


@op
def inv(A: Tensor) -> Tensor:
    """Return the inverse of each matrix. A singular or non-finite one raises `LinAlgError`.

    Example:
        >>> lucid.linalg.inv(lucid.tensor([[2.0, 0.0], [1.0, 1.0]])).tolist()
        [[0.5, 0.0], [-0.5, 1.0]]
    """
    check_factorisable(A, square=True)
    return inverted(A, checked=True)


@op
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """Return the lower triangular `L` with `L @ L.mH == A`, or `L.mH` if `upper`.

    Only that triangle of `A` is read. Unless `A` is positive definite, this raises `LinAlgError`.

    Args:
        A: A symmetric or Hermitian matrix, or a batch of them.
        upper: Return the upper triangular factor.

    Example:
        >>> lucid.linalg.cholesky(lucid.tensor([[4.0, 2.0], [2.0, 10.0]])).tolist()
        [[2.0, 0.0], [1.0, 3.0]]
    """
    check_factorisable(A, square=True)

    def kernel(a: mx.array) -> list[mx.array]:
        a = factorisations.hermitian(a, upper)
        lower = factorisations.cholesky(a)
        return [lower, fault_codes(a, ~(factorisations.diagonal(lower).real > 0))]

    lower, codes = factorise(kernel, A)
    require_sound(codes, _INDEFINITE)
    (lower,) = attach([lower], [A], _cholesky_backward, [lower])
    return lower.mH if upper else lower


def holds_vectors(A: Tensor, B: Tensor) -> bool:
    """Tell whether a right-hand side is one vector, or one for each matrix of `A`."""
    return B.ndim == 1 or B.shape == A.shape[:-1]


def check_system(A: Tensor, B: Tensor, left: bool = True) -> None:
    """Raise unless `B` holds right-hand sides for the matrices of `A`."""
    check_same_dtype(A, B)
    side, name = (-2, "rows") if left else (-1, "columns")
    if B.ndim < 2 or B.shape[side] != A.shape[side]:
        raise InvalidArgument(
            f"for matrices of shape {A.shape} the right-hand side must be matrices with "
            f"{A.shape[side]} {name}, got shape {B.shape}"
        )
    batch = broadcast_shapes(A.shape[:-2], B.shape[:-2])
    check_allocation((*batch, *B.shape[-2:]), mx.float64.size, B.device)


# Derivatives call the next three unchecked: they stay lazy, and give NaN for a singular matrix.


def solved(A: Tensor, B: Tensor, checked: bool = False) -> Tensor:
    """Return the `X` with `A @ X == B`."""

    def backward(grads: Grads, A: Tensor, X: Tensor) -> Grads:
        grad_B = solved(A.mH, or_zeros(grads[0], X))
        return _matrix_gradient(A, grad_B, X), grad_B

    X, codes = factorise(_solve_by_lu, A, B, takes_lu=True)
    if checked:
        require_sound(codes, _SINGULAR)
    return attach([X], [A, B], backward, [A, X])[0]


def inverted(A: Tensor, checked: bool = False) -> Tensor:
    """Return the inverse."""
    X, codes = factorise(_solve_by_lu, A, identity_like(A), takes_lu=True)
    if checked:
        require_sound(codes, _SINGULAR)
    return attach([X], [A], lambda grads, X: [-(X.mH @ grads[0] @ X.mH)], [X])[0]


def substituted(
    A: Tensor, B: Tensor, upper: bool, unit: bool = False, checked: bool = False
) -> Tensor:
    """Return the `X` with `T @ X == B`, where `T` is a triangle of `A`."""

    def backward(grads: Grads, A: Tensor, X: Tensor) -> Grads:
        grad_B = substituted(A.mH, or_zeros(grads[0], X), not upper, unit)
        grad_A = _matrix_gradient(A, grad_B, X)
        return grad_A.triu(int(unit)) if upper else grad_A.tril(-int(unit)), grad_B

    X, codes = factorise(partial(_solve_triangle, bool(upper), bool(unit)), A, B)
    if checked:
        require_sound(codes, _SINGULAR)
    return attach([X], [A, B], backward, [A, X])[0]


def _matrix_gradient(A: Tensor, grad_B: Tensor, X: Tensor) -> Tensor:
    """Return `-grad_B @ X.mH`, summed inside the product over the systems that share a matrix."""
    batch = (1,) * (X.ndim - A.ndim) + A.shape[:-2]
    shared = [dim for dim, size in enumerate(batch) if size != X.shape[dim]]
    if not shared:
        return -(grad_B @ X.mH)
    last = list(range(-len(shared), 0))
    left, right = (each.movedim(shared, last).flatten(last[0] - 1) for each in (grad_B, X))
    return -(left @ right.mH).reshape(A.shape)


def _solve_by_lu(lu: Kernel, a: mx.array, b: mx.array) -> list[mx.array]:
    if not a.size or not b.size:
        return [matrix_product(a, b), fault_codes(a)]
    order, lower, upper = lu(a)
    shape = (*mx.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    rows = mx.broadcast_to(order[..., None], shape)
    b = mx.take_along_axis(mx.broadcast_to(b, shape), rows, -2)
    x = factorisations.solve_triangular(
        upper, factorisations.solve_triangular(lower, b, False), True
    )
    return [x, fault_codes(upper, factorisations.diagonal(upper) == 0)]


def _solve_triangle(upper: bool, unit: bool, a: mx.array, b: mx.array) -> list[mx.array]:
    a = factorisations.triangle(a, upper, unit)
    return [
        factorisations.solve_triangular(a, b, upper),
        fault_codes(a, factorisations.diagonal(a) == 0),
    ]


def _cholesky_backward(grads: Grads, L: Tensor) -> Grads:
    inner = (L.mH @ or_zeros(grads[0], L)).tril()
    half = substituted(L.mH, (inner + inner.tril(-1).mH) / 2, upper=True)
    return [substituted(L.mH, half.mH, upper=True).mH]
