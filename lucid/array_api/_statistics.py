"""The standard's statistical functions."""

from __future__ import annotations

import math
from collections.abc import Callable

from lucid._core import Tensor
from lucid._core.api.arguments import Dims, as_real
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.dtypes import DTypeLike
from lucid._ops.reductions import cumulative, extrema, moments, sums
from lucid._ops.shapes.join import cat
from lucid.array_api._adapting import only_axis, reduced


@op
def cumulative_sum(
    x: Tensor,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Return the running totals along `axis`, which start from 0 with `include_initial`."""
    return _scan(cumulative.cumsum, x, axis, dtype, 0 if include_initial else None)


@op
def cumulative_prod(
    x: Tensor,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Return the running products along `axis`, which start from 1 with `include_initial`."""
    return _scan(cumulative.cumprod, x, axis, dtype, 1 if include_initial else None)


@op
def max(x: Tensor, /, *, axis: Dims | None = None, keepdims: bool = False) -> Tensor:
    """Return the largest elements, without their positions."""
    return reduced(extrema.amax, x, axis, keepdims)


@op
def min(x: Tensor, /, *, axis: Dims | None = None, keepdims: bool = False) -> Tensor:
    """Return the smallest elements, without their positions."""
    return reduced(extrema.amin, x, axis, keepdims)


@op
def mean(x: Tensor, /, *, axis: Dims | None = None, keepdims: bool = False) -> Tensor:
    """Return the average of floating elements."""
    return reduced(sums.mean, x, axis, keepdims)


@op
def sum(
    x: Tensor,
    /,
    *,
    axis: Dims | None = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Tensor:
    """Add up elements. Integers widen to int64, or to uint64 if they are unsigned."""
    return reduced(sums.sum, x, axis, keepdims, dtype=_total_dtype(x, dtype))


@op
def prod(
    x: Tensor,
    /,
    *,
    axis: Dims | None = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Tensor:
    """Multiply elements together. Integers widen as they do in `sum`."""
    return reduced(sums.prod, x, axis, keepdims, dtype=_total_dtype(x, dtype))


@op
def var(
    x: Tensor, /, *, axis: Dims | None = None, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """Return the variance with the divisor `N - correction`, or NaN unless that is positive."""
    return _spread(moments.var, x, axis, correction, keepdims)


@op
def std(
    x: Tensor, /, *, axis: Dims | None = None, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """Return the square root of `var`."""
    return _spread(moments.std, x, axis, correction, keepdims)


def _total_dtype(x: Tensor, dtype: DTypeLike | None) -> DTypeLike | None:
    return dtypes.uint64 if dtype is None and x.dtype in dtypes.UNSIGNED else dtype


def _scan(
    scan: Callable[..., Tensor],
    x: Tensor,
    axis: int | None,
    dtype: DTypeLike | None,
    initial: int | None,
) -> Tensor:
    axis = only_axis(x, axis)
    result = scan(x if x.shape else x.reshape(1), axis, dtype=_total_dtype(x, dtype))
    if initial is None:
        return result
    shape = list(result.shape)
    shape[axis] = 1
    return cat([result.new_full(shape, initial), result], axis)


def _spread(
    measure: Callable[..., Tensor], x: Tensor, axis: Dims | None, correction: float, keepdims: bool
) -> Tensor:
    correction = as_real(correction, "correction")
    result = reduced(measure, x, axis, keepdims, correction=correction)
    no_freedom = x.numel() <= correction * result.numel()
    return result * math.nan if no_freedom else result  # PyTorch's division by zero gives inf
