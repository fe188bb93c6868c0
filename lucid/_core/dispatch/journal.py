"""Noting the steps of a checkpointed function, so that their results can be made again.

A journal is about values, which never change, so no later write to a tensor can mislead it. A value
that no noted step made is a root, and is kept. So a step that goes unnoted costs memory, and never
correctness.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import mlx.core as mx

from lucid._core.base import dtypes
from lucid._core.base.context import context
from lucid._core.base.devices import CPU
from lucid._core.base.situations import MAY_COMPACT
from lucid._core.dispatch.ops import GENERAL, Op
from lucid._core.dispatch.running import SMALL_BYTES, perform, read, read_view
from lucid._core.dispatch.steps import Step, reading_step, situation_on
from lucid._core.lazy.ledger import NODE_BYTES
from lucid._core.lazy.values import DEFERRED, Value
from lucid._core.tensor.base import Tensor, wrap
from lucid._core.tensor.history import edge_of


class _Entry(NamedTuple):
    """A step, and the numbers of the values that it took and gave."""

    step: Step
    takes: Sequence[int]
    gives: Sequence[int]


class Journal:
    """The steps that one thread has run since it was opened, in one trace or in none."""

    def __init__(self) -> None:
        self.outer: Journal | None = context.journal
        self.trace, self.scope = context.trace, context.scope
        self.roots: dict[int, Value] = {}
        self._entries: list[_Entry] = []
        self._count = 0
        self._numbers: WeakKeyDictionary[Value, int] = WeakKeyDictionary()

    def note(self, step: Step, inputs: Sequence[Value], results: Sequence[Value]) -> None:
        """Add a step that has run, here and in the journals around this one."""
        if self.outer is not None:
            self.outer.note(step, inputs, results)
        if self.scope != context.scope or results[0].depth == DEFERRED:
            return
        takes = []
        for value in inputs:
            number = self._numbers.get(value)
            if number is None:
                number = self._number(value)
                self.roots[number] = value
            takes.append(number)
        if results[0] not in self._numbers:  # a value remembers the views that were read from it
            self._entries.append(_Entry(step, takes, [*map(self._number, results)]))

    def keep(self, value: Value) -> None:
        """Make a root of a value that stays in memory anyway."""
        if (number := self._numbers.get(value)) is not None:
            self.roots[number] = value

    def number_if_made(self, value: Value) -> int | None:
        """Return the number of a value that noted steps can make again."""
        number = self._numbers.get(value)
        return None if number in self.roots else number

    def close(self, wanted: Iterable[int]) -> None:
        """Let go of every step and root that the values with these numbers do not need."""
        needed, entries = set(wanted), []
        for entry in reversed(self._entries):
            if any(number in needed and number not in self.roots for number in entry.gives):
                entries.append(entry)
                needed.update(entry.takes)
        self._entries = entries[::-1]
        self.roots = {number: value for number, value in self.roots.items() if number in needed}
        self._numbers.clear()
        self.outer = None

    def replay(self, roots: Iterable[Value], wanted: Iterable[int]) -> dict[int, Value]:
        """Return the wanted values anew, from values that equal the roots."""
        outer = context.trace, context.scope
        try:
            context.trace, context.scope = self.trace, self.scope
            tensors = dict(zip(self.roots, map(wrap, roots), strict=True))
            last_use = {number: entry for entry in self._entries for number in entry.takes}
            kept = set(wanted)
            for entry in self._entries:
                results = perform(entry.step, [tensors[number] for number in entry.takes])
                tensors.update(zip(entry.gives, results, strict=True))
                for number in entry.takes:  # an evaluation on the way would keep what lingers
                    if last_use[number] is entry and number not in kept:
                        tensors.pop(number, None)
        finally:
            context.trace, context.scope = outer
        return {number: tensors[number]._storage.value for number in kept}

    def _number(self, value: Value) -> int:
        self._numbers[value] = self._count = self._count + 1
        return self._count


def perform_noted(step: Step, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Like `perform`, and tell any open journal. Under a trace, the trace tells it."""
    journal = context.journal
    if journal is None or context.trace is not None:
        return perform(step, tensors)
    tensors = [x if x._view is None else wrap(read_noted(x), edge_of(x)) for x in tensors]
    inputs = [each._storage.value for each in tensors]
    results = perform(step, tensors)
    journal.note(step, inputs, [each._storage.value for each in results])
    return results


def read_noted(tensor: Tensor) -> Value:
    """Like `read`, and tell any open journal how the value of a view comes from its base."""
    journal, view = context.journal, tensor._view
    if journal is None or view is None or context.trace is not None:
        return read(tensor)
    base, value = tensor._storage.value, read_view(tensor, view)
    if value is not base and base.depth != DEFERRED and view.window.seen_as is None:
        inputs = [base] if view.shift is None else [base, read(view.shift)]
        step = reading_step(view.layout, view.part, *[each.spec for each in inputs])
        journal.note(step, inputs, [value])
    return value


def held_back(values: Sequence[Value], awaited: Sequence[Value]) -> Sequence[Value]:
    """Return the same values, as new ones that MLX gets only once it has them all, and `awaited`.

    Otherwise it may run a replay at any time, and `mx.compile` merges that with the first run.
    Those that are not on the device of the first are left as they are.
    """
    device = values[0].spec.device

    def fits(value: Value) -> bool:
        return value.depth != DEFERRED and (value.spec.device is device or _is_key(value))

    # MLX can neither batch nor export this.
    if not (fits(values[0]) and situation_on(device) >= MAY_COMPACT):
        return values
    held = [*dict.fromkeys(filter(fits, values))]
    count, inputs = len(held), [*held, *filter(fits, awaited)]
    op = Op(GENERAL, lambda *arrays: mx.depends(list(arrays[:count]), list(arrays[count:])))
    step = Step(op, (), device)
    step.inputs, step.work = [value.spec for value in inputs], int(device is CPU)
    step.expect(step.inputs[:count])
    step.weight, step.largest, step.needs_precautions = NODE_BYTES, 0, step.meets_cpu  # no copies
    aliases = dict(zip(held, map(read, perform(step, [*map(wrap, inputs)])), strict=True))
    for value, alias in aliases.items():
        alias.bounds, alias.is_borrowed = value.bounds, True
    return [aliases.get(value, value) for value in values]


def _is_key(value: Value) -> bool:
    """Tell whether a value may be a random key, which is on the CPU for either device."""
    return value.spec.dtype is dtypes.uint32 and value.spec.nbytes <= SMALL_BYTES
