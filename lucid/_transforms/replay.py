"""One trace of a compiled function: when it applies, and how its changes reach the caller."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lucid._core.args import describe
from lucid._core.context import GradMode, context
from lucid._core.devices import get_default_device
from lucid._core.dtypes import get_default_dtype
from lucid._core.errors import InvalidType, TraceError
from lucid._core.tensor import Tensor
from lucid._core.views import make_alias, write
from lucid._ops.autograd import set_data
from lucid._ops.pending import tensors_in
from lucid._transforms import reachable
from lucid._transforms.graph import Bindings, Graph, performed
from lucid._transforms.trace import Input, Trace, signature_of
from lucid._transforms.trees import Builder, Flattener, Form, refill


class Call:
    """The arguments and the state of one call, taken apart."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], state: Any) -> None:
        self.args, self.kwargs = args, kwargs
        self.arguments, self.state = Flattener(), Flattener()
        self.form = self.arguments.form((args, kwargs))
        forms = [self.state.form(state)]
        self.state.holders += self.arguments.holders
        for holder in self.state.holders:  # grows as holders turn out to hold others
            forms.append(self.state.form(tuple(holder._tensors())))
        self.tensors = self.arguments.tensors + self.state.tensors
        signatures = [signature_of(tensor) for tensor in self.tensors]
        modes = context.grad_enabled, get_default_device(), get_default_dtype()
        self.key = self.form, *forms, *signatures, *modes


class _Captured(NamedTuple):
    """An outside tensor that is not an argument, with the paths that led to it."""

    input: Input
    paths: list[reachable.Path]
    fixed: Tensor | None  # the tensor itself, if nothing led to it


class _Write(NamedTuple):
    input: Input
    result: int
    replaces_data: bool
    recorded: bool


class Replay:
    """Traces a function for one call, and then serves every call like it."""

    def __init__(self, fn: Callable[..., Any], call: Call) -> None:
        self._fn = fn
        trace = self._trace = Trace("lucid.compile")
        listed = {id(each) for each in (*call.state.containers, *call.state.holders)}
        paths = reachable.paths_to_tensors(fn, listed)
        before = [copy.copy(container) for container in call.state.containers]
        try:
            with trace.recording():
                self._record(call, paths)
            _forbid_rebinding(fn, paths)
        finally:
            for container, contents in zip(call.state.containers, before, strict=True):
                if not _same_contents(container, contents):
                    refill(container, contents)
            trace.forget_outside()

    def bind(self, call: Call) -> Bindings | None:
        """Return the tensor for each input, or None if this trace does not fit the call."""
        if any(getter() != expected for getter, expected in self._trace.guards):
            return None
        bindings = dict(zip(self._given, call.tensors, strict=True))
        for input, paths, fixed in self._captured:
            found = [reachable.follow(self._fn, path) for path in paths]
            candidate: Any = found[0] if found else fixed
            tensor = bindings.setdefault(input, candidate)
            if not _fits(tensor, input) or any(each is not tensor for each in found):
                return None
        for input in self._grad_readers:
            grad = bindings[input]._grad
            if input.grad is not None and grad is not None and _fits(grad, input.grad):
                bindings[input.grad] = grad
            elif input.grad is not None or grad is not None:
                return None
        return bindings

    def run(self, call: Call, bindings: Bindings | None) -> Any:
        """Do what the function would do. Nothing changes unless every check passes."""
        if bindings is None or not self._is_faithful or self._writes_an_alias(bindings):
            return self._fn(*call.args, **call.kwargs)
        with performed(self._trace.effects) as supplied:
            bindings |= supplied
            results = self._graph(bindings)
        tensors = [bindings[at] if isinstance(at, Input) else results[at] for at in self._places]
        for input, position, replaces_data, recorded in self._writes:
            with GradMode(recorded):
                (set_data if replaces_data else write)(bindings[input], results[position])
        builder = Builder(tensors, call.arguments.containers + call.state.containers)
        result = builder.build(self._result)
        for input, form in self._grads:
            bindings[input]._grad = builder.build(form)
        for number, contents in self._refills:
            builder.refill(builder.containers[number], contents)
        return result

    def _record(self, call: Call, paths: list[tuple[reachable.Path, Tensor]]) -> None:
        trace = self._trace
        # An argument has a stand-in of its own, apart from the same tensor reached by a name.
        arguments = [trace.stand_in_for(tensor) for tensor in call.arguments.tensors]
        state = [trace.input_of(tensor) for tensor in call.state.tensors]
        self._given = arguments + [input for input in state if input is not None]
        builder = Builder([input.stand_in for input in arguments])
        args, kwargs = builder.build(call.form)
        containers = builder.containers + call.state.containers
        before = [copy.copy(container) for container in containers]

        returned = self._fn(*args, **kwargs)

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
        self._record_sources(paths)
        self._is_faithful = self._can_stand_for_the_function(outgoing.tensors)

    def _record_results(self, outgoing: Sequence[Tensor]) -> None:
        trace = self._trace
        results: list[Tensor] = []
        self._places: list[Input | int] = []
        for tensor in outgoing:
            input = trace.input_of(tensor)
            self._places.append(len(results) if input is None else input)
            results += [tensor] if input is None else []
        self._writes = []
        for input in trace.inputs:
            recorded = input.stand_in._edge is not input.edge
            if input.was_written():
                self._writes.append(_Write(input, len(results), input.was_replaced(), recorded))
                results.append(input.stand_in if recorded else make_alias(input.stand_in))
        self._graph = Graph(trace, results, trace.checks)

    def _record_sources(self, paths: list[tuple[reachable.Path, Tensor]]) -> None:
        inputs = self._trace.inputs
        self._grad_readers = [input for input in inputs if input.grad_was_read]
        grads = {input.grad for input in self._grad_readers}
        writable = {*self._given, *[input.grad for input in self._given]}
        routes: dict[int, list[reachable.Path]] = {}
        for path, named in paths:
            routes.setdefault(id(named), []).append(path)
        self._captured = []
        for input in inputs:
            tensor = input.outside
            if tensor is None:
                continue
            if (input.was_written() or input.grad_was_set) and input not in writable:
                raise _unlisted_error(f"{describe(tensor)} or its gradient")
            if input not in grads and self._trace.is_named(tensor, input):
                found = routes.get(id(tensor), [])
                if found or input not in writable:
                    self._captured.append(_Captured(input, found, None if found else tensor))

    def _can_stand_for_the_function(self, outgoing: Sequence[Tensor]) -> bool:
        """Tell whether a replay would leave everything as the function does. Else that runs."""
        inputs = [input for input in self._trace.inputs if input.outside is not None]
        storages = {id(input.storage) for input in inputs}
        for tensor in outgoing:  # a result that is a view of an input
            if id(tensor._storage) in storages and self._trace.input_of(tensor) is None:
                return False
        for input in inputs:
            if input.stand_in._edge is not input.edge and not input.was_written():
                return False  # `requires_grad` was switched
            goes_on = not input.signature.is_leaf or input.signature.has_hooks
            if goes_on and (input.grad_was_set or (input.grad and input.grad.was_written())):
                return False  # a backward pass that continues outside
        return True

    def _writes_an_alias(self, bindings: Bindings) -> bool:
        """Stand-ins are independent, so they miss a write that another input would see."""
        if not self._writes:
            return False
        sharers = Counter([tensor._storage for tensor in bindings.values()])
        return any(sharers[bindings[each.input]._storage] > 1 for each in self._writes)


def _fits(tensor: object, input: Input) -> bool:
    return isinstance(tensor, Tensor) and signature_of(tensor) == input.signature


def _is_traced(tensor: Tensor) -> bool:
    return bool(tensor._storage.value.scope)


def _same_contents(first: Any, second: Any) -> bool:
    def parts(container: Any) -> list[int]:
        values = container.values() if isinstance(container, dict) else ()
        return [id(each) for each in (*container, *values)]

    return parts(first) == parts(second)


def _forbid_rebinding(fn: object, paths: list[tuple[reachable.Path, Tensor]]) -> None:
    rebound = [(path, old) for path, old in paths if reachable.follow(fn, path) is not old]
    for path, old in rebound:
        reachable.assign(fn, path, old)
    if rebound:
        raise _unlisted_error(f"a variable or attribute that held {describe(rebound[0][1])}")


def _unlisted_error(what: str) -> TraceError:
    return TraceError(
        f"compile: the function changes {what}, which is neither an argument nor listed; pass "
        "state=[...] with the tensor and update it in place, or with a list or dict that holds it"
    )
