"""Joining the consecutive kernels of a plan into one step, so that no tensor is made in between."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import mlx.core as mx

from lucid._core.base import dtypes
from lucid._core.dispatch.drafts import Action, Draft
from lucid._core.dispatch.ops import GENERAL, Op
from lucid._core.dispatch.running import perform
from lucid._core.dispatch.steps import Step
from lucid._core.dispatch.writes import COMBINING, combine_into, write_action
from lucid._core.lazy.ledger import LARGE_BYTES
from lucid._core.lazy.values import Value

Picker = Callable[[list[Any]], Sequence[Any]]


def picker(places: Sequence[int]) -> Picker:
    """Return a quick function that gives the items at these places of a list."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def merged(draft: Draft) -> list[Action]:
    """Return a draft's actions, with each run of kernels that autograd ignores as one."""
    actions: list[Action] = []
    noted, done = _with_update_as_one(draft), 0
    for kinship, group in groupby(noted, _kinship):
        run = list(group)
        done += len(run)
        if kinship is None or len(run) == 1:
            actions += run
        else:
            needed = {number for later in noted[done:] for number in later.takes}
            actions += _as_one(run, needed.union(draft.results))
    return actions


def _with_update_as_one(draft: Draft) -> list[Action]:
    """Return a draft's actions, with the arithmetic and the write of `view += x` as one."""
    *earlier, last, write = draft.actions
    if (
        draft.writes_a_view
        and not draft.is_noted
        and write.run is write_action
        and last.run is perform
        and last.is_constant_work
        and last.subject.op.kernel in COMBINING
        and write.takes == [last.takes[0], *last.gives]
        and last.gives[0] not in draft.results
    ):
        (target, operand), (result,) = last.subject.inputs, last.subject.outputs
        is_real = target.dtype._kind in (dtypes.Kind.INTEGER, dtypes.Kind.FLOAT)
        if is_real and result is target and operand.dtype is target.dtype:
            return [
                *earlier,
                write._replace(run=combine_into, subject=last.subject, takes=last.takes),
            ]
    return draft.actions


def _kinship(action: Action) -> object:
    """Return what the actions of a run must share, or None for one that stays on its own."""
    step = action.subject
    if action.run is not perform or not action.is_constant_work:
        return None
    knows_a_range = step.bounds or step.find_bounds
    if step.largest >= LARGE_BYTES:  # each has to ask for its memory
        return None
    if knows_a_range or any(spec.dtype is dtypes.int4 for spec in step.inputs):
        return None
    return step.device._name, step.stream, action.grad_enabled


def _as_one(run: list[Action], needed: Collection[int]) -> list[Action]:
    made = {
        n: spec for each in run for n, spec in zip(each.gives, each.subject.outputs, strict=True)
    }
    inputs = {
        number: spec
        for each in run
        for number, spec in zip(each.takes, each.subject.inputs, strict=True)
        if number not in made
    }
    gives = [number for number in made if number in needed]
    if not gives:
        return []
    places = {number: place for place, number in enumerate([*inputs, *made])}
    parts = [(each.subject.kernel, picker([places[n] for n in each.takes])) for each in run]
    pick_results = itemgetter(*[places[number] for number in gives])

    def kernel(*given: mx.array) -> Any:
        arrays = [*given]
        for part, pick in parts:
            results = part(*pick(arrays))
            if type(results) is mx.array:
                arrays.append(results)
            else:
                arrays += results
        return pick_results(arrays)

    steps, pick_all = [each.subject for each in run], picker([places[n] for n in gives])

    def apart(given: Sequence[Value], run_step: Callable[..., list[Value]]) -> list[Value]:
        values = [*given]
        for each, (_, pick) in zip(steps, parts, strict=True):
            values += run_step(each, pick(values))
        return [*pick_all(values)]

    step = Step(Op(GENERAL, kernel), list(inputs.values()), run[0].subject.device)
    step.stream, step.work = run[0].subject.stream, sum(each.subject.work for each in run)
    step.apart = apart
    outputs = [made[number] for number in gives]
    step.expect(outputs, len(run), sum(each.subject.weight for each in run))
    step.is_differentiable = False  # whatever history the inputs have, these results have none
    return [run[0]._replace(subject=step, takes=list(inputs), gives=gives)]
