"""The largest and smallest elements, and where they are. NaN beats every number."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple, overload

import mlx.core as mx

from lucid._core import REDUCTION, ArrayKernel, Fold, Op, Tensor, apply, merging_by, same_bounds
from lucid._core.api.arguments import Dims
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._core.kernels.summation import accurate_sum
from lucid._ops.reductions.axes import (
    Reduction,
    ValuesAndIndices,
    ordered,
    pick,
    plan_reduction,
    reduce_by_rank,
    same_value,
)


class MinAndMax(NamedTuple):
    """The two ends of a range of values."""

    min: Tensor
    max: Tensor


@op
def amax(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    """Return the largest values along any dimensions. Ties share the gradient equally."""
    return _extreme(mx.max, input, dim, keepdim)


@op
def amin(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    """Return the smallest values along any dimensions. Ties share the gradient equally."""
    return _extreme(mx.min, input, dim, keepdim)


@op
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax:
    """Return `amin` and `amax` as the named tuple `(min, max)`."""
    return MinAndMax(amin(input, dim, keepdim), amax(input, dim, keepdim))


@op
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the position of the first largest element along `dim`, or in the flattened tensor."""
    return reduce_by_rank(input, dim, keepdim, lambda lanes: mx.argmax(lanes, -1), is_extreme=True)


@op
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the position of the first smallest element along `dim`, or in the flattened tensor."""
    return reduce_by_rank(input, dim, keepdim, lambda lanes: mx.argmin(lanes, -1), is_extreme=True)


@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@overload
def max(input: Tensor, dim: Tensor | None = None, *, other: Tensor | None = None) -> Tensor: ...
@op
def max(
    input: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Tensor | ValuesAndIndices:
    """Return the largest element, or `(values, indices)` of the first largest along `dim`.

    Given a second tensor instead, this is `maximum`.
    """
    if (second := _second_tensor(dim, keepdim, other)) is not None:
        return input.maximum(second)
    if isinstance(dim, Tensor | None):
        return amax(input, None, keepdim)
    return pick(input, dim, argmax(input, dim, keepdim))


@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@overload
def min(input: Tensor, dim: Tensor | None = None, *, other: Tensor | None = None) -> Tensor: ...
@op
def min(
    input: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Tensor | ValuesAndIndices:
    """Return the smallest element, or `(values, indices)` of the first smallest along `dim`.

    Given a second tensor instead, this is `minimum`.
    """
    if (second := _second_tensor(dim, keepdim, other)) is not None:
        return input.minimum(second)
    if isinstance(dim, Tensor | None):
        return amin(input, None, keepdim)
    return pick(input, dim, argmin(input, dim, keepdim))


def share_among_ties(
    plan: Reduction, grad: mx.array, result: mx.array, array: mx.array
) -> mx.array:
    """Split the gradient of a chosen value equally among the elements that have that value."""
    tied = same_value(array, plan.restored(result))
    count = accurate_sum(tied.astype(mx.float32), plan.axes, keepdims=True)
    return mx.where(tied, plan.restored(grad) / count, 0)


def _extreme(reduce: ArrayKernel, input: Tensor, dim: Dims | None, keepdim: bool) -> Tensor:
    plan = plan_reduction(ordered(input), dim, keepdim)
    plan.require_elements()
    return apply(
        Op(
            REDUCTION,
            lambda array: reduce(array, plan.axes, plan.keepdim),
            vjp=partial(share_among_ties, plan),
            bounds=same_bounds,
            axes=plan.axes,
            across=Fold(merging_by(lambda *both: reduce(mx.stack([*both]), 0))),
        ),
        input,
    )


def _second_tensor(dim: int | Tensor | None, keepdim: bool, other: Tensor | None) -> Tensor | None:
    if isinstance(dim, Tensor) and other is None:
        dim, other = None, dim
    if other is not None and (dim is not None or keepdim):
        raise InvalidArgument("expected either a second tensor or dim and keepdim, got both")
    return other
