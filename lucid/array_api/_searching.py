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
    """Return the position of the first largest element along `axis`, or in the flattened tensor.

    Args:
        x: A real tensor.
        axis: The axis to reduce. If None, all of them.
        keepdims: Keep the reduced axes, with size 1.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.argmax(xp.asarray([3, 9, 1]))
        tensor(1)
    """
    return extrema.argmax(x, axis, keepdims)


@op
def argmin(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Like `argmax`, for the smallest element.

    Args:
        x: A real tensor.
        axis: The axis to reduce. If None, all of them.
        keepdims: Keep the reduced axes, with size 1.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.argmin(xp.asarray([3, 9, 1]))
        tensor(2)
    """
    return extrema.argmin(x, axis, keepdims)


@op
def count_nonzero(x: Tensor, /, *, axis: Dims | None = None, keepdims: bool = False) -> Tensor:
    """Count the elements that are not zero.

    Args:
        x: The tensor to look through.
        axis: The axis or axes to reduce. If None, all of them.
        keepdims: Keep the reduced axes, with size 1.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.count_nonzero(xp.asarray([3, 0, 1]))
        tensor(2)
    """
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
    """Return where each element of `x2` would be inserted to keep `x1` in ascending order.

    Args:
        x1: A vector in ascending order.
        x2: The values to place.
        side: Whether a value goes before the elements that equal it, or after them.
        sorter: The positions that sort `x1`, if that is not sorted already.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.searchsorted(xp.asarray([10, 20, 30]), xp.asarray([20, 25]))
        tensor([1, 2])
    """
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

    Args:
        condition: A tensor, which is true where it is not zero. All three broadcast together.
        x1: A tensor or a number.
        x2: A tensor or a number.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.where(xp.arange(3) > 0, xp.arange(3), -1)
        tensor([-1,  1,  2])
    """
    return fill_where.where(cast(condition, dtypes.bool_), *promoted(x1, x2))
