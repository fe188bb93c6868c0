"""Stand-ins for the parts of PyTorch that Lucid leaves out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from lucid._core.base.errors import Unsupported


class MissingMember(Unsupported, AttributeError):
    """A member is left out, and `hasattr` says so."""


class Refused(type):
    """A class that libraries can import, annotate with, test for and inherit from, but not call."""

    _refusal: str

    def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise Unsupported(cls._refusal)

    def __getattr__(cls, name: str) -> NoReturn:
        raise MissingMember(cls._refusal)

    def __getitem__(cls, parameters: object) -> Refused:
        return cls


def refused(path: str, reason: str) -> Refused:
    """Return the stand-in for the function or class with a dotted name."""
    module, _, name = path.rpartition(".")
    return Refused(name, (), {"__module__": module, "_refusal": _refusal(path, reason)})


def refused_method(path: str, reason: str) -> Callable[..., Any]:
    """Return the stand-in for a method."""

    def method(*args: object, **kwargs: object) -> NoReturn:
        raise Unsupported(_refusal(path, reason))

    return method


def _refusal(path: str, reason: str) -> str:
    return f"{path} cannot be used on Lucid, which {reason}"
