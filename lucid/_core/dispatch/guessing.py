"""Branching on a value that is nearly always False, also in a compiled function."""

from __future__ import annotations

from lucid._core.base.context import context
from lucid._core.base.errors import TraceError
from lucid._core.dispatch.reading import host
from lucid._core.dispatch.value_checks import require
from lucid._core.tensor.base import Tensor


class WrongGuess(TraceError):
    """A trace took the usual branch, and this call needs the other. `compile` then runs plainly."""


def is_unexpectedly_true(flag: Tensor, meaning: str) -> bool:
    """Return the value of a 0-d bool tensor. A trace takes it for False, and checks each call."""
    if context.trace is None:
        return bool(host(flag))
    require(lambda array: (array,), flag, error=lambda: WrongGuess(meaning))
    return False
