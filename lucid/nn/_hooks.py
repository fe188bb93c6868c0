"""Functions that run before and after a module's `forward`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Self

from lucid._core import refuse_under_trace
from lucid._core.api.arguments import describe
from lucid._core.base.errors import InvalidType, warn


class Hook(NamedTuple):
    """A user's function, and how to call it."""

    function: Callable[..., Any]
    with_kwargs: bool
    always_call: bool = False


class RemovableHandle:
    """Adds a hook to a module. `remove`, or the end of a `with` block, takes it off again.

    The module keeps its hooks in a tuple. Assigning a new one lets a hook remove itself while the
    old tuple is being run through.
    """

    def __init__(self, module: object, attribute: str, hook: Hook, prepend: bool) -> None:
        if not callable(hook.function):
            raise InvalidType(f"hook must be callable, got {describe(hook.function)}")
        self._module, self._attribute, self._hook = module, attribute, hook
        others = getattr(module, attribute)
        self._assign((hook, *others) if prepend else (*others, hook))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def remove(self) -> None:
        """Stop calling the hook."""
        hooks = getattr(self._module, self._attribute)
        kept = tuple([each for each in hooks if each is not self._hook])
        if len(kept) < len(hooks):
            self._assign(kept)

    def _assign(self, hooks: tuple[Hook, ...]) -> None:
        refuse_under_trace(
            "a module's hooks cannot be added or removed while {} traces "
            "a function; do that before or after the call"
        )
        setattr(self._module, self._attribute, hooks)


def call_with_hooks(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run the module's pre-hooks, its `forward` and its hooks."""
    result, waiting = None, None
    try:
        for hook in module._forward_pre_hooks:
            args, kwargs = _run_before(hook, module, args, kwargs)
        result = module.forward(*args, **kwargs)
        waiting = iter(module._forward_hooks)
        for hook in waiting:
            result = _run_after(hook, module, args, kwargs, result)
    except Exception:
        for hook in module._forward_hooks if waiting is None else waiting:
            if hook.always_call:
                try:
                    result = _run_after(hook, module, args, kwargs, result)
                except Exception as error:  # which must not hide the first
                    warn(f"a hook with always_call=True raised {error!r} after another error")
        raise
    return result


def _run_before(
    hook: Hook, module: object, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    new = hook.function(module, args, kwargs) if hook.with_kwargs else hook.function(module, args)
    if new is None:
        return args, kwargs
    if not hook.with_kwargs:
        return new if isinstance(new, tuple) else (new,), kwargs
    if not isinstance(new, tuple) or len(new) != 2:
        raise InvalidType(
            f"a pre-hook with_kwargs must return None or (args, kwargs), got {describe(new)}"
        )
    return new


def _run_after(
    hook: Hook, module: object, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
) -> Any:
    given = (args, kwargs) if hook.with_kwargs else (args,)
    new = hook.function(module, *given, result)
    return result if new is None else new
