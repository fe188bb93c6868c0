"""What follows from dropping a matrix's negligible singular values: rank, pseudoinverse, fits."""

from __future__ import annotations

from typing import NamedTuple

from lucid._core import Tensor, attach, cast
from lucid._core.api.arguments import as_real
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.context import GradMode
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.linalg.checks import Grads, check_factorisable, or_zeros
from lucid._ops.linalg.eigen import eigh, eigvalsh
from lucid._ops.linalg.orthogonal import svd, svdvals
from lucid._ops.linalg.systems import check_system, holds_vectors

Tolerance = float | Tensor | None

_DRIVERS = ("gels", "gelsy", "gelsd", "gelss")


class LstsqResult(NamedTuple):
    """A least-squares fit. The fields that the driver does not give are empty."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


@op
def matrix_rank(
    A: Tensor,
    tol: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
) -> Tensor:
    """Count the singular values above both `atol` and `rtol` times the largest.

    Args:
        A: A matrix, or a batch of them.
        tol: Another name for `atol`.
        hermitian: Take `A` to be symmetric or Hermitian, and read only its lower triangle.
        atol: Singular values up to this count as zero.
        rtol: So do those up to this fraction of the largest. Without a positive `atol`, it defaults
            to the dtype's epsilon times the longer side.

    Example:
        >>> lucid.linalg.matrix_rank(lucid.tensor([[1.0, 2.0], [2.0, 4.0]]))
        tensor(1)
    """
    atol = _either(tol, atol, "tol and atol")
    with GradMode(False):
        values = eigvalsh(A).abs() if hermitian else svdvals(A)
        return _significant(A, values, atol, rtol).sum(-1)


@op
def pinv(
    A: Tensor,
    rcond: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
) -> Tensor:
    """Return the Moore-Penrose pseudoinverse.

    Args:
        A: A matrix of any shape, or a batch of them.
        rcond: Another name for `rtol`.
        hermitian: Take `A` to be symmetric or Hermitian, and read only its lower triangle.
        atol: Singular values up to this count as zero.
        rtol: So do those up to this fraction of the largest. Without a positive `atol`, it defaults
            to the dtype's epsilon times the longer side.

    Example:
        >>> lucid.linalg.pinv(lucid.tensor([[3.0], [4.0]]))
        tensor([[0.1200, 0.1600]])
    """
    return _pseudoinverse(A, hermitian, atol, _either(rcond, rtol, "rcond and rtol"))[0]


@op
def lstsq(
    A: Tensor, B: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> LstsqResult:
    """Return the smallest `X` that minimises the norm of `A @ X - B`. `rcond` is as in `pinv`.

    The driver only selects the other fields. All but `"gels"` give the rank, and `"gelsd"` and
    `"gelss"` the singular values. All but the default, `"gelsy"`, give the sums of squared
    residuals, provided that every matrix is tall and of full rank.

    Args:
        A: Of shape `(..., m, n)`.
        B: Of shape `(..., m, k)`, or vectors of shape `(..., m)`.
        rcond: Singular values up to this fraction of the largest count as zero.
        driver: `"gelsy"`, `"gels"`, `"gelsd"` or `"gelss"`.

    Returns:
        The named tuple `(solution, residuals, rank, singular_values)`.

    Example:
        >>> A = lucid.tensor([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]])
        >>> lucid.linalg.lstsq(A, lucid.tensor([0.5, 3.0, 5.5])).solution
        tensor([0.5000, 2.5000])
    """
    check_factorisable(A)
    driver = "gelsy" if driver is None else driver
    if driver not in _DRIVERS:
        raise InvalidArgument(f"driver must be one of {', '.join(_DRIVERS)}, got {driver!r}")
    vectors = holds_vectors(A, B)
    B = B.unsqueeze(-1) if vectors else B
    check_system(A, B)
    if rcond is not None and as_real(rcond, "rcond") < 0:  # LAPACK's way to ask for the precision
        rcond = _epsilon(A) / 2
    inverse, values, rank = _pseudoinverse(A, False, None, 0 if driver == "gels" else rcond)
    X = inverse @ B
    rows, columns = A.shape[-2:]
    residuals = values.new_zeros(0)
    if driver != "gelsy" and rows > columns and (rank == columns).all():
        residuals = (A @ X - B).abs().square().sum(-2)
    return LstsqResult(
        X.squeeze(-1) if vectors else X,
        residuals,
        rank.new_zeros(0) if driver == "gels" else rank,
        values if driver in ("gelsd", "gelss") else values.new_zeros(0),
    )


def _pseudoinverse(
    A: Tensor, hermitian: bool, atol: Tolerance, rtol: Tolerance
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the pseudoinverse, the singular values (or eigenvalues) and the rank."""
    with GradMode(False):
        if hermitian:
            values, U = eigh(A)
            Vh = U.mH
        else:
            U, values, Vh = svd(A, full_matrices=False)
        kept = _significant(A, values.abs(), atol, rtol)
        inverse = (Vh.mH * values.reciprocal().masked_fill(~kept, 0).unsqueeze(-2)) @ U.mH
    return attach([inverse], [A], _pinv_backward, [A, inverse])[0], values, kept.sum(-1)


def _significant(A: Tensor, values: Tensor, atol: Tolerance, rtol: Tolerance) -> Tensor:
    floor = _per_matrix(0 if atol is None else atol, values, "atol")
    if rtol is None:
        rtol = cast(floor.squeeze(-1) <= 0, values.dtype) * (_epsilon(A) * max(A.shape[-2:]))
    largest = values.amax(-1, keepdim=True) if values.shape[-1] else values
    return values > floor.maximum(_per_matrix(rtol, values, "rtol") * largest)


def _per_matrix(tolerance: float | Tensor, values: Tensor, name: str) -> Tensor:
    if not isinstance(tolerance, Tensor):
        return values.new_full((1,), as_real(tolerance, name))
    if tolerance.dtype.is_complex:
        raise InvalidType(f"{name} must be real, got {tolerance.dtype}")
    return tolerance.to(values.device, values.dtype).unsqueeze(-1)


def _epsilon(A: Tensor) -> float:
    return 2.0 ** (1 - dtypes.SIGNIFICAND_BITS[A.dtype])


def _either(old: Tolerance, new: Tolerance, names: str) -> Tolerance:
    if old is not None and new is not None:
        raise InvalidArgument(f"{names} mean the same; give only one")
    return new if old is None else old


def _pinv_backward(grads: Grads, A: Tensor, X: Tensor) -> Grads:
    """The derivative at constant rank, bracketed so that no product is long on both sides."""
    grad = or_zeros(grads[0], X)
    if A.shape[-2] < A.shape[-1]:
        return [each if each is None else each.mH for each in _pinv_backward([grad.mH], A.mH, X.mH)]
    spread, mixed = grad.mH @ (X @ X.mH), X @ grad.mH
    outside_range = spread - A @ (X @ spread)
    outside_rows = X.mH @ (mixed - mixed @ (X @ A))
    return [outside_range + outside_rows - X.mH @ mixed.mH]
