"""A value: one MLX array that never changes, and what is known about it."""

from __future__ import annotations

from typing import Any

import mlx.core as mx

from lucid._core.base.context import context
from lucid._core.base.specs import Spec

Bounds = tuple[int, int]

STAND_IN_DEPTH = 2**30  # past every limit, so the test for a long chain catches stand-ins too


class Value:
    """An immutable, possibly pending, array. Nothing may assign into `array`."""

    __slots__ = (
        "__weakref__", "array", "bounds", "depth", "derived", "is_borrowed",
        "read_in", "scope", "spec",
    )  # fmt: skip

    is_borrowed: bool  # set only on what may well share the memory of another value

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


class Storage:
    """The mutable cell that a tensor shares with its views. A write swaps the value."""

    __slots__ = ("partial_writes", "scope", "value")

    def __init__(self, value: Value) -> None:
        self.value = value
        self.partial_writes = 0
        self.scope = context.scope
