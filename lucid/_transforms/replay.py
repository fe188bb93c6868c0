"""One trace of a compiled function: when it applies, and how its changes reach the caller."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lucid._core.api.arguments import describe
from lucid._core.api.trees import Builder, Flattener, Form, refill, tensors_in
from lucid._core.base.context import GradMode, context
from lucid._core.base.devices import get_default_device
from lucid._core.base.dtypes import get_default_dtype
from lucid._core.base.errors import AutogradError, InvalidType, TraceError, warn
from lucid._core.base.situations import UNBATCHED, UNEXPORTED
from lucid._core.dispatch.views import make_alias
from lucid._core.dispatch.writes import write
from lucid._core.tensor.base import Tensor
from lucid._ops.basics.gradients import set_data
from lucid._transforms.captured_tensors import Path, Survey, Test, assign, follow, spelled
from lucid._transforms.graph import Bindings, Graph, performed
from lucid._transforms.replay_safety import (
    are_independent,
    differentiates_outside,
    leaves_only_values,
)
from lucid._transforms.trace import Input, Trace, signature_of, signatures_of


class Call:
    """The arguments and the state of one call, taken apart."""

    def __init__(
        self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], state: Any
    ) -> None:
        self.fn, self.args, self.kwargs = fn, args, kwargs
        self.arguments, self.state = Flattener(), Flattener()
        self.form = self.arguments.form((args, kwargs))
        forms = [self.state.form(state)]
        self.state.holders += self.arguments.holders
        for holder in self.state.holders:  # grows as holders turn out to hold others
            forms.append(self.state.form(tuple(holder._tensors())))
        self.tensors = self.arguments.tensors + self.state.tensors
        self.roots = fn, *self.arguments.objects, *self.state.objects
        signatures = signatures_of(self.tensors)
        modes = context.grad_enabled, get_default_device().type, get_default_dtype()
        self.key = self.form, *forms, *signatures, *modes


class _Captured(NamedTuple):
    """An outside tensor that is not an argument, with the paths that led to it."""

    input: Input
    paths: list[Path]


class _Write(NamedTuple):
    input: Input
    result: int
    replaces_data: bool
    recorded: bool


class Replay:
    """Traces a function for one call, and then serves every call like it."""

    def __init__(self, call: Call) -> None:
        trace = self._trace = Trace("lucid.compile", UNBATCHED | UNEXPORTED)
        self._is_faithful = False
        self._conditions: list[tuple[Path, Test]] = []
        listed = {id(each) for each in call.state.containers}
        survey = Survey(call.roots, listed)
        before = [copy.copy(container) for container in call.state.containers]
        try:
            with trace.recording():
                self._record(call, survey)
            _forbid_rebinding(call.roots, survey, Survey(call.roots, listed))
        except AutogradError:
            if not differentiates_outside(trace):  # else the real history may have what was missed
                raise
        finally:
            for container, contents in zip(call.state.containers, before, strict=True):
                if not _same_contents(container, contents):
                    refill(container, contents)
            trace.forget_outside()

    def bind(self, call: Call) -> Bindings | None:
        """Return the tensor for each input, or None if this trace does not fit the call."""
        if any(getter() != expected for getter, expected in self._trace.guards):
            return None
        if not all(test(follow(call.roots, path)) for path, test in self._conditions):
            return None
        bindings = dict(zip(self._given, call.tensors, strict=True))
        if not self._is_faithful:
            return bindings
        for input, paths in self._captured:
            for path in paths:
                found = follow(call.roots, path)
                if input not in bindings and _fits(found, input):
                    bindings[input] = found
                elif input not in bindings or found is not bindings[input]:
                    return None
        for input in self._grad_readers:
            grad = bindings[input]._grad
            if input.grad is not None and grad is not None and _fits(grad, input.grad):
                bindings[input.grad] = grad
            elif input.grad is not None or grad is not None:
                return None
        for one, other in self._trace.alike:
            first, second = bindings[one], bindings[other]
            if first._storage.value is not second._storage.value or first._view or second._view:
                return None
        return bindings

    def run(self, call: Call, bindings: Bindings | None) -> Any:
        """Do what the function would do. Nothing changes unless every check passes."""
        if not (
            bindings is not None
            and self._is_faithful
            and are_independent(bindings, self._written, self._differentiated)
        ):
            return call.fn(*call.args, **call.kwargs)
        with performed(self._trace.effects) as supplied:
            bindings |= supplied
            results = self._graph(bindings)
        tensors = [bindings[at] if isinstance(at, Input) else results[at] for at in self._places]
        for input, position, replaces_data, recorded in self._writes:
            target = bindings[input]
            if recorded or replaces_data or target._view is not None:
                with GradMode(recorded):
                    (set_data if replaces_data else write)(target, results[position])
            else:  # the hot path of a training step; the trace has made the checks of `write`
                target._storage.value = results[position]._storage.value
        builder = Builder(tensors, call.arguments.containers + call.state.containers)
        result = builder.build(self._result)
        for input, form in self._grads:
            bindings[input]._grad = tensors[form] if type(form) is int else builder.build(form)
        for number, contents in self._refills:
            builder.refill(builder.containers[number], contents)
        return result

    def _record(self, call: Call, survey: Survey) -> None:
        trace = self._trace
        # An argument has a stand-in of its own, apart from the same tensor reached by a name.
        arguments = [trace.stand_in_for(tensor) for tensor in call.arguments.tensors]
        state = [trace.input_of(tensor) for tensor in call.state.tensors]
        self._given = arguments + [input for input in state if input is not None]
        builder = Builder([input.stand_in for input in arguments])
        args, kwargs = builder.build(call.form)
        containers = builder.containers + call.state.containers
        before = [copy.copy(container) for container in containers]

        returned = call.fn(*args, **kwargs)

        outgoing = Flattener()
        outgoing.adopt(containers)
        self._result = outgoing.form(returned)
        self._grads: list[tuple[Input, Form]] = [
            (input, outgoing.form(input.stand_in._grad))
            for input in list(trace.inputs)
            if input.grad_was_set
        ]
        self._refills = [
            (number, outgoing.contents(container))
            for number, container in enumerate(containers)
            if not _same_contents(container, before[number])
        ]
        for holder in outgoing.holders:
            if holder not in call.state.holders and any(map(_is_traced, tensors_in(holder))):
                raise InvalidType(f"compile: cannot return {describe(holder)}; return its tensors")
        self._record_results(outgoing.tensors)
        watches_all = self._record_sources(survey)
        self._written = [each.input for each in self._writes]
        self._differentiated = list(trace.differentiated)
        self._is_faithful = (
            watches_all
            and all(getattr(owner, name) is value for owner, name, value in builder.fields)
            and leaves_only_values(trace, outgoing.tensors)
            and not differentiates_outside(trace)
        )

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

    def _record_sources(self, survey: Survey) -> bool:
        """Note where each outside tensor is found, and tell whether that is known for all."""
        inputs = self._trace.inputs
        self._grad_readers = [input for input in inputs if input.grad_was_read]
        grads = {input.grad for input in self._grad_readers}
        writable = {*self._given, *[input.grad for input in self._given]}
        routes: dict[int, list[Path]] = {}
        for path, named in survey.tensors:
            routes.setdefault(id(named), []).append(path)
        self._captured, unwatched = [], []
        for input in inputs:
            tensor = input.outside
            if tensor is None:
                continue
            if (input.was_written() or input.grad_was_set) and input not in writable:
                raise _unlisted_error(f"{describe(tensor)} or its gradient")
            if input not in grads and self._trace.is_named(tensor, input):
                if id(tensor) in routes:
                    self._captured.append(_Captured(input, routes[id(tensor)]))
                elif input not in writable:
                    unwatched.append(tensor)
        self._conditions = survey.conditions([x for each in self._captured for x in each.paths])
        if unwatched:
            warn(
                f"compile: the function uses a {describe(unwatched[0])} by a route that cannot be "
                "watched for changes, so it runs uncompiled; pass it as an argument or in state="
            )
        return not unwatched


def _fits(tensor: object, input: Input) -> bool:
    return isinstance(tensor, Tensor) and signature_of(tensor) == input.signature


def _is_traced(tensor: Tensor) -> bool:
    return bool(tensor._storage.value.scope)


def _same_contents(first: Any, second: Any) -> bool:
    def parts(container: Any) -> list[int]:
        values = container.values() if isinstance(container, dict) else ()
        return [id(each) for each in (*container, *values)]

    return parts(first) == parts(second)


def _forbid_rebinding(root: object, before: Survey, after: Survey) -> None:
    """Raise if the function put a tensor where a replay would not, and take that back."""
    earlier: dict[Path, Tensor | None]
    earlier = {path: None for path, tensor in after.tensors if _is_traced(tensor)}
    earlier |= {path: old for path, old in before.tensors if follow(root, path) is not old}
    for path, old in earlier.items():
        assign(root, path, old)
    if earlier:
        raise _unlisted_error(f"which tensor is held in {spelled(next(iter(earlier)))}")


def _unlisted_error(what: str) -> TraceError:
    return TraceError(
        f"compile: the function changes {what}, which a replay would not do; list the tensor in "
        "state=[...] and update it in place, or list a dict or list that holds it"
    )
