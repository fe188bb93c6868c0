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
    """Return the running totals along `axis`, which start from 0 with `include_initial`.

    Args:
        x: The tensor to run through.
        axis: The axis to run along, which only a vector may omit.
        dtype: The dtype of the result. If None, integers widen as in `sum`.
        include_initial: Put 0 first, which makes the axis one longer.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.cumulative_sum(xp.asarray([2, 3, 4]), include_initial=True)
        tensor([0, 2, 5, 9])
    """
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
    """Return the running products along `axis`, which start from 1 with `include_initial`.

    Args:
        x: The tensor to run through.
        axis: The axis to run along, which only a vector may omit.
        dtype: The dtype of the result. If None, integers widen as in `sum`.
        include_initial: Put 1 first, which makes the axis one longer.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.cumulative_prod(xp.asarray([2, 3, 4]), include_initial=True)
        tensor([ 1,  2,  6, 24])
    """
    return _scan(cumulative.cumprod, x, axis, dtype, 1 if include_initial else None)


@op
def max(x: Tensor, /, *, axis: Dims | None = None, keepdims: bool = False) -> Tensor:
    """Return the largest elements, without their positions.

    Args:
        x: The tensor to reduce. A NaN gives NaN.
        axis: The axis or axes to reduce. If None, all of them.
        keepdims: Keep the reduced axes, with size 1.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.max(xp.asarray([[1.0, 5.0], [4.0, 2.0]]), axis=1)
        tensor([5., 4.])
    """
    return reduced(extrema.amax, x, axis, keepdims)


@op
def min(x: Tensor, /, *, axis: Dims | None = None, keepdims: bool = False) -> Tensor:
    """Return the smallest elements, without their positions.

    Args:
        x: The tensor to reduce. A NaN gives NaN.
        axis: The axis or axes to reduce. If None, all of them.
        keepdims: Keep the reduced axes, with size 1.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.min(xp.asarray([[1.0, 5.0], [4.0, 2.0]]), axis=1)
        tensor([1., 2.])
    """
    return reduced(extrema.amin, x, axis, keepdims)


@op
def mean(x: Tensor, /, *, axis: Dims | None = None, keepdims: bool = False) -> Tensor:
    """Return the average of floating elements.

    Args:
        x: The tensor to reduce. A NaN gives NaN.
        axis: The axis or axes to reduce. If None, all of them.
        keepdims: Keep the reduced axes, with size 1.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.mean(xp.asarray([[1.0, 5.0], [4.0, 2.0]]), axis=1)
        tensor([3., 3.])
    """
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
    """Add up elements. Integers widen to int64, or to uint64 if they are unsigned.

    Args:
        x: The tensor to reduce.
        axis: The axis or axes to reduce. If None, all of them.
        dtype: The dtype of the result, to which `x` is cast first.
        keepdims: Keep the reduced axes, with size 1.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.sum(xp.asarray([[1, 2], [3, 4]]), axis=0)
        tensor([4, 6])
    """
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
    """Multiply elements together. Integers widen as they do in `sum`.

    Args:
        x: The tensor to reduce.
        axis: The axis or axes to reduce. If None, all of them.
        dtype: The dtype of the result, to which `x` is cast first.
        keepdims: Keep the reduced axes, with size 1.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.prod(xp.asarray([[1, 2], [3, 4]]), axis=0)
        tensor([3, 8])
    """
    return reduced(sums.prod, x, axis, keepdims, dtype=_total_dtype(x, dtype))


@op
def var(
    x: Tensor, /, *, axis: Dims | None = None, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """Return the variance with the divisor `N - correction`, or NaN unless that is positive.

    Args:
        x: A floating tensor.
        axis: The axis or axes to reduce. If None, all of them.
        correction: What to subtract from the count before dividing by it. `lucid.var` subtracts 1.
        keepdims: Keep the reduced axes, with size 1.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.var(xp.asarray([1.0, 5.0]))
        tensor(4.)
    """
    return _spread(moments.var, x, axis, correction, keepdims)


@op
def std(
    x: Tensor, /, *, axis: Dims | None = None, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """Return the square root of `var`.

    Args:
        x: A floating tensor.
        axis: The axis or axes to reduce. If None, all of them.
        correction: What to subtract from the count before dividing by it. `lucid.std` subtracts 1.
        keepdims: Keep the reduced axes, with size 1.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.std(xp.asarray([1.0, 5.0]))
        tensor(2.)
    """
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
