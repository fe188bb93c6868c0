"""Applying an op to tensors: read their values, run a step, and put it on the tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from lucid._core.base.context import context
from lucid._core.base.devices import device
from lucid._core.dispatch.ops import ArrayKernel, Op, Routes, Rule, selection
from lucid._core.dispatch.reading import read_view
from lucid._core.dispatch.steps import Step, recurring_step
from lucid._core.lazy.values import Storage, Value
from lucid._core.tensor import base
from lucid._core.tensor.base import Tensor
from lucid._core.tensor.history import edge_of
from lucid._core.tensor.tape import Edge, Node
from lucid._core.tensor.trace_hooks import local

_blank = object.__new__


def apply(op: Op, *tensors: Tensor, device: device | None = None) -> Tensor:
    """Return the result of an op.

    Args:
        op: Its kernel gets one MLX array per tensor.
        tensors: The inputs. They share a device, except for 0-d CPU tensors.
        device: The device of the result, for a kernel without inputs or for a move.
    """
    return _noted(Step(op, [tensor._spec for tensor in tensors], device), tensors)[0]


def apply_many(op: Op, *tensors: Tensor, device: device | None = None) -> tuple[Tensor, ...]:
    """Like `apply`, for a kernel that returns a list."""
    return tuple(_noted(Step(op, [tensor._spec for tensor in tensors], device), tensors))


def apply_recurring(
    build: Callable[..., Op],
    settings: tuple[Any, ...],
    *tensors: Tensor,
    device: device | None = None,
) -> list[Tensor]:
    """Apply `build(*settings)` in code that no plan covers, at nearly the cost of a planned call.

    Settings are told apart by equality, so they should be names, integers and shapes.
    """
    specs = tuple([tensor._spec for tensor in tensors])
    return _noted(recurring_step(build, settings, specs, device), tensors)


def rearrange(
    kernel: ArrayKernel,
    *sources: Tensor,
    by: Sequence[Tensor] = (),
    vjp: Rule | None = None,
    axes: tuple[int, ...] | None = None,
    routes: Routes | None = None,
    device: device | None = None,
) -> Tensor:
    """Apply the `selection` whose kernel takes the sources, then the indices or masks in `by`."""
    op = selection(kernel, len(sources), vjp=vjp, axes=axes, routes=routes)
    return apply(op, *sources, *by, device=device)


class KernelNode(Node):
    """A step on the tape, with the inputs and results that its derivative reads."""

    __slots__ = ("results", "saved", "step")

    def __init__(
        self, step: Step, edges: Sequence[Edge | None], inputs: list[Value], results: list[Value]
    ) -> None:
        Node.__init__(self, edges, step.outputs)
        self.step = step
        op = step.op
        if op.linear:
            inputs = [value for value in inputs if not value.spec.dtype._differentiable]
        self.saved: Sequence[Value] | None = inputs
        self.results: Sequence[Value] = () if op.linear or op.vjp is None else results

    def release(self) -> None:
        if self.saved or self.results:
            self.saved, self.results = None, ()

    def is_released(self) -> bool:
        return self.saved is None


def perform(step: Step, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Run a step on tensors of the specs that it was made for, and record it for autograd."""
    scope = 0
    if step.trace is not None:
        tensors, scope = list(map(local, tensors)), step.trace.scope
    values, may_have_history = [], False
    for tensor in tensors:
        if tensor._view is None:
            values.append(tensor._storage.value)
        else:
            values.append(read_view(tensor, tensor._view))
            may_have_history = True
        if tensor._edge is not None:
            may_have_history = True
    results, node = step.run(values), None
    if may_have_history and context.grad_enabled and step.is_differentiable:
        node = _recorded(step, tensors, values, results)
    made: list[Tensor] = []
    for value in results:  # this is `wrap`, without its three calls
        storage = _blank(Storage)
        storage.value = value
        storage.scope = scope
        storage.partial_writes = 0
        tensor = _blank(base.result_type)
        tensor._spec = value.spec
        tensor._storage = storage
        tensor._view = tensor._edge = tensor._grad = None
        if node is not None and value.spec.dtype._differentiable:
            tensor._edge = node, len(made)
        made.append(tensor)
    return made


def _recorded(
    step: Step, tensors: Sequence[Tensor], values: list[Value], results: list[Value]
) -> KernelNode | None:
    edges: list[Edge | None] = []
    for tensor in tensors:
        edge = tensor._edge if tensor._view is None else edge_of(tensor)
        edges.append(edge if edge and tensor._spec.dtype._differentiable else None)
    return KernelNode(step, edges, values, results) if any(edges) else None


def _noted(step: Step, tensors: Sequence[Tensor]) -> list[Tensor]:
    results = perform(step, tensors)
    if context.draft is not None:
        context.draft.add(perform, step, tensors, results)
    return results
