"""When waiting stops paying: for a weight that each call reads again, and for a very deep plan.

A weight cannot be told from data when it is first used, since `x @ w.T` may as well be a query over
a data set. So it stays deferred then, and is loaded when it comes back.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import mlx.core as mx

from lucid._core.base.limits import ALWAYS_FITS, largest_allocation
from lucid._core.deferred.recipes import Folded, Read, Recipe, RowWise, recipe_of
from lucid._core.deferred.viewing import Viewed
from lucid._core.dispatch.ops import PRODUCT
from lucid._core.lazy.ledger import LARGE_BYTES
from lucid._core.lazy.values import MAX_DEPTH, Value

_LARGEST_WEIGHT = 2**31  # bytes
_MOST_PARTS = 4  # a weight may be a part of what is stored, as one of three fused projections is
_MOST_STEPS = 4  # between the two: a cast, a move, a scale, a transposition
_MOST_NESTED = 24  # rounds, of about a dozen frames each
_LOOP_HEIGHT = 32  # a plan that is this deep is taken to feed on itself


def worth_loading(inputs: Sequence[Value], result: Recipe | None) -> list[Value]:
    """Return what to load before a step, in order. Without a `result` it needs its inputs whole."""
    found = [(place, below) for place, below in enumerate(map(recipe_of, inputs)) if below]
    height = max([below.height for _, below in found], default=0)
    chosen = []
    for place, below in found:
        if below.height <= 1 + _MOST_STEPS and _acts_as_weight(inputs, place, below, result):
            way = _way_from_source(inputs[place])
            if way and _has_come_back(way[0], height) and _leaves_room(way):
                chosen += way
    if chosen:  # what it is applied to may be deferred only because of an earlier use
        chosen += [inputs[place] for place, below in found if below.spec.nbytes <= LARGE_BYTES]
    if result is not None and [*result.inputs] == [*inputs]:
        chosen += [inputs[place] for place, below in found if _is_too_deep(place, below, result)]
    return chosen


def _is_too_deep(place: int, below: Recipe, result: Recipe) -> bool:
    if result.waits_for(place, below):
        return result.nesting > _MOST_NESTED
    if isinstance(result, Folded) and below.spec.nbytes <= LARGE_BYTES:
        return below.height > _LOOP_HEIGHT  # or each later pass would repeat all those steps
    return below.height >= MAX_DEPTH and below.spec.nbytes <= ALWAYS_FITS


def _acts_as_weight(
    inputs: Sequence[Value], place: int, recipe: Recipe, result: Recipe | None
) -> bool:
    """Tell whether an input is needed whole, or is applied to something that is at hand."""
    if not isinstance(result, RowWise | Folded):
        return result is None
    if result.waits_for(place, recipe):
        return True
    value = inputs[place]
    if result.op.kind is PRODUCT:
        return place > 0 and _is_at_hand(inputs[0], value)
    return any(_is_at_hand(each, value) and _size(each) >= _size(value) for each in inputs)


def _is_at_hand(value: Value, weight: Value) -> bool:
    """Tell whether a value is in memory, or is small and not just more columns of the same data."""
    if (recipe := recipe_of(value)) is None:
        return True
    is_other = value.spec.shape != weight.spec.shape or recipe.height > _LOOP_HEIGHT
    return is_other and value.spec.nbytes <= LARGE_BYTES


def _way_from_source(value: Value) -> list[Value]:
    """Return the steps from a source to a value that shows much of it, if there is one."""
    way = [value]
    while isinstance(recipe := recipe_of(way[0]), RowWise | Viewed):
        way.insert(0, max(recipe.inputs, key=_size))
    return way if _size(way[0]) <= _MOST_PARTS * _size(value) else []


def _has_come_back(source: Value, height: int) -> bool:
    """Note a use as a weight, and tell whether an earlier one has proved costly."""
    if not isinstance(read := recipe_of(source), Read):
        return False
    if read.rows_read_as_weight is None:
        read.rows_read_as_weight = 0
        return False
    return read.rows_read_as_weight >= read.length or height > _LOOP_HEIGHT


def _leaves_room(values: Sequence[Value]) -> bool:
    nbytes = max([value.spec.nbytes for value in values])
    return nbytes <= min(_LARGEST_WEIGHT, (largest_allocation() - mx.get_active_memory()) // 4)


def _size(value: Value) -> int:
    return math.prod(value.spec.shape)
