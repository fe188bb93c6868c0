"""The QR and singular value decompositions."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from lucid._core import Tensor, attach, needs_grad
from lucid._core.api.decorators import op
from lucid._core.base.errors import AutogradError, InvalidArgument
from lucid._core.kernels import factorisations
from lucid._ops.linalg.checks import (
    Grads,
    check_factorisable,
    diagonal_mask,
    diagonal_of,
    factorise,
    fault_codes,
    or_zeros,
    require_sound,
)
from lucid._ops.linalg.eigen import gaps, require_phase_invariance
from lucid._ops.linalg.systems import substituted
from lucid._ops.shapes.join import cat


class QRResult(NamedTuple):
    """The factors of `Q @ R`."""

    Q: Tensor
    R: Tensor


class SVDResult(NamedTuple):
    """The factors of `U @ diag(S) @ Vh`."""

    U: Tensor
    S: Tensor
    Vh: Tensor


@op
def qr(A: Tensor, mode: str = "reduced") -> QRResult:
    """Factor each matrix into `Q`, with orthonormal columns, and an upper triangular `R`.

    `Q` is square in the mode `"complete"` and empty in the mode `"r"`. A non-finite matrix gives
    NaN. The gradient needs the leading columns of `A` to be independent.

    Args:
        A: Of shape `(..., m, n)`.
        mode: `"reduced"`, `"complete"` or `"r"`.

    Returns:
        The named tuple `(Q, R)`, of shapes `(..., m, k)` and `(..., k, n)`. `k` is `min(m, n)`, or
        `m` in the mode `"complete"`.

    Example:
        >>> A = lucid.tensor([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
        >>> Q, R = lucid.linalg.qr(A)
        >>> Q.shape, R.shape, lucid.allclose(Q @ R, A)
        ((3, 2), (2, 2), True)
    """
    check_factorisable(A)
    if mode not in ("reduced", "complete", "r"):
        raise InvalidArgument(f"mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    factors = factorise(partial(factorisations.qr, complete=mode == "complete"), A)
    Q, R = attach(factors, [A], _qr_backward, factors)
    return QRResult(A.new_zeros(0) if mode == "r" else Q, R)


@op
def svd(A: Tensor, full_matrices: bool = True, *, driver: None = None) -> SVDResult:
    """Return the singular value decomposition, with `S` in descending order.

    `U` and `Vh` are square if `full_matrices`; the vectors that this adds pass no gradient. The
    sign of each pair of vectors is arbitrary. A non-finite matrix raises `LinAlgError`.

    Args:
        A: Of shape `(..., m, n)`.
        full_matrices: If false, `U` has only `min(m, n)` columns, and `Vh` as many rows.
        driver: Must be None.

    Returns:
        The named tuple `(U, S, Vh)`.

    Example:
        >>> A = lucid.tensor([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
        >>> U, S, Vh = lucid.linalg.svd(A, full_matrices=False)
        >>> lucid.allclose(U @ S.diag() @ Vh, A)
        True
    """
    _check_svd(A, driver)
    *factors, codes = factorise(
        lambda a: [*factorisations.svd(a, full_matrices), fault_codes(a)], A
    )
    require_sound(codes)
    return SVDResult(*attach(factors, [A], _svd_backward, factors))


@op
def svdvals(A: Tensor, *, driver: None = None) -> Tensor:
    """Return the singular values of each matrix, in descending order.

    Args:
        A: Of shape `(..., m, n)`. Each matrix has `min(m, n)` values.
        driver: Must be None.

    Example:
        >>> lucid.linalg.svdvals(lucid.tensor([[2.0, 0.0], [0.0, -3.0]]))
        tensor([3., 2.])
    """
    _check_svd(A, driver)
    if needs_grad(A):
        return svd(A, full_matrices=False).S
    values, codes = factorise(lambda a: [factorisations.singular_values(a), fault_codes(a)], A)
    require_sound(codes)
    return values


def _check_svd(A: Tensor, driver: object) -> None:
    check_factorisable(A)
    if driver is not None:
        raise InvalidArgument(f"driver chooses among CUDA routines; leave it None, got {driver!r}")


def _qr_backward(grads: Grads, Q: Tensor, R: Tensor) -> Grads:
    rows, columns = R.shape[-2:]
    if rows > columns:
        raise AutogradError(
            "the complete QR decomposition of a tall matrix is not unique, so it has no "
            "gradient; use mode='reduced'"
        )
    grad_Q, grad_R = or_zeros(grads[0], Q), or_zeros(grads[1], R)
    # The leading square of R decides Q. Any further columns are just Q.mH @ A.
    mixed = grad_R @ R.mH - Q.mH @ grad_Q
    rest = Q @ grad_R[..., rows:]
    above = mixed.triu(1)
    inner = above + above.mH + diagonal_of(mixed).real.diag_embed()
    pulled = Q @ (inner - grad_R[..., rows:] @ R[..., rows:].mH) + grad_Q
    return [cat([substituted(R[..., :rows], pulled.mH, upper=True).mH, rest], -1)]


def _svd_backward(grads: Grads, U: Tensor, S: Tensor, Vh: Tensor) -> Grads:
    rank = S.shape[-1]
    grad_U, grad_Vh = or_zeros(grads[0], U)[..., :rank], or_zeros(grads[2], Vh)[..., :rank, :]
    U, Vh, grad_S = U[..., :rank], Vh[..., :rank, :], or_zeros(grads[1], S)
    if grads[0] is None and grads[2] is None:  # defined even where singular values repeat
        return [(U * grad_S.unsqueeze(-2)) @ Vh]
    along_U, along_V = U.mH @ grad_U, Vh @ grad_Vh.mH
    turn_U, turn_V = along_U - along_U.mH, along_V - along_V.mH
    across, down = S.unsqueeze(-2), S.unsqueeze(-1)
    sums = (across + down).masked_fill(diagonal_mask(S), 1)
    # Dividing in two steps avoids the squares of S, which leave the dtype's range early.
    inner = (turn_U * (across / sums) + turn_V * (down / sums)) / gaps(S)
    inner = inner.masked_fill(diagonal_mask(S), 0) + grad_S.diag_embed()
    if U.dtype.is_complex:
        require_phase_invariance(along_U + along_V)
        inner = inner + (diagonal_of(turn_U) / (2 * S)).diag_embed()
    grad = U @ inner @ Vh
    if U.shape[-2] > rank and grads[0] is not None:
        grad = grad + ((grad_U - U @ along_U) / across) @ Vh
    if Vh.shape[-1] > rank and grads[2] is not None:
        grad = grad + U @ ((grad_Vh - along_V.mH @ Vh) / down)
    return [grad]
