"""Giving public functions and classes a public `__module__`, for tracebacks and pickles."""

import sys
from contextlib import suppress
from types import FunctionType
from typing import Any, get_type_hints

from lucid._core.api.shown_signatures import show_signatures_in

# The modules that re-export from private ones. What several of them offer belongs to the first.
_HOMES = """
    lucid.labeled lucid lucid.autograd lucid.fft lucid.linalg lucid.array_api lucid.nn
    lucid.nn.functional lucid.nn.utils lucid.optim lucid.optim.lr_scheduler
    lucid.utils.data lucid.amp lucid._pickling
"""

defined_in: dict[object, str] = {}  # the `__module__` that each object had before


def install() -> None:
    """Rename what the public modules offer. Importing Lucid does this once, at its end."""
    classes = []
    for home in _HOMES.split():
        for name, member in vars(sys.modules[home]).items():
            if _is_private(member) and getattr(member, "__qualname__", None) == name:
                if isinstance(member, type):
                    _resolve_annotations(member)
                    classes.append(member)
                _move(member, home)
    for cls in classes:  # only now, since most of `Tensor`'s methods are public functions too
        _move_methods(cls)
    show_signatures_in("lucid")


def _is_private(member: object) -> bool:
    module = getattr(member, "__module__", None) or ""
    return module.startswith("lucid.") and "._" in module and member not in defined_in


def _move(member: Any, home: str) -> None:
    defined_in[member], member.__module__ = member.__module__, home


def _resolve_annotations(cls: type) -> None:
    # Later they would be looked up in the new module, where `int` may be a dtype.
    if own := vars(cls).get("__annotations__"):
        without_bases = type("", (), {"__annotations__": own, "__module__": cls.__module__})
        with suppress(NameError):  # a name that only type checkers import
            own.update(get_type_hints(without_bases, include_extras=True))


def _move_methods(cls: type) -> None:
    members = vars(cls)
    for name, member in members.items():
        function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        if isinstance(function, FunctionType) and _is_private(function):
            is_alias = members.get(function.__name__) is member
            function.__qualname__ = f"{cls.__name__}.{function.__name__ if is_alias else name}"
            _move(function, cls.__module__)
