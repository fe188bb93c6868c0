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
from lucid._core.base.specs import Spec, spec_for
from lucid._core.deferred import arrays
from lucid._core.deferred.rows import Rows, as_key, as_positions, places_in, shifted, union
from lucid._core.deferred.sources import Source
from lucid._core.dispatch.across import Cuts, Fold, Pick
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
    """The base of all recipes. Without an `axis`, the value can only be made whole.

    `cuts` has for each input the dimension of which a round takes rows, or None if it needs all.
    """

    label: str  # for `explain`

    def __init__(self, spec: Spec, axis: int | None, inputs: Sequence[Value], cuts: Cuts) -> None:
        self.spec, self.axis, self.inputs, self.cuts = spec, axis, inputs, cuts
        self.length = 1 if axis is None else spec.shape[axis]
        self.height = 1  # the most steps in a row that lead to it
        self.nesting = 0  # the most rounds that wait for one another, each on Python's stack
        for place, below in enumerate(map(recipe_of, inputs)):
            if below:
                self.height = max(self.height, below.height + 1)
                self.nesting = max(self.nesting, below.nesting + self.waits_for(place, below))
        # The nearest values below that each take a pass over all rows.
        self.folds: list[Value] = [
            *{fold: None for value in inputs for fold in pending_folds(value)}
        ]
        self.is_recorded = False  # a backward pass may ask for all of it
        self.views: dict[object, weakref.ref[Value]] = {}

    def waits_for(self, place: int, below: Recipe) -> bool:
        """Tell whether an input takes a round of its own, as one does that is needed whole."""
        return below.axis is None or below.axis != self.cuts[place]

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
        super().__init__(spec, 0, (), ())
        self.source, self.label = source, f"Read {source.name}"
        self.rows_read_as_weight: int | None = None  # since it first acted as one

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
        cuts: Cuts,
        place: int = 0,
    ) -> None:
        super().__init__(spec, axis, inputs, cuts)
        self.op, self.place = op, place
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
        super().__init__(spec, axis, parts, (axis,) * len(parts))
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


class Merged(Recipe):
    """A value with the dimensions up to its rows made one, in which the rows recur."""

    label = "Merge"

    def __init__(self, base: Value, base_axis: int) -> None:
        spec, self._base_axis = base.spec, base_axis
        shape = (math.prod(spec.shape[: base_axis + 1]), *spec.shape[base_axis + 1 :])
        super().__init__(spec_for(shape, spec.dtype, spec.device), 0, [base], (base_axis,))

    def order(self, rows: Rows, on_host: HostReader) -> Order:
        (base,) = self.inputs
        laps, within = np.divmod(as_positions(rows), base.spec.shape[self._base_axis])
        needed = union([within])

        def finish(parts: list[Value]) -> Value:
            length = math.prod(parts[0].spec.shape[: self._base_axis + 1])
            block = arrays.reshaped(parts[0], arrays.with_size(self.spec.shape, 0, length))
            return arrays.cut(block, 0, laps * len(needed) + places_in(needed, within))

        return [Need(base, self._base_axis, needed)], finish

    def shares(self, count: float) -> list[float | None]:
        return [count]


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
        cuts = [
            len(shape) - from_right
            if 0 < from_right <= len(shape) and shape[-from_right] > 1
            else None
            for shape in [index.spec.shape for index in inputs[1:]]
        ]
        super().__init__(spec, axis, inputs, (source_axis, *cuts))

    def waits_for(self, place: int, below: Recipe) -> bool:
        return place == 1 + self._chooser or super().waits_for(place, below)

    def order(self, rows: Rows, on_host: HostReader) -> Order:
        source, *indices = self.inputs
        axis, device = self._source_axis, self.spec.device
        needs = [Need(each, cut, rows) for each, cut in zip(indices, self.cuts[1:], strict=True)]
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
        if self.cuts[1 + self._chooser] is not None:
            picks *= count / self.length
        return [picks, *[None if cut is None else count for cut in self.cuts[1:]]]


class Folded(Recipe):
    """The result of an op across all rows, which a pass works out a piece at a time."""

    def __init__(self, spec: Spec, inputs: Sequence[Value], op: Op, fold: Fold, cuts: Cuts) -> None:
        super().__init__(spec, None, inputs, cuts)
        self.op, self.fold = op, fold
        self.rows = inputs[0].spec.shape[cuts[0] or 0]
        self.label = op.kind.name.capitalize()

    def needs(self, rows: Rows) -> list[Need]:
        """Return what one piece of the pass needs."""
        return [Need(value, cut, rows) for value, cut in zip(self.inputs, self.cuts, strict=True)]

    def shares(self, count: float) -> list[float | None]:
        return [None if cut is None else self.rows for cut in self.cuts]


def host_rows(data: npt.NDArray[Any], axis: int | None, rows: Rows) -> npt.NDArray[Any]:
    """Return what a need asks of host data."""
    return data if axis is None else data[(*[slice(None)] * axis, as_key(rows))]
