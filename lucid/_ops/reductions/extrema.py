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
    """Return the largest values along any dimensions. Ties share the gradient equally.

    Args:
        input: A real tensor. A NaN gives NaN.
        dim: The dimension or dimensions to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.

    Raises:
        InvalidDimension: If a reduced dimension is empty.

    Example:
        >>> lucid.tensor([[1, 5], [4, 2]]).amax(1)
        tensor([5, 4])
    """
    return _extreme(mx.max, input, dim, keepdim)


@op
def amin(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    """Return the smallest values along any dimensions. Ties share the gradient equally.

    Args:
        input: A real tensor. A NaN gives NaN.
        dim: The dimension or dimensions to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.

    Raises:
        InvalidDimension: If a reduced dimension is empty.

    Example:
        >>> lucid.tensor([[1, 5], [4, 2]]).amin(1)
        tensor([1, 2])
    """
    return _extreme(mx.min, input, dim, keepdim)


@op
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax:
    """Return `amin` and `amax` as the named tuple `(min, max)`.

    Args:
        input: A real tensor. A NaN gives NaN.
        dim: The dimension to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.

    Example:
        >>> low, high = lucid.tensor([3, 9, 1]).aminmax()
        >>> low, high
        (tensor(1), tensor(9))
    """
    return MinAndMax(amin(input, dim, keepdim), amax(input, dim, keepdim))


@op
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the position of the first largest element along `dim`, or in the flattened tensor.

    Args:
        input: A real tensor. A NaN counts as the largest.
        dim: The dimension to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.

    Raises:
        InvalidDimension: If a reduced dimension is empty.

    Example:
        >>> x = lucid.tensor([[1, 5], [4, 0]])
        >>> x.argmax(), x.argmax(1)
        (tensor(1), tensor([1, 0]))
    """
    return reduce_by_rank(input, dim, keepdim, lambda lanes: mx.argmax(lanes, -1), is_extreme=True)


@op
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the position of the first smallest element along `dim`, or in the flattened tensor.

    Args:
        input: A real tensor. A NaN counts as the smallest.
        dim: The dimension to reduce. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.

    Raises:
        InvalidDimension: If a reduced dimension is empty.

    Example:
        >>> x = lucid.tensor([[1, 5], [4, 0]])
        >>> x.argmin(), x.argmin(1)
        (tensor(3), tensor([0, 1]))
    """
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

    Args:
        input: A real tensor. A NaN gives NaN.
        dim: The dimension to reduce, or a second tensor. For several dimensions, use `amax`.
        keepdim: Keep the reduced dimensions, with size 1.
        other: The second tensor, given by keyword.

    Raises:
        InvalidDimension: If a reduced dimension is empty.

    Example:
        >>> x = lucid.tensor([[1, 5], [4, 2]])
        >>> x.max()
        tensor(5)
        >>> values, indices = x.max(1)
        >>> values, indices
        (tensor([5, 4]), tensor([1, 0]))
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

    Args:
        input: A real tensor. A NaN gives NaN.
        dim: The dimension to reduce, or a second tensor. For several dimensions, use `amin`.
        keepdim: Keep the reduced dimensions, with size 1.
        other: The second tensor, given by keyword.

    Raises:
        InvalidDimension: If a reduced dimension is empty.

    Example:
        >>> x = lucid.tensor([[1, 5], [4, 2]])
        >>> x.min()
        tensor(1)
        >>> values, indices = x.min(1)
        >>> values, indices
        (tensor([1, 2]), tensor([0, 1]))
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
