"""Recipes: how any rows of a deferred value follow from rows of its inputs.

"Rows" are the positions of one dimension, the recipe's `axis`, which need not be the first.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from lucid._core.base.devices import device
from lucid._core.base.specs import Spec
from lucid._core.deferred import arrays
from lucid._core.deferred.rows import Rows, as_key, as_positions, places_in, shifted, union
from lucid._core.deferred.sources import Source
from lucid._core.dispatch.across import Fold, Pick
from lucid._core.dispatch.ops import Op
from lucid._core.dispatch.steps import Step
from lucid._core.lazy.values import DEFERRED, Bounds, Value


class Need(NamedTuple):
    """Some rows of a value, or all of it."""

    value: Value
    axis: int | None = None
    rows: Rows = range(0)


Finish = Callable[[list[Value]], Value]
Order = tuple[list[Need], Finish]
HostReader = Callable[[Need], npt.NDArray[Any]]


class Recipe:
    """The base of all recipes. Without an `axis`, the value can only be made whole."""

    label: str  # for `explain`

    def __init__(self, spec: Spec, axis: int | None, inputs: Sequence[Value]) -> None:
        self.spec, self.axis, self.inputs = spec, axis, inputs
        self.length = 1 if axis is None else spec.shape[axis]
        below = [recipe for recipe in map(recipe_of, inputs) if recipe]
        self.height: int = 1 + max([recipe.height for recipe in below], default=0)
        # The nearest values below that each take a pass over all rows.
        self.folds: list[Value] = [
            *{fold: None for value in inputs for fold in pending_folds(value)}
        ]
        self.is_recorded = False  # a backward pass may ask for all of it
        self.views: dict[object, weakref.ref[Value]] = {}

    def order(self, rows: Rows, on_host: HostReader) -> Order:
        """Return what one or more rows need, and the function that makes them of that."""
        raise NotImplementedError

    def shares(self, count: float) -> list[float | None]:
        """Return about how many rows of each input that many of its own need. None means all."""
        raise NotImplementedError


def deferred(recipe: Recipe, bounds: Bounds | None = None) -> Value:
    """Return the value that a recipe stands for."""
    no_array: Any = None
    value = Value(no_array, recipe.spec, DEFERRED, bounds)
    value.recipe = recipe
    return value


def recipe_of(value: Value) -> Recipe | None:
    """Return the recipe of a value that is still deferred."""
    return getattr(value, "recipe", None)


def pending_folds(value: Value) -> list[Value]:
    """Return the passes that have to be made before any of a value can be."""
    recipe = recipe_of(value)
    if isinstance(recipe, Folded):
        return [value]
    if recipe and recipe.folds:
        recipe.folds = [fold for fold in recipe.folds if fold.depth == DEFERRED]
    return recipe.folds if recipe else []


class Read(Recipe):
    """The rows of a source. They are read for all recipes together, so this takes no `order`."""

    def __init__(self, spec: Spec, source: Source) -> None:
        super().__init__(spec, 0, ())
        self.source, self.label = source, f"Read {source.name}"

    def shares(self, count: float) -> list[float | None]:
        return []


class RowWise(Recipe):
    """One result of an op, given the same rows of each input that has a dimension in `cuts`."""

    def __init__(
        self,
        spec: Spec,
        axis: int | None,
        inputs: Sequence[Value],
        op: Op,
        cuts: Sequence[int | None],
        place: int = 0,
    ) -> None:
        super().__init__(spec, axis, inputs)
        self.op, self.cuts, self.place = op, cuts, place
        self.label = op.kind.name.capitalize()

    def order(self, rows: Rows, on_host: HostReader) -> Order:
        pairs = zip(self.inputs, self.cuts, strict=True)
        return [Need(value, cut, rows) for value, cut in pairs], self._finish

    def shares(self, count: float) -> list[float | None]:
        return [None if cut is None else count for cut in self.cuts]

    def _finish(self, parts: list[Value]) -> Value:
        step = step_for(self.op, tuple([part.spec for part in parts]), self.spec.device)
        return arrays.run(step, parts)[self.place]


@lru_cache(maxsize=256)
def step_for(op: Op, inputs: tuple[Spec, ...], device: device) -> Step:
    """Return the step of an op for inputs of another length than it was made for."""
    return Step(op, inputs, device)


class Joined(Recipe):
    """Values one after another along the axis, as the shards of a data set are."""

    label = "Join"

    def __init__(self, spec: Spec, axis: int, parts: Sequence[Value]) -> None:
        super().__init__(spec, axis, parts)
        self._axis = axis
        self._starts = np.array([0, *accumulate(part.spec.shape[axis] for part in parts)])

    def order(self, rows: Rows, on_host: HostReader) -> Order:
        axis, ordered = self._axis, union([rows])
        first, last = self._starts.searchsorted([ordered[0], ordered[-1]], "right").tolist()
        starts = self._starts[first - 1 : last + 1]
        if isinstance(ordered, range):
            ends = starts.clip(ordered.start, ordered.stop) - ordered.start
        else:
            ends = ordered.searchsorted(starts)
        needs = [
            Need(self.inputs[first - 1 + n], axis, shifted(ordered[ends[n] : ends[n + 1]], -start))
            for n in np.flatnonzero(np.diff(ends)).tolist()
            for start in [int(starts[n])]
        ]

        def finish(parts: list[Value]) -> Value:
            return arrays.cut(arrays.joined(parts, axis), axis, places_in(ordered, rows))

        return needs, finish

    def shares(self, count: float) -> list[float | None]:
        return [count * (end - start) / self.length for start, end in pairwise(self._starts)]


class Picked(Recipe):
    """A selection whose indices choose among the rows of its first input."""

    label = "Pick"

    def __init__(self, spec: Spec, inputs: Sequence[Value], op: Op, source_axis: int) -> None:
        assert isinstance(op.across, Pick)
        self._op, self._pick, self._source_axis = op, op.across, source_axis
        self._chooser = self._pick.dims.index(source_axis)  # which of the indices
        rank = max(len(index.spec.shape) for index in inputs[1:])
        usable = [self._pick.position + dim for dim in self._pick.free]
        axis = next((dim for dim in usable if spec.shape[dim] > 1), None)
        from_right = 0 if axis is None else self._pick.position + rank - axis
        self._cuts = [
            len(shape) - from_right
            if 0 < from_right <= len(shape) and shape[-from_right] > 1
            else None
            for shape in [index.spec.shape for index in inputs[1:]]
        ]
        super().__init__(spec, axis, inputs)

    def order(self, rows: Rows, on_host: HostReader) -> Order:
        source, *indices = self.inputs
        axis, device = self._source_axis, self.spec.device
        needs = [Need(each, cut, rows) for each, cut in zip(indices, self._cuts, strict=True)]
        chosen = on_host(needs.pop(self._chooser)).astype(np.int64)
        if chosen.min() < 0:
            chosen %= source.spec.shape[axis]
        if self._pick.takes_slices:
            shape = (*source.spec.shape[:axis], *chosen.shape, *source.spec.shape[axis + 1 :])
            return [Need(source, axis, chosen.ravel())], lambda x: arrays.reshaped(x[0], shape)
        distinct = union([chosen.ravel()])

        def finish(parts: list[Value]) -> Value:
            places = as_positions(places_in(distinct, chosen))
            parts.insert(1 + self._chooser, arrays.index_of(places, device))
            return arrays.run_op(self._op, parts, device)[0]

        return [Need(source, axis, distinct), *needs], finish

    def shares(self, count: float) -> list[float | None]:
        picks: float = math.prod(self.inputs[1 + self._chooser].spec.shape)
        if self._cuts[self._chooser] is not None:
            picks *= count / self.length
        return [picks, *[None if cut is None else count for cut in self._cuts]]


class Folded(Recipe):
    """The result of an op across all rows, which a pass works out a piece at a time."""

    def __init__(
        self, spec: Spec, inputs: Sequence[Value], op: Op, fold: Fold, cuts: Sequence[int]
    ) -> None:
        super().__init__(spec, None, inputs)
        self.op, self.fold, self.cuts = op, fold, cuts
        self.rows = inputs[0].spec.shape[cuts[0]]
        self.label = op.kind.name.capitalize()

    def needs(self, rows: Rows) -> list[Need]:
        """Return what one piece of the pass needs."""
        return [Need(value, cut, rows) for value, cut in zip(self.inputs, self.cuts, strict=True)]

    def shares(self, count: float) -> list[float | None]:
        return [self.rows] * len(self.inputs)


def host_rows(data: npt.NDArray[Any], axis: int | None, rows: Rows) -> npt.NDArray[Any]:
    """Return what a need asks of host data."""
    return data if axis is None else data[(*[slice(None)] * axis, as_key(rows))]
