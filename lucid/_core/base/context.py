"""What each thread has switched on: gradients, a default device, autocast, planning and tracing."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeVar, cast

from lucid._core.base.interrupts import exit_doing, restoring

if TYPE_CHECKING:
    from lucid._core.dispatch.autocasting import Autocast
    from lucid._core.dispatch.drafts import Draft
    from lucid._core.dispatch.journal import Journal
    from lucid._core.tensor.trace_hooks import Tracer

Function = TypeVar("Function", bound=Callable[..., Any])


class _Context(threading.local):
    def __init__(self) -> None:
        self.grad_enabled = True
        self.outer_grad_modes: list[bool] = []
        self.restore_grad_mode = restoring(self, "grad_enabled", self.outer_grad_modes)
        self.device_name: str | None = None  # of the innermost `with device`
        self.outer_device_names: list[str | None] = []
        self.restore_device = restoring(self, "device_name", self.outer_device_names)
        self.autocast: Autocast | None = None  # of the innermost `with autocast`, outside any op
        self.outer_autocasts: list[Autocast | None] = []
        self.restore_autocast = restoring(self, "autocast", self.outer_autocasts)
        self.draft: Draft | None = None  # of the plan of the op that is running
        self.journal: Journal | None = None  # of the innermost checkpointed function
        self.exports = 0  # how many tensors it has handed out through DLPack
        self.trace: Tracer | None = None
        self.scope = 0  # the number of that trace, with which it marks what it makes


class _Defaults:
    revision = 0  # counts the changes of process-wide settings, which make every plan stale


context = _Context()
defaults = _Defaults()


def forgo_plan() -> None:
    """Declare that the running op depends on more than its signature, or has a side effect."""
    context.draft = None


def is_grad_enabled() -> bool:
    """Tell whether this thread records operations for `backward`."""
    return context.grad_enabled


class GradMode:
    """Sets gradient recording for a `with` block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        self.mode = bool(mode)

    def __enter__(self) -> None:
        context.outer_grad_modes += [context.grad_enabled]  # Ctrl-C can strike after a call
        context.grad_enabled = self.mode

    __exit__ = exit_doing(context, "restore_grad_mode")

    def __call__(self, function: Function) -> Function:
        return running_in(GradMode(self.mode), function)


def running_in(mode: AbstractContextManager[object], function: Function) -> Function:
    """Return a function, or a generator function, that runs inside `with mode`."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with mode:
            return function(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Any:
        # The mode holds while the generator runs, and not while its consumer does.
        steps = function(*args, **kwargs)
        resume, message = steps.send, None
        while True:
            try:
                with mode:
                    item = resume(message)
            except StopIteration as stop:
                return stop.value
            try:
                resume, message = steps.send, (yield item)
            except BaseException as error:
                resume, message = steps.throw, error

    wrapper = generate if inspect.isgeneratorfunction(function) else call
    return cast(Function, functools.wraps(function)(wrapper))
