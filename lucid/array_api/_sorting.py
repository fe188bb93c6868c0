"""The standard's sorting functions."""

from __future__ import annotations

from lucid._core import Tensor
from lucid._core.api.decorators import op
from lucid._ops.reductions import sorting


@op
def argsort(
    x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Tensor:
    """Return the positions that sort `x` along `axis`.

    Args:
        x: A real tensor. NaN ranks above every number.
        axis: The axis to sort along.
        descending: Put the largest first.
        stable: Has no effect: equal elements always keep their order.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.argsort(xp.asarray([30, 10, 20]))
        tensor([1, 2, 0])
    """
    return sorting.argsort(x, axis, descending, stable)


@op
def sort(x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """Return the elements sorted along `axis`, without their positions.

    Args:
        x: A real tensor. NaN ranks above every number.
        axis: The axis to sort along.
        descending: Put the largest first.
        stable: Has no effect: equal elements always keep their order.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.sort(xp.asarray([30, 10, 20]))
        tensor([10, 20, 30])
    """
    return sorting.sort(x, axis, descending, stable=stable).values
