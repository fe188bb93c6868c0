"""Functions that run when a module's state is taken or loaded."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidType
from lucid.nn._hook_handles import Hook, RemovableHandle, add_hook, check_callable

if TYPE_CHECKING:
    from lucid.nn._module import Module


@op(planned=False)
def register_state_dict_pre_hook(self: Module, hook: Callable[..., Any]) -> RemovableHandle:
    """Call `hook(module, prefix, keep_vars)` before `state_dict` takes this module's entries.

    Returns:
        A handle whose `remove()` takes the hook off.
    """
    return add_hook(self, "_state_dict_pre_hooks", Hook(hook))


@op(planned=False)
def register_state_dict_post_hook(self: Module, hook: Callable[..., Any]) -> RemovableHandle:
    """Call `hook(module, state_dict, prefix, local_metadata)` once a state has this module's part.

    Args:
        hook: Changes `state_dict` in place, and returns None.

    Returns:
        A handle whose `remove()` takes the hook off.

    Example:
        >>> def drop_bias(module, state_dict, prefix, local_metadata):
        ...     del state_dict[prefix + "bias"]
        >>> layer = lucid.nn.Linear(2, 3)
        >>> with layer.register_state_dict_post_hook(drop_bias):
        ...     list(layer.state_dict())
        ['weight']
    """
    check_callable(hook)
    return add_hook(self, "_state_dict_hooks", Hook(partial(call_for_effect, hook)))


def register_replacing_hook(self: Module, hook: Callable[..., Any]) -> RemovableHandle:
    """Do `register_state_dict_post_hook` for a hook that may return another dict."""
    return add_hook(self, "_state_dict_hooks", Hook(hook))


@op(planned=False)
def register_load_state_dict_pre_hook(self: Module, hook: Callable[..., Any]) -> RemovableHandle:
    """Call a hook before `load_state_dict` loads this module's entries, say to rename old keys.

    Args:
        hook: Takes `module, state_dict, prefix, local_metadata, strict, missing_keys,
            unexpected_keys, error_msgs`. It may change `state_dict`, which is a copy of the
            caller's, and the three lists.

    Returns:
        A handle whose `remove()` takes the hook off.

    Example:
        >>> def rename(module, state_dict, prefix, *rest):
        ...     state_dict[prefix + "weight"] = state_dict.pop(prefix + "gamma")
        >>> norm = lucid.nn.RMSNorm(2)
        >>> with norm.register_load_state_dict_pre_hook(rename):
        ...     norm.load_state_dict({"gamma": lucid.ones(2)})
        <All keys matched successfully>
    """
    return register_loading_hook(self, hook, with_module=True)


def register_loading_hook(
    self: Module, hook: Callable[..., Any], with_module: bool = False
) -> RemovableHandle:
    """Do `register_load_state_dict_pre_hook` for a hook that may not want the module."""
    check_callable(hook)
    function = partial(hook, self) if with_module else hook
    return add_hook(self, "_load_state_dict_pre_hooks", Hook(function))


@op(planned=False)
def register_load_state_dict_post_hook(self: Module, hook: Callable[..., Any]) -> RemovableHandle:
    """Call `hook(module, incompatible_keys)` once this module and those below it are loaded.

    Args:
        hook: Returns None. It may change the lists `missing_keys` and `unexpected_keys` of its
            second argument, which decide whether a strict load raises.

    Returns:
        A handle whose `remove()` takes the hook off.
    """
    return add_hook(self, "_load_state_dict_post_hooks", Hook(hook))


def call_for_effect(hook: Callable[..., Any], *args: Any) -> None:
    """Run a hook whose result would be lost, and raise if it has one."""
    if (result := hook(*args)) is not None:
        raise InvalidType(
            f"this hook must change its arguments in place and return None, got {describe(result)}"
        )
