"""Reductions along dimensions."""

from __future__ import annotations

import math

import mlx.core as mx

from lucid._core import dtypes
from lucid._core.args import Dims, resolve_dims
from lucid._core.casting import cast
from lucid._core.dispatch import apply
from lucid._core.dtypes import DTypeLike, as_dtype
from lucid._core.entry import op
from lucid._core.errors import InvalidType
from lucid._core.promotion import widened
from lucid._core.summation import accurate_sum
from lucid._core.tensor import Tensor


def reduced_axes(input: Tensor, dim: Dims | None) -> tuple[int, ...]:
    """Return the axes to reduce, in order. No `dim`, or an empty one, means all of them."""
    axes = () if dim is None else resolve_dims(dim, input.ndim)
    return tuple(sorted(axes)) if axes and input.shape else tuple(range(input.ndim))


@op
def sum(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Add up elements. Bool and integer input is summed as int64."""
    axes, shape = reduced_axes(input, dim), input.shape
    natural = input.dtype if input.dtype._differentiable else dtypes.int64
    result_dtype = as_dtype(dtype, natural)
    kept = tuple([1 if axis in axes else size for axis, size in enumerate(shape)])
    total = apply(
        lambda array: accurate_sum(array, axes, keepdim),
        cast(input, result_dtype),
        vjp=lambda grad: mx.broadcast_to(grad.reshape(kept), shape),
        linear=True,
    )
    return cast(total, result_dtype)


@op
def mean(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Return the average of floating elements."""
    result_dtype = as_dtype(dtype, input.dtype)
    if not result_dtype._differentiable:
        raise InvalidType(f"expected a floating dtype, got {result_dtype}; cast with .float()")
    count = math.prod([input.shape[axis] for axis in reduced_axes(input, dim)])
    return cast(sum(input, dim, keepdim, dtype=widened(result_dtype)) / count, result_dtype)
