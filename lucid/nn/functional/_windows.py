"""The windows of a pooling along one axis. Pooling over several axes takes them one at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from lucid._core import Tensor, constant_table
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import check_allocation
from lucid._ops.selection.fill_where import where
from lucid._ops.selection.gather import take_slices

Integers = npt.NDArray[np.int64]


class Windows(NamedTuple):
    """One row per window. Where a row leaves the input, it repeats a position that is inside."""

    axis: int
    positions: Integers
    inside: npt.NDArray[np.bool_]
    counts: Integers  # what each window's sum is divided by for an average

    def spans(self, input: Tensor) -> bool:
        """Tell whether there is one window, which is just the whole axis."""
        return self.positions.shape == (1, input.shape[self.axis]) and bool(self.inside.all())

    def lay_out(self, input: Tensor) -> Tensor:
        """Replace the axis by two: the windows, and the elements of each."""
        flat = self.positions.ravel()
        if np.array_equal(flat, np.arange(flat.size)):  # tiles, which need no gather
            picked = input.narrow(self.axis, 0, flat.size)
        else:
            picked = take_slices(input, self.axis, constant_table(flat, dtypes.int64, input.device))
        return picked.unflatten(self.axis, self.positions.shape)

    def sum(self, input: Tensor) -> Tensor:
        """Add up each window."""
        elements = self.lay_out(input)
        if not self.inside.all():
            elements = where(self._beside(self.inside, input, dtypes.bool_), elements, 0)
        return elements.sum(self.axis + 1)

    def mean(self, input: Tensor) -> Tensor:
        """Average each window."""
        return self.sum(input) / self._beside(self.counts, input, input.dtype)

    def _beside(self, data: npt.NDArray[np.generic], input: Tensor, dtype: dtypes.dtype) -> Tensor:
        trailing = (1,) * (input.ndim - self.axis - 1)
        return constant_table(data.reshape(data.shape + trailing), dtype, input.device)


def sliding(
    axis: int,
    length: int,
    size: int,
    stride: int,
    padding: int,
    dilation: int,
    ceil_mode: bool,
    count_padding: bool,
) -> Windows:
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
    positions = _grid(np.arange(count) * stride - padding, size, dilation)
    inside = (positions >= 0) & (positions < length)
    if not inside.any(1).all():
        raise InvalidArgument(f"with dilation {dilation}, a window holds nothing but padding")
    counted = positions < length + padding if count_padding else inside
    return _windows(axis, positions, inside, counted.sum(1))


def adaptive(axis: int, length: int, count: int) -> Windows:
    """Return `count` windows that cover the axis as evenly as they can."""
    if not length:
        raise InvalidArgument(f"dimension {axis} is empty, so there is nothing to pool")
    check_allocation((count,), 32)
    edges = np.arange(count + 1) * length
    starts, ends = edges[:-1] // max(count, 1), -(-edges[1:] // max(count, 1))
    positions = _grid(starts, int((ends - starts).max(initial=1)), 1)
    return _windows(axis, positions, positions < ends[:, None], ends - starts)


def _grid(starts: Integers, size: int, dilation: int) -> Integers:
    check_allocation((len(starts) * size,), 32)  # with the arrays that are derived from it
    return starts[:, None] + np.arange(size) * dilation


def _windows(
    axis: int, positions: Integers, inside: npt.NDArray[np.bool_], counts: Integers
) -> Windows:
    first = np.take_along_axis(positions, inside.argmax(1)[:, None], 1)
    return Windows(axis, np.where(inside, positions, first), inside, counts)
