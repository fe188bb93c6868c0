"""Recording what a function does to tensors.

While a trace is active, every tensor from outside is replaced, as it is touched, by a stand-in of
the same shape, dtype and device. The function runs as usual on those, autograd included, and
nothing outside changes. What is left is a list of kernels, of checks and of changes to write back.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import mlx.core as mx

from lucid._core.base.context import context
from lucid._core.base.devices import CPU, device
from lucid._core.base.errors import LucidError, OutOfMemory, user_frame
from lucid._core.base.limits import MAX_DIMENSION
from lucid._core.base.situations import MAY_COMPACT, Situation
from lucid._core.base.specs import Spec, spec_for
from lucid._core.base.streams import lock, streams
from lucid._core.dispatch.ops import POINTWISE, Kernel
from lucid._core.dispatch.reading import known_bounds
from lucid._core.dispatch.steps import Step
from lucid._core.kernels.batches import Batchwise
from lucid._core.lazy.values import STAND_IN_DEPTH, Bounds, Value
from lucid._core.tensor.base import Tensor, spec_of, wrap
from lucid._core.tensor.history import edge_of
from lucid._core.tensor.tape import Edge, Leaf, Node, ancestry
from lucid._core.tensor.trace_hooks import Tracer, Undo, first_positions, grad_of, local

_scopes = itertools.count(1)


class TracedKernel(NamedTuple):
    """One kernel that the function ran."""

    kernel: Kernel
    inputs: Sequence[Value]
    results: Sequence[Value]
    device: device
    is_batchwise: bool  # it broadcasts leading dimensions, so it takes a batch as it is
    work: int


class Check(NamedTuple):
    """A check that has to wait for real values: of a range, or else of `require`'s findings."""

    values: Sequence[Value]
    allowed: Bounds | None
    error: Callable[..., LucidError]


class Effect(NamedTuple):
    """An action of `on_every_call`, and the input that its result becomes."""

    action: Callable[[], Tensor | None]
    save: Callable[[], Undo] | None
    random: bool
    input: Input | None


class Signature(NamedTuple):
    """All that a trace knows of an input."""

    spec: Spec
    requires_grad: bool = False
    is_leaf: bool = True
    has_hooks: bool = False


def signature_of(tensor: Tensor) -> Signature:
    """Return what must stay the same for a trace to serve another tensor."""
    return Signature(*signatures_of([local(tensor)]))


def signatures_of(tensors: Iterable[Tensor]) -> list[Any]:
    """Return the fields of each tensor's signature in one list, less any that are the default."""
    fields: list[Any] = []
    for tensor in tensors:
        fields.append(tensor._spec)
        edge = tensor._edge if tensor._view is None else edge_of(tensor)
        if edge is not None:
            fields += True, type(edge[0]) is Leaf, bool(edge[0].hooks)
    return fields


@dataclass(eq=False)
class Input:
    """A stand-in, with the value and the place on the tape that it started with."""

    signature: Signature
    stand_in: Tensor
    value: Value
    edge: Edge | None
    outside: Tensor | None = None  # the tensor stood for, while the function runs
    grad: Input | None = None  # the stand-in of `.grad`, if the function used an existing one
    grad_was_read: bool = False
    grad_was_set: bool = False
    storage: object = field(init=False)

    def __post_init__(self) -> None:
        self.storage = self.stand_in._storage

    def was_written(self) -> bool:
        """Tell whether the function changed this tensor's values or replaced its data."""
        return self.was_replaced() or self.stand_in._storage.value is not self.value

    def was_replaced(self) -> bool:
        """Tell whether the function assigned other data to this tensor."""
        return self.stand_in._storage is not self.storage or self.stand_in._view is not None


class Trace:
    """The record of one run of a function."""

    def __init__(self, name: str, situation: Situation, single_use: bool = False) -> None:
        self.name = name
        # What is recorded here ends up in any trace around this one too.
        self.situation = situation if context.trace is None else situation & context.trace.situation
        self.op_name: str | None = None
        self.single_use = single_use  # so what is known of the inputs' ranges holds
        self.scope = next(_scopes)
        self.steps: list[TracedKernel] = []
        self.selections: dict[Value, Sequence[Value]] = {}  # where a result's elements come from
        self.uncompacted: set[Value] = set()  # results that could not take their copying route
        self.alike: list[tuple[Input, Input]] = []  # pairs that have to hold one value
        self.checks: list[Check] = []
        self.effects: list[Effect] = []
        self.guards: list[tuple[Callable[[], object], object]] = []
        self.inputs: list[Input] = []
        self.differentiated: set[Input] = set()
        self.rehearsed: set[Edge] = set()  # what the trace's own trial of a backward pass wants
        self._by_id: dict[int, Input] = {}  # of outside tensors and of their stand-ins
        self.undo: list[Undo] = []  # called from last to first when the recording ends
        self._outer: Tracer | None = None

    def recording(self) -> AbstractContextManager[None]:
        """Record this thread's ops. Actions of `on_every_call` are undone at the end."""
        self._outer = context.trace
        return _Activated(self, self.undo)

    def outside(self) -> AbstractContextManager[None]:
        """Step out of this trace, into whatever surrounds it."""
        return _Activated(self._outer)

    def add_input(self, signature: Signature, bounds: Bounds | None = None) -> Input:
        """Return a new input."""
        spec = signature.spec
        if max(spec.shape, default=0) > MAX_DIMENSION:
            raise OutOfMemory(
                f"{self.name} needs every row of a deferred tensor of shape {spec.shape} in "
                "memory; select rows outside the function, as in f(x[:1000])"
            )
        with lock:
            array = mx.zeros(spec.shape, spec.dtype._mlx, stream=streams["cpu"])
        value = Value(array, spec, STAND_IN_DEPTH, bounds)
        value.scope = self.scope
        with _Activated(self):
            stand_in = wrap(value)
            if signature.requires_grad:
                node = (Leaf if signature.is_leaf else Node)((), (signature.spec,))
                node.keepers = {0: weakref.ref(stand_in)} if signature.is_leaf else None
                stand_in._edge = (node, 0)
        input = self._by_id[id(stand_in)] = Input(signature, stand_in, value, stand_in._edge)
        self.inputs.append(input)
        return input

    def stand_in_for(self, tensor: Tensor, per_sample: bool = False) -> Input:
        """Return a new input for an outside tensor, or for one of its rows."""
        with self.outside():
            signature = signature_of(tensor)
            bounds = known_bounds(tensor) if self.single_use else None
        if per_sample:
            signature = signature._replace(
                spec=spec_for(tensor.shape[1:], tensor.dtype, tensor.device)
            )
        input = self.add_input(signature, bounds)
        input.outside = tensor
        return input

    def input_of(self, tensor: Tensor) -> Input | None:
        """Return the input that a tensor is, or is the stand-in of. Others give None."""
        input = self._by_id.get(id(tensor))
        if input is None and tensor._storage.scope != self.scope:
            input = self._by_id[id(tensor)] = self.stand_in_for(tensor)
        return input

    def forget_outside(self) -> None:
        """Let go of the outside tensors, so that a kept trace does not keep them alive."""
        self._by_id.clear()
        for input in self.inputs:
            input.outside = None

    def local(self, tensor: Tensor) -> Tensor:
        """Return what the function works on when it names `tensor`."""
        if tensor._storage.scope == self.scope:
            return tensor
        input = self.input_of(tensor)
        return tensor if input is None else input.stand_in

    def has_met(self, tensor: Tensor) -> bool:
        """Tell whether an outside tensor has a stand-in already."""
        return id(tensor) in self._by_id

    def grad_of(self, tensor: Tensor) -> Tensor | None:
        """Return `tensor.grad` as the function sees it."""
        input = self.input_of(tensor)
        if input is None:
            return tensor._grad
        if not (input.grad_was_read or input.grad_was_set or input.outside is None):
            input.grad_was_read = True
            with self.outside():
                grad = grad_of(input.outside)
            if grad is not None:
                input.grad = self.stand_in_for(grad)
                input.stand_in._grad = input.grad.stand_in
        return input.stand_in._grad

    def assign_grad(self, tensor: Tensor, grad: Tensor | None) -> None:
        """Set `tensor.grad` as the function sees it."""
        if (input := self.input_of(tensor)) is not None:
            input.grad_was_set, tensor = True, input.stand_in
        tensor._grad = grad

    def first_alike(self, tensors: Sequence[Tensor]) -> list[int]:
        """Do `trace_hooks.first_alike`, taking an unwritten input for its outside tensor."""
        holders, unwritten = [], {}
        for position, tensor in enumerate(tensors):
            input, held = self.input_of(tensor), self.local(tensor)
            if input and input.outside is not None and not input.was_written():
                held, unwritten[position] = input.outside, input
            holders.append(held._view or held._storage.value)
        firsts = first_positions(holders)
        self.alike += [
            (unwritten[firsts[position]], input)
            for position, input in unwritten.items()
            if firsts[position] != position
        ]
        return firsts

    def record(self, step: Step, inputs: Sequence[Value], results: Sequence[Value]) -> None:
        """Add a kernel that has run."""
        is_batchwise = step.op.kind is POINTWISE or isinstance(step.kernel, Batchwise)
        on = CPU if step.stream == "cpu" else step.device
        self.steps.append(TracedKernel(step.kernel, inputs, results, on, is_batchwise, step.work))
        if context.journal is not None:
            context.journal.note(step, inputs, results)
        if step.op.sources:
            sources = self.selections[results[0]] = inputs[: step.op.sources]
            wants_a_copy = MAY_COMPACT in (step.op.routes or ())
            if (wants_a_copy and step.kernel is step.op.kernel) or self.uncompacted & {*sources}:
                self.uncompacted.add(results[0])

    def note_backward(self, roots: Sequence[Node], wanted: Collection[Edge] | None) -> None:
        """Note the inputs whose gradients a backward pass is after, and those that it meets."""
        if wanted is self.rehearsed:
            return
        inputs = {x.edge: x for x in self.inputs if x.edge and x.outside is not None}
        if wanted is None or any(edge in inputs for edge in wanted):
            met = ancestry([*roots, *[node for node, _ in wanted or ()]])
            self.differentiated.update(input for edge, input in inputs.items() if edge[0] in met)

    def defer(
        self, values: Sequence[Value], allowed: Bounds | None, error: Callable[..., LucidError]
    ) -> None:
        """Add a check, whose error will name the op and the line that it came from."""
        if not isinstance(error, _Located):
            frame, _ = user_frame()
            error = _Located(error, self.op_name, f"{frame.f_code.co_filename}:{frame.f_lineno}")
        self.checks.append(Check(values, allowed, error))

    def on_every_call(
        self, action: Callable[[], Tensor | None], save: Callable[[], Undo] | None, random: bool
    ) -> Tensor | None:
        """Add an effect, and return the stand-in of its result."""
        with _Activated(None):
            if save is not None:
                self.undo.append(save())
            result = action()
        input = None if result is None else self.add_input(Signature(spec_of(result)))
        self.effects.append(Effect(action, save, random, input))
        return None if input is None else input.stand_in


class _Activated:
    """Makes a trace, or none, the current one.

    As a generator, one that Ctrl-C had cut short would switch traces whenever it was collected.
    """

    def __init__(self, trace: Tracer | None, undo: list[Undo] | None = None) -> None:
        self._trace, self._undo = trace, undo
        self._before = context.trace, context.scope

    def __enter__(self) -> None:
        context.trace, context.scope = self._trace, self._trace.scope if self._trace else 0

    def __exit__(self, *exception: object) -> None:
        context.trace, context.scope = self._before
        while self._undo:
            self._undo.pop()()


@dataclass
class _Located:
    error: Callable[..., LucidError]
    op: str | None
    line: str

    def __call__(self, *details: Any) -> LucidError:
        error = self.error(*details)
        error.op = self.op
        error.add_note(f"This check was recorded at {self.line}")
        return error
