"""Where ordinary code meets `compile`, `export` and `vmap`, which record a function to replay it.

Outside a trace each of these does the plain thing. `lucid/_transforms` holds the other side.
"""

from __future__ import annotations

import linecache
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar, cast

from lucid._core.base.context import context
from lucid._core.base.errors import TraceError, user_frame

if TYPE_CHECKING:
    from lucid._core.tensor.base import Tensor

Result = TypeVar("Result", bound="Tensor | None")
Undo = Callable[[], None]


def local(tensor: Tensor) -> Tensor:
    """Return the tensor, or its stand-in if it comes from outside the function being traced."""
    trace = context.trace
    return tensor if trace is None else trace.local(tensor)


def grad_of(tensor: Tensor) -> Tensor | None:
    """Return `tensor.grad`."""
    trace = context.trace
    return tensor._grad if trace is None else trace.grad_of(tensor)


def assign_grad(tensor: Tensor, grad: Tensor | None) -> None:
    """Set `tensor.grad`, unchecked."""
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
    trace = context.trace
    return action() if trace is None else cast(Result, trace.on_every_call(action, save, random))


def guard(getter: Callable[[], object]) -> None:
    """In a compiled function, trace again whenever `getter()` no longer equals what it is now."""
    if context.trace is not None:
        context.trace.guards.append((getter, getter()))


def unreadable_error() -> TraceError:
    """Return the error for looking at a value that only stands for the inputs to come."""
    if context.trace is None:
        return escaped_error()
    frame, _ = user_frame()
    file, line = frame.f_code.co_filename, frame.f_lineno
    source = linecache.getline(file, line).strip()
    return TraceError(
        f"this line needs the values of a tensor, but {context.trace.name} is tracing the "
        f"function and has none yet:\n  {file}:{line}\n    {source}\n"
        "Choose with lucid.where instead of `if`, multiply by a mask instead of indexing with it, "
        "or return the tensor and read it after the call"
    )


def escaped_error() -> TraceError:
    """Return the error for using a traced tensor outside its trace."""
    return TraceError(
        "this tensor was made while a function was traced, and has no values outside that "
        "function or in another thread; return it from the function, or keep it in a list or "
        "dict that compile's state= names"
    )
