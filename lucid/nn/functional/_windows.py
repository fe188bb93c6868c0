"""The windows of a pooling along one axis. Pooling over several axes takes them one at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import mlx.core as mx
import numpy as np
import numpy.typing as npt

from lucid._core import LANEWISE, ArrayKernel, Op, Tensor, apply, constant_table
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import check_allocation
from lucid._ops.reductions.axes import ordered, pick
from lucid._ops.selection.fill_where import where
from lucid._ops.selection.gather import take_slices
from lucid._ops.shapes.join import cat

Integers = npt.NDArray[np.int64]
Arrays = Sequence[mx.array]

_LISTED_POSITIONS, _LISTED_OVERLAP = 2**16, 4


class Listed(NamedTuple):
    """One row per window. Where a row leaves the input, it repeats a position that is inside."""

    axis: int
    positions: Integers
    inside: npt.NDArray[np.bool_]
    counts: Integers  # what each window's sum is divided by for an average

    @property
    def number(self) -> int:
        """How many windows there are."""
        return len(self.positions)

    def sum(self, input: Tensor) -> Tensor:
        """Add up each window."""
        elements = self._lay_out(input)
        if not self.inside.all():
            elements = where(_beside(self.inside, input, self.axis, dtypes.bool_), elements, 0)
        return elements.sum(self.axis + 1)

    def mean(self, input: Tensor) -> Tensor:
        """Average each window."""
        return self.sum(input) / _beside(self.counts, input, self.axis, input.dtype)

    def largest(self, input: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Return the first largest element of each window, and the label in its place."""
        return _largest_laid_out(self._lay_out, self.axis, input, labels)

    def _lay_out(self, input: Tensor) -> Tensor:
        """Replace the axis by two: the windows, and the elements of each."""
        flat = constant_table(self.positions.ravel(), dtypes.int64, input.device)
        return take_slices(input, self.axis, flat).unflatten(self.axis, self.positions.shape)


class Sliding(NamedTuple):
    """Windows of one size at even steps. Only a few are ever laid out, so they may overlap."""

    axis: int
    length: int  # of the input
    number: int  # of windows
    size: int
    stride: int
    padding: int = 0
    dilation: int = 1
    count_padding: bool = False

    @property
    def adjoin(self) -> bool:
        """Whether each window starts where the one before it ends."""
        return (self.stride == self.size or self.number == 1) and self.dilation == 1

    @property
    def are_tiles(self) -> bool:
        """Whether the windows adjoin, and all lie in the input."""
        return self.adjoin and not self.padding and self._end <= self.length

    @property
    def are_few(self) -> bool:
        """Whether a table of the windows is short, and repeats an element only a few times."""
        return self.number * self.size <= min(_LISTED_POSITIONS, _LISTED_OVERLAP * self.length)

    def sum(self, input: Tensor) -> Tensor:
        """Add up each window."""
        if self.adjoin:
            return self._sum_adjoining(input)
        if self.are_few:
            return self.listed().sum(input)
        return self._reduce(mx.add, 0, input)

    def mean(self, input: Tensor) -> Tensor:
        """Average each window."""
        if not self.padding and self._end <= self.length:
            return self.sum(input) / self.size
        return self.sum(input) / _beside(self._counts(), input, self.axis, input.dtype)

    def largest(self, input: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Return the first largest element of each window, and the label in its place."""
        if self.are_tiles:
            return _largest_laid_out(self.tiled, self.axis, input, labels)
        if labels is None and not input.requires_grad:  # so it does not matter which is first
            return self._reduce(mx.maximum, _lowest(ordered(input).dtype._mlx), input), None
        if self.are_few:
            return self.listed().largest(input, labels)

        def kernel(array: mx.array) -> mx.array:
            places = mx.arange(self.length).reshape(-1, *[1] * (array.ndim - self.axis - 1))
            places = mx.expand_dims(places, tuple(range(self.axis)))
            padded = self._padded(array, _lowest(array.dtype)), self._padded(places, -1)
            values, best = self._fold(_first_largest, padded)
            return mx.broadcast_to(best, values.shape).astype(mx.int64)

        finding = Op(LANEWISE, kernel, bounds=(0, self.length - 1), axes=(self.axis,))
        best = apply(finding, ordered(input).detach())
        values = pick(input, self.axis, best).values
        return values, None if labels is None else pick(labels, self.axis, best).values

    def tiled(self, input: Tensor) -> Tensor:
        """For tiles, return a view with two axes for this one: the windows, and their elements."""
        covered = input.narrow(self.axis, 0, self.number * self.size)
        return covered.unflatten(self.axis, (self.number, self.size))

    def listed(self) -> Listed:
        """Return the same windows as a table."""
        positions = _grid(self.starts(), self.size, self.dilation)
        inside = (positions >= 0) & (positions < self.length)
        return _listed(self.axis, positions, inside, self._counts())

    def starts(self) -> Integers:
        """Return where each window starts, which is negative in the padding."""
        check_allocation((self.number,), 32)  # with the arrays that are derived from it
        return np.arange(self.number) * self.stride - self.padding

    @property
    def _end(self) -> int:
        """Where the last window ends, counted from the start of the padding."""
        return (self.number - 1) * self.stride + (self.size - 1) * self.dilation + 1

    def _reduce(self, combine: ArrayKernel, neutral: float, input: Tensor) -> Tensor:
        def kernel(array: mx.array) -> mx.array:
            return self._fold(lambda a, b: [combine(*a, *b)], [self._padded(array, neutral)])[0]

        return apply(Op(LANEWISE, kernel, linear=combine is mx.add, axes=(self.axis,)), input)

    def _sum_adjoining(self, input: Tensor) -> Tensor:
        """Add up views: of the whole windows, and of one at either end that is cut short."""
        stop = min(self._end - self.padding, self.length)
        start = min(-self.padding % self.size, stop)
        whole, rest = divmod(stop - start, self.size)
        runs = (0, 1, start), (start, whole, self.size), (stop - rest, 1, rest)
        sums = [
            input.narrow(self.axis, first, count * size)
            .unflatten(self.axis, (count, size))
            .sum(self.axis + 1)
            for first, count, size in runs
            if count * size
        ]
        return cat(sums, self.axis) if len(sums) > 1 else sums[0]

    def _counts(self) -> Integers:
        starts, margin = self.starts(), self.padding if self.count_padding else 0
        return np.minimum(starts + self.size, self.length + margin) - np.maximum(starts, -margin)

    def _padded(self, array: mx.array, value: float) -> mx.array:
        widths, shape = [(0, 0)] * array.ndim, list(array.shape)
        widths[self.axis] = self.padding, max(self._end - self.padding - self.length, 0)
        shape[self.axis] += sum(widths[self.axis])
        check_allocation(tuple(shape), array.itemsize)
        if not any(widths[self.axis]):
            return array
        return mx.pad(array, widths, constant_values=mx.array(value, array.dtype))

    def _fold(self, combine: Callable[[Arrays, Arrays], Arrays], runs: Arrays) -> Arrays:
        """Combine each window's elements in order, from runs of 1, 2, 4, ... at every position."""

        def cut(start: int, stop: int | None, step: int = 1) -> Arrays:
            return [each[(slice(None),) * self.axis + (slice(start, stop, step),)] for each in runs]

        total: Arrays = []
        for bit in range(self.size.bit_length()):
            if bit:
                shift = 2 ** (bit - 1) * self.dilation
                runs = combine(cut(0, -shift), cut(shift, None))
            if self.size & 2**bit:
                start = self.size % 2**bit * self.dilation
                last = start + (self.number - 1) * self.stride
                part = cut(start, last + 1, self.stride if self.number > 1 else 1)
                total = combine(total, part) if total else part
        return total


Windows = Listed | Sliding


def sliding(
    axis: int,
    length: int,
    size: int,
    stride: int,
    padding: int,
    dilation: int,
    ceil_mode: bool,
    count_padding: bool,
) -> Sliding:
    """Return windows of one size at even steps."""
    if padding > size // 2:
        raise InvalidArgument(f"padding {padding} is more than half of kernel_size {size}")
    room = length + 2 * padding - (size - 1) * dilation - 1
    count = (room + (stride - 1 if ceil_mode else 0)) // stride + 1
    if ceil_mode and (count - 1) * stride >= length + padding:  # it would start in the padding
        count -= 1
    if count < 1 or not length:
        raise InvalidArgument(
            f"a window of {size} with dilation {dilation} does not fit a dimension of size "
            f"{length} with padding {padding}"
        )
    size = min(size, -(-(length + 2 * padding) // dilation))  # `ceil_mode` may overhang by far
    windows = Sliding(axis, length, count, size, stride, padding, dilation, count_padding)
    if dilation > length and (windows.starts() % dilation >= length).any():
        raise InvalidArgument(f"with dilation {dilation}, a window holds nothing but padding")
    return windows


def adaptive(axis: int, length: int, count: int) -> Windows:
    """Return `count` windows that cover the axis as evenly as they can."""
    if not length:
        raise InvalidArgument(f"dimension {axis} is empty, so there is nothing to pool")
    if count and length % count == 0:
        return Sliding(axis, length, count, length // count, length // count)
    check_allocation((count,), 32)
    edges = np.arange(count + 1) * length
    starts, ends = edges[:-1] // max(count, 1), -(-edges[1:] // max(count, 1))
    positions = _grid(starts, int((ends - starts).max(initial=1)), 1)
    return _listed(axis, positions, positions < ends[:, None], ends - starts)


def _grid(starts: Integers, size: int, dilation: int) -> Integers:
    check_allocation((len(starts) * size,), 32)  # with the arrays that are derived from it
    return starts[:, None] + np.arange(size) * dilation


def _listed(
    axis: int, positions: Integers, inside: npt.NDArray[np.bool_], counts: Integers
) -> Listed:
    first = np.take_along_axis(positions, inside.argmax(1)[:, None], 1)
    return Listed(axis, np.where(inside, positions, first), inside, counts)


def _beside(data: npt.NDArray[np.generic], input: Tensor, axis: int, dtype: dtypes.dtype) -> Tensor:
    trailing = (1,) * (input.ndim - axis - 1)
    return constant_table(data.reshape(data.shape + trailing), dtype, input.device)


def _largest_laid_out(
    lay_out: Callable[[Tensor], Tensor], axis: int, input: Tensor, labels: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    values, best = lay_out(input).max(axis + 1)
    return values, None if labels is None else pick(lay_out(labels), axis + 1, best).values


def _lowest(dtype: mx.Dtype) -> float:
    if mx.issubdtype(dtype, mx.floating):
        return -math.inf
    return 0 if dtype == mx.bool_ else mx.iinfo(dtype).min


def _first_largest(earlier: Arrays, later: Arrays) -> Arrays:
    """Choose between pairs of a value and its place. NaN is largest, and padding lies at -1."""
    value, place = earlier
    stays = mx.logical_and(mx.logical_or(value >= later[0], mx.isnan(value)), place >= 0)
    return [mx.where(stays, first, second) for first, second in zip(earlier, later, strict=True)]
