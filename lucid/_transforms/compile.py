"""`lucid.compile`."""

from __future__ import annotations

import functools
import gc
import math
from collections.abc import Callable, Iterator
from typing import Any, cast, overload

from lucid._core.api.arguments import describe
from lucid._core.base.context import Function, context
from lucid._core.base.devices import get_default_device
from lucid._core.base.dtypes import get_default_dtype
from lucid._core.base.errors import InvalidType, warn
from lucid._core.tensor.base import Tensor
from lucid._transforms.python_state.hazards import Obstacle, Untraceable
from lucid._transforms.replay import Call, Match, Replay

_MAX_OUTLINES = 64  # kinds of call that a function keeps traces for
_MAX_VARIANTS = 12  # traces for one kind of call, which differ in flags such as `training`

# A trace costs several plain calls, so a function has an allowance of them that calls earn back.
_ALLOWANCE = 12
_COST_OF_FAILING = 4  # so it gets a few tries, in case only its first call fills a cache
_EARNED_BY_REPLAY, _EARNED_BY_PLAIN_CALL = 1 / 4, 1 / 100


@overload
def compile(fn: Function, state: Any = ()) -> Function: ...
@overload
def compile(fn: None = None, state: Any = ()) -> Callable[[Function], Function]: ...
def compile(fn: Function | None = None, state: Any = ()) -> Any:
    """Return a function that gives what `fn` gives, from a recorded graph with fused kernels.

    `fn` is traced on its first call, and later calls replay its tensor ops. Every Python value that
    it read is watched, and a change of one, or of a shape or dtype, makes a new trace. If `fn`
    changes Python state, consumes an iterator, draws from `random` or NumPy, prints, or keeps
    needing new traces, it runs uncompiled, and one warning says why and how to make it compile.
    Use it as `compile(fn)`, `@compile` or `@compile(state=[...])`.

    Args:
        fn: Takes and returns tensors, which may be in nested lists, tuples, dicts and dataclasses.
            It cannot read their values. A module gives a module that shares its parameters and
            mode.
        state: The tensors that `fn` changes besides its arguments (with their `.grad`), or the
            lists, dicts, modules, optimisers and other objects that hold them.

    Example:
        >>> scale, total = 2, lucid.zeros(())
        >>> add = lucid.compile(lambda x: total.add_(x.sum() * scale), state=[total])
        >>> add(lucid.ones(3))
        tensor(6.)
        >>> scale = 10
        >>> add(lucid.ones(3))
        tensor(36.)
    """
    if fn is None:
        return functools.partial(compile, state=state)
    if not callable(fn):
        raise InvalidType(f"compile: expected a function, got {describe(fn)}")
    if isinstance(state, Iterator):
        state = list(state)
    if hasattr(fn, "__lucid_tensors__"):
        return _compiled_module(fn, state)
    return _compiled_function(fn, _Traces(state))


def compile_where_possible(fn: Function) -> Function:
    """Like `compile`, but a call whose trace fails runs uncompiled, and nothing warns."""
    return _compiled_function(fn, _LenientTraces(()))


def _compiled_function(fn: Function, traces: _Traces) -> Function:
    @functools.wraps(fn, updated=())
    def compiled(*args: Any, **kwargs: Any) -> Any:
        if context.trace is not None:
            return fn(*args, **kwargs)
        call = Call(fn, args, kwargs)
        collects = gc.isenabled()
        try:
            if collects:  # a training step makes hundreds of short-lived objects, and no cycle
                gc.disable()
            replay, match = traces.serving(call)
            return replay.run(call, match)
        except Untraceable as stop:
            obstacle = stop.obstacle
        finally:
            if collects:
                gc.enable()
        traces.note_plain_call(obstacle)
        return fn(*args, **kwargs)

    return cast(Function, compiled)


class _Traces:
    """The traces of one function, and whether it is worth making more."""

    def __init__(self, state: Any) -> None:
        self._state = state
        self._by_outline: dict[object, list[Replay]] = {}
        self._latest: Replay | None = None
        self._allowance: float = _ALLOWANCE
        self._obstacle: Obstacle | None = None  # the one that the user was warned of

    def serving(self, call: Call) -> tuple[Replay, Match]:
        """Return a trace that fits a call, which may be a new one, or raise `Untraceable`."""
        outline = _outline_of(call)
        for replay in self._by_outline.get(outline, ()):
            if (match := replay.match(call)) is not None:
                self._earn(_EARNED_BY_REPLAY)
                self._put_first(outline, replay)
                return replay, match
        if self._allowance < 1:
            raise Untraceable(self._obstacle or self._retracing(call))
        replay = self._trace(call)
        if (match := replay.match(call)) is None:
            self._allowance -= _COST_OF_FAILING
            advice = "change it, and read it, outside the function"
            raise Untraceable(Obstacle(f"changes {replay.misfit(call)}", advice))
        self._allowance -= 1
        self._put_first(outline, replay)
        return replay, match

    def note_plain_call(self, obstacle: Obstacle) -> None:
        """Warn, if this is the first call that runs uncompiled."""
        self._earn(_EARNED_BY_PLAIN_CALL)
        if self._obstacle is None and not (obstacle.passes and self._allowance >= 1):
            self._obstacle = obstacle
            warn(
                f"compile: the function {obstacle.action}, so it runs uncompiled; to compile it, "
                f"{obstacle.advice}"
            )

    def _trace(self, call: Call) -> Replay:
        grad_enabled, autocast = context.grad_enabled, context.autocast
        try:
            return Replay(call, self._state)
        except Untraceable as stop:
            self._allowance -= 1 if stop.obstacle.passes else _COST_OF_FAILING
            raise
        finally:  # Ctrl-C can strike inside the exit of a context manager
            context.trace, context.scope, context.grad_enabled = None, 0, grad_enabled
            context.autocast = autocast

    def _earn(self, amount: float) -> None:
        self._allowance = min(self._allowance + amount, _ALLOWANCE)

    def _put_first(self, outline: object, replay: Replay) -> None:
        others = [each for each in self._by_outline.pop(outline, ()) if each is not replay]
        self._by_outline[outline] = [replay, *others][:_MAX_VARIANTS]
        self._latest = replay
        for oldest in list(self._by_outline)[:-_MAX_OUTLINES]:
            self._by_outline.pop(oldest, None)

    def _retracing(self, call: Call) -> Obstacle:
        culprit = self._latest.misfit(call) if self._latest else "what it reads"
        return Obstacle(
            f"needs one new trace after another, as {culprit} keeps changing",
            "keep a number that changes in a tensor, and pad tensors to a few fixed shapes",
        )


class _LenientTraces(_Traces):
    """A trace stops before any effect that it cannot undo, so a plain call can always follow."""

    def serving(self, call: Call) -> tuple[Replay, Match]:
        try:
            return super().serving(call)
        except Untraceable:
            raise
        except Exception as error:
            self._allowance = -math.inf  # it would fail again, and tracing is slow
            raise Untraceable(Obstacle(f"raises {error!r} in a trace", "avoid that")) from None

    def note_plain_call(self, obstacle: Obstacle) -> None:
        self._earn(_EARNED_BY_PLAIN_CALL)
        self._obstacle = obstacle


def _outline_of(call: Call) -> object:
    """Return what is quick to tell of a call. Each trace then checks all that it depends on."""
    autocast = context.autocast and context.autocast.settings()
    modes = context.grad_enabled, autocast, get_default_device()._name, get_default_dtype()
    return *modes, *call.kwargs, tuple([_outline(each, 2) for each in call.roots()[1:]])


def _outline(value: Any, depth: int) -> object:
    kind = type(value)
    if isinstance(value, Tensor):
        return value._spec
    if kind in (list, tuple, dict) and depth:
        return tuple([_outline(x, depth - 1) for x in (value.values() if kind is dict else value)])
    return value if kind in (int, str, bool) else kind


def _compiled_module(module: Any, state: Any) -> Any:
    """Return the same module, attributes and all, under a class whose `__call__` is compiled."""
    kind = type(module)
    compiled = compile(kind.__call__, state)

    @functools.wraps(kind.__call__)
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        # `forward` and hooks get the module itself, unless this is a copy with its own attributes.
        return compiled(module if vars(self) is vars(module) else self, *args, **kwargs)

    members = {"__call__": call, "__module__": kind.__module__}
    twin: Any = object.__new__(type(kind.__name__, (kind,), members))
    object.__setattr__(twin, "__dict__", vars(module))
    return twin
