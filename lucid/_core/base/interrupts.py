"""Exits of `with` blocks that Ctrl-C cannot skip.

Python handles a signal as a function starts, so an `__exit__` written in Python can be interrupted
before its first line. It handles none inside built-in callables, so these are made of those alone.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any


class Deed(partial[Any]):
    """A call of a built-in function, which reading `done` carries out."""

    done = property(operator.call)


def restoring(owner: object, name: str, earlier_values: list[Any]) -> Deed:
    """Return the deed `setattr(owner, name, earlier_values.pop())`."""
    return Deed(next, map(partial(setattr, owner, name), iter(earlier_values.pop, ...)))


def exit_doing(owner: object, deed: str) -> Callable[..., Any]:
    """Return an `__exit__` that carries out the deed that `owner` then has under a name."""

    def __exit__(self: object, *exception: object) -> None:
        """Restore the setting that held before the block."""

    return staticmethod(update_wrapper(partial(_field(f"0.{deed}").format, owner), __exit__))


def in_one_go(first: Callable[[], object], second: Callable[[], object]) -> Callable[..., Any]:
    """Return a function that calls two built-in ones, and ignores its own arguments."""
    return partial((_field("0") + _field("1")).format, Deed(first), Deed(second))


def _field(deed: str) -> str:
    """`str.format` reads attributes and ignores spare arguments. Its "" lets exceptions through."""
    return "{" + deed + ".done.__class__.__name__:.0}"  # `!s` would handle signals
