"""A plan: what an op does for one signature, with all the checking and deciding left out.

The body of an op runs once per signature, while a draft notes its actions. Later calls find the
plan under that signature, and do just those actions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from lucid._core.base.context import context, defaults
from lucid._core.base.streams import lock
from lucid._core.dispatch.drafts import MAX_WEIGHT, Action, Draft, Runner
from lucid._core.dispatch.merging import Picker, merged, picker
from lucid._core.dispatch.signatures import describe_all
from lucid._core.tensor.base import Tensor

CAPACITY = 2 * MAX_WEIGHT
_ENTRY_WEIGHT = 4  # of a signature and its place in the cache


class Plan:
    """Actions on a list of tensors that starts as the call's own and grows by their results."""

    __slots__ = ("_actions", "_constants", "_container", "_results", "writes")

    def __init__(self, draft: Draft) -> None:
        self._constants, self.writes = list(draft.constants.values()), draft.writes
        actions = merged(draft)
        order = [*draft.arguments, *draft.constants, *[n for each in actions for n in each.gives]]
        places = {number: place for place, number in enumerate(order)}
        last_uses = {n: each for each in actions for n in (*each.gives, *each.takes)}
        kept = {*draft.arguments, *draft.constants, *draft.results}
        self._actions: list[tuple[Runner, Any, Picker, list[int]]] = []
        for action in actions:
            # A temporary that lingered would be kept in memory by any evaluation on the way.
            used = () if action is actions[-1] else {*action.takes, *action.gives} - kept
            spent = [places[number] for number in used if last_uses[number] is action]
            run, subject = action.run, action.subject
            if action.grad_enabled != draft.grad_enabled:
                run, subject = _in_its_own_mode, action
            self._actions.append((run, subject, picker([places[n] for n in action.takes]), spent))
        self._results = picker([places[number] for number in draft.results])
        self._container = getattr(draft.container, "_make", draft.container)

    def carry_out(self, tensors: list[Any]) -> Any:
        """Return what the op's body would. The list is used up."""
        tensors += self._constants
        for run, subject, pick, spent in self._actions:
            tensors += run(subject, pick(tensors))
            for place in spent:
                tensors[place] = None
        results = self._results(tensors)
        if self._container is None:
            return results[0]
        return self._container(results) if results else None


class PlanCache(dict[tuple[Any, ...], Plan | Draft | bool]):
    """Plans by signature. A draft becomes one if it is needed again; False means "run the body"."""

    weight = 0

    def keep(self, signature: tuple[Any, ...], draft: Draft | None) -> None:
        """Add an entry. A full cache starts afresh, which spares each hit any bookkeeping."""
        weight = _ENTRY_WEIGHT + len(signature) // 8 + (draft.weight if draft else 0)
        with lock:
            if self.weight + weight > CAPACITY:
                self.reset()
            self.weight += weight
            self[signature] = draft or False

    def reset(self) -> None:
        """Forget every plan."""
        self.clear()
        self.weight = 0


plans = PlanCache()


def call_planned(
    name: str, body: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Return `body(*args, **kwargs)`, by way of its plan if it has one."""
    if context.draft is not None or context.trace is not None:
        return call_directly(name, body, args, kwargs)
    signature: list[Any] = [body, context.grad_enabled, context.device_name, defaults.revision]
    tensors: list[Tensor] = []
    if not describe_all(args, signature, tensors):
        return body(*args, **kwargs)
    if kwargs:
        signature += dict, tuple(kwargs)
        if not describe_all(kwargs.values(), signature, tensors):
            return body(*args, **kwargs)
    key = tuple(signature)
    plan = plans.get(key)
    if type(plan) is not Plan:
        if plan is None and len(tensors) > 1 and (repeats := _repeats(tensors)):
            key = (key, repeats)  # the draft of `x * x` cannot tell which `x` is which
            plan = plans.get(key)
        if plan is None:
            return _draft(key, tensors, body, args, kwargs)
        if isinstance(plan, bool):
            return body(*args, **kwargs)
        if isinstance(plan, Draft):
            with lock:
                plan = Plan(plan)
                if key in plans:
                    plans[key] = plan
    if not plan.writes:
        return plan.carry_out(tensors)
    with lock:  # or two threads could both start from the same old value
        return plan.carry_out(tensors)


def call_directly(
    name: str, body: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Return `body(*args, **kwargs)`. A trace learns the name, for the checks that it defers."""
    trace = context.trace
    if trace is None or trace.op_name is not None:
        return body(*args, **kwargs)
    try:
        trace.op_name = name
        return body(*args, **kwargs)
    finally:
        trace.op_name = None


def _draft(
    key: tuple[Any, ...],
    tensors: list[Tensor],
    body: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    draft = Draft(tensors)
    try:
        context.draft = draft
        returned = body(*args, **kwargs)
        is_whole = context.draft is draft
    finally:
        context.draft = None
    plans.keep(key, draft if is_whole and draft.finish(returned) else None)
    return returned


def _repeats(tensors: Sequence[Tensor]) -> tuple[int, ...]:
    """Return where each tensor first occurs, or nothing if none occurs twice."""
    ids = list(map(id, tensors))
    return tuple(map(ids.index, ids)) if len(set(ids)) < len(ids) else ()


def _in_its_own_mode(action: Action, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    outer = context.grad_enabled
    try:
        context.grad_enabled = action.grad_enabled
        return action.run(action.subject, tensors)
    finally:
        context.grad_enabled = outer
