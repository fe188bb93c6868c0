"""Picking a little from a large view without building it, as reading an `unfold` would."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import mlx.core as mx

from lucid._core import (
    GENERAL,
    Op,
    Tensor,
    apply,
    attach,
    every_call,
    layout_of,
    needs_grad,
    rearrange,
    sources_of,
)
from lucid._core.base.layout import contiguous
from lucid._core.base.limits import Shape
from lucid._core.kernels import strided
from lucid._core.kernels.fusing import widen

# From the indices to a position on each dimension of the input. These broadcast to the result.
Coordinates = Callable[..., Sequence[mx.array]]

_LARGE_VIEW = 2**14  # elements
_SMALL_SHARE = 4  # each element that is picked this way costs a few int64 positions


def is_sparse(input: Tensor, result: Shape) -> bool:
    """Tell whether a result is a small part of a large view that is not one run of its base."""
    size = math.prod(input.shape)
    if size <= _LARGE_VIEW or not 0 < math.prod(result) * _SMALL_SHARE <= size:
        return False
    return layout_of(input).strides != contiguous(input.shape).strides


@every_call
def pick_sparse(
    input: Tensor, *indices: Tensor, op: Op, coordinates: Coordinates, shape: Shape
) -> Tensor:
    """Apply a selection that `is_sparse`. Unless the view is just a slice, pick from its base."""
    found = sources_of(input)
    if found is None:
        return apply(op, input, *indices)
    layout, (base, *shift) = found
    if not shift and strided.is_slice(base.shape, layout):
        return apply(op, input, *indices)
    count, sizes = len(indices), input.shape

    def located(*arrays: mx.array) -> list[mx.array]:
        pairs = zip(coordinates(*arrays), sizes, strict=True)
        return [mx.stop_gradient(each.astype(mx.int64) % size) for each, size in pairs]

    def kernel(array: mx.array, *others: mx.array) -> mx.array:
        picked = strided.elements_at(layout, located(*others[:count]), array, *others[count:])
        return mx.broadcast_to(picked, shape)

    def spread(grad: mx.array, *arrays: mx.array) -> mx.array:
        wide = widen(grad)  # repeated indices add up
        return mx.zeros(sizes, wide.dtype).at[tuple(located(*arrays))].add(wide).astype(grad.dtype)

    def backward(grads: Sequence[Tensor], *indices: Tensor) -> list[Tensor]:
        return [apply(Op(GENERAL, spread, linear=True), grads[0], *indices)]

    result = rearrange(kernel, base, by=[*indices, *shift])
    return attach([result], [input], backward, indices)[0] if needs_grad(input) else result


def slices_at(shape: Shape, dims: Sequence[int], position: int) -> Coordinates:
    """Return the coordinates of whole slices: one index for each of `dims`, put at `position`."""
    return partial(_slices_at, shape, dims, position)


def along(size: int, axis: int, rank: int) -> mx.array:
    """Return the coordinates of a dimension that is kept whole, as this axis of the result."""
    return mx.arange(size).reshape(size, *(1,) * (rank - 1 - axis))


def _slices_at(
    shape: Shape, dims: Sequence[int], position: int, *indices: mx.array
) -> list[mx.array]:
    rest = [dim for dim in range(len(shape)) if dim not in dims]
    index_rank, after = max(index.ndim for index in indices), len(rest) - position
    found = {
        dim: index.reshape(index.shape + (1,) * after)
        for dim, index in zip(dims, indices, strict=True)
    }
    for place, dim in enumerate(rest):
        axis = place if place < position else place + index_rank
        found[dim] = along(shape[dim], axis, len(rest) + index_rank)
    return [found[dim] for dim in range(len(shape))]
