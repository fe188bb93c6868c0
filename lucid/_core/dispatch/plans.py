"""A plan: what an op does for one signature, with all the checking and deciding left out.

The body of an op runs once per signature, while a draft notes its actions. Later calls find the
plan under that signature, and do just those actions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from lucid._core.base.context import context, defaults
from lucid._core.base.streams import lock
from lucid._core.dispatch.autocasting import call_cast
from lucid._core.dispatch.drafts import MAX_WEIGHT, Action, Draft, Runner
from lucid._core.dispatch.journal import perform_noted
from lucid._core.dispatch.merging import Picker, merged, picker
from lucid._core.dispatch.running import perform
from lucid._core.dispatch.signatures import describe_all
from lucid._core.dispatch.steps import forget_steps
from lucid._core.lazy.ledger import ledger
from lucid._core.tensor.base import Tensor

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
Body = Callable[[Arguments, Keywords], Any]
Explainer = Callable[[Exception, Arguments, Keywords], None]

CAPACITY = 2 * MAX_WEIGHT
_PATIENCE = 8
_MET_SIGNATURES = 1024  # no more than would fit as light plans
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
        self._container = getattr(draft.container, "_make", draft.container)
        actions = merged(draft) if len(draft.actions) > 1 else draft.actions
        if draft.is_noted:
            actions = [x._replace(run=perform_noted) if x.run is perform else x for x in actions]
        order = [*draft.arguments, *draft.constants]
        first_made = len(order)
        for action in actions:
            order += action.gives
        place_of = dict(zip(order, count())).__getitem__
        # A temporary that lingered would be kept in memory by any evaluation on the way.
        needed_later = {*order[:first_made], *draft.results}
        self._actions: list[tuple[Runner, Any, Picker, list[int]]] = []
        for action in reversed(actions):
            run, subject, takes, gives, grad_enabled, _ = action
            if grad_enabled != draft.grad_enabled:
                run, subject = _in_its_own_mode, action
            spent = {*takes, *gives} - needed_later if self._actions else ()
            needed_later.update(takes)
            pick = picker([*map(place_of, takes)])
            self._actions.append((run, subject, pick, [*map(place_of, spent)]))
        self._actions.reverse()
        self._results = picker([*map(place_of, draft.results)])
        # Most plans are one action on all their tensors, which needs no list to be kept.
        self.only_run: Runner = perform
        self.only_subject: Any = None
        is_one_action = len(actions) == 1 and self._container is None and not draft.writes
        if is_one_action and [*actions[0].takes, *draft.results] == order:
            self.only_run, self.only_subject = self._actions[0][:2]

    def carry_out(self, tensors: list[Any], is_locked: bool = False) -> Any:
        """Return what the op's body would. The list is used up."""
        if self._writes and not is_locked:
            if ledger.overdue is not None:
                ledger.catch_up()
            with lock:  # or two threads could both start from the same old value
                return self.carry_out(tensors, True)
        tensors += self.constants
        for run, subject, pick, spent in self._actions:
            tensors += run(subject, pick(tensors))
            for place in spent:
                tensors[place] = None
        results = self._results(tensors)
        if self._container is None:
            return results[0]
        return self._container(results) if results else None


Entry = Plan | Draft | bool


class PlanCache(dict[Arguments, Entry]):
    """Plans by signature. A draft becomes one if it is needed again; False means "run the body"."""

    def __init__(self) -> None:
        self.weight = 0
        self._met: set[int] = set()  # hashes; a collision only drafts a plan early
        self._most_met = _MET_SIGNATURES

    def has_met(self, signature: Arguments) -> bool:
        """Tell whether this was asked about the same signature lately."""
        mark = hash(signature)
        if mark in self._met:
            return True
        if len(self._met) >= self._most_met:
            self._met.clear()
        self._met.add(mark)
        return False

    def finish(self, signature: Arguments, draft: Draft) -> Plan:
        """Replace a draft by its plan, and return that."""
        plan = Plan(draft)
        with lock:
            if signature in self:
                self[signature] = plan
        return plan

    def keep(self, signature: Arguments, draft: Draft | None) -> None:
        """Add an entry. A full cache starts afresh, which spares each hit any bookkeeping."""
        weight = _ENTRY_WEIGHT + len(signature) // 8 + (draft.weight if draft else 0)
        with lock:
            if self.weight + weight > CAPACITY:
                # A loop with more signatures than fit would draft each on every pass, and use none.
                self._most_met = min(max(len(self), _MET_SIGNATURES // 2), _MET_SIGNATURES)
                self._met.clear()
                self.clear()
                self.weight = 0
            self.weight += weight
            self[signature] = draft or False

    def reset(self) -> None:
        """Forget every plan, and the steps that are kept outside plans."""
        self.clear()
        self.weight, self._most_met = 0, _MET_SIGNATURES
        forget_steps()


plans = PlanCache()
_find = plans.get


def planned(name: str, body: Body, explain: Explainer) -> Callable[..., Any]:
    """Return a function that does `body(args, kwargs)`, by way of a plan wherever it has one.

    `explain(error, args, kwargs)` sees each exception, and may raise a clearer one.
    """

    planner = _Planner(body)

    def entry(*args: Any, **kwargs: Any) -> Any:
        try:
            modes = context.__dict__  # each attribute would look up the thread again
            if modes["draft"] is not None:
                return body(args, kwargs)
            if modes["autocast"] is not None:
                return call_cast(entry, name, args, kwargs)
            if modes["trace"] is not None:
                return _call_by_name(name, body, args, kwargs)
            signature = [body, modes["grad_enabled"], modes["device_name"], defaults.revision]
            if modes["journal"] is not None:
                signature.append(perform_noted)
            tensors: list[Tensor] = []
            is_described = describe_all(args, signature, tensors)
            if kwargs and is_described:
                signature += dict, tuple(kwargs)
                is_described = describe_all(kwargs.values(), signature, tensors)
            if not is_described:
                return body(args, kwargs)
            key = tuple(signature)
            plan = _find(key)
            if type(plan) is not Plan:
                return planner.call(key, plan, tensors, args, kwargs)
            if plan.only_subject is None:
                return plan.carry_out(tensors)
            tensors += plan.constants
            return plan.only_run(plan.only_subject, tensors)[0]
        except Exception as error:
            explain(error, args, kwargs)
            raise

    return entry


def unplanned(name: str, body: Body, explain: Explainer) -> Callable[..., Any]:
    """Like `planned`, for a body that must run on every call."""

    def entry(*args: Any, **kwargs: Any) -> Any:
        try:
            return _call_by_name(name, body, args, kwargs)
        except Exception as error:
            explain(error, args, kwargs)
            raise

    return entry


def _call_by_name(name: str, body: Body, args: Arguments, kwargs: Keywords) -> Any:
    """Call the body. A trace learns the name of the outermost op, for the checks that it defers."""
    trace = context.trace
    if trace is None or trace.op_name is not None:
        return body(args, kwargs)
    try:
        trace.op_name = name
        return body(args, kwargs)
    finally:
        trace.op_name = None


class _Planner:
    """Serves the calls of one op that have no plan yet."""

    __slots__ = ("_body", "_unrepeated")

    def __init__(self, body: Body) -> None:
        self._body = body
        self._unrepeated = _PATIENCE  # new signatures since one last came back

    def call(
        self,
        key: Arguments,
        known: Entry | None,
        tensors: list[Tensor],
        args: Arguments,
        kwargs: Keywords,
    ) -> Any:
        """Do a call, for whose signature the cache holds `known`."""
        if known is None and len(tensors) > 1 and (repeats := _repeats(tensors)):
            key = (key, repeats)  # the draft of `x * x` cannot tell which `x` is which
            known = plans.get(key)
        if known is None:
            # Drafting costs time, so it waits for a second call unless this op's usually get one.
            self._unrepeated += 1
            if self._unrepeated <= _PATIENCE or plans.has_met(key):
                return self._draft(key, tensors, args, kwargs)
            return self._body(args, kwargs)
        if isinstance(known, bool):
            return self._body(args, kwargs)
        if isinstance(known, Draft):
            self._unrepeated = 0
            known = plans.finish(key, known)
        return known.carry_out(tensors)

    def _draft(
        self, key: Arguments, tensors: list[Tensor], args: Arguments, kwargs: Keywords
    ) -> Any:
        draft = Draft(tensors)
        try:
            context.draft = draft
            returned = self._body(args, kwargs)
            is_whole = context.draft is draft
        finally:
            context.draft = None
        plans.keep(key, draft if is_whole and draft.finish(returned) else None)
        return returned


def _repeats(tensors: Sequence[Tensor]) -> tuple[int, ...]:
    """Return where each tensor first occurs, or nothing if none occurs twice."""
    if len(set(map(id, tensors))) == len(tensors):
        return ()
    ids = list(map(id, tensors))
    return tuple(map(ids.index, ids))


def _in_its_own_mode(action: Action, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    outer = context.grad_enabled
    try:
        context.grad_enabled = action.grad_enabled
        return action.run(action.subject, tensors)
    finally:
        context.grad_enabled = outer
