"""The standard's indexing functions."""

from __future__ import annotations

from lucid._core import Tensor, checked_index
from lucid._core.api.arguments import existing_dim
from lucid._core.api.decorators import op
from lucid._ops.selection.gather import index_tensor, take_along_dim, take_slices
from lucid.array_api._adapting import only_axis


@op
def take(x: Tensor, indices: Tensor, /, *, axis: int | None = None) -> Tensor:
    """Pick whole slices along `axis`, which only a 1-D tensor may omit."""
    dim = existing_dim(x, only_axis(x, axis))
    return take_slices(x, dim, checked_index(index_tensor(indices), x.shape[dim], dim, x.device))


@op
def take_along_axis(x: Tensor, indices: Tensor, /, *, axis: int = -1) -> Tensor:
    """Pick one element per index along `axis`. The other axes broadcast."""
    return take_along_dim(x, indices, axis)
