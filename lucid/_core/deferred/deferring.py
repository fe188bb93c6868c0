"""What becomes of a step with a deferred input: a recipe for each result, or loaded inputs.

An op's kind and `axes` say along which dimensions it treats positions independently. Building its
kernel for a few rows of blanks then shows which other inputs have those rows, and where they end up
in the results. Nothing is computed for that.
"""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import mlx.core as mx

from lucid._core.base.errors import LucidError, float64_on_metal_error, kernel_error
from lucid._core.base.layout import Layout, contiguous
from lucid._core.base.limits import Shape
from lucid._core.base.specs import Spec, spec_for
from lucid._core.base.streams import lock, streams
from lucid._core.deferred import arrays, folding
from lucid._core.deferred.keeping import worth_loading
from lucid._core.deferred.loading import load
from lucid._core.deferred.recipes import (
    Folded,
    Joined,
    Picked,
    Recipe,
    RowWise,
    deferred,
    pending_folds,
    recipe_of,
)
from lucid._core.deferred.viewing import viewed
from lucid._core.dispatch.across import Cuts, Fold, Join, Pick, Relay
from lucid._core.dispatch.ops import LANEWISE, POINTWISE, PRODUCT, SELECTION, Op
from lucid._core.dispatch.running import read
from lucid._core.dispatch.steps import Step, reading_step
from lucid._core.lazy.evaluation import to_number
from lucid._core.lazy.values import Bounds, Value
from lucid._core.tensor.base import View

_TRIAL_LENGTHS = (3, 5, 7)  # two of them, which share no factor, differ from the real one
_MAX_TRIALS = 64
_KEPT_VIEWS = 64


def defer_step(
    step: Step, inputs: Sequence[Value], bounds: Bounds | None, is_recorded: bool
) -> list[Value] | None:
    """Return the deferred results of a step. None asks for it again, since inputs were loaded."""
    if step.apart is not None:
        return step.apart(inputs, arrays.run)
    known = [recipe_of(value) for value in inputs]
    for recipe in filter(None, known if is_recorded else ()):
        recipe.is_recorded = True
    axes = tuple([recipe.axis if recipe else None for recipe in known])
    recipes = _across_rows(step, inputs, axes) or _row_by_row(step, inputs, axes)
    kept = worth_loading(inputs, recipes[0] if recipes else None)
    for value in kept:  # one by one, so that each is made of the one before
        load([value])
    if not recipes:
        load(inputs)
    if kept or not recipes:
        return None
    if not step.outputs:
        step.expect([recipe.spec for recipe in recipes])
    results = []
    for recipe in recipes:
        recipe.is_recorded = is_recorded
        is_empty = 0 in recipe.spec.shape
        results.append(arrays.blank(recipe.spec) if is_empty else deferred(recipe, bounds))
    return results


def defer_view(base: Value, view: View) -> Value | None:
    """Return what a view shows of a deferred value, or None once that has been loaded instead."""
    recipe = recipe_of(base)
    if recipe is None:
        return None
    layout = view.layout
    if view.part is None and view.shift is None and layout == contiguous(base.spec.shape):
        return base
    if view.shift is not None:
        layout = layout._replace(offset=layout.offset + to_number(read(view.shift)))
    key = layout, view.part
    if getattr(view, "deferred", ())[:2] == (weakref.ref(base), key):
        kept: Value = view.deferred[2]
        return kept
    known = recipe.views.get(key)
    value = known() if known else None
    if value is None:
        value = _showing(base, layout)
        if value is None:
            return None
        if view.part is not None:
            value = _part_of(value, view.part)
        if len(recipe.views) >= _KEPT_VIEWS:
            recipe.views.clear()
        recipe.views[key] = weakref.ref(value)
    view.deferred = weakref.ref(base), key, value  # so that it is loaded at most once
    return value


def _showing(base: Value, layout: Layout) -> Value | None:
    if 0 in layout.shape:
        return arrays.blank(spec_for(layout.shape, base.spec.dtype, base.spec.device))
    if recipe := viewed(base, layout):
        return deferred(recipe, base.bounds)
    results = defer_step(reading_step(layout, None, base.spec), [base], base.bounds, False)
    return results[0] if results else None


def _part_of(value: Value, part: str) -> Value:
    return arrays.run_op(Op(POINTWISE, lambda array: getattr(array, part)), [value])[0]


def _across_rows(step: Step, inputs: Sequence[Value], axes: Cuts) -> list[Recipe]:
    """Return the recipe of an op that says how it works across a deferred dimension."""
    op, across, first = step.op, step.op.across, step.inputs[0]
    if isinstance(across, Pick) and axes[0] is not None and axes[0] in across.dims:
        return [Picked(spec_for(across.shape, first.dtype, step.device), inputs, op, axes[0])]
    if isinstance(across, Join) and across.dim in axes and not across.is_new:
        parts = [value for value in inputs if value.spec.shape != (0,)]
        length = sum(part.spec.shape[across.dim] for part in parts)
        shape = arrays.with_size(parts[0].spec.shape, across.dim, length)
        return [Joined(spec_for(shape, first.dtype, step.device), across.dim, parts)]
    if isinstance(across, Relay):
        value, recipe = inputs[0], None
        for layout in across.layouts():
            if (recipe := viewed(value, layout)) is None:
                break
            value = deferred(recipe, value.bounds)
        return [recipe] if recipe else []
    if isinstance(across, Fold) and all(0 not in spec.shape for spec in step.inputs):
        lead, cuts = _lead(step, axes), across.cuts
        if cuts is None and axes[0] in (across.along or op.axes or ()):
            cuts = axes
        if cuts and lead is not None and cuts[lead] == axes[lead]:
            return [Folded(_folded_spec(step, cuts), inputs, op, across, cuts)]
    return []


def _lead(step: Step, axes: Cuts) -> int | None:
    """Return the place of the input with deferred rows that it would cost most to load."""
    places = [place for place, axis in enumerate(axes) if axis is not None]
    return max(places, key=lambda place: math.prod(step.inputs[place].shape), default=None)


@lru_cache(maxsize=256)
def _folded_spec(step: Step, cuts: Cuts) -> Spec:
    assert isinstance(step.op.across, Fold)
    specs = shortened(step.inputs, cuts, 1)
    trial = _built(folding.in_one_piece(step.op, step.op.across), specs, step)
    return trial.outputs[0]


class _RowMap(NamedTuple):
    op: Op
    cuts: Cuts
    results: list[tuple[Spec, int | None]]  # each with the dimension that holds its rows


def _row_by_row(step: Step, inputs: Sequence[Value], axes: Cuts) -> list[Recipe]:
    if any(axis is not None for axis in axes):
        found = _row_map(step, axes)
    elif step.op.kind in (POINTWISE, SELECTION) and any(map(pending_folds, inputs)):
        found = _whole_map(step)  # waiting pays, since those passes may yet be shared
    else:
        found = None
    if found is None:
        return []
    return [
        RowWise(spec, axis, inputs, found.op, found.cuts, place)
        for place, (spec, axis) in enumerate(found.results)
    ]


def _whole_map(step: Step) -> _RowMap:
    if not step.outputs:
        trial = _built(step.op, step.inputs, step)
        step.stream = trial.stream
        step.expect(trial.outputs)
    return _RowMap(step.op, (None,) * len(step.inputs), [(spec, None) for spec in step.outputs])


@lru_cache(maxsize=512)
def _row_map(step: Step, axes: Cuts) -> _RowMap | None:
    """Find how a step can be done on any of the rows of its largest deferred input."""
    lead = _lead(step, axes) or 0
    axis = axes[lead] or 0
    length = step.inputs[lead].shape[axis]
    if length < 2:  # it would pass for a dimension that is broadcast
        return None
    portable = [replace(step.op, routes=None)] if step.kernel is not step.op.kernel else []
    for cuts in itertools.islice(_possible_cuts(step, lead, axis), _MAX_TRIALS):
        for op in (step.op, *portable):  # a route may be made for one shape only
            if results := _tried(op, step, cuts, length):
                # An input that the kernel also takes whole is a table, whose size only coincides.
                uncut = (*cuts[:lead], None, *cuts[lead + 1 :])
                is_table = lead and cuts[0] is not None and _tried(op, step, uncut, length)
                return None if is_table else _RowMap(op, cuts, results)
    return None


def _possible_cuts(step: Step, lead: int, axis: int) -> Iterator[Cuts]:
    """Yield the choices that the op's kind allows, if one input has its rows on a dimension."""
    op, shapes = step.op, [spec.shape for spec in step.inputs]
    length, from_right = shapes[lead][axis], len(shapes[lead]) - axis
    is_stack = isinstance(op.across, Join) and op.across.is_new
    if op.kind is POINTWISE or (op.axes is not None and op.sources == len(shapes)):
        if op.kind is POINTWISE or is_stack or axis not in (op.axes or ()):
            yield tuple([_aligned(shape, from_right, length) for shape in shapes])
        return
    options: list[list[int | None]] = [
        [None, *[dim for dim, size in enumerate(shape) if size == length]] for shape in shapes
    ]
    if op.kind is LANEWISE:  # an input of the same rank has the same lanes
        for shape, dims in zip(shapes, options, strict=True):
            if len(shape) == len(shapes[lead]) and axis in dims:
                dims[:] = [axis]
    options[lead] = [axis]
    # Each element of these results depends on one index, or on one column of the second matrix.
    is_free = lead >= op.sources > 0 or (op.kind is PRODUCT and isinstance(op.across, Fold))
    options[0] = [
        dim
        for dim in options[0]
        if (is_free if dim is None else op.axes is not None and dim not in op.axes)
    ]
    yield from itertools.product(*options)


def _aligned(shape: Shape, from_right: int, length: int) -> int | None:
    has_rows = len(shape) >= from_right and shape[-from_right] == length
    return len(shape) - from_right if has_rows else None


def _tried(op: Op, step: Step, cuts: Cuts, length: int) -> list[tuple[Spec, int | None]]:
    """Return the results for all rows, if the kernel takes any number and gives as many."""
    counts = [count for count in _TRIAL_LENGTHS if count != length][:2]
    try:
        one, other = (_built(op, shortened(step.inputs, cuts, count), step) for count in counts)
    except LucidError as error:
        if error.args == float64_on_metal_error().args:
            raise
        return []
    results: list[tuple[Spec, int | None]] = []
    for spec, twin in zip(one.outputs, other.outputs, strict=True):
        axis = next(
            (dim for dim, sizes in enumerate(zip(spec.shape, twin.shape, strict=False))
             if [*sizes] == counts), None,
        )  # fmt: skip
        if axis is None or arrays.with_size(spec.shape, axis, counts[1]) != twin.shape:
            return []
        shape = arrays.with_size(spec.shape, axis, length)
        results.append((spec_for(shape, spec.dtype, spec.device), axis))
    if not step.outputs and op is step.op:
        step.stream = one.stream
    elif not step.outputs and one.stream != step.stream:
        step.stream, step.kernel = one.stream, one.kernel
    return results


def shortened(specs: Sequence[Spec], cuts: Cuts, count: int) -> list[Spec]:
    """Return the specs of inputs that have only a few rows."""
    return [
        x if cut is None else spec_for(arrays.with_size(x.shape, cut, count), x.dtype, x.device)
        for x, cut in zip(specs, cuts, strict=True)
    ]


def _built(op: Op, specs: Sequence[Spec], like: Step) -> Step:
    """Return a step that has learnt its results from blanks."""
    trial = Step(op, specs, like.device)
    with lock:
        try:
            blanks = [mx.zeros(x.shape, x.dtype._mlx, stream=streams["cpu"]) for x in specs]
            trial.run_first(blanks)
        except LucidError:
            raise
        except (ValueError, IndexError, OverflowError, RuntimeError, TypeError) as error:
            raise kernel_error(error) from error
    return trial
