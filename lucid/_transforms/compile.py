"""`lucid.compile`."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, cast, overload

from lucid._core.api.arguments import describe
from lucid._core.base.context import Function, context
from lucid._core.base.errors import InvalidType
from lucid._transforms.replay import Call, Replay

_MAX_SHAPES = 64  # kinds of call that a function keeps traces for
_MAX_VARIANTS = 8  # traces for one kind of call, which differ in flags such as `training`


@overload
def compile(fn: Function, state: Any = ()) -> Function: ...
@overload
def compile(fn: None = None, state: Any = ()) -> Callable[[Function], Function]: ...
def compile(fn: Function | None = None, state: Any = ()) -> Any:
    """Return a function that gives what `fn` gives, from a recorded graph with fused kernels.

    `fn` runs once for each kind of call: each set of shapes, dtypes and Python arguments. Later
    calls replay its tensor ops, draw fresh random numbers and update state, but run none of its
    Python. Use it as `compile(fn)`, `@compile` or `@compile(state=[...])`.

    Args:
        fn: Takes and returns tensors, which may be in nested lists, tuples and dicts. It cannot
            read their values. A module gives a module that shares its parameters and mode.
        state: Whatever `fn` changes besides its arguments: tensors (with their `.grad`), lists
            and dicts of them, modules and optimisers.
    """
    if fn is None:
        return functools.partial(compile, state=state)
    if not callable(fn):
        raise InvalidType(f"compile: expected a function, got {describe(fn)}")
    if isinstance(state, Iterator):
        state = list(state)
    if hasattr(fn, "_tensors"):
        return _compiled_module(fn, state)
    cache: dict[object, deque[Replay]] = {}

    @functools.wraps(fn, updated=())
    def compiled(*args: Any, **kwargs: Any) -> Any:
        if context.trace is not None:
            return fn(*args, **kwargs)
        call = Call(fn, args, kwargs, state)
        variants = cache.pop(call.key, None) or deque(maxlen=_MAX_VARIANTS)
        cache[call.key] = variants  # now the most recently used
        if len(cache) > _MAX_SHAPES:
            cache.pop(next(iter(cache)), None)
        for replay in tuple(variants):
            if (bindings := replay.bind(call)) is not None:
                return replay.run(call, bindings)
        grad_enabled = context.grad_enabled
        try:
            replay = Replay(call)
        finally:  # Ctrl-C can strike inside the exit of a context manager
            context.trace, context.scope, context.grad_enabled = None, 0, grad_enabled
        variants.appendleft(replay)
        return replay.run(call, replay.bind(call))

    return cast(Function, compiled)


def _compiled_module(module: Any, state: Any) -> Any:
    """Return the same module, attributes and all, under a class whose `__call__` is compiled."""
    kind = type(module)
    # Without its `__module__` the class would pass for Lucid's, whose attributes are not watched.
    members = {"__call__": compile(kind.__call__, state), "__module__": kind.__module__}
    twin: Any = object.__new__(type(kind.__name__, (kind,), members))
    object.__setattr__(twin, "__dict__", vars(module))
    return twin
