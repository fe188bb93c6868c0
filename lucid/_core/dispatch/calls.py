"""Applying an op to tensors: read their values, run a step, and put it on the tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from lucid._core.base.context import context
from lucid._core.base.devices import device
from lucid._core.dispatch.ops import ArrayKernel, Op, Routes, Rule, selection
from lucid._core.dispatch.reading import read
from lucid._core.dispatch.steps import Step, recurring_step
from lucid._core.lazy.values import Storage, Value
from lucid._core.tensor.base import Tensor, new_tensor
from lucid._core.tensor.history import edge_of
from lucid._core.tensor.tape import Edge, Node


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
    values, edges, has_history = [], [], False
    for tensor in tensors:
        if tensor._view is None and step.trace is None:
            value, edge = tensor._storage.value, tensor._edge
        else:
            value, edge = read(tensor), edge_of(tensor)
        if edge is not None:
            if value.spec.dtype._differentiable:
                has_history = True
            else:
                edge = None
        values.append(value)
        edges.append(edge)
    results = step.run(values)
    node = (
        KernelNode(step, edges, values, results) if has_history and context.grad_enabled else None
    )
    made: list[Tensor] = []
    for result in results:
        edge = (node, len(made)) if node and result.spec.dtype._differentiable else None
        made.append(new_tensor(result.spec, Storage(result), None, edge))
    return made


def _noted(step: Step, tensors: Sequence[Tensor]) -> list[Tensor]:
    results = perform(step, tensors)
    if context.draft is not None:
        context.draft.add(perform, step, tensors, results)
    return results
