"""What the linear algebra shares: argument checks, running a factorisation, reporting a failure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import mlx.core as mx
import numpy as np

from lucid._core import (
    CREATION,
    GENERAL,
    LANEWISE,
    Kernel,
    Op,
    Tensor,
    apply,
    apply_many,
    cast,
    require,
)
from lucid._core.base import dtypes
from lucid._core.base.context import GradMode
from lucid._core.base.errors import InvalidArgument, InvalidType, LinAlgError
from lucid._core.base.situations import UNEXPORTED
from lucid._core.base.streams import on_cpu
from lucid._core.kernels import factorisations
from lucid._core.kernels.batches import Batchwise

Grads = Sequence[Tensor | None]

_NOT_FINITE = -1


def check_matrices(A: Tensor, *, square: bool = False) -> None:
    """Raise unless the last two dimensions hold matrices."""
    if A.ndim < 2 or (square and A.shape[-1] != A.shape[-2]):
        kind = "a square matrix" if square else "a matrix"
        raise InvalidArgument(f"expected {kind} or a batch of them, got shape {A.shape}")


def check_factorisable(A: Tensor, *, square: bool = False) -> None:
    """Like `check_matrices`, for the dtypes that LAPACK has."""
    check_matrices(A, square=square)
    if A.dtype not in (dtypes.float32, dtypes.float64, dtypes.complex64):
        raise InvalidType(
            f"expected float32, float64 or complex64, got {A.dtype}; cast with .float()"
        )


def factorise(kernel: Kernel, *tensors: Tensor, takes_lu: bool = False) -> tuple[Tensor, ...]:
    """Run a kernel on the CPU stream, whatever the device. The caller attaches the derivative.

    The kernel takes batches of matrices, which broadcast. With `takes_lu`, it first gets the LU
    factorisation to use: MLX cannot export its own.
    """

    def routed(*arguments: Any) -> Any:
        with on_cpu():
            return kernel(*arguments)

    shape = tensors[0].shape
    op = Op(GENERAL, Batchwise(routed))
    if all(each.shape[:-2] in ((), shape[:-2]) for each in tensors):
        op.kind, op.axes = LANEWISE, (len(shape) - 2, len(shape) - 1)
    if takes_lu:
        op.kernel = Batchwise(routed, factorisations.portable_lu)
        op.routes = {UNEXPORTED: Batchwise(routed, factorisations.lu)}
    with GradMode(False):
        return apply_many(op, *tensors)


def fault_codes(matrices: mx.array, bad_pivots: mx.array | None = None) -> mx.array:
    """In a kernel, give each matrix 0 if it is sound, else a code for `require_sound`."""
    codes = mx.zeros(matrices.shape[:-2], mx.int32)
    if bad_pivots is not None and bad_pivots.size:
        codes = mx.where(bad_pivots.any(-1), mx.argmax(bad_pivots, -1).astype(mx.int32) + 1, 0)
    return mx.where(factorisations.is_finite(matrices), codes, _NOT_FINITE)


def require_sound(codes: Tensor, fault: str = "") -> None:
    """Raise for the first matrix with a fault. `fault` is formatted with the pivot's number."""
    batch = codes.shape

    def find_fault(array: mx.array) -> list[mx.array]:
        flat = array.reshape(-1)
        first = mx.argmax(flat != 0)
        return [(flat != 0).any(), first, mx.take(flat, first)]

    def error(position: int, code: int) -> LinAlgError:
        index = [int(each) for each in np.unravel_index(position, batch)]
        subject = f"matrix {index} of the batch" if batch else "the matrix"
        problem = "has an infinite or NaN element" if code == _NOT_FINITE else fault.format(code)
        return LinAlgError(f"{subject} {problem}")

    if 0 not in batch:
        require(find_fault, codes, error=error)


def or_zeros(grad: Tensor | None, result: Tensor) -> Tensor:
    """Return a result's gradient, which is zero if it was not used."""
    return result.new_zeros(result.shape) if grad is None else grad


def diagonal_mask(like: Tensor) -> Tensor:
    """Return a bool identity matrix, as wide as the last dimension of a tensor."""
    size = like.shape[-1]
    return apply(Op(CREATION, lambda: factorisations.on_diagonal(size, size)), device=like.device)


def identity_like(A: Tensor) -> Tensor:
    """Return one identity matrix for a batch of square ones."""
    return cast(diagonal_mask(A), A.dtype)


def diagonal_of(A: Tensor) -> Tensor:
    """Return each matrix's diagonal."""
    return A.diagonal(0, -2, -1)
