"""The linear algebra functions that the standard has outside its extension too."""

from __future__ import annotations

from collections.abc import Sequence

from lucid._core import Tensor
from lucid._core.api.arguments import existing_dim
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._ops.linalg import einsum, matmul as matmul_ops
from lucid._ops.reductions import sums
from lucid._ops.shapes import views
from lucid.array_api._adapting import promoted


@op
def matmul(x1: Tensor, x2: Tensor, /) -> Tensor:
    """Return the matrix product. Unlike `@`, it promotes operands of different dtypes."""
    return matmul_ops.matmul(*promoted(x1, x2))


@op
def matrix_transpose(x: Tensor, /) -> Tensor:
    """Return a view with the last two axes swapped."""
    return views.transpose(x, -2, -1)


@op
def tensordot(
    x1: Tensor, x2: Tensor, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> Tensor:
    """Contract the last `axes` axes of `x1` with the first of `x2`, or two given lists of axes.

    Args:
        x1: A tensor. Its other axes come first in the result.
        x2: A tensor. Its other axes follow.
        axes: How many axes to sum over, or those of `x1` and their partners in `x2`.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.tensordot(xp.ones((2, 3)), xp.ones((3, 4)), axes=1).shape
        (2, 4)
    """
    return einsum.tensordot(*promoted(x1, x2), axes)


@op
def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """Return the dot products along `axis`, with `x1` conjugated. The other axes broadcast.

    Args:
        x1: The vectors on the left.
        x2: The vectors on the right, of the same length.
        axis: The axis to sum over.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.vecdot(xp.asarray([[1, 2], [3, 4]]), xp.asarray([1, 10]))
        tensor([21, 43])
    """
    x1, x2 = aligned_vectors(x1, x2, axis)
    return sums.sum(x1.conj() * x2, axis, dtype=x1.dtype)


def aligned_vectors(x1: Tensor, x2: Tensor, axis: int) -> tuple[Tensor, ...]:
    """Promote and broadcast two batches of vectors, which must be equally long along `axis`."""
    ndim = max(x1.ndim, x2.ndim)
    from_the_end = existing_dim(x1 if x1.ndim == ndim else x2, axis) - ndim
    if views.size(x1, from_the_end) != views.size(x2, from_the_end):
        raise InvalidArgument(f"shapes {x1.shape} and {x2.shape} must agree along axis {axis}")
    return views.broadcast_tensors(*promoted(x1, x2))
