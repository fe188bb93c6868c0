"""Where hooks are kept, and how they are added and removed.

As in PyTorch, a module has an ordered dict from id to function for each kind of hook, which
libraries read and edit. Here each dict is made on first use, so that a module without hooks has
nothing to check, either in a call or before a compiled function's replay.
"""

from __future__ import annotations

import itertools
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

from lucid._core import refuse_under_trace
from lucid._core.api.arguments import describe
from lucid._core.base.errors import InvalidType

Hooks = OrderedDict[int, Any]

# For each dict of hooks around a call, the dicts that list the ids with an option.
_OPTIONS = {
    "_forward_pre_hooks": ("_forward_pre_hooks_with_kwargs",),
    "_forward_hooks": ("_forward_hooks_with_kwargs", "_forward_hooks_always_called"),
    "_backward_pre_hooks": (),
    "_backward_hooks": (),
}
CALL_DICTS = (*_OPTIONS, *itertools.chain(*_OPTIONS.values()))
STATE_DICTS = (
    "_state_dict_pre_hooks",
    "_state_dict_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)

_ids = itertools.count()


class Hook(NamedTuple):
    """A user's function, and how to call it. The pickles of Lucid 0.1.0 hold these."""

    function: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False


GLOBAL_HOOKS: dict[int, tuple[str, Hook]] = {}  # for every module, each with its kind of dict


class RemovableHandle:
    """What registering a hook returns. `remove()`, or the end of a `with` block, takes it off.

    Attributes:
        id: The hook's key in its dict.
    """

    def __init__(self, hooks_dict: dict[int, Any], *, extra_dict: Any = None) -> None:
        _before_changing_hooks()
        extras = [extra_dict] if isinstance(extra_dict, dict) else extra_dict or []
        self._dicts = [hooks_dict, *extras]
        self.id = next(each for each in _ids if each not in hooks_dict)  # as a pickle's may be

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_hook" in state:  # from Lucid 0.1.0; see `adopt_released_hooks`
            state = {
                "id": id(state["_hook"]),
                "_dicts": _dicts_of(state["_module"], state["_attribute"]),
            }
        vars(self).update(state)

    def remove(self) -> None:
        """Stop calling the hook. Doing so twice is harmless."""
        for each in self._dicts:
            if self.id in each:
                _before_changing_hooks()
                del each[self.id]


class HookDict:
    """An attribute of `Module` that gives each instance an empty dict on first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, module: object, owner: type | None = None) -> Hooks:
        if module is None:
            return self  # type: ignore[return-value]
        if self._name in CALL_DICTS:
            leave_fast_path(module)
        hooks: Hooks = vars(module).setdefault(self._name, OrderedDict())
        return hooks


def leave_fast_path(module: object) -> None:
    """Have each call of a module look for hooks, and go through `_call_impl`."""
    vars(module).setdefault("_forward_hooks", OrderedDict())


def hooks_in(module: object, name: str) -> Mapping[int, Any]:
    """Return one of a module's dicts to read, without making it."""
    hooks: Mapping[int, Any] = vars(module).get(name, {})
    return hooks


def add_hook(module: object, name: str, hook: Hook, prepend: bool = False) -> RemovableHandle:
    """Put a hook in the module's dict of that name."""
    check_callable(hook.function)
    _before_changing_hooks()
    hooks, *options = _dicts_of(module, name)
    handle = RemovableHandle(hooks, extra_dict=options)
    _store(module, name, handle.id, hook)
    if prepend:
        hooks.move_to_end(handle.id, last=False)
    return handle


def add_global_hook(name: str, hook: Hook) -> RemovableHandle:
    """Have every module run a hook before those in its own dict of that name."""
    check_callable(hook.function)
    handle = RemovableHandle(GLOBAL_HOOKS)
    GLOBAL_HOOKS[handle.id] = name, hook
    return handle


def hooks_to_run(module: object, name: str) -> list[Hook]:
    """List the global hooks of a kind and then the module's. Hooks may change the dicts later."""
    found = [hook for kind, hook in GLOBAL_HOOKS.values() if kind == name] if GLOBAL_HOOKS else []
    if hooks := hooks_in(module, name):
        options = [hooks_in(module, each) for each in _OPTIONS[name]]
        found += [Hook(x, *[key in each for each in options]) for key, x in hooks.items()]
    return found


def adopt_released_hooks(module: object, state: dict[str, Any]) -> None:
    """Move to a module's dicts the tuples of hooks in a state that Lucid 0.1.0 pickled."""
    for name in _OPTIONS:
        if isinstance(state.get(name), tuple):
            for hook in state.pop(name):
                _store(module, name, id(hook), hook)  # a key that its handle can work out too


def check_callable(hook: object) -> None:
    """Raise unless a hook can be called."""
    if not callable(hook):
        raise InvalidType(f"hook must be callable, got {describe(hook)}")


def _dicts_of(module: object, name: str) -> list[Hooks]:
    return [getattr(module, each) for each in (name, *_OPTIONS.get(name, ()))]


def _store(module: object, name: str, key: int, hook: Hook) -> None:
    hooks, *options = _dicts_of(module, name)
    hooks[key] = hook.function
    for option, is_set in zip(options, hook[1:], strict=False):
        if is_set:
            option[key] = True


def _before_changing_hooks() -> None:
    refuse_under_trace(
        "a module's hooks cannot be added or removed while {} traces "
        "a function; do that before or after the call"
    )
