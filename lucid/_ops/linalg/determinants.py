"""Determinants."""

from __future__ import annotations

from typing import NamedTuple

import mlx.core as mx

from lucid._core import Kernel, Tensor, attach
from lucid._core.api.decorators import op
from lucid._core.base.errors import AutogradError
from lucid._core.kernels import factorisations
from lucid._core.kernels.matmul import matrix_product
from lucid._ops.linalg.checks import Grads, check_factorisable, diagonal_of, factorise, or_zeros
from lucid._ops.linalg.systems import inverted

_LARGEST_LOG = 700  # of a normal float64, with a margin


class SlogdetResult(NamedTuple):
    """A determinant as `sign * exp(logabsdet)`."""

    sign: Tensor
    logabsdet: Tensor


@op
def det(A: Tensor) -> Tensor:
    """Return the determinant of each matrix, or NaN for a non-finite one.

    The first and second derivatives hold for singular matrices too.

    Example:
        >>> lucid.linalg.det(lucid.tensor([[2.0, 1.0], [0.0, 3.0]]))
        tensor(6.)
    """
    check_factorisable(A, square=True)

    def backward(grads: Grads, A: Tensor) -> Grads:
        return [_per_matrix(grads[0]) * _det_gradient(A)] if grads[0] is not None else [None]

    return attach(factorise(_det, A, takes_lu=True), [A], backward, [A])[0]


@op
def slogdet(A: Tensor) -> SlogdetResult:
    """Return each determinant's sign and the logarithm of its magnitude, which cannot overflow.

    A singular matrix gives `(0, -inf)`. The sign of a complex determinant is its phase.

    Example:
        >>> sign, logabsdet = lucid.linalg.slogdet(-2 * lucid.eye(3))
        >>> sign, logabsdet
        (tensor(-1.), tensor(2.0794))
    """
    check_factorisable(A, square=True)

    def kernel(lu: Kernel, a: mx.array) -> list[mx.array]:
        sign, magnitudes = _sign_and_pivots(lu, a)
        return [sign, mx.log(magnitudes).sum(-1).astype(a.real.dtype)]

    def backward(grads: Grads, A: Tensor, sign: Tensor) -> Grads:
        grad = or_zeros(grads[1], sign.real)
        if grads[0] is not None and A.dtype.is_complex:
            grad = grad + 1j * (grads[0] * sign.conj()).imag
        return [_per_matrix(grad) * inverted(A).mH]

    results = factorise(kernel, A, takes_lu=True)
    return SlogdetResult(*attach(results, [A], backward, [A, results[0]]))


def _per_matrix(values: Tensor) -> Tensor:
    return values[..., None, None]


def _sign_and_pivots(lu: Kernel, a: mx.array) -> tuple[mx.array, mx.array]:
    """Return the determinant's sign, and float64 factors of its magnitude."""
    order, _, upper = lu(a)
    pivots = factorisations.diagonal(upper)
    magnitudes = mx.abs(pivots)
    swaps = mx.triu(order[..., :, None] > order[..., None, :]).sum((-2, -1))
    sign = factorisations.divide(pivots, mx.where(magnitudes == 0, 1, magnitudes)).prod(-1)
    return mx.where(swaps % 2 == 1, -sign, sign) + 0, factorisations.precise(magnitudes)  # never -0


def _det(lu: Kernel, a: mx.array) -> list[mx.array]:
    sign, magnitudes = _sign_and_pivots(lu, a)
    # The plain product is the more accurate, unless it leaves the normal range on its way.
    logs = mx.log(magnitudes)
    in_range = (mx.abs(mx.cumsum(logs, -1)) < _LARGEST_LOG).all(-1)
    magnitude = mx.where(in_range, magnitudes.prod(-1), mx.exp(logs.sum(-1)))
    return [sign * magnitude.astype(a.real.dtype)]


def _det_gradient(A: Tensor) -> Tensor:
    """Return the conjugate of the cofactors. The SVD gives them without dividing by anything."""

    def kernel(lu: Kernel, a: mx.array) -> list[mx.array]:
        u, s, vh = factorisations.svd(factorisations.precise(a))
        phase = mx.conj(_sign_and_pivots(lu, matrix_product(u, vh))[0])[..., None, None]
        without_one, without_two = _products_of_others(factorisations.precise(s))
        gradient = matrix_product(phase * u * without_one[..., None, :].astype(s.dtype), vh)
        without_two = phase * without_two.astype(s.dtype)
        return [each.astype(a.dtype) for each in (gradient, u, vh, without_two)]

    def backward(grads: Grads, A: Tensor, *constants: Tensor) -> Grads:
        U, Vh, without_two = attach(constants, [A], _no_third_derivative)
        change = (U.mH @ or_zeros(grads[0], A) @ Vh.mH).conj()
        stretch = (without_two @ diagonal_of(change).unsqueeze(-1)).squeeze(-1)
        return [U @ (stretch.diag_embed() - without_two * change.mT) @ Vh]

    gradient, *constants = factorise(kernel, A, takes_lu=True)
    return attach([gradient], [A], backward, [A, *constants])[0]


def _products_of_others(values: mx.array) -> tuple[mx.array, mx.array]:
    """Return the products of all values but one, and of all but two (0 where those coincide)."""
    is_zero = (values == 0).astype(mx.int32)
    logs = mx.log(values + is_zero)
    zeros_left = is_zero.sum(-1, keepdims=True) - is_zero
    logs_left = logs.sum(-1, keepdims=True) - logs
    size = values.shape[-1]
    vanishes = (zeros_left[..., None] > is_zero[..., None, :]) | factorisations.on_diagonal(
        size, size
    )
    return (
        mx.where(zeros_left > 0, 0, mx.exp(logs_left)),
        mx.where(vanishes, 0, mx.exp(logs_left[..., None] - logs[..., None, :])),
    )


def _no_third_derivative(grads: Grads) -> Grads:
    raise AutogradError(
        "det has derivatives up to the second; for an invertible matrix, slogdet has them all"
    )
