"""Medians and quantiles."""

from __future__ import annotations

import math
from functools import partial
from typing import Literal, get_args, overload

import mlx.core as mx

from lucid._core import GENERAL, REDUCTION, ArrayKernel, Op, Tensor, apply, cast, constant, require
from lucid._core.api.arguments import as_real, resolve_dim
from lucid._core.api.decorators import op
from lucid._core.api.promotion import widened
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument, InvalidType, LucidError
from lucid._ops.basics.creation import new_full
from lucid._ops.reductions.axes import (
    ValuesAndIndices,
    fractional,
    ordered,
    pick,
    plan_reduction,
    reduce_by_rank,
    to_lanes,
)
from lucid._ops.reductions.extrema import share_among_ties
from lucid._ops.reductions.sorting import position_of_rank, sort, sorting_order
from lucid._ops.shapes.views import reshape

Interpolation = Literal["linear", "lower", "higher", "midpoint", "nearest"]

_ROUNDINGS = {"lower": mx.floor, "higher": mx.ceil, "nearest": mx.round}


@overload
def median(input: Tensor) -> Tensor: ...
@overload
def median(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@op
def median(
    input: Tensor, dim: int | None = None, keepdim: bool = False
) -> Tensor | ValuesAndIndices:
    """Return the middle element, or `(values, indices)` of the middle ones along `dim`.

    Of two middle elements this is the lower; `quantile` averages them. A NaN gives NaN.

    Args:
        input: A real tensor.
        dim: The dimension to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.

    Example:
        >>> lucid.tensor([4, 1, 3, 2]).median()
        tensor(2)
    """
    return _median(_middle_or_nan, input, dim, keepdim)


@overload
def nanmedian(input: Tensor) -> Tensor: ...
@overload
def nanmedian(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@op
def nanmedian(
    input: Tensor, dim: int | None = None, keepdim: bool = False
) -> Tensor | ValuesAndIndices:
    """Like `median`, but leave NaN out.

    Args:
        input: A real tensor.
        dim: The dimension to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.

    Example:
        >>> lucid.tensor([3.0, lucid.nan, 1.0, 2.0]).nanmedian()
        tensor(2.)
    """
    return _median(_middle_number, input, dim, keepdim)


@op
def quantile(
    input: Tensor,
    q: float | Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: Interpolation = "linear",
) -> Tensor:
    """Return the values that lie a fraction `q` of the way through the sorted elements.

    A 1-D `q` adds a first dimension to the result. `interpolation` decides what a position
    between two elements gives. A NaN gives NaN.

    Args:
        input: A floating tensor.
        q: A fraction from 0 to 1, or a vector of them.
        dim: The dimension to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.
        interpolation: Between two elements, take the point on the line between them, the lower, the
            higher, their midpoint or the nearer one.

    Example:
        >>> lucid.tensor([1.0, 2.0, 3.0, 4.0]).quantile(lucid.tensor([0.25, 0.5]))
        tensor([1.7500, 2.5000])
    """
    return _quantile(input, q, dim, keepdim, interpolation, skip_nan=False)


@op
def nanquantile(
    input: Tensor,
    q: float | Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: Interpolation = "linear",
) -> Tensor:
    """Like `quantile`, but leave NaN out.

    Args:
        input: A floating tensor.
        q: A fraction from 0 to 1, or a vector of them.
        dim: The dimension to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.
        interpolation: Between two elements, take the point on the line between them, the lower, the
            higher, their midpoint or the nearer one.

    Example:
        >>> lucid.tensor([1.0, 2.0, lucid.nan, 4.0]).nanquantile(lucid.tensor([0.25, 0.5]))
        tensor([1.5000, 2.0000])
    """
    return _quantile(input, q, dim, keepdim, interpolation, skip_nan=True)


def _median(
    find: ArrayKernel, input: Tensor, dim: int | None, keepdim: bool
) -> Tensor | ValuesAndIndices:
    if dim is not None:
        return pick(input, dim, reduce_by_rank(input, dim, keepdim, find))
    plan = plan_reduction(ordered(input), None, keepdim)
    if not plan.length and input.dtype.is_floating_point:
        return new_full(input, plan.shape, math.nan)
    return apply(
        Op(
            REDUCTION,
            lambda array, position: mx.take(array, position),
            vjp=lambda grad, result, array, _: (share_among_ties(plan, grad, result, array), None),
            axes=plan.axes,
        ),
        input,
        reduce_by_rank(input, None, keepdim, find),
    )


def _middle_or_nan(lanes: mx.array) -> mx.array:
    missing = mx.isnan(lanes)
    middle = position_of_rank(lanes, (lanes.shape[-1] - 1) // 2)
    return mx.where(missing.any(-1), mx.argmax(missing, -1), middle)


def _middle_number(lanes: mx.array) -> mx.array:
    return mx.take_along_axis(sorting_order(lanes), _last_number(lanes) // 2, -1)


def _last_number(lanes: mx.array) -> mx.array:
    """Return the rank of each lane's largest element that is not NaN, or 0 if there is none."""
    return mx.maximum(lanes.shape[-1] - 1 - mx.isnan(lanes).sum(-1, keepdims=True), 0)


def _quantile(
    input: Tensor,
    q: float | Tensor,
    dim: int | None,
    keepdim: bool,
    interpolation: Interpolation,
    skip_nan: bool,
) -> Tensor:
    if interpolation not in get_args(Interpolation):
        raise InvalidArgument(
            f"interpolation must be one of {get_args(Interpolation)}, got {interpolation!r}"
        )
    dtype = fractional(input.dtype, or_complex=False)
    axis = None if dim is None else resolve_dim(dim, input.ndim)
    plan, fractions = plan_reduction(input, axis, keepdim), _checked_fractions(q, dtype)
    if 0 in input.shape:
        raise InvalidArgument(f"expected at least one element, got shape {input.shape}")
    if not dtypes.holds(widened(dtype), 0, plan.length - 1):
        raise InvalidArgument(
            f"float32 cannot tell {plan.length} ranks apart; use float64 on 'cpu', or kthvalue"
        )
    shape = (*fractions.shape, *plan.shape)
    ascending = sort(reshape(input, -1) if axis is None else input, axis or 0).values

    def kernel(array: mx.array, wanted: mx.array) -> mx.array:
        if 0 in shape:
            return mx.zeros(shape, array.dtype)
        read = partial(_read_quantiles, interpolation, skip_nan)
        found = mx.moveaxis(read(to_lanes(array, axis or 0), wanted.flatten()), -1, 0)
        found = found.reshape(wanted.shape + found.shape[1:])
        return mx.expand_dims(found, [wanted.ndim + x for x in plan.axes]) if keepdim else found

    # Several fractions put a dimension of their own in front of the result.
    reading = Op(GENERAL, kernel, axes=None if fractions.shape or axis is None else plan.axes)
    return cast(apply(reading, cast(ascending, widened(dtype)), fractions), dtype)


def _checked_fractions(q: float | Tensor, dtype: dtypes.dtype) -> Tensor:
    if not isinstance(q, Tensor):
        if not 0 <= (fraction := as_real(q, "q")) <= 1:
            raise _fraction_error(fraction)
        return constant(fraction, widened(dtype))
    if q.dtype is not dtype:
        raise InvalidType(f"q must have the input's dtype {dtype}, got {q.dtype}")
    if q.ndim > 1:
        raise InvalidArgument(f"q must be a number or a 0-d or 1-D tensor, got shape {q.shape}")
    if 0 not in q.shape:
        require(_find_bad_fraction, q, error=_fraction_error)
    return cast(q, widened(dtype))


def _find_bad_fraction(fractions: mx.array) -> tuple[mx.array, mx.array]:
    bad = ~((fractions >= 0) & (fractions <= 1))
    return bad.any(), mx.take(fractions, mx.argmax(bad))


def _fraction_error(found: float) -> LucidError:
    return InvalidArgument(f"q must be from 0 to 1, got {found}")


def _read_quantiles(
    interpolation: Interpolation, skip_nan: bool, lanes: mx.array, fractions: mx.array
) -> mx.array:
    """Return one value per fraction from each sorted lane, which has any NaN at its end."""
    last = lanes.shape[-1] - 1
    if skip_nan:
        ranks = fractions * _last_number(lanes)
    else:
        ranks = mx.where(mx.isnan(lanes[..., -1:]), last, fractions * last)

    def at(whole_ranks: mx.array) -> mx.array:
        positions = mx.stop_gradient(whole_ranks).astype(mx.int32)
        return mx.take_along_axis(lanes, mx.clip(positions, 0, last), -1)

    if interpolation in _ROUNDINGS:
        return at(_ROUNDINGS[interpolation](ranks))
    below, above = at(mx.floor(ranks)), at(mx.ceil(ranks))
    weight = ranks - mx.floor(ranks) if interpolation == "linear" else mx.full_like(ranks, 0.5)
    # A lane that gives NaN must not pass it on to the gradient of a fraction that all lanes share.
    gap = mx.where(mx.isnan(above), 0, above - below)
    return mx.where(weight < 0.5, below + weight * gap, above - (1 - weight) * gap)
