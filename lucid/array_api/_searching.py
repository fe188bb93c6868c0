"""The standard's searching functions."""

from __future__ import annotations

from typing import Literal, overload

from lucid._core import Tensor, cast
from lucid._core.api.arguments import Dims, existing_dim
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._ops.pointwise.elementwise import Operand
from lucid._ops.reductions import extrema, searching, sums
from lucid._ops.selection import fill_where
from lucid.array_api._adapting import promoted, reduced


@op
def argmax(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Return the position of the first largest element along `axis`, or in the flattened tensor."""
    return extrema.argmax(x, axis, keepdims)


@op
def argmin(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Like `argmax`, for the smallest element."""
    return extrema.argmin(x, axis, keepdims)


@op
def count_nonzero(x: Tensor, /, *, axis: Dims | None = None, keepdims: bool = False) -> Tensor:
    """Count the elements that are not zero."""
    return reduced(sums.sum, cast(x, dtypes.bool_), axis, keepdims)


@op
def nonzero(x: Tensor, /) -> tuple[Tensor, ...]:
    """Evaluate `x` and return the positions of its non-zero elements, one tensor per axis."""
    existing_dim(x, 0)  # the standard refuses a 0-d tensor
    return searching.nonzero(x, as_tuple=True)


@op
def searchsorted(
    x1: Tensor,
    x2: Operand,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: Tensor | None = None,
) -> Tensor:
    """Return where each element of `x2` would be inserted to keep `x1` in ascending order."""
    return searching.searchsorted(*promoted(x1, x2), side=side, sorter=sorter)


@overload
def where(condition: Tensor, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, x1: Operand, x2: Operand, /) -> Tensor: ...
@op
def where(
    condition: Tensor, x1: Operand | None = None, x2: Operand | None = None, /
) -> Tensor | tuple[Tensor, ...]:
    """Take elements from `x1` where `condition` is true, and from `x2` elsewhere.

    With only a condition it is `nonzero`, a form outside the standard that scikit-learn uses.
    """
    return fill_where.where(cast(condition, dtypes.bool_), *promoted(x1, x2))
