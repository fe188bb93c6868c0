"""The standard's indexing functions."""

from __future__ import annotations

from lucid._core.entry import op
from lucid._core.tensor import Tensor
from lucid._ops.gather import gather, take_along_dim
from lucid.array_api._adapting import only_axis


@op
def take(x: Tensor, indices: Tensor, /, *, axis: int | None = None) -> Tensor:
    """Pick whole slices along `axis`, which only a 1-D tensor may omit."""
    return gather(x, only_axis(x, axis), indices)


@op
def take_along_axis(x: Tensor, indices: Tensor, /, *, axis: int = -1) -> Tensor:
    """Pick one element per index along `axis`. The other axes broadcast."""
    return take_along_dim(x, indices, axis)
