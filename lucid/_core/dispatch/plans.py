"""A plan: what an op does for one signature, with all the checking and deciding left out.

The body of an op runs once per signature, while a draft notes its actions. Later calls find the
plan under that signature, and do just those actions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from lucid._core.base.context import context, defaults
from lucid._core.base.streams import lock
from lucid._core.dispatch.calls import perform
from lucid._core.dispatch.drafts import MAX_WEIGHT, Action, Draft, Runner
from lucid._core.dispatch.merging import Picker, merged, picker
from lucid._core.dispatch.signatures import describe_all
from lucid._core.tensor.base import Tensor

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
Explainer = Callable[[Exception, Arguments, Keywords], None]

CAPACITY = 2 * MAX_WEIGHT
_ENTRY_WEIGHT = 4  # of a signature and its place in the cache


class Plan:
    """Actions on a list of tensors that starts as the call's own and grows by their results."""

    __slots__ = (
        "_actions",
        "_container",
        "_results",
        "_writes",
        "constants",
        "only_run",
        "only_subject",
    )

    def __init__(self, draft: Draft) -> None:
        self.constants, self._writes = list(draft.constants.values()), draft.writes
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
        # Most plans are one action on all their tensors, which needs no list to be kept.
        self.only_run: Runner = perform
        self.only_subject: Any = None
        if len(actions) == 1 and self._container is None and not draft.writes:
            (action,) = actions
            if [*action.takes, *action.gives] == order and draft.results == [*action.gives]:
                self.only_run, self.only_subject = self._actions[0][:2]

    def carry_out(self, tensors: list[Any]) -> Any:
        """Return what the op's body would. The list is used up."""
        tensors += self.constants
        if self._writes:
            with lock:  # or two threads could both start from the same old value
                self._act(tensors)
        else:
            self._act(tensors)
        results = self._results(tensors)
        if self._container is None:
            return results[0]
        return self._container(results) if results else None

    def _act(self, tensors: list[Any]) -> None:
        for run, subject, pick, spent in self._actions:
            tensors += run(subject, pick(tensors))
            for place in spent:
                tensors[place] = None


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
_find = plans.get


def planned(name: str, body: Callable[..., Any], explain: Explainer) -> Callable[..., Any]:
    """Return a function that does what `body` does, by way of a plan wherever it has one.

    `explain(error, args, kwargs)` sees each exception, and may raise a clearer one.
    """

    def entry(*args: Any, **kwargs: Any) -> Any:
        try:
            if context.draft is not None or context.trace is not None:
                return _call_by_name(name, body, args, kwargs)
            signature = [body, context.grad_enabled, context.device_name, defaults.revision]
            tensors: list[Tensor] = []
            is_described = describe_all(args, signature, tensors)
            if kwargs and is_described:
                signature += dict, tuple(kwargs)
                is_described = describe_all(kwargs.values(), signature, tensors)
            if not is_described:
                return body(*args, **kwargs)
            plan = _find(tuple(signature))
            if type(plan) is not Plan:
                return _call_without_plan(tuple(signature), tensors, body, args, kwargs)
            if plan.only_subject is None:
                return plan.carry_out(tensors)
            tensors += plan.constants
            return plan.only_run(plan.only_subject, tensors)[0]
        except Exception as error:
            explain(error, args, kwargs)
            raise

    return entry


def unplanned(name: str, body: Callable[..., Any], explain: Explainer) -> Callable[..., Any]:
    """Like `planned`, for a body that must run on every call."""

    def entry(*args: Any, **kwargs: Any) -> Any:
        try:
            return _call_by_name(name, body, args, kwargs)
        except Exception as error:
            explain(error, args, kwargs)
            raise

    return entry


def _call_by_name(name: str, body: Callable[..., Any], args: Arguments, kwargs: Keywords) -> Any:
    """Call the body. A trace learns the name of the outermost op, for the checks that it defers."""
    trace = context.trace
    if trace is None or trace.op_name is not None:
        return body(*args, **kwargs)
    try:
        trace.op_name = name
        return body(*args, **kwargs)
    finally:
        trace.op_name = None


def _call_without_plan(
    key: Arguments,
    tensors: list[Tensor],
    body: Callable[..., Any],
    args: Arguments,
    kwargs: Keywords,
) -> Any:
    known = plans.get(key)
    if known is None and len(tensors) > 1 and (repeats := _repeats(tensors)):
        key = (key, repeats)  # the draft of `x * x` cannot tell which `x` is which
        known = plans.get(key)
    if known is None:
        return _draft(key, tensors, body, args, kwargs)
    if isinstance(known, bool):
        return body(*args, **kwargs)
    if isinstance(known, Draft):
        with lock:
            known = Plan(known)
            if key in plans:
                plans[key] = known
    return known.carry_out(tensors)


def _draft(
    key: tuple[Any, ...],
    tensors: list[Tensor],
    body: Callable[..., Any],
    args: Arguments,
    kwargs: Keywords,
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
