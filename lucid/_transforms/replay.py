"""One trace of a compiled function: when it applies, and how its changes reach the caller."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple

from lucid._core.api.arguments import describe
from lucid._core.api.trees import Builder, Flattener, Form
from lucid._core.base.context import GradMode, context
from lucid._core.base.devices import device
from lucid._core.base.dtypes import dtype
from lucid._core.base.errors import LucidError, TraceError
from lucid._core.base.situations import UNBATCHED, UNEXPORTED
from lucid._core.dispatch.guessing import WrongGuess
from lucid._core.dispatch.views import make_alias
from lucid._core.dispatch.writes import write
from lucid._core.tensor import base
from lucid._core.tensor.base import Tensor
from lucid._ops.basics.gradients import set_data
from lucid._transforms.graph import Bindings, Graph, performed
from lucid._transforms.python_state import hazards
from lucid._transforms.python_state.conditions import Conditions
from lucid._transforms.python_state.hazards import Obstacle, Untraceable
from lucid._transforms.python_state.observer import CAUGHT_CHECK, Observer, named_roots
from lucid._transforms.python_state.watch import Watch
from lucid._transforms.replay_safety import (
    are_independent,
    obstacle_in_stand_ins,
    obstacle_in_tensors,
)
from lucid._transforms.trace import Input, Trace, signature_of


class Call(NamedTuple):
    """A function and what it is called with."""

    fn: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def roots(self) -> tuple[Any, ...]:
        """Return the objects from which all that the call can use is reached."""
        return self.fn, *self.args, *self.kwargs.values()


class Match(NamedTuple):
    """What a call has in place of each tensor and each other object that a trace met."""

    bindings: Bindings
    objects: list[Any]


class _Write(NamedTuple):
    input: Input
    result: int
    replaces_data: bool
    recorded: bool


class Replay:
    """Traces a function for one call, and then serves every call like it.

    Tracing leaves everything as it was, also where it raises `Untraceable`.
    """

    def __init__(self, call: Call, state: Any) -> None:
        trace = self._trace = Trace("lucid.compile", UNBATCHED | UNEXPORTED)
        changeable = _changeable(call, state)
        observer = Observer(named_roots(*call), trace, trace.undo)
        try:
            with trace.recording():
                self._record(call, changeable, observer)
        finally:
            trace.forget_outside()
        self._conditions = Conditions(observer.watch, observer.reach.owners_to_check())
        self._pick_named = self._conditions.picker(self._numbers)
        self._pick_kept = self._conditions.picker(self._kept)
        self._modules = [module for module, _ in observer.reach.modes]
        self._modes = [training for _, training in observer.reach.modes]
        self._may_catch_checks = observer.may_catch_checks

    def match(self, call: Call) -> Match | None:
        """Return what to run this trace on, or None if it does not fit the call."""
        objects = self._conditions.match(call.roots())
        if objects is None or [module.training for module in self._modules] != self._modes:
            return None
        for getter, expected in self._guards:
            if getter() != expected:
                return None
        bindings = dict(zip(self._named, self._pick_named(objects), strict=True))
        for input in self._grad_readers:
            grad = bindings[input]._grad
            if input.grad is None or grad is None:
                if input.grad is not grad:
                    return None
            elif signature_of(grad) == input.grad.signature:
                bindings[input.grad] = grad
            else:
                return None
        for one, other in self._trace.alike:
            first, second = bindings[one], bindings[other]
            if first._storage.value is not second._storage.value or first._view or second._view:
                return None
        return Match(bindings, objects)

    def misfit(self, call: Call) -> str:
        """Say what keeps this trace from fitting a call."""
        if (name := self._conditions.first_misfit(call.roots())) is not None:
            return f"`{name}`"
        for module, training in zip(self._modules, self._modes, strict=True):
            if module.training != training:
                return f"`training` of a {type(module).__name__}"
        if any(getter() != expected for getter, expected in self._guards):
            return "a switch of an optimiser or the length of a KVCache"
        return "the gradient or the history of a tensor"

    def run(self, call: Call, match: Match) -> Any:
        """Do what the function would do. Nothing changes unless every check passes."""
        bindings, objects = match
        if not are_independent(bindings, self._written, self._differentiated):
            raise Untraceable(self._sharing_obstacle(bindings))
        with performed(self._effects) as supplied:
            # A scheduler may now have changed a number that the function goes on to read.
            if self._has_python_effects and self._conditions.match(call.roots()) is None:
                raise Untraceable(hazards.changed(self.misfit(call).strip("`")))
            bindings |= supplied
            try:
                results = self._graph(bindings)
            except WrongGuess as guess:
                advice = "do that outside the function"
                raise Untraceable(Obstacle(guess.args[0], advice, passes=True)) from None
            except LucidError:
                _refuse(CAUGHT_CHECK if self._may_catch_checks else None)
                raise
        tensors = [results[at] if isinstance(at, int) else bindings[at] for at in self._places]
        for input, position, replaces_data, recorded in self._writes:
            target = bindings[input]
            if recorded or replaces_data or target._view is not None:
                with GradMode(recorded):
                    (set_data if replaces_data else write)(target, results[position])
            else:  # the hot path of a training step; the trace has made the checks of `write`
                target._storage.value = results[position]._storage.value
        builder = Builder(tensors, self._pick_kept(objects))
        result = builder.build(self._result)
        for input, form in self._grads:
            bindings[input]._grad = tensors[form] if type(form) is int else builder.build(form)
        for number, contents in self._refills:
            builder.refill(builder.containers[number], contents)
        return result

    def _record(self, call: Call, changeable: Flattener, observer: Observer) -> None:
        trace, watch = self._trace, observer.watch
        grad_enabled, autocast = context.grad_enabled, context.autocast

        def name_of(input: Input) -> str:
            tensor = input.outside
            return f"`{watch.name_of(tensor)}`" if watch.has(tensor) else f"a {describe(tensor)}"

        def check_run() -> None:
            observer.refuse_changes({id(each) for each in changeable.containers})
            _refuse(obstacle_in_stand_ins(trace, name_of))

        try:
            returned = observer.run(lambda: call.fn(*call.args, **call.kwargs))
        except Exception:
            check_run()  # the function itself may not fail, or may fail after it has had effects
            raise
        check_run()
        if context.grad_enabled != grad_enabled:
            _refuse(Obstacle("leaves the grad mode switched", "switch it in a `with` block"))
        if context.autocast is not autocast:
            _refuse(Obstacle("leaves autocast switched", "switch it in a `with` block"))
        outgoing = self._record_outgoing(returned, watch)
        held = watch.reached_from(changeable.objects)
        self._record_sources([*changeable.tensors, *held], watch, name_of)
        _refuse(obstacle_in_tensors(trace, outgoing, name_of))
        self._record_results(outgoing)
        self._written = [each.input for each in self._writes]
        self._differentiated = list(trace.differentiated)
        self._names = {each: name_of(each) for each in (*self._written, *self._differentiated)}
        self._effects, self._guards = list(trace.effects), list(trace.guards)
        self._has_python_effects = any(each.save and not each.random for each in self._effects)
        observer.is_deferred = True
        observer.run(self._graph.rehearse_backward)
        check_run()

    def _record_outgoing(self, returned: Any, watch: Watch) -> list[Tensor]:
        """Note the result, the gradients and the refilled containers, and return their tensors."""
        outside = {
            number: each
            for number in watch.numbers.values()
            if not isinstance(each := watch.objects[number], Tensor)
        }
        outgoing = Flattener()
        outgoing.adopt(outside.values())
        self._kept = list(outside)
        self._result = outgoing.form(returned)
        self._grads: list[tuple[Input, Form]] = [
            (input, outgoing.form(input.stand_in._grad))
            for input in list(self._trace.inputs)
            if input.grad_was_set
        ]
        positions = {id(each): position for position, each in enumerate(outside.values())}
        refilled = {positions[id(change.holder)]: change.holder for change in watch.changes()}
        self._refills = [(number, outgoing.contents(each)) for number, each in refilled.items()]
        made = [each for each in outgoing.tensors if self._trace.input_of(each) is None]
        strangers = [each for each in outgoing.objects if not _is_immutable(each)]
        strangers += [each for each in made if type(each) is not base.result_type or vars(each)]
        if strangers:
            _refuse(
                Obstacle(
                    f"gives out a new {type(strangers[0]).__name__} that cannot be built again",
                    "give plain tensors, in tuples, lists, dicts or dataclasses",
                )
            )
        return outgoing.tensors

    def _record_results(self, outgoing: Sequence[Tensor]) -> None:
        trace = self._trace
        results: list[Tensor] = []
        self._places: list[Input | int] = []
        for tensor in outgoing:
            input = trace.input_of(tensor)
            self._places.append(len(results) if input is None else input)
            results += [tensor] if input is None else []
        self._writes = []
        positions: dict[object, int] = {}
        for input in trace.inputs:
            recorded = input.stand_in._edge is not input.edge
            if input.was_written():
                # Tensors that were given one value share a result, and so go on sharing it.
                key = input if recorded or input.was_replaced() else input.stand_in._storage.value
                if key not in positions:
                    positions[key] = len(results)
                    results.append(input.stand_in if recorded else make_alias(input.stand_in))
                self._writes.append(_Write(input, positions[key], input.was_replaced(), recorded))
        self._graph = Graph(trace, results, trace.checks)

    def _record_sources(
        self, changeable: Sequence[object], watch: Watch, name_of: Callable[[Input], str]
    ) -> None:
        """Note which of the watched objects each outside tensor is."""
        inputs = [input for input in self._trace.inputs if input.outside is not None]
        self._grad_readers = [input for input in inputs if input.grad_was_read]
        grads, listed = {input.grad for input in inputs}, set(map(id, changeable))
        writable = {input for input in inputs if id(input.outside) in listed}
        writable |= {input.grad for input in writable if input.grad}
        for input in inputs:
            if (input.was_written() or input.grad_was_set) and input not in writable:
                raise TraceError(
                    f"compile: the function changes {name_of(input)} or its gradient, which is no "
                    "argument; list the tensor, or what holds it, in state=[...]"
                )
        self._named = [input for input in inputs if input not in grads]
        for input in self._named:
            if not watch.has(input.outside):
                action = f"uses {name_of(input)} by a route that cannot be watched"
                _refuse(Obstacle(action, "compute it inside the function, or pass it in"))
        self._numbers = [watch.numbers[id(input.outside)] for input in self._named]

    def _sharing_obstacle(self, bindings: Bindings) -> Obstacle:
        culprits = (x for x in self._written if not are_independent(bindings, [x], ()))
        name = self._names[next(culprits, None) or self._differentiated[0]]
        return Obstacle(
            f"changes {name}, which is not contiguous or shares memory with another input",
            "give it a clone()",
        )


def _changeable(call: Call, state: Any) -> Flattener:
    """Collect the tensors and containers that a call may change: its arguments and its state."""
    flattener = Flattener()
    flattener.form((call.args, call.kwargs, state))
    seen = set()
    for holder in flattener.holders:  # grows as holders turn out to hold others
        if id(holder) not in seen:
            seen.add(id(holder))
            flattener.form(tuple(holder.__lucid_tensors__()))
    return flattener


def _is_immutable(value: object) -> bool:
    return hazards.is_plain(value) or isinstance(value, dtype | device | type | Enum)


def _refuse(obstacle: Obstacle | None) -> None:
    if obstacle is not None:
        raise Untraceable(obstacle)
