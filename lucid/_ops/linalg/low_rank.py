"""The leading singular values and vectors of a matrix, from a random sketch of it."""

from __future__ import annotations

from lucid._core import Tensor
from lucid._core.api.arguments import as_int, describe
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._ops.linalg.orthogonal import qr, svd
from lucid._ops.random import randn


@op
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Approximate the `q` largest singular values of a matrix, and their vectors.

    This is randomised subspace iteration, which draws from the default generator. It is exact for
    a matrix of rank `q` or less.

    Args:
        A: A matrix, or a batch of them.
        q: How many values to find. A few more than are needed make those more accurate.
        niter: The number of iterations. More help where the values fall off slowly.
        M: A mean to subtract from `A` first.

    Returns:
        `(U, S, V)` with `A` close to `U @ diag_embed(S) @ V.mH`.

    Example:
        >>> lucid.svd_lowrank(lucid.ones(4, 9), q=1)[1].round()
        tensor([6.])
    """
    rank = 6 if q is None else as_int(q, "q")
    rounds = 2 if niter is None else as_int(niter, "niter")
    if A.ndim < 2 or min(rank, rounds) < 0:
        raise InvalidArgument(
            f"expected matrices, and q and niter of at least 0, got {describe(A)}, {q} and {niter}"
        )
    matrix = A if M is None else A - M.expand(A.shape)
    is_wide = A.shape[-2] < A.shape[-1]
    tall = matrix.mH if is_wide else matrix
    basis = qr(tall @ randn(tall.shape[-1], rank, dtype=tall.dtype, device=tall.device))[0]
    for _ in range(rounds):
        basis = qr(tall @ qr(tall.mH @ basis)[0])[0]
    inner, values, right = svd(basis.mH @ tall, full_matrices=False)
    return (right.mH, values, basis @ inner) if is_wide else (basis @ inner, values, right.mH)
