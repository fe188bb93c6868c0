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
    """Tell whether every element is non-zero. The result is always bool.

    Args:
        x: The tensor to test.
        axis: The axis or axes to reduce. If None, all of them.
        keepdims: Keep the reduced axes, with size 1.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.all(xp.asarray([1, 0]))
        tensor(False)
    """
    return reduced(sums.all, cast(x, dtypes.bool_), axis, keepdims)


@op
def any(x: Tensor, /, *, axis: Dims | None = None, keepdims: bool = False) -> Tensor:
    """Tell whether some element is non-zero. The result is always bool.

    Args:
        x: The tensor to test.
        axis: The axis or axes to reduce. If None, all of them.
        keepdims: Keep the reduced axes, with size 1.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.any(xp.asarray([1, 0]))
        tensor(True)
    """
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
    """Return the differences of neighbours, taken `n` times, after adding the given ends.

    Args:
        x: A tensor with at least one axis.
        n: How many times to take differences. Each time, the axis gets one shorter.
        axis: The axis to take them along.
        prepend: What to put before `x`. Its shape may differ only along `axis`.
        append: What to put after `x`, likewise.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.diff(xp.asarray([1, 4, 9]))
        tensor([3, 5])
    """
    return cumulative.diff(x, n, axis, prepend, append)
