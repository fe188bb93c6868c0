"""The geometry of a view: which elements of its base it shows, as in NumPy and PyTorch.

Strides and offsets are logical. They count elements of the base in row-major order, whatever
MLX does in memory.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lucid._core.base.limits import Shape


class Layout(NamedTuple):
    """Element `i` of a view is element `offset + dot(i, strides)` of its flattened base."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int

    def narrow(self, dim: int, start: int, length: int, step: int = 1) -> Layout:
        """Keep `length` positions of one dimension."""
        shape, strides, offset = self
        offset += start * strides[dim]
        if step != 1:
            strides = (*strides[:dim], strides[dim] * step, *strides[dim + 1 :])
        return Layout((*shape[:dim], length, *shape[dim + 1 :]), strides, offset)

    def pieces(self, dim: int, starts: Iterable[int], lengths: Sequence[int]) -> list[Layout]:
        """Do `narrow` for each start and length, with little work per piece."""
        shape, strides, offset = self
        shapes = {length: (*shape[:dim], length, *shape[dim + 1 :]) for length in set(lengths)}
        step, new = strides[dim], tuple.__new__
        return [
            new(Layout, (shapes[length], strides, offset + start * step))
            for start, length in zip(starts, lengths, strict=False)
        ]

    def select(self, dim: int, position: int) -> Layout:
        """Keep one position of a dimension, and drop the dimension."""
        shape, strides, offset = self
        return Layout(
            shape[:dim] + shape[dim + 1 :],
            strides[:dim] + strides[dim + 1 :],
            offset + position * strides[dim],
        )

    def unsqueeze(self, dim: int) -> Layout:
        """Insert a dimension of size 1."""
        shape, strides, offset = self
        stride = shape[dim] * strides[dim] if dim < len(shape) else 1
        return Layout(
            (*shape[:dim], 1, *shape[dim:]), (*strides[:dim], stride, *strides[dim:]), offset
        )

    def permute(self, dims: Sequence[int]) -> Layout:
        """Keep these dimensions, in this order. One that is left out must have size 1."""
        shape, strides, offset = self
        return Layout(tuple([shape[d] for d in dims]), tuple([strides[d] for d in dims]), offset)

    def expand(self, shape: Shape) -> Layout:
        """Broadcast to `shape`."""
        added = len(shape) - len(self.shape)
        kept = zip(self.shape, self.strides, shape[added:], strict=True)
        strides = [stride if old == new else 0 for old, stride, new in kept]
        return Layout(shape, (0,) * added + tuple(strides), self.offset)

    def reshape(self, shape: Shape) -> Layout | None:
        """Show the same elements in another shape, or return None if no strides can."""
        if 0 in shape:
            return Layout(shape, contiguous(shape).strides, self.offset)
        runs = merge_runs(list(zip(self.shape, self.strides, strict=True)))
        strides, left, stride = [], 1, 1
        for size in reversed(shape):
            if left == 1 and size != 1:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return Layout(shape, tuple(reversed(strides)), self.offset)

    def is_contiguous(self) -> bool:
        """Tell whether the elements are consecutive and in row-major order."""
        runs = merge_runs(list(zip(self.shape, self.strides, strict=True)))
        return 0 in self.shape or runs in ([], [(math.prod(self.shape), 1)])

    def overlaps(self) -> bool:
        """Tell whether two elements of the view are the same element of the base."""
        if 0 in self.shape:
            return False
        return _overlaps(self.shape, self.strides)

    def intersects(self, other: Layout) -> bool:
        """Tell whether two layouts of one base have an element in common."""
        origin = np.zeros(1, np.uint8)  # only its address is used
        first, second = (
            as_strided(as_strided(origin, (2,), (each.offset,))[1:], each.shape, each.strides)
            for each in (self, other)
        )
        return bool(np.shares_memory(first, second))


@lru_cache(maxsize=256)
def _overlaps(shape: Shape, strides: tuple[int, ...]) -> bool:
    pairs = zip(shape, strides, strict=True)
    dims = sorted((abs(stride), size) for size, stride in pairs if size > 1)
    span = 0
    for stride, size in dims:
        if stride <= span:
            return stride == 0 or _repeats_a_position(dims)
        span += stride * (size - 1)
    return False


def _repeats_a_position(dims: list[tuple[int, int]]) -> bool:
    positions = np.zeros(1, np.int64)
    for stride, size in dims:
        positions = np.add.outer(np.arange(size) * stride, positions).ravel()
        if np.unique(positions).size < positions.size:
            return True
    return False


@lru_cache(maxsize=1024)
def contiguous(shape: Shape) -> Layout:
    """Return the layout of a tensor that is not a view."""
    strides, stride = [], 1
    for size in reversed(shape):
        strides.append(stride)
        stride *= size or 1
    return Layout(shape, tuple(reversed(strides)), 0)


def merge_runs(dims: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Join neighbouring (size, stride) pairs that step evenly, and drop those of size 1."""
    runs: list[tuple[int, int]] = []
    for size, stride in dims:
        if size == 1:
            continue
        if runs and runs[-1][1] == size * stride:
            size *= runs.pop()[0]
        runs.append((size, stride))
    return runs
