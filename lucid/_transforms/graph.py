"""Running a traced function on real tensors, with its checks and its derivative."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import mlx.core as mx

from lucid._core.autograd.backward import backpropagate
from lucid._core.autograd.derivatives import attach, freed_error, zeros
from lucid._core.base.context import GradMode, context
from lucid._core.base.errors import TraceError, escaped_error
from lucid._core.base.streams import lock
from lucid._core.dispatch.calls import apply, rearrange
from lucid._core.dispatch.journal import perform_noted
from lucid._core.dispatch.ops import COMPACT, GENERAL, Op
from lucid._core.dispatch.reading import known_bounds, stored_values
from lucid._core.dispatch.running import read
from lucid._core.dispatch.steps import Step
from lucid._core.dispatch.value_checks import raise_if_faulty, require_range, within
from lucid._core.lazy.evaluation import allowed_spec, evaluate
from lucid._core.lazy.values import Value
from lucid._core.tensor.base import Tensor, spec_of, wrap
from lucid._core.tensor.history import edge_of
from lucid._core.tensor.tape import CustomNode, ancestry
from lucid._core.tensor.trace_hooks import Undo, on_every_call
from lucid._transforms.batching import batched
from lucid._transforms.program import assemble
from lucid._transforms.trace import Check, Effect, Input, Signature, Trace

Bindings = dict[Input, Tensor]


class Batch(NamedTuple):
    """The inputs that have a leading dimension to map over, and its size."""

    size: int
    inputs: frozenset[Input]


class Graph:
    """Some results of a trace as one op. Build it while the trace is recording."""

    def __init__(
        self,
        trace: Trace,
        results: Sequence[Tensor],
        checks: Sequence[Check],
        batch: Batch | None = None,
    ) -> None:
        self.trace, self.checks, self.batch = trace, list(checks), batch
        self.edges = [edge_of(result) for result in results]
        wanted = [*map(read, results), *[value for check in checks for value in check.values]]
        self.outputs = list(dict.fromkeys(wanted))  # tensors that share a value go on sharing it
        places = {value: place for place, value in enumerate(self.outputs)}
        self.places = [places[value] for value in wanted]  # of each among the outputs
        self.program, values = assemble(trace.steps, self.outputs)
        by_value = {input.value: input for input in trace.inputs}
        if not all(value in by_value for value in values):
            raise escaped_error()
        self.inputs = [by_value[value] for value in values]
        self._vouchers = [_vouchers(check, trace, by_value) for check in checks]
        if batch is not None and self.program.keeps_gpu_waiting(batch.size):
            self.program = self.program.on_cpu()
        self._length, self._device = len(self.program.instructions), self.program.device
        self._evaluates = self.program.keeps_gpu_waiting()
        if batch is None:
            self._kernel = self.program.fused()
        else:
            flags = [input in batch.inputs for input in self.inputs]
            self._kernel, self._has_batch = batched(self.program, batch.size, flags)
        self._bounds = [(i, each.bounds) for i, each in enumerate(self.outputs) if each.bounds]
        own = wanted[: len(results)]
        self._uncompacted = [i for i, each in enumerate(own) if each in trace.uncompacted]
        self._untraced_step: Step | None = None
        history = ancestry(edge[0] for edge in self.edges if edge)
        self._sources = [each for each in trace.inputs if each.edge and each.edge[0] in history]
        self._is_released = any(node.is_released() for node in history)
        self._derivatives: dict[tuple[bool, ...], _Derivative] = {}

    def __call__(self, bindings: Bindings) -> list[Tensor]:
        """Return the results for these tensors, once every check has passed."""
        tensors = [bindings[input] for input in self.inputs]
        if self._evaluates:
            evaluate(stored_values(tensors))
        outputs = perform_noted(self._step(tensors), tensors)
        for position, bounds in self._bounds:
            read(outputs[position]).bounds = bounds
        if len(outputs) < len(self.places):
            outputs = _each_its_own(outputs, self.places)
        count = len(self.edges)
        found = map(read, outputs[count:])
        for check, vouchers in zip(self.checks, self._vouchers, strict=True):
            own = [next(found) for _ in check.values]
            if check.allowed is None:
                raise_if_faulty(own, check.error)
            elif vouchers is None or not all(
                within(known_bounds(bindings[input]), *check.allowed) for input in vouchers
            ):
                require_range(wrap(own[0]), *check.allowed, check.error)
        results = outputs[:count]
        for position in self._uncompacted:
            results[position] = apply(COMPACT, results[position])
        if self.batch is not None:
            pairs = zip(results, map(self._has_batch.__getitem__, self.places), strict=False)
            results = [x if flag else _repeated(x, self.batch.size) for x, flag in pairs]
        return self._with_history(results, bindings) if self._sources else results

    def rehearse_backward(self) -> None:
        """Run any derivatives that are written in Python, and discard what they give."""
        edges = [edge for edge in self.edges if edge]
        history = ancestry(edge[0] for edge in edges)
        if not self._is_released and any(isinstance(node, CustomNode) for node in history):
            seeds = [(edge, zeros(edge[0].outputs[edge[1]])) for edge in edges]
            wanted = self.trace.rehearsed = {input.edge for input in self._sources if input.edge}
            with suppress(Exception):  # a real pass will raise it, if there ever is one
                backpropagate(seeds, wanted, retain_graph=True, create_graph=False)

    def _step(self, tensors: Sequence[Tensor]) -> Step:
        """Return the whole program as one step. Its kernels have each passed their own checks."""
        if self._untraced_step is not None and context.trace is None:
            return self._untraced_step
        outputs = [each.spec for each in self.outputs]
        if self.batch is not None:
            size = self.batch.size
            outputs = [
                allowed_spec((size, *spec.shape), spec.dtype, spec.device) if has_batch else spec
                for spec, has_batch in zip(outputs, self._has_batch, strict=True)
            ]
        step = Step(Op(GENERAL, self._kernel), (), self._device)
        step.inputs = [spec_of(tensor) for tensor in tensors]
        step.is_differentiable = False  # its derivative is traced
        step.work = self.program.work * (self.batch.size if self.batch else 1)
        step.expect(outputs, max(self._length, 1))
        if context.trace is None:
            self._untraced_step = step
        return step

    def _with_history(self, results: list[Tensor], bindings: Bindings) -> list[Tensor]:
        positions = [position for position, edge in enumerate(self.edges) if edge]
        saved = {} if self._is_released else bindings
        with GradMode(True):
            attached = attach(
                [results[position] for position in positions],
                [bindings[input] for input in self._sources],
                partial(self._backward, list(saved)),
                list(saved.values()),
            )
        for position, result in zip(positions, attached, strict=True):
            results[position] = result
        return results

    def _backward(
        self, inputs: list[Input], grads: Sequence[Tensor | None], *saved: Tensor
    ) -> list[Tensor | None]:
        """Run the derivative, which is traced on first use and recomputes what it needs."""
        if self._is_released:
            raise freed_error()
        pattern = tuple([grad is not None for grad in grads])
        with lock:
            if pattern not in self._derivatives:
                self._derivatives[pattern] = self._differentiate(pattern)
        graph, seeds, reached, effects, captured = self._derivatives[pattern]
        bindings = dict(zip(inputs, saved, strict=True)) | captured
        bindings.update(zip(seeds, [grad for grad in grads if grad is not None], strict=True))
        with performed(effects) as supplied:
            parts = iter(graph(bindings | supplied))
        return [next(parts) if flag else None for flag in reached]

    def _differentiate(self, pattern: tuple[bool, ...]) -> _Derivative:
        trace = self.trace
        edges = [edge for edge in self.edges if edge]
        edges = [edge for edge, present in zip(edges, pattern, strict=True) if present]
        first_check, first_effect = len(trace.checks), len(trace.effects)
        with trace.recording():
            seeds = [trace.add_input(Signature(node.outputs[i], True)) for node, i in edges]
            pairs = [(edge, seed.stand_in) for edge, seed in zip(edges, seeds, strict=True)]
            wanted = [input.edge for input in self._sources if input.edge]
            found = backpropagate(pairs, set(wanted), retain_graph=True, create_graph=True)
            batch = self.batch and Batch(self.batch.size, self.batch.inputs | set(seeds))
            grads = [found[edge] for edge in wanted if edge in found]
            graph = Graph(trace, grads, trace.checks[first_check:], batch)
        captured = {each: each.outside for each in trace.inputs if each.outside is not None}
        if any(each.was_written() or each.grad_was_set for each in captured):
            raise TraceError(f"under {trace.name}, a backward pass cannot change outside tensors")
        trace.forget_outside()
        reached = [edge in found for edge in wanted]
        return _Derivative(graph, seeds, reached, trace.effects[first_effect:], captured)


class _Derivative(NamedTuple):
    graph: Graph
    seeds: list[Input]
    reached: list[bool]  # for each source, whether it gets a gradient
    effects: list[Effect]
    captured: Bindings  # outside tensors that hooks and custom functions use


@contextmanager
def performed(effects: Sequence[Effect]) -> Iterator[Bindings]:
    """Run the effects, give the inputs that they supply, and undo them if the block fails."""
    undo: list[Undo] = []
    supplied: Bindings = {}
    try:
        for action, save, random, input in effects:
            if save is not None:
                undo.append(save())
            result = on_every_call(action, save, random=random)
            if input is not None:
                if result is None or spec_of(result) != input.signature.spec:
                    raise TraceError("a hyperparameter changed its kind since the trace")
                supplied[input] = result
        yield supplied
    except BaseException:
        while undo:
            undo.pop()()
        raise


def _vouchers(check: Check, trace: Trace, inputs: dict[Value, Input]) -> list[Input] | None:
    """Return inputs such that, if their known ranges pass a range check, nothing need be read."""
    if check.allowed is None:
        return None
    vouchers, seen, stack = [], set(), list(check.values)
    while stack:
        value = stack.pop()
        if value in seen or within(value.bounds, *check.allowed):
            continue
        seen.add(value)
        if value in inputs:
            vouchers.append(inputs[value])
        elif value in trace.selections:
            stack += trace.selections[value]
        else:
            return None
    return vouchers


def _each_its_own(tensors: list[Tensor], places: list[int]) -> list[Tensor]:
    """Return the tensor at each place, and a snapshot of it where a place comes again."""
    picked, used = [], 0
    for place in places:  # new places come in order
        picked.append(tensors[place] if place == used else wrap(read(tensors[place])))
        used += place == used
    return picked


def _repeated(tensor: Tensor, size: int) -> Tensor:
    return rearrange(lambda array: mx.broadcast_to(array, (size, *array.shape)), tensor)
