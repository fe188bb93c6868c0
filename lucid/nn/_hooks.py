"""Functions that run before and after a module's `forward`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidType, warn
from lucid.nn._backward_hooks import BackwardHooks
from lucid.nn._hook_handles import (
    GLOBAL_HOOKS,
    Hook,
    RemovableHandle,
    add_global_hook,
    add_hook,
    hooks_to_run,
)

if TYPE_CHECKING:
    from lucid.nn._module import Module


@op(planned=False)
def register_forward_pre_hook(
    self: Module, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
) -> RemovableHandle:
    """Call `hook(module, args)` before each `forward`.

    Args:
        hook: Returns None, or the positional arguments to use instead.
        prepend: Run it before the hooks that are already there.
        with_kwargs: Call `hook(module, args, kwargs)`, which returns None or both.

    Returns:
        A handle whose `remove()`, or the end of a `with` block on it, takes the hook off.

    Example:
        >>> layer = lucid.nn.ReLU()
        >>> with layer.register_forward_pre_hook(lambda module, args: -args[0]):
        ...     layer(lucid.tensor([-1.0, 2.0]))
        tensor([1., 0.])
    """
    return add_hook(self, "_forward_pre_hooks", Hook(hook, with_kwargs), prepend)


@op(planned=False)
def register_forward_hook(
    self: Module,
    hook: Callable[..., Any],
    *,
    prepend: bool = False,
    with_kwargs: bool = False,
    always_call: bool = False,
) -> RemovableHandle:
    """Call `hook(module, args, output)` after each `forward`.

    Args:
        hook: Returns None, or the output to use instead.
        prepend: Run it before the hooks that are already there.
        with_kwargs: Call `hook(module, args, kwargs, output)`.
        always_call: Run it even if the call raises.

    Returns:
        A handle whose `remove()`, or the end of a `with` block on it, takes the hook off.

    Example:
        >>> layer = lucid.nn.ReLU()
        >>> with layer.register_forward_hook(lambda module, args, output: output + 1):
        ...     layer(lucid.tensor([-1.0, 2.0]))
        tensor([1., 3.])
    """
    return add_hook(self, "_forward_hooks", Hook(hook, with_kwargs, always_call), prepend)


@op(planned=False)
def register_module_forward_pre_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """Do `register_forward_pre_hook` for every module. It runs before a module's own."""
    return add_global_hook("_forward_pre_hooks", Hook(hook))


@op(planned=False)
def register_module_forward_hook(
    hook: Callable[..., Any], *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """Do `register_forward_hook` for every module. It runs before a module's own."""
    return add_global_hook("_forward_hooks", Hook(hook, with_kwargs, always_call))


def call_impl(self: Module, /, *args: Any, **kwargs: Any) -> Any:
    """Run the module's pre-hooks, its `forward` and its hooks."""
    get = vars(self).get
    has_backward = get("_backward_hooks") or get("_backward_pre_hooks") or GLOBAL_HOOKS
    if not (has_backward or get("_forward_hooks") or get("_forward_pre_hooks")):
        return self.forward(*args, **kwargs)
    result, waiting = None, None
    try:
        backward = BackwardHooks.of(self) if has_backward else None
        for hook in hooks_to_run(self, "_forward_pre_hooks"):
            args, kwargs = _run_before(hook, self, args, kwargs)
        if backward:
            args = backward.watch_inputs(args)
        result = self.forward(*args, **kwargs)
        waiting = iter(hooks_to_run(self, "_forward_hooks"))
        for hook in waiting:
            result = _run_after(hook, self, args, kwargs, result)
        return backward.watch_outputs(result) if backward else result
    except Exception:
        for hook in hooks_to_run(self, "_forward_hooks") if waiting is None else waiting:
            if hook.always_call:
                try:
                    result = _run_after(hook, self, args, kwargs, result)
                except Exception as error:  # which must not hide the first
                    warn(f"a hook with always_call=True raised {error!r} after another error")
        raise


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
