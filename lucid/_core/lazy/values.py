"""A value: one MLX array that never changes, and what is known about it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx

from lucid._core.base.context import context
from lucid._core.base.errors import LucidError
from lucid._core.base.specs import Spec

Bounds = tuple[int, int]
# About how many operations a pending step takes on the CPU stream, then the same for each input.
CpuWork = list[Any]

MAX_DEPTH = 1000  # a graph node costs over a kilobyte, and MLX walks graphs recursively
# These depths are past that limit, so the one test for a long chain catches them too.
SET_ASIDE = 2**20  # evaluating the value may fail, so it waits until something uses it
DEFERRED = 2**25  # the value has a recipe and no array
NO_VALUES = 2**27  # the value is on "meta", and has neither
STAND_IN_DEPTH = 2**30


class Value:
    """An immutable, possibly pending, array. Nothing may assign into `array`."""

    __slots__ = (
        "__weakref__", "array", "bounds", "cpu_work", "depth", "derived", "failure",
        "is_borrowed", "is_scheduled", "must_reuse_memory", "read_in", "recipe", "scope", "spec",
    )  # fmt: skip

    # These are set only where they apply, which spares every other value the time.
    is_borrowed: bool  # it may well share the memory of another value
    is_scheduled: bool  # its work is queued, and may not be done
    must_reuse_memory: bool  # it fits only if MLX computes it in the place of an input
    failure: LucidError  # its work was queued and then failed
    cpu_work: CpuWork
    recipe: object  # see `_core/deferred`

    def __init__(self, array: mx.array, spec: Spec, depth: int, bounds: Bounds | None) -> None:
        self.array = array
        self.spec = spec
        # At most this many ops are pending in a row behind the array; 0 means evaluated.
        self.depth = depth
        # No element lies outside this closed range. It proves an index valid, never invalid.
        self.bounds = bounds
        self.scope = 0  # or the trace in which this only stands for values to come
        self.read_in = -1  # the ledger's round in which an op last read this
        # What was read or derived from it lately. Kept here, that cannot outlast a write.
        self.derived: dict[object, Any] | None = None


def meta_value(spec: Spec) -> Value:
    """Return a value on "meta". It has no array, so nothing can be computed from it by mistake."""
    no_array: Any = None
    return Value(no_array, spec, NO_VALUES, None)


class _Deferral:
    """What the layers up to the dispatcher call when they meet a deferred value.

    `_core/deferred`, which is built on those layers, supplies the functions.
    """

    load: Callable[[Sequence[Value]], None]
    defer_step: Callable[..., list[Value] | None]
    defer_view: Callable[..., Value | None]


deferral = _Deferral()


class Storage:
    """The mutable cell that a tensor shares with its views. A write swaps the value."""

    __slots__ = ("__weakref__", "partial_writes", "scope", "value")

    def __init__(self, value: Value) -> None:
        self.value = value
        self.partial_writes = 0
        self.scope = context.scope


value_slot: Any = vars(Storage)["value"]  # for subclasses, which put a property in its place
