"""The standard's indexing functions."""

from __future__ import annotations

from lucid._core import Tensor, checked_index
from lucid._core.api.arguments import existing_dim
from lucid._core.api.decorators import op
from lucid._ops.selection.gather import index_tensor, take_along_dim, take_slices
from lucid.array_api._adapting import only_axis


@op
def take(x: Tensor, indices: Tensor, /, *, axis: int | None = None) -> Tensor:
    """Pick whole slices along `axis`, which only a 1-D tensor may omit.

    Args:
        x: The tensor to pick from.
        indices: Integer positions. Negative ones count from the end, and one out of range raises.
        axis: The axis to pick along.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.take(xp.asarray([4, 5, 6]), xp.asarray([-1, 0]))
        tensor([6, 4])
    """
    dim = existing_dim(x, only_axis(x, axis))
    return take_slices(x, dim, checked_index(index_tensor(indices), x.shape[dim], dim, x.device))


@op
def take_along_axis(x: Tensor, indices: Tensor, /, *, axis: int = -1) -> Tensor:
    """Pick one element per index along `axis`. The other axes broadcast.

    Args:
        x: The tensor to pick from.
        indices: Integer positions, of the rank of `x`. Negative ones count from the end.
        axis: The axis to pick along.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.take_along_axis(xp.asarray([[1, 2], [3, 4]]), xp.asarray([[1], [0]])).tolist()
        [[2], [3]]
    """
    return take_along_dim(x, indices, axis)
