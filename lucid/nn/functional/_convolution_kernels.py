"""A convolution, its transpose and the gradient of its filters, on arrays with channels first.

Each is a matrix product with the windows laid out as columns. Those are larger than the images by
the size of a window, so they are made a tile at a time. MLX's own convolution makes them all at
once on the CPU, and so does its gradient of the filters on a GPU.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter, mod, mul, sub
from typing import TypeVar

import mlx.core as mx

from lucid._core.base.limits import Shape, check_allocation
from lucid._core.kernels.matmul import LONG, matrix_product
from lucid._core.kernels.summation import sum_in_pairs

Entry = TypeVar("Entry")
Tile = tuple[slice, ...]  # a run of windows: a slice of the batch, then one of each axis's places
Patch = tuple[Sequence[slice], mx.array]  # where a part of the images lies, and that part
Range = tuple[int, int]  # how many positions, and the step between them

_TILE_BYTES, _GPU_TILE_BYTES = 2**21, 2**26
_MAX_TILES = 2**12  # past this the tiles grow instead, which keeps the graph small
_TILES_AT_ONCE = 32  # MLX allocates for about this many before the first is done
_FEW_TAPS = 64  # up to this many elements of a window are each moved by an op of their own
_TINY_WORK = 2**16  # products
_OVERLAP_COST = 3  # adding an element of a window into an image takes as long as this many copies
_MAX_PHASE_WASTE = 2  # how many times the products that are needed a spread by phase may make
_MAX_WASTE = 8  # how many times its input MLX's transposed convolution may give


@dataclass(frozen=True)
class Convolution:
    """The geometry of a convolution. Each tuple has an entry for each spatial axis."""

    sizes: Shape  # of an image, without its padding
    places: Shape  # how many windows there are, which is the size of a result
    window: Shape
    steps: Shape
    gaps: Shape
    padding: tuple[tuple[int, int], ...]
    groups: int
    on_gpu: bool
    unbatched: bool = False  # `vmap` is ruled out

    def convolve(self, images: mx.array, filters: mx.array) -> mx.array:
        """Return the product of each filter with each window."""
        rows = self._by_group(filters)
        products = [
            matrix_product(rows, self._columns(images, tile))
            for tile in self._tiles(images.shape[0], filters.shape, filters.itemsize)
        ]
        shape = (filters.shape[0], images.shape[0], *self.places)
        return mx.concatenate(products, -1).reshape(shape).swapaxes(0, 1)

    def spread(self, amounts: mx.array, filters: mx.array) -> mx.array:
        """Add the filters, times each amount, into its window: the transpose of `convolve`."""
        batch, channels = amounts.shape[0], filters.shape[1] * self.groups
        check_allocation((channels, batch, *self.sizes), filters.itemsize)
        if self._is_tiny(amounts, filters):
            return self._spread_by_mlx(amounts, filters)
        if phases := self._phases(filters.shape):
            return self._spread_by_phase(phases, amounts, filters)
        landing = self._landing_taps()
        if 0 in _extents(landing):
            return mx.zeros((batch, channels, *self.sizes), filters.dtype)
        edges = zip(self.padding, landing, self.gaps, strict=True)
        padding = tuple([(lo - taps.start * gap, hi) for (lo, hi), taps, gap in edges])
        trimmed = replace(self, window=_extents(landing), padding=padding)
        return trimmed._spread_by_tile(amounts, filters[:, :, *landing])

    def _spread_by_tile(self, amounts: mx.array, filters: mx.array) -> mx.array:
        batch, channels = amounts.shape[0], filters.shape[1] * self.groups
        rows, whole = self._by_group(filters).swapaxes(1, 2), _whole(self.sizes)

        def patch(tile: Tile) -> Patch:
            return self._patch(tile, channels, matrix_product(rows, self._amounts(amounts, tile)))

        tiles = self._tiles(batch, filters.shape, filters.itemsize)
        samples = [
            _placed(_joined([patch(tile) for tile in run]), whole)
            for _, run in itertools.groupby(tiles, itemgetter(0))
        ]
        return mx.concatenate(samples, 1).swapaxes(0, 1)

    def _patch(self, tile: Tile, channels: int, columns: mx.array) -> Patch:
        """Add up a tile's windows, and leave out what falls in the padding."""
        inside, margins = self._covered(tile, channels, columns.itemsize)
        if 0 in _extents(inside):
            return inside[1:], mx.zeros((channels, *_extents(inside)), columns.dtype)
        region = self._overlap_add(columns.reshape(channels, *self.window, *_extents(tile)))
        kept = [slice(before, -after or None) for before, after in margins]
        return inside[1:], region[:, :, *kept]

    def filter_gradient(self, images: mx.array, amounts: mx.array) -> mx.array:
        """Return, for each filter, the sum of the windows times their amounts."""
        shape = (amounts.shape[1], images.shape[1] // self.groups, *self.window)
        parts = [
            matrix_product(self._amounts(amounts, tile), self._columns(images, tile).swapaxes(1, 2))
            for tile in self._tiles(images.shape[0], shape, images.itemsize)
        ]
        return sum_in_pairs(parts).reshape(shape)

    def unfold(self, images: mx.array) -> mx.array:
        """Return all windows, of shape `(batch, elements, windows)`."""
        columns = self._columns(images, _whole((len(images), *self.places)))
        return columns.reshape(columns.shape[1], len(images), math.prod(self.places)).swapaxes(0, 1)

    def fold(self, columns: mx.array) -> mx.array:
        """Add windows into the images that they cover: the transpose of `unfold`."""
        tile, channels = _whole((len(columns), *self.places)), columns.shape[1]
        channels //= math.prod(self.window)
        patch = self._patch(tile, channels, columns.swapaxes(0, 1))
        return _placed(patch, _whole(self.sizes)).swapaxes(0, 1)

    def convolve_on_gpu(self, images: mx.array, filters: mx.array) -> mx.array:
        """Like `convolve`, by Metal's own kernels where they suit."""
        if not self._suits_metal(images, filters.shape, self.places, is_dilated=False):
            return self.convolve(images, filters)
        margins = [lo for lo, _ in self.padding]
        if not self._pads_within_a_window() or any(lo != hi for lo, hi in self.padding):
            everything = _whole((images.shape[0], *self.places))
            images, margins = self._region(images, everything).swapaxes(0, 1), [0] * len(margins)
        images, filters = mx.moveaxis(images, 1, -1), mx.moveaxis(filters, 1, -1)
        result = mx.conv_general(images, filters, self.steps, margins, self.gaps, 1, self.groups)
        return mx.moveaxis(result[:, *map(slice, self.places)], -1, 1)

    def spread_on_gpu(self, amounts: mx.array, filters: mx.array) -> mx.array:
        """Like `spread`, as a convolution of the padded amounts unless those are mostly zeros."""
        count, depth = filters.shape[:2]
        swapped = (depth * self.groups, count // self.groups, *self.window)
        if not (
            self._pads_within_a_window()
            and math.prod(self.sizes) <= _MAX_WASTE * math.prod(self.places)
            and self._suits_metal(amounts, swapped, self.sizes, is_dilated=max(self.steps) > 1)
        ):
            return self.spread(amounts, filters)
        return self._spread_by_mlx(amounts, filters)

    def _is_tiny(self, amounts: mx.array, filters: mx.array) -> bool:
        """Tell whether MLX's slow loop on the CPU would end before the ops that replace it."""
        work = amounts.size * filters.shape[1] * max(map(math.prod, (self.window, self.steps)))
        can_run = self.unbatched and self._is_in_mlx and filters.dtype == mx.float32
        can_run = can_run and not self.on_gpu
        return can_run and 0 < work <= _TINY_WORK and self._pads_within_a_window()

    def _spread_by_mlx(self, amounts: mx.array, filters: mx.array) -> mx.array:
        before = [span - 1 - lo for span, (lo, _) in zip(self._spans, self.padding, strict=True)]
        after = [
            size + lo - 1 - (places - 1) * step
            for size, (lo, _), places, step in zip(
                self.sizes, self.padding, self.places, self.steps, strict=True
            )
        ]
        filters = mx.moveaxis(mx.unflatten(filters, 0, (self.groups, -1)), 1, -1).flatten(0, 1)
        amounts, margins = mx.moveaxis(amounts, 1, -1), (before, after)
        result = mx.conv_general(
            amounts, filters, 1, margins, self.gaps, self.steps, self.groups, flip=True
        )
        return mx.moveaxis(result, -1, 1)

    @property
    def _is_in_mlx(self) -> bool:
        """Whether MLX has such a convolution: it takes no groups for volumes."""
        return self.groups == 1 or len(self.window) < 3

    @property
    def _spans(self) -> list[int]:
        return [(size - 1) * gap + 1 for size, gap in zip(self.window, self.gaps, strict=True)]

    def _landing_taps(self) -> list[slice]:
        """Return the part of a window outside which an element meets nothing but padding."""
        landing = []
        for axis, (gap, (before, _)) in enumerate(zip(self.gaps, self.padding, strict=True)):
            first = max(-(((self.places[axis] - 1) * self.steps[axis] - before) // gap), 0)
            stop = min((before + self.sizes[axis] - 1) // gap + 1, self.window[axis])
            landing.append(slice(first, max(first, stop)))
        return landing

    @property
    def _has_equal_phases(self) -> bool:
        return not any(map(mod, self.window, self.steps))

    def _phases(self, filters: Shape) -> Convolution | None:
        """Return the convolution of the amounts that does what `spread` does, if that is quicker.

        A phase is the positions of an image that are whole steps apart. It meets only every
        step-th element of a filter, so it is a convolution with those, at steps of 1.
        """
        window, places, padding = [], [], []
        for size, taps, step, gap, (before, _) in zip(
            self.sizes, self.window, self.steps, self.gaps, self.padding, strict=True
        ):
            if taps < step or (step > 1 and gap > 1):
                return None
            window.append(-(-taps // step))
            places.append((before + size - 1) // step - before // step + 1)
            padding.append(((window[-1] - 1) * gap - before // step, 0))
        ours, theirs = math.prod([*window, *places]), math.prod(self.window + self.places)
        products = math.prod(self.window) * math.prod(places)
        copies = (ours if self._has_equal_phases else products) * (filters[0] // self.groups)
        if (
            products > _MAX_PHASE_WASTE * theirs
            or copies > _OVERLAP_COST * theirs * filters[1]
            or (math.prod(self.steps) > _FEW_TAPS and not self._has_equal_phases)
        ):
            return None
        steps = (1,) * len(window)
        shapes = self.places, tuple(places), tuple(window), steps, self.gaps, tuple(padding)
        return Convolution(*shapes, self.groups, self.on_gpu, self.unbatched)

    def _spread_by_phase(
        self, phases: Convolution, amounts: mx.array, filters: mx.array
    ) -> mx.array:
        """Convolve with a reversed filter for each channel and phase, and interleave the phases."""
        rank, batch, channels = len(self.window), len(amounts), filters.shape[1] * self.groups
        backwards = [slice(None, None, -1)] * rank
        filters = mx.unflatten(filters, 0, (self.groups, -1))
        if self._has_equal_phases:
            split = itertools.chain(*zip(phases.window, self.steps, strict=True))
            filters = filters.reshape(*filters.shape[:3], *split)
            taps, steps = range(3, filters.ndim, 2), range(4, filters.ndim, 2)
            filters = filters.transpose(0, 2, *steps, 1, *taps)[..., *backwards]
            result = phases.convolve(amounts, filters.flatten(0, rank + 1))
        else:  # zeros that evened them out would turn an infinite amount into NaN
            results = []
            for starts in itertools.product(*map(range, self.steps)):
                own = filters[..., *map(slice, starts, self.window, self.steps)][..., *backwards]
                lacking = map(sub, phases.window, own.shape[3:])
                padding = [(lo - n, 0) for (lo, _), n in zip(phases.padding, lacking, strict=True)]
                phase = replace(phases, window=own.shape[3:], padding=tuple(padding))
                results.append(phase.convolve(amounts, own.swapaxes(1, 2).flatten(0, 1)))
            result = mx.stack(results, 2)
        if max(self.steps) == 1:
            return result
        result = result.reshape(batch, channels, *self.steps, *phases.places)
        paired = [axis for step in range(2, 2 + rank) for axis in (step + rank, step)]
        lengths = map(mul, phases.places, self.steps)
        kept = [
            slice(before % step, before % step + size)
            for (before, _), step, size in zip(self.padding, self.steps, self.sizes, strict=True)
        ]
        return result.transpose(0, 1, *paired).reshape(batch, channels, *lengths)[:, :, *kept]

    def _pads_within_a_window(self) -> bool:
        """Tell whether MLX can be left to pad: more would be negative padding for its transpose."""
        return all(max(pair) < span for pair, span in zip(self.padding, self._spans, strict=True))

    def _suits_metal(
        self, source: mx.array, filters: Shape, sizes: Shape, is_dilated: bool
    ) -> bool:
        """Tell whether Metal's sums are short, and it lays out no more windows than a few tiles."""
        count, depth, length = filters[0] // self.groups, filters[1], math.prod(filters[1:])
        if not source.size or length > LONG or not self._is_in_mlx:
            return False
        is_aligned = (depth <= 4 or depth % 16 == 0) and (count <= 16 or count % 16 == 0)
        is_aligned = is_aligned and len(sizes) < 3
        if (is_aligned and not is_dilated) or (len(sizes) == 2 and self.groups == 1):
            return True  # these kernels read the windows in place
        columns = source.shape[0] * math.prod(sizes) * self.groups
        return columns * length * source.itemsize <= 4 * _GPU_TILE_BYTES

    def _tiles(self, batch: int, filters: Shape, itemsize: int) -> Iterator[Tile]:
        """Cut the windows, in row-major order, into runs whose columns take little memory."""
        shape, length = (batch, *self.places), self.groups * math.prod(filters[1:])
        count = math.prod(shape)
        most = max(
            (_GPU_TILE_BYTES if self.on_gpu else _TILE_BYTES) // (length * itemsize),
            filters[0] // self.groups,  # each tile reads all the filters, so it is no smaller
            -(-count // _MAX_TILES),
        )
        check_allocation((filters[0], count), itemsize)
        check_allocation((length, min(count, most * _TILES_AT_ONCE)), itemsize)
        whole = _whole(shape)
        if count <= most:
            yield whole
            return
        axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
        run = most // math.prod(shape[axis + 1 :])
        for *outer, start in itertools.product(
            *map(range, shape[:axis]), range(0, shape[axis], run)
        ):
            cut = slice(start, min(start + run, shape[axis]))
            yield (*[slice(index, index + 1) for index in outer], cut, *whole[axis + 1 :])

    def _reach(self, places: Shape) -> Shape:
        """Return the size of the region that so many windows cover."""
        covered = zip(places, self.steps, self._spans, strict=True)
        return tuple([(count - 1) * step + span for count, step, span in covered])

    def _covered(
        self, tile: Tile, channels: int, itemsize: int
    ) -> tuple[Tile, list[tuple[int, int]]]:
        """Return the part of the images that a tile's windows cover, and the padding around it."""
        batch, *places = _extents(tile)
        reach, inside, margins = self._reach(tuple(places)), [tile[0]], []
        check_allocation((channels, batch, *reach), itemsize)
        for axis, (length, size) in enumerate(zip(reach, self.sizes, strict=True)):
            start = tile[1 + axis].start * self.steps[axis] - self.padding[axis][0]
            first, last = (min(max(edge, 0), size) for edge in (start, start + length))
            before = min(max(-start, 0), length)
            inside.append(slice(first, last))
            margins.append((before, length - before - (last - first)))
        return tuple(inside), margins

    def _region(self, images: mx.array, tile: Tile) -> mx.array:
        """Return what a tile's windows cover, padded, and with the channels before the batch."""
        inside, margins = self._covered(tile, images.shape[1], images.itemsize)
        part = images.swapaxes(0, 1)[:, *inside]
        if not part.size:  # MLX's rules for `vmap` are not safe with empty arrays
            part = mx.zeros(part.shape, part.dtype)
        return mx.pad(part, [(0, 0), (0, 0), *margins]) if any(map(any, margins)) else part

    def _packed(self, images: mx.array, tile: Tile) -> tuple[mx.array, Shape]:
        """Return a tile's region without most of what wide gaps skip, and the gaps left."""
        for axis, count in enumerate(_extents(tile)[1:]):
            run, gap = (count - 1) * self.steps[axis] + 1, self.gaps[axis]
            if 1 < self.window[axis] <= _FEW_TAPS and gap > 2 * run:
                window, (before, after) = _changed(self.window, axis, 1), self.padding[axis]
                shifted = [
                    _changed(self.padding, axis, (before - tap * gap, after))
                    for tap in range(self.window[axis])
                ]
                strips = [
                    replace(self, window=window, padding=each)._region(images, tile)
                    for each in shifted
                ]
                return mx.concatenate(strips, 2 + axis), _changed(self.gaps, axis, run)
        return self._region(images, tile), self.gaps

    def _taps(self, places: Shape) -> Iterator[list[slice]]:
        """Yield, for each element of a window, the positions in a region that it meets."""
        for offsets in itertools.product(*map(range, self.window)):
            yield [
                slice(offset * gap, offset * gap + (count - 1) * step + 1, step if count > 1 else 1)
                for offset, gap, count, step in zip(
                    offsets, self.gaps, places, self.steps, strict=True
                )
            ]

    def _by_group(self, filters: mx.array) -> mx.array:
        return filters.reshape(self.groups, filters.shape[0] // self.groups, -1)

    def _amounts(self, amounts: mx.array, tile: Tile) -> mx.array:
        """Return a tile's amounts, of shape `(groups, filters, windows)`."""
        shape = self.groups, amounts.shape[1] // self.groups, math.prod(_extents(tile))
        return amounts.swapaxes(0, 1)[:, *tile].reshape(shape)

    def _columns(self, images: mx.array, tile: Tile) -> mx.array:
        """Return a tile's windows, of shape `(groups, elements, windows)`."""
        (region, gaps), extents = self._packed(images, tile), _extents(tile)
        if self.unbatched and region.size:  # this takes one copy, but MLX cannot batch it
            strides = [math.prod(region.shape[axis + 1 :]) for axis in range(region.ndim)]
            within, between = (map(mul, strides[2:], each) for each in (gaps, self.steps))
            shape = len(region), *self.window, *extents
            columns = mx.as_strided(region, shape, (strides[0], *within, strides[1], *between))
        else:
            columns = region
            for axis in range(-1, -1 - len(self.window), -1):
                taps, places = (self.window[axis], gaps[axis]), (extents[axis], self.steps[axis])
                columns = _shifted_rows(columns, axis, 1, taps, places)
        length = images.shape[1] // self.groups * math.prod(self.window)
        return columns.reshape(self.groups, length, math.prod(extents))

    def _overlap_add(self, windows: mx.array) -> mx.array:
        """Add windows of shape `(channels, *window, batch, *places)` into the region they cover."""
        rank = len(self.window)
        if math.prod(self.window) > _FEW_TAPS:
            for step, gap in zip(self.steps, self.gaps, strict=True):
                # The next axis of places is always `rank` from the end, and its result goes last.
                paired = mx.moveaxis(mx.moveaxis(windows, -rank, -1), 1, -2)
                windows = _add_shifted_rows(paired, gap, step)
            return windows
        batch, *places = windows.shape[1 + rank :]
        covered, taps = _whole(self._reach(tuple(places))), windows.flatten(1, rank)
        patches = [(met, taps[:, number]) for number, met in enumerate(self._taps(tuple(places)))]
        if max(self.steps) == 1:  # several times quicker than adding into slices
            return sum_in_pairs([_placed(patch, covered) for patch in patches])
        total = mx.zeros((windows.shape[0], batch, *_extents(covered)), windows.dtype)
        for met, tap in patches:
            total = total.at[:, :, *met].add(tap)
        return total


def _whole(shape: Shape) -> Tile:
    return tuple([slice(0, size) for size in shape])


def _extents(tile: Sequence[slice]) -> Shape:
    return tuple([each.stop - each.start for each in tile])


def _changed(entries: tuple[Entry, ...], axis: int, entry: Entry) -> tuple[Entry, ...]:
    return (*entries[:axis], entry, *entries[axis + 1 :])


def _placed(patch: Patch, frame: Sequence[slice]) -> mx.array:
    """Pad a patch with zeros, to fill a frame that holds it."""
    pairs = zip(patch[0], frame, strict=True)
    widths = [(own.start - outer.start, outer.stop - own.stop) for own, outer in pairs]
    return mx.pad(patch[1], [(0, 0), (0, 0), *widths]) if any(map(any, widths)) else patch[1]


def _joined(patches: Sequence[Patch]) -> Patch:
    """Add patches up in pairs. Along one long chain, MLX would make many before it added any."""
    half = len(patches) // 2
    if not half:
        return patches[0]
    first, second = _joined(patches[:half]), _joined(patches[half:])
    pairs = zip(first[0], second[0], strict=True)
    frame = [slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in pairs]
    for axis, (ours, theirs) in enumerate(zip(first[0], second[0], strict=True)):
        if ours.start < theirs.start and ours.stop < theirs.stop:  # add only where they overlap
            early = _placed(first, _changed(tuple(frame), axis, ours))
            late = _placed(second, _changed(tuple(frame), axis, theirs))
            shared, outer = ours.stop - theirs.start, [slice(None)] * (2 + axis)
            if shared > 0:
                overlap = early[*outer, -shared:] + late[*outer, :shared]
                parts = [early[*outer, :-shared], overlap, late[*outer, shared:]]
            else:
                between = _changed(early.shape, 2 + axis, -shared)
                zeros = [mx.broadcast_to(mx.zeros((), early.dtype), between)] if shared else []
                parts = [early, *zeros, late]
            return frame, mx.concatenate(parts, 2 + axis)
    return frame, _placed(first, frame) + _placed(second, frame)


def _shifted_rows(x: mx.array, axis: int, to: int, rows: Range, columns: Range) -> mx.array:
    """Take position `i * row_step + j * column_step` of an axis, counted from the end.

    `j` stays on that axis, and `i` runs along the new axis `to`.
    """
    (height, row_step), (width, column_step) = rows, columns
    span, trailing = (width - 1) * column_step + 1, [slice(None)] * (-1 - axis)
    if height <= _FEW_TAPS:
        starts, step = range(0, height * row_step, row_step), column_step if width > 1 else 1
        return mx.stack([x[..., start : start + span : step, *trailing] for start in starts], to)
    if (column_step, height) > (row_step, width):
        return _shifted_rows(x, axis, to, columns, rows).swapaxes(to, axis)
    run = math.isqrt(height - 1) + 1  # first cut out runs of this many rows, then split them all
    count, widths = -(-height // run), [(0, 0)] * x.ndim
    widths[axis] = 0, (count * run - height) * row_step
    covered = (run - 1) * row_step + span
    runs = _shifted_rows(mx.pad(x, widths), axis, to, (count, run * row_step), (covered, 1))
    check_allocation(runs.shape, x.itemsize)
    split = _shifted_rows(runs, axis, to + 1, (run, row_step), columns)
    return split.flatten(to, to + 1)[*[slice(None)] * to, :height]


def _add_shifted_rows(x: mx.array, row_step: int, column_step: int) -> mx.array:
    """Add each `x[..., i, j]` into position `i * row_step + j * column_step` of a new last axis."""
    rows, columns = x.shape[-2:]
    if (column_step, rows) > (row_step, columns):
        return _add_shifted_rows(x.swapaxes(-2, -1), column_step, row_step)
    width = (columns - 1) * column_step + 1
    length = (rows - 1) * row_step + width
    if column_step > 1:
        check_allocation((*x.shape[:-1], width), x.itemsize)
        x = mx.zeros((*x.shape[:-1], width), x.dtype).at[..., ::column_step].add(x)
    outer = [(0, 0)] * (x.ndim - 2)
    while (rows := x.shape[-2]) > 1:  # each pass joins neighbours, so there are few passes
        even = mx.pad(x[..., ::2, :], [*outer, (0, 0), (0, row_step)])
        x = even + mx.pad(x[..., 1::2, :], [*outer, (0, rows % 2), (row_step, 0)])
        row_step *= 2
    return x[..., 0, :length]
