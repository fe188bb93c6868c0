"""The standard's sorting functions."""

from __future__ import annotations

from lucid._core import Tensor
from lucid._core.api.decorators import op
from lucid._ops.reductions import sorting


@op
def argsort(
    x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Tensor:
    """Return the positions that sort `x` along `axis`."""
    return sorting.argsort(x, axis, descending, stable)


@op
def sort(x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """Return the elements sorted along `axis`, without their positions."""
    return sorting.sort(x, axis, descending, stable=stable).values
