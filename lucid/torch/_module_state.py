"""The attributes of a whole module, which are not quite the same here and in PyTorch."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from lucid.nn import Module

_EXPECTED_HOOKS = ("_forward_hooks", "_backward_hooks")  # PyTorch adds the other dicts as it loads


def state_for_pytorch(module: Module, state: dict[str, Any]) -> dict[str, Any]:
    """Return a module's attributes, with those that PyTorch's class expects."""
    return {name: OrderedDict() for name in _EXPECTED_HOOKS} | state


def state_for_lucid(module: Module, state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes that a file holds for a module, as its class here expects them."""
    # A module that has a dict of hooks, even an empty one, is slower to call.
    return {
        name: value
        for name, value in state.items()
        if not (name.startswith("_") and "_hooks" in name and hasattr(Module, name) and not value)
    }
