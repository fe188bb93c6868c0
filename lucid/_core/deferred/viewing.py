"""Views of deferred values: from a layout to the rows of the base that it shows."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from lucid._core.base.layout import Layout
from lucid._core.base.specs import spec_for
from lucid._core.deferred import arrays
from lucid._core.deferred.loading import PIECE_BYTES
from lucid._core.deferred.recipes import (
    HostReader,
    Merged,
    Need,
    Order,
    Recipe,
    deferred,
    recipe_of,
)
from lucid._core.deferred.rows import Rows, as_positions, places_in, union
from lucid._core.lazy.values import Value

MOST_LAPS = 16  # going through merged rows reads them all once for each lap


def viewed(base: Value, layout: Layout) -> Recipe | None:
    """Return the recipe of a layout over a value, unless that needs the value whole."""
    recipe, shape = recipe_of(base), base.spec.shape
    if recipe is None or recipe.axis is None:
        return None
    row = math.prod(shape[recipe.axis + 1 :])
    span, grains = row * recipe.length, {row}
    if span == math.prod(shape):
        grains |= {1, *[math.gcd(row, stride) for stride in layout.strides]}
    grain = max([each for each in grains if _fits(layout, each, span)], default=None)
    if grain is not None:
        return Viewed(base, recipe.axis, layout, grain)
    if 1 < math.prod(shape[: recipe.axis]) <= MOST_LAPS:
        return viewed(deferred(Merged(base, recipe.axis), base.bounds), layout)
    return None


def _fits(layout: Layout, grain: int, span: int) -> bool:
    """Tell whether no dimension runs over the end of a grain, or over the end of all the rows."""
    dims = list(zip(layout.shape, layout.strides, strict=True))
    within = [(size, stride) for size, stride in dims if stride % grain]
    along = [(size, stride) for size, stride in dims if stride % span]
    return _stays_below(grain, layout.offset, within) and _stays_below(span, layout.offset, along)


def _stays_below(limit: int, offset: int, dims: Iterable[tuple[int, int]]) -> bool:
    low, high = _extent(offset % limit, dims)
    return low >= 0 and high < limit


def _extent(start: int, dims: Iterable[tuple[int, int]]) -> tuple[int, int]:
    reaches = [(size - 1) * stride for size, stride in dims]
    return start + sum(min(x, 0) for x in reaches), start + sum(max(x, 0) for x in reaches)


class Viewed(Recipe):
    """A layout over a deferred base.

    The base counts as a list of grains: its rows, or equal parts of them if the view runs from one
    row into the next. Each dimension of the view then steps from grain to grain, or stays within
    one, or steps along dimensions that come before the base's rows.
    """

    label = "View"

    def __init__(self, base: Value, base_axis: int, layout: Layout, grain: int) -> None:
        self._base_axis, self._layout, self._grain = base_axis, layout, grain
        row = math.prod(base.spec.shape[base_axis + 1 :])
        self._per_row, self._span = row // grain, row * base.spec.shape[base_axis]
        shape, strides, _ = layout
        self._steps = {  # in grains
            dim: stride // grain
            for dim, stride in enumerate(strides)
            if shape[dim] > 1 and stride % self._span and not stride % grain
        }
        if not self._steps and shape[base_axis : base_axis + 1] == (1,):
            self._steps = {base_axis: 0}  # so that a slice of one row can be joined to others
        spec = spec_for(shape, base.spec.dtype, base.spec.device)
        axis = max(self._steps, key=lambda dim: abs(self._steps[dim]), default=None)
        if axis is not None and spec.nbytes // shape[axis] > PIECE_BYTES:
            axis = max(self._steps, key=shape.__getitem__)
        super().__init__(spec, axis, [base], (base_axis,))

    def order(self, rows: Rows, on_host: HostReader) -> Order:
        layout, axis = self._layout, self.axis
        if axis is not None and not isinstance(rows, range):
            return self._scattered(layout, rows)
        if axis is not None:
            layout = layout.narrow(axis, int(rows[0]), len(rows))
        dims = [(layout.shape[dim], step) for dim, step in self._steps.items()]
        low, high = _extent(layout.offset % self._span // self._grain, dims)
        if high - low >= math.prod(size for size, _ in dims):  # there are gaps
            return self._scattered(self._layout, rows)
        needed = range(low // self._per_row, high // self._per_row + 1)
        row = self._per_row * self._grain
        inside = self._in_block(layout, len(needed) * row, layout.offset % self._span)
        inside = inside._replace(offset=inside.offset - needed.start * row)
        return [self._need(needed)], lambda parts: arrays.laid_out(parts[0], inside)

    def shares(self, count: float) -> list[float | None]:
        shape = self._layout.shape
        dims = [(count if dim == self.axis else shape[dim], n) for dim, n in self._steps.items()]
        reach = 1 + sum((size - 1) * abs(step) for size, step in dims)
        return [math.ceil(min(reach / self._per_row, math.prod(size for size, _ in dims)))]

    def _scattered(self, layout: Layout, rows: Rows) -> Order:
        """Gather one grain for each position of the dimensions that step between grains."""
        grains = np.array(layout.offset % self._span // self._grain)
        shape = list(layout.shape)
        for dim, step in self._steps.items():
            positions = as_positions(rows if dim == self.axis else range(shape[dim]))
            grains, shape[dim] = np.add.outer(grains, positions * step), len(positions)
        inside = self._in_block(layout, grains.size * self._grain, layout.offset % self._grain)
        strides = list(inside.strides)
        for dim, stride in zip(self._steps, grains.strides, strict=True):
            strides[dim] = stride // grains.itemsize * self._grain
        inside, flat = Layout(tuple(shape), tuple(strides), inside.offset), grains.ravel()
        if self._per_row == 1:
            return [self._need(flat)], lambda parts: arrays.laid_out(parts[0], inside)
        owners, within = np.divmod(flat, self._per_row)
        needed = union([owners])

        def finish(parts: list[Value]) -> Value:
            block = arrays.reshaped(parts[0], (len(needed) * self._per_row, self._grain))
            places = as_positions(places_in(needed, owners)) * self._per_row + within
            return arrays.laid_out(arrays.cut(block, 0, places), inside)

        return [self._need(needed)], finish

    def _in_block(self, layout: Layout, span: int, start: int) -> Layout:
        """Return a layout for a block of the base in which the rows take `span` elements."""
        strides = [x if x % self._span else x // self._span * span for x in layout.strides]
        return Layout(layout.shape, tuple(strides), layout.offset // self._span * span + start)

    def _need(self, rows: Rows) -> Need:
        return Need(self.inputs[0], self._base_axis, rows)
