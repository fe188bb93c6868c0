"""The rules for operands and axes in which the standard departs from PyTorch throughout."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lucid._core import Tensor, cast
from lucid._core.api.arguments import Dims, as_ints
from lucid._core.api.promotion import promote_types
from lucid._core.base.errors import InvalidArgument
from lucid._ops.shapes.views import unsqueeze


def promoted(x1: Any, x2: Any) -> tuple[Any, Any]:
    """Bring two tensors to one dtype. Unlike in PyTorch, a 0-d one counts as much as any other.

    Python numbers are left to the op, which treats them as the standard does.
    """
    if isinstance(x1, Tensor) and isinstance(x2, Tensor) and x1.dtype is not x2.dtype:
        dtype = promote_types(x1.dtype, x2.dtype)
        return cast(x1, dtype), cast(x2, dtype)
    return x1, x2


def reduced(
    reduction: Callable[..., Tensor], x: Tensor, axis: Dims | None, keepdims: bool, **options: Any
) -> Tensor:
    """Call a reduction. An empty `axis` reduces nothing, where PyTorch's reduces everything."""
    if axis is not None and not as_ints(axis, "axis"):
        return reduction(unsqueeze(x, -1), dim=-1, **options)
    return reduction(x, dim=axis, keepdim=keepdims, **options)


def only_axis(x: Tensor, axis: int | None) -> int:
    """Read an `axis` that may be left out only where there is no choice."""
    if axis is None and x.ndim > 1:
        raise InvalidArgument(f"a tensor of shape {x.shape} needs an axis; only a 1-D one does not")
    return 0 if axis is None else axis
