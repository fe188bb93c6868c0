"""Eigenvalues and eigenvectors."""

from __future__ import annotations

from typing import NamedTuple

import mlx.core as mx

from lucid._core import Tensor, attach, needs_grad, require
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.errors import AutogradError, InvalidArgument, InvalidType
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
from lucid._ops.linalg.systems import solved

_PHASE_TOLERANCE = 1e-2


class EigenResult(NamedTuple):
    """Eigenvalues, and a matrix with their unit eigenvectors as its columns."""

    eigenvalues: Tensor
    eigenvectors: Tensor


@op
def eigh(A: Tensor, UPLO: str = "L") -> EigenResult:
    """Decompose symmetric or Hermitian matrices, with the eigenvalues in ascending order.

    Only the lower (`"L"`) or upper (`"U"`) triangle is read. The sign of each vector is arbitrary.
    A non-finite matrix raises `LinAlgError`.

    Args:
        A: A square matrix, or a batch of them.
        UPLO: The triangle to read.

    Returns:
        The named tuple `(eigenvalues, eigenvectors)`. The values are real, and the vectors are the
        columns.

    Example:
        >>> lucid.linalg.eigh(lucid.tensor([[2.0, 0.5], [0.5, 2.0]])).eigenvalues
        tensor([1.5000, 2.5000])
    """
    results = _decompose(A, _is_upper(UPLO), vectors=True)
    return EigenResult(*attach(results, [A], _eigh_backward, results))


@op
def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """Return the eigenvalues of `eigh` alone.

    Args:
        A: A symmetric or Hermitian matrix, or a batch of them.
        UPLO: Read the lower (`"L"`) or the upper (`"U"`) triangle.

    Example:
        >>> lucid.linalg.eigvalsh(lucid.tensor([[2.0, 0.5], [0.5, 2.0]]))
        tensor([1.5000, 2.5000])
    """
    return eigh(A, UPLO)[0] if needs_grad(A) else _decompose(A, _is_upper(UPLO), vectors=False)[0]


@op
def eig(A: Tensor) -> EigenResult:
    """Decompose float32 or complex64 matrices. The results are complex64, in no set order.

    Returns:
        The named tuple `(eigenvalues, eigenvectors)`, with the unit vectors as columns.

    Example:
        >>> values, vectors = lucid.linalg.eig(lucid.tensor([[0.0, -0.5], [0.5, 0.0]]))
        >>> values.imag.sort().values
        tensor([-0.5000,  0.5000])
    """
    results = _decompose(A, None, vectors=True)
    return EigenResult(*attach(results, [A], _eig_backward, results))


@op
def eigvals(A: Tensor) -> Tensor:
    """Return the eigenvalues of `eig` alone."""
    return eig(A)[0] if needs_grad(A) else _decompose(A, None, vectors=False)[0]


def gaps(values: Tensor) -> Tensor:
    """Return the matrix of `values[j] - values[i]`, with ones on its diagonal."""
    return (values.unsqueeze(-2) - values.unsqueeze(-1)).masked_fill(diagonal_mask(values), 1)


def require_phase_invariance(along: Tensor) -> None:
    """Raise if `along`, which is `vectors.mH @ grad`, shows that the loss depends on a phase."""

    def find_fault(array: mx.array) -> list[mx.array]:
        scale = 1 + mx.abs(array).max((-2, -1))[..., None]
        return [(mx.abs(factorisations.diagonal(array).imag) > _PHASE_TOLERANCE * scale).any()]

    if along.dtype.is_complex and 0 not in along.shape:
        require(find_fault, along, error=_phase_error)


def _phase_error() -> AutogradError:
    return AutogradError(
        "complex eigenvectors and singular vectors have an arbitrary phase, and the loss depends "
        "on it; use a function of them that does not, such as abs"
    )


def _is_upper(UPLO: str) -> bool:
    if UPLO not in ("L", "U", "l", "u"):
        raise InvalidArgument(f"UPLO must be 'L' or 'U', got {UPLO!r}")
    return UPLO in "Uu"


def _decompose(A: Tensor, upper: bool | None, vectors: bool) -> list[Tensor]:
    """`upper` names the triangle that describes a Hermitian matrix; None reads a general one."""
    check_factorisable(A, square=True)
    if upper is None and A.dtype is dtypes.float64:
        raise InvalidType(
            "float64 input needs complex128 results, which MLX lacks; cast with .float(), "
            "or use eigh for a symmetric matrix"
        )

    def kernel(a: mx.array) -> list[mx.array]:
        a = a if upper is None else factorisations.hermitian(a, upper)
        return [*factorisations.eigen(a, upper is not None, vectors), fault_codes(a)]

    *results, codes = factorise(kernel, A)
    require_sound(codes)
    return results


def _eigh_backward(grads: Grads, values: Tensor, V: Tensor) -> Grads:
    grad_values = or_zeros(grads[0], values)
    if grads[1] is None:  # defined even where eigenvalues repeat
        return [(V * grad_values.unsqueeze(-2)) @ V.mH]
    along = V.mH @ grads[1]
    require_phase_invariance(along)
    turn = ((along - along.mH) / (2 * gaps(values))).masked_fill(diagonal_mask(values), 0)
    return [V @ (turn + grad_values.diag_embed()) @ V.mH]


def _eig_backward(grads: Grads, values: Tensor, V: Tensor) -> Grads:
    inner = or_zeros(grads[0], values).diag_embed()
    if grads[1] is not None:
        along = V.mH @ grads[1]
        require_phase_invariance(along)
        along = along - V.mH @ (V * diagonal_of(along).real.unsqueeze(-2))  # lengths stay 1
        inner = inner + (along / gaps(values).conj()).masked_fill(diagonal_mask(values), 0)
    return [solved(V.mH, inner @ V.mH)]
