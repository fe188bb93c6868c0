"""Where ordinary code meets `compile`, `export` and `vmap`, which record a function to replay it.

Outside a trace each of these does the plain thing. `lucid/_transforms` holds the other side.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol, TypeVar, cast

from lucid._core.base.context import context, forgo_plan
from lucid._core.base.errors import LucidError, TraceError
from lucid._core.base.situations import Situation
from lucid._core.lazy.values import Bounds, Value
from lucid._core.tensor.base import Tensor
from lucid._core.tensor.tape import Edge, Node

Result = TypeVar("Result", bound=Tensor | None)
Outcome = TypeVar("Outcome")
Undo = Callable[[], None]


class Tracer(Protocol):
    """What the core asks of a trace."""

    name: str
    scope: int  # the number with which it marks what it makes
    situation: Situation  # the conditions that its kernels may rely on
    op_name: str | None  # of the public op that is running
    guards: list[tuple[Callable[[], object], object]]

    def local(self, tensor: Tensor) -> Tensor: ...
    def has_met(self, tensor: Tensor) -> bool: ...
    def grad_of(self, tensor: Tensor) -> Tensor | None: ...
    def assign_grad(self, tensor: Tensor, grad: Tensor | None) -> None: ...
    def first_alike(self, tensors: Sequence[Tensor]) -> list[int]: ...
    def record(self, step: Any, inputs: Sequence[Value], results: Sequence[Value]) -> None: ...
    def note_backward(self, roots: Sequence[Node], wanted: Collection[Edge] | None) -> None: ...
    def defer(
        self, values: Sequence[Value], allowed: Bounds | None, error: Callable[..., LucidError]
    ) -> None: ...
    def on_every_call(
        self, action: Callable[[], Tensor | None], save: Callable[[], Undo] | None, random: bool
    ) -> Tensor | None: ...


def local(tensor: Tensor) -> Tensor:
    """Return the tensor, or its stand-in if it comes from outside the function being traced."""
    trace = context.trace
    return tensor if trace is None else trace.local(tensor)


def grad_of(tensor: Tensor) -> Tensor | None:
    """Return `tensor.grad`."""
    forgo_plan()
    trace = context.trace
    return tensor._grad if trace is None else trace.grad_of(tensor)


def assign_grad(tensor: Tensor, grad: Tensor | None) -> None:
    """Set `tensor.grad`, unchecked."""
    forgo_plan()
    if context.trace is None:
        tensor._grad = grad
    else:
        context.trace.assign_grad(tensor, grad)


def on_every_call(
    action: Callable[[], Result], save: Callable[[], Undo] | None = None, *, random: bool = False
) -> Result:
    """Run `action` now and, in a compiled function, again before every replay.

    Args:
        action: Changes or reads Python state. A tensor that it returns is a new input each time.
        save: Returns a function that puts that state back, for a call that fails.
        random: The tensor is a random key, which `vmap` may share or split.
    """
    forgo_plan()
    trace = context.trace
    return action() if trace is None else cast(Result, trace.on_every_call(action, save, random))


def guard(getter: Callable[[], object]) -> None:
    """In a compiled function, trace again whenever `getter()` no longer equals what it is now."""
    if context.trace is not None:
        context.trace.guards.append((getter, getter()))


def first_alike(tensors: Sequence[Tensor]) -> list[int]:
    """Return for each tensor the position of the first that holds the very same value.

    A compiled function is traced again if tensors that held one value no longer do.
    """
    if context.trace is not None:
        return context.trace.first_alike(tensors)
    return first_positions([x._storage.value if x._view is None else x._view for x in tensors])


def first_positions(items: Sequence[object]) -> list[int]:
    """Return for each item the position at which that object first occurs."""
    positions: dict[int, int] = {}
    return [positions.setdefault(id(item), position) for position, item in enumerate(items)]


def refuse_under_trace(message: str) -> None:
    """Raise if a function is being traced. `{}` in the message stands for the transform."""
    if context.trace is not None:
        raise TraceError(message.format(context.trace.name))


def note_backward(roots: Sequence[Node], wanted: Collection[Edge] | None) -> None:
    """Tell a trace where a backward pass starts, and what it is after."""
    if context.trace is not None:
        context.trace.note_backward(roots, wanted)


def untraced(work: Callable[[], Outcome]) -> Outcome:
    """Do some work on real values, outside every trace."""
    outer = context.trace, context.scope
    try:
        context.trace, context.scope = None, 0
        return work()
    finally:
        context.trace, context.scope = outer
