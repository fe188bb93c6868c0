"""One round of work: every read and kernel behind some rows of some deferred values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

from lucid._core.base import dtypes
from lucid._core.base.errors import LucidError
from lucid._core.base.specs import Spec
from lucid._core.deferred import arrays
from lucid._core.deferred.recipes import Finish, Need, Read, Recipe, host_rows, recipe_of
from lucid._core.deferred.rows import Rows, as_key, key_of, places_in, union
from lucid._core.deferred.sources import read_rows
from lucid._core.dispatch.constants import host_value
from lucid._core.dispatch.value_checks import within
from lucid._core.lazy.evaluation import admit_copy, to_host
from lucid._core.lazy.values import Value

_POSITION_BYTES = 8
_MANY = 2**16


@dataclass(slots=True, eq=False)
class _Task:
    need: Need
    recipe: Recipe | None  # None if the rows are cut from a value in memory
    finish: Finish | None = None
    parts: list[_Task] = field(default_factory=list)
    result: Any = None


class Round:
    """Making one decides what is to be read, and loads whatever is needed whole."""

    def __init__(self, needs: Sequence[Need], load: Callable[[Sequence[Value]], None]) -> None:
        self._load = load
        self._known: dict[object, _Task] = {}
        self._keys: dict[int, tuple[Rows, object]] = {}
        self._in_order: list[_Task] = []
        self.widest = 1  # the bytes of the round's largest value, or of all its reads
        self._wanted = [*map(self._task, needs)]
        self._expand()

    def read(self) -> Round:
        """Read from the sources."""
        by_source: dict[Read, list[_Task]] = {}
        for task in self._in_order:
            if isinstance(task.recipe, Read):
                by_source.setdefault(task.recipe, []).append(task)
        for recipe, tasks in by_source.items():
            rows = union([task.need.rows for task in tasks])
            data = read_rows(recipe.source, rows)
            if recipe.rows_read_as_weight is not None:
                recipe.rows_read_as_weight += len(rows)
            for task in tasks:
                task.result = _admitted_rows(data, places_in(rows, task.need.rows), recipe.spec)
        return self

    def results(self) -> list[Value]:
        """Add the kernels to what has been read, and return a value for each need."""
        for task in self._in_order:
            value, axis, rows = task.need
            if task.recipe is None:
                task.result = value if axis is None else arrays.cut(value, axis, rows)
                continue
            if task.finish is not None:
                task.result = task.finish([part.result for part in task.parts])
            _check_spec(task.need, task.result.spec)
            if value.bounds and not within(task.result.bounds, *value.bounds):
                _check_range(task.result, *value.bounds)
        results = [task.result for task in self._wanted]
        for task in self._in_order:  # MLX reuses the memory of a temporary that nothing else holds
            task.result = None
        return results

    def _task(self, need: Need) -> _Task:
        value, axis, rows = need
        if id(rows) not in self._keys:
            self._keys[id(rows)] = rows, key_of(rows)
        key = value if axis is None else (value, axis, self._keys[id(rows)][1])
        if key not in self._known:
            recipe = recipe_of(value)
            # What is needed whole is kept, unless it is the very thing that is being loaded.
            if recipe and (recipe.axis != axis or not len(rows) or (axis is None and self._known)):
                self._load([value])
                recipe = None
            self._known[key] = _Task(need, recipe)
        return self._known[key]

    def _expand(self) -> None:
        """List the tasks so that each follows its parts. Plans may be too deep for recursion."""
        stack, met, to_read = [(task, False) for task in self._wanted], set(), 0
        while stack:
            task, is_expanded = stack.pop()
            if is_expanded:
                self._in_order.append(task)
            elif task not in met:
                met.add(task)
                stack.append((task, True))
                value, axis, rows = task.need
                if axis is not None:
                    row_bytes = max(value.spec.nbytes // value.spec.shape[axis], _POSITION_BYTES)
                    to_read += len(rows) * row_bytes if isinstance(task.recipe, Read) else 0
                    self.widest = max(self.widest, len(rows) * row_bytes, to_read)
                if task.recipe and not isinstance(task.recipe, Read):
                    needs, task.finish = task.recipe.order(rows, self._on_host)
                    task.parts = [*map(self._task, needs)]
                    stack += [(part, False) for part in task.parts]

    def _on_host(self, need: Need) -> npt.NDArray[Any]:
        recipe = recipe_of(need.value)
        if recipe and need.axis is not None and recipe.axis == need.axis:
            return to_host(Round([need], self._load).read().results()[0])
        return host_rows(to_host(need.value), need.axis, need.rows)


def _admitted_rows(data: npt.NDArray[Any], places: Rows, spec: Spec) -> Value:
    if isinstance(places, range) or len(places) != len(data) or data.size <= _MANY:
        return _admitted(data[as_key(places)], spec)
    # MLX shuffles them back in memory that it reuses, while this thread reads on.
    return arrays.cut(_admitted(data, spec), 0, places)


def _admitted(data: npt.NDArray[Any], spec: Spec) -> Value:
    is_image = data.size > _MANY and data.dtype == np.uint8 and spec.dtype is dtypes.uint8
    if is_image:  # the range of so many bytes would take time to find, and tell nothing
        return admit_copy(np.ascontiguousarray(data).data, spec.dtype, spec.device, (0, 255))
    return host_value(data, spec.dtype, spec.device)


def _check_spec(need: Need, made: Spec) -> None:
    value, axis, rows = need
    shape = value.spec.shape
    expected = shape if axis is None else arrays.with_size(shape, axis, len(rows))
    if made.shape != expected or made.dtype is not value.spec.dtype:
        raise LucidError(
            f"rows of a deferred tensor came out as {made}, not in shape {expected}; "
            "this is a fault in Lucid, which x.eval() before the op avoids"
        )


def _check_range(made: Value, low: int, high: int) -> None:
    """An index is checked once and read again later. MLX would crash on one that had changed."""
    data = to_host(made)
    if data.min() < low or data.max() > high:
        raise LucidError(
            f"a deferred index held values from {low} to {high} when it was checked, and now holds "
            f"{data.min()} to {data.max()}; its source has changed, so open that again"
        )
