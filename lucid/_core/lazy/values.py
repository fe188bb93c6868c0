"""A value: one MLX array that never changes, and what is known about it."""

from __future__ import annotations

import math

import mlx.core as mx

from lucid._core.base.context import context
from lucid._core.base.devices import device
from lucid._core.base.dtypes import dtype
from lucid._core.base.limits import Shape

Bounds = tuple[int, int]


class Value:
    """An immutable, possibly pending, array. Nothing may assign into `array`."""

    __slots__ = (
        "__weakref__", "array", "bounds", "depth", "device", "dtype", "nbytes", "scope", "shape",
    )  # fmt: skip

    def __init__(
        self, array: mx.array, dtype: dtype, device: device, depth: int, bounds: Bounds | None
    ) -> None:
        self.array = array
        self.shape: Shape = array.shape
        self.nbytes = math.prod(self.shape) * dtype.itemsize
        self.dtype = dtype
        self.device = device
        # At most this many ops are pending in a row behind the array; 0 means evaluated.
        self.depth = depth
        # No element lies outside this closed range. It proves an index valid, never invalid.
        self.bounds = bounds
        self.scope = 0  # or the trace in which this only stands for values to come


class Storage:
    """The mutable cell that a tensor shares with its views. A write swaps the value."""

    __slots__ = ("partial_writes", "scope", "value")

    def __init__(self, value: Value) -> None:
        self.value = value
        self.partial_writes = 0
        self.scope = context.scope
