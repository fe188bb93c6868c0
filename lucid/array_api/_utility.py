"""The standard's utility functions."""

from __future__ import annotations

from lucid._core import Tensor, cast
from lucid._core.api.arguments import Dims
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._ops.reductions import cumulative, sums
from lucid.array_api._adapting import reduced


@op
def all(x: Tensor, /, *, axis: Dims | None = None, keepdims: bool = False) -> Tensor:
    """Tell whether every element is non-zero. The result is always bool."""
    return reduced(sums.all, cast(x, dtypes.bool_), axis, keepdims)


@op
def any(x: Tensor, /, *, axis: Dims | None = None, keepdims: bool = False) -> Tensor:
    """Tell whether some element is non-zero. The result is always bool."""
    return reduced(sums.any, cast(x, dtypes.bool_), axis, keepdims)


@op
def diff(
    x: Tensor,
    /,
    n: int = 1,  # by position too, which is how scikit-learn's `roc_curve` passes it
    *,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """Return the differences of neighbours, taken `n` times, after adding the given ends."""
    return cumulative.diff(x, n, axis, prepend, append)
