"""Kernels that read and write the part of an array that a layout describes.

Nearly every layout is one slice of the base, suitably reshaped, followed by a transposition.
However many view ops led to it, it then costs one MLX slice or slice update. The rest (windows
that overlap, offsets that are themselves pending) become a gather or a scatter.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import itemgetter, methodcaller
from typing import NamedTuple

import mlx.core as mx

from lucid._core.base.layout import Layout, contiguous, merge_runs
from lucid._core.base.limits import MAX_DIMENSION, Shape
from lucid._core.base.streams import scatter_stream

Kernel = Callable[..., mx.array]

_LARGE_BYTES = 2**16
_SMALL_SHARE = 8


class _Plan(NamedTuple):
    frame: Shape  # the shape that the base is sliced in
    key: tuple[slice, ...] | None  # None when the slice would be the whole base
    cut: Shape  # the shape of that slice
    compact: Shape  # the view's shape with 1 for each broadcast dimension
    order: tuple[int, ...] | None  # the view's dimensions, by falling stride
    flipped: tuple[int, ...]  # the view's dimensions that run backwards


def readers(
    base_shape: Shape, base_bytes: int, layout: Layout, is_shifted: bool
) -> tuple[Kernel, Kernel | None]:
    """Return a kernel that takes a base, and any shift, and gives the elements of a layout.

    Where a copy is better than a share of the base's memory, a second kernel makes one.
    """
    if 0 in layout.shape:
        return lambda base, *shift: mx.zeros(layout.shape, base.dtype), None
    plan = None if is_shifted else _plan(base_shape, layout)
    if plan is None:
        return partial(_gathered, layout), None
    frame, key, cut, compact, order, flipped = plan
    wanted = compact if order is None else tuple([compact[dim] for dim in order])
    moves: list[Kernel] = []
    if key is None:
        cut = base_shape
    else:
        if frame != base_shape:
            frame, key, cut = _aligned(frame, key, cut, wanted)
            moves.append(methodcaller("reshape", frame))
        moves.append(itemgetter(key))
    if cut != wanted:
        moves.append(methodcaller("reshape", wanted))
    if order is not None:
        moves.append(methodcaller("transpose", [order.index(dim) for dim in range(len(order))]))
    if flipped:
        moves.append(lambda array: mx.flip(array, flipped))
    spread = [] if compact == layout.shape else [lambda a: mx.broadcast_to(a, layout.shape)]
    # Whatever keeps a small part would keep all of the base, and PyTorch takes no negative strides.
    is_small = base_bytes > _LARGE_BYTES and math.prod(wanted) * _SMALL_SHARE < math.prod(
        base_shape
    )
    compacting = _in_turn([*moves, mx.contiguous, *spread]) if flipped or is_small else None
    return _in_turn(moves + spread), compacting


def whole(base: mx.array) -> mx.array:
    """The reader of a layout that shows its base as it is."""
    return base


def _in_turn(moves: list[Kernel]) -> Kernel:
    if len(moves) < 2:
        return moves[0] if moves else whole

    def kernel(array: mx.array) -> mx.array:
        for move in moves:
            array = move(array)
        return array

    return kernel


def _gathered(layout: Layout, base: mx.array, shift: mx.array | None = None) -> mx.array:
    framed, index = _located(base, layout, shift)
    return framed[index]


def _aligned(
    frame: Shape, key: tuple[slice, ...], cut: Shape, wanted: Shape
) -> tuple[Shape, tuple[slice, ...], Shape]:
    """Add and drop axes of size 1 in a frame, if its slice then has the shape that is wanted."""
    axes = [axis for axis in reversed(range(len(frame))) if frame[axis] > 1]
    sizes, slices = [], []
    for size in wanted:
        if axes and cut[axes[-1]] == size:
            sizes.append(frame[axes[-1]])
            slices.append(key[axes.pop()])
        elif size == 1:
            sizes.append(1)
            slices.append(slice(None))
        else:
            return frame, key, cut
    return (frame, key, cut) if axes else (tuple(sizes), tuple(slices), wanted)


def covers(layout: Layout, base_shape: Shape) -> bool:
    """Tell whether a layout shows every element of its base, as a reshape or transpose does."""
    plan = _plan(base_shape, layout) if 0 not in layout.shape else None
    return plan is not None and plan.key is None


def is_slice(base_shape: Shape, layout: Layout) -> bool:
    """Tell whether a layout that is not empty is read as a slice, and repeats no element."""
    plan = _plan(base_shape, layout)
    return plan is not None and plan.compact == layout.shape


def is_part(base_shape: Shape, layout: Layout) -> bool:
    """Tell whether a layout is a slice that holds some elements of its base, but not all."""
    plan = _plan(base_shape, layout) if 0 not in layout.shape else None
    return plan is not None and plan.key is not None and plan.compact == layout.shape


def elements_at(
    layout: Layout, coordinates: Sequence[mx.array], base: mx.array, shift: mx.array | None = None
) -> mx.array:
    """Return some elements of a layout, given by int64 coordinates that broadcast together."""
    positions = _first_position(layout, shift)
    for coordinate, stride in zip(coordinates, layout.strides, strict=True):
        positions = positions + coordinate * mx.array(stride, mx.int64)
    framed, index = _indexed(base, positions)
    return framed[index]


def restore(layout: Layout, base_shape: Shape, part: mx.array) -> mx.array:
    """Undo the read of a layout that `covers` its base and does not broadcast."""
    plan = _plan(base_shape, layout)
    assert plan is not None
    return _reshaped(_reordered(plan, part), base_shape)


def writer(
    base_shape: Shape,
    layout: Layout,
    update_shape: Shape,
    is_shifted: bool,
    combining: str | None = None,
) -> Kernel:
    """Return a kernel that takes a base, an update and any shift, and gives the updated base.

    The update is broadcast to the layout, which must not overlap. It replaces what is there, unless
    `combining` names a method of `array.at[...]`. That needs a layout that `is_part`.
    """
    if 0 in layout.shape:
        return lambda base, *_: base
    plan = None if is_shifted else _plan(base_shape, layout)
    if plan is None:
        return partial(_scattered, layout)
    frame, key, cut = plan.frame, plan.key, plan.cut
    moves: list[Kernel] = []
    if update_shape != layout.shape:
        moves.append(lambda update: mx.broadcast_to(update, layout.shape))
    if plan.flipped or plan.order:
        moves.append(partial(_reordered, plan))
    if key is None:
        return _of_second(_in_turn([*moves, methodcaller("reshape", base_shape)]))
    if moves or cut != update_shape:
        moves.append(methodcaller("reshape", cut))
    fitted, is_reframed = _in_turn(moves), frame != base_shape
    if combining is not None:

        def combined(base: mx.array, update: mx.array) -> mx.array:
            combine = getattr(_reshaped(base, frame).at[key], combining)
            return _reshaped(combine(fitted(update)), base_shape)

        return combined

    def kernel(base: mx.array, update: mx.array) -> mx.array:
        framed = base.reshape(frame)  # a handle of its own, which item assignment may rebind
        framed[key] = fitted(update)
        return framed.reshape(base_shape) if is_reframed else framed

    return kernel


def _of_second(kernel: Kernel) -> Kernel:
    return lambda _, update: kernel(update)


def _scattered(
    layout: Layout, base: mx.array, update: mx.array, shift: mx.array | None = None
) -> mx.array:
    framed, index = _located(own_handle(base), layout, shift)
    with scatter_stream(base.dtype):
        framed[index] = update
    return framed.reshape(base.shape)


def add(
    layout: Layout, base: mx.array, update: mx.array, shift: mx.array | None = None
) -> mx.array:
    """Return `base` with `update` added to the elements of a layout that does not broadcast."""
    if 0 in layout.shape:
        return base
    plan = _plan(base.shape, layout) if shift is None else None
    if plan is None:
        framed, index = _located(base, layout, shift)
        return framed.at[index].add(update).reshape(base.shape)
    update = _reordered(plan, update)
    if plan.key is None:
        return base + _reshaped(update, base.shape)
    framed = _reshaped(base, plan.frame).at[plan.key].add(_reshaped(update, plan.cut))
    return _reshaped(framed, base.shape)


def own_handle(array: mx.array) -> mx.array:
    """Return a second Python handle on an array, which item assignment may then rebind."""
    return array.astype(array.dtype)


def _reshaped(array: mx.array, shape: Shape) -> mx.array:
    return array if array.shape == shape else array.reshape(shape)


def _reordered(plan: _Plan, update: mx.array) -> mx.array:
    """Put the elements of a view in the order that they have in the base."""
    if plan.flipped:
        update = mx.flip(update, plan.flipped)
    return update if plan.order is None else update.transpose(plan.order)


def _located(
    base: mx.array, layout: Layout, shift: mx.array | None
) -> tuple[mx.array, tuple[mx.array, ...]]:
    """Return the base, flattened if MLX can, and the index of the layout's elements in it."""
    positions = _first_position(layout, shift)
    for size, stride in zip(layout.shape, layout.strides, strict=True):
        positions = positions[..., None] + mx.arange(size, dtype=mx.int64) * stride
    return _indexed(base, positions)


def _first_position(layout: Layout, shift: mx.array | None) -> mx.array:
    offset = mx.array(layout.offset, mx.int64)
    return offset if shift is None else offset + shift


def _indexed(base: mx.array, positions: mx.array) -> tuple[mx.array, tuple[mx.array, ...]]:
    positions = mx.stop_gradient(positions)
    if base.size <= MAX_DIMENSION:
        return base.reshape(-1), (positions,)
    steps = zip(base.shape, contiguous(base.shape).strides, strict=True)
    return base, tuple([positions // mx.array(stride, mx.int64) % size for size, stride in steps])


@lru_cache(maxsize=1024)
def _plan(base_shape: Shape, layout: Layout) -> _Plan | None:
    shape, strides, first = layout
    # Rows and boxes are planned directly, since a loop over them has more layouts than are cached.
    if base_shape and strides == contiguous(shape).strides:
        row = math.prod(base_shape[1:])
        (start, skew), (count, rest) = divmod(first, row), divmod(math.prod(shape), row)
        if not skew and not rest and count < base_shape[0]:
            rows = slice(start, start + count)
            return _Plan(base_shape, (rows,), (count, *base_shape[1:]), shape, None, ())
    if strides == contiguous(base_shape).strides and (box := _box(base_shape, layout)):
        return _Plan(base_shape, None if shape == base_shape else box, shape, shape, None, ())
    compact = tuple([size if stride else 1 for size, stride in zip(shape, strides, strict=True)])
    moving = [dim for dim, size in enumerate(compact) if size > 1]
    flipped = tuple([dim for dim in moving if strides[dim] < 0])
    first += sum([strides[dim] * (shape[dim] - 1) for dim in flipped])
    by_stride = sorted(moving, key=lambda dim: -abs(strides[dim]))
    runs = merge_runs([(shape[dim], abs(strides[dim])) for dim in by_stride])
    order = None
    if by_stride != moving:
        order = (*by_stride, *[dim for dim in range(len(shape)) if dim not in moving])

    frame, ranges = base_shape, _fit(base_shape, runs, first)
    if ranges is None:
        frame = _frame_for(math.prod(base_shape), runs)
        ranges = _fit(frame, runs, first) if max(frame) <= MAX_DIMENSION else None
    if ranges is None:
        return None
    cut = tuple([len(each) for each in ranges])
    key = tuple([slice(each.start, each[-1] + 1, each.step) for each in ranges])
    return _Plan(frame, None if cut == frame else key, cut, compact, order, flipped)


def _box(base_shape: Shape, layout: Layout) -> tuple[slice, ...]:
    """Return the slices of a layout that has its base's strides, or none if it leaves an axis."""
    rest, key = layout.offset, []
    for limit, size, stride in zip(base_shape, layout.shape, layout.strides, strict=True):
        start, rest = divmod(rest, stride)
        if start + size > limit:
            return ()
        key.append(slice(start, start + size))
    return tuple(key)


def _fit(frame: Shape, runs: list[tuple[int, int]], first: int) -> list[range] | None:
    """Express (size, stride) runs that begin at element `first` as one range per axis."""
    runs, ranges, axis_stride = list(runs), [], 1
    for axis_size in reversed(frame):
        first, start = divmod(first, axis_size)
        count, step = 1, 1
        if runs and runs[-1][1] < axis_stride * axis_size:
            count, stride = runs.pop()
            step, misaligned = divmod(stride, axis_stride)
            if misaligned or not step:
                return None
            if start + (count - 1) * step >= axis_size:  # the run goes on along the next axis
                per_row = axis_size // step
                if start >= step or axis_size % step or count % per_row:
                    return None
                runs.append((count // per_row, axis_stride * axis_size))
                count = per_row
        ranges.append(range(start, start + count * step, step))
        axis_stride *= axis_size
    return None if runs else ranges[::-1]


def _frame_for(total: int, runs: list[tuple[int, int]]) -> Shape:
    """Return a shape for the base that gives each run an axis of its own."""
    frame = []
    for _, stride in runs:
        inner = math.gcd(total, stride)
        frame.append(total // inner)
        total = inner
    return (*frame, total)
