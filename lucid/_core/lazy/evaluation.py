"""When pending work is done: on request, and early enough to keep memory bounded."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from operator import call
from typing import Any

import mlx.core as mx
import numpy as np
import numpy.typing as npt

from lucid._core.base import dtypes
from lucid._core.base.context import forgo_plan
from lucid._core.base.devices import CPU, device
from lucid._core.base.errors import (
    LucidError,
    OutOfMemory,
    float64_on_metal_error,
    unreadable_error,
)
from lucid._core.base.limits import ALWAYS_FITS, Shape, check_allocation
from lucid._core.base.specs import Spec, spec_for
from lucid._core.base.streams import lock, streams
from lucid._core.lazy.buffer_cache import buffer_cache
from lucid._core.lazy.values import Bounds, Value

MAX_DEPTH = 1000  # a graph node costs over a kilobyte, and MLX walks graphs recursively
NODE_BYTES = 4096  # what an op counts for besides its result, so that tiny ops cause sweeps too
SWEEP_BYTES = 32 * 2**20
LONG_CHAIN = 24  # in a sweep, this depth marks a loop, and less marks a pipeline
HELD_BYTES = 64 * 2**20


def evaluate(values: Iterable[Value]) -> None:
    """Compute the values that are still pending, in one pass over their graphs."""
    with lock:
        if _compute(values):
            ledger.end_round()


def _compute(values: Iterable[Value]) -> bool:
    """Do `evaluate` under the lock, and tell whether anything was pending."""
    pending, arrays, largest = [], [], 0
    for value in values:
        if value.depth:
            if value.scope:
                raise unreadable_error()
            pending.append(value)
            arrays.append(value.array)
            if value.spec.nbytes > largest:
                largest = value.spec.nbytes
    if not pending:
        return False
    try:
        with mx.stream(streams["cpu"]):
            mx.eval(arrays)
    except (RuntimeError, MemoryError) as error:
        out_of_memory = isinstance(error, MemoryError) or "malloc" in str(error)
        raise (OutOfMemory if out_of_memory else LucidError)(str(error)) from error
    for value in pending:
        value.depth = 0
    buffer_cache.keep_room(largest)
    return True


def to_number(value: Value) -> Any:
    """Evaluate a value of one element and return that as a Python number."""
    forgo_plan()
    with lock:
        evaluate((value,))
        return value.array.item()


def to_host(value: Value) -> npt.NDArray[Any]:
    """Evaluate a value and return it as a read-only NumPy array. bfloat16 becomes float32."""
    forgo_plan()
    with lock:
        evaluate([value])
        array = value.array
        if value.spec.dtype is dtypes.bfloat16:
            with mx.stream(streams["cpu"]):
                array = array.astype(mx.float32)
                mx.eval(array)
        if array.size == 0:
            return _frozen(np.empty(value.spec.shape, dtypes.numpy_dtype(value.spec.dtype)))
        return _frozen(array)


def allowed_spec(shape: Shape, dtype: dtypes.dtype, device: device) -> Spec:
    """Return the spec of a new value, if that fits the device and the machine."""
    if dtype is dtypes.float64 and device is not CPU:
        raise float64_on_metal_error()
    spec = spec_for(shape, dtype, device)
    if spec.nbytes > ALWAYS_FITS:
        check_allocation(shape, dtype.itemsize)
    return spec


def admit(array: mx.array, dtype: dtypes.dtype, device: device, bounds: Bounds | None) -> Value:
    """Make a value of an evaluated array. Hold the lock."""
    value = Value(array, allowed_spec(array.shape, dtype, device), 0, bounds)
    ledger.enter(value)
    return value


def _frozen(buffer: Any) -> npt.NDArray[Any]:
    # The memoryview keeps the array alive, which also stops MLX from reusing its memory.
    return np.asarray(memoryview(buffer).toreadonly())


class Ledger:
    """Follows the live values, and evaluates some before their graphs hold too much memory."""

    def __init__(self) -> None:
        self.recent: list[weakref.ref[Value]] = []  # made since the last evaluation
        self._earlier: list[weakref.ref[Value]] = []
        self.until_sweep = SWEEP_BYTES  # below 0, `make_room` has work to do
        self.round = 0  # how many evaluations there have been
        self._settled = (-1, 0.0)  # the last round and size limit of `settle_earlier_rounds`
        self.largest = 0  # the largest recent value, in bytes
        self._unavoidable = 0  # held bytes that evaluating did not release

    def enter(self, value: Value) -> None:
        """Take note of a new, evaluated value. Hold the lock. `Step.run` does this for results."""
        self.recent.append(weakref.ref(value))
        self.until_sweep -= value.spec.nbytes + NODE_BYTES
        self.largest = max(self.largest, value.spec.nbytes)
        if self.until_sweep < 0:
            self._sweep()

    def end_round(self) -> None:
        """Count an evaluation. Dead references go now, or they would set off Python's collector."""
        self.round += 1
        self._earlier += filter(call, self.recent)
        self.recent = []

    def make_room(self, inputs: Sequence[Value], depth: int) -> int:
        """Do any evaluation that is due before an op is added, and return its inputs' depth.

        Afterwards would be too late: the op's input would still be in use, so an update of a
        large array could not reuse its buffer.
        """
        if depth >= MAX_DEPTH:
            evaluate(value for value in inputs if value.depth >= MAX_DEPTH)
        if self.until_sweep < 0:
            self._sweep()
        elif depth < MAX_DEPTH:
            return depth
        return max([value.depth for value in inputs], default=0)

    def live(self) -> list[Value]:
        """Return the pending and the large values that are still in use; forget the rest."""
        earlier, recent = _still_in_use(self._earlier), _still_in_use(self.recent)
        self._earlier, self.recent = [*map(weakref.ref, earlier)], [*map(weakref.ref, recent)]
        return earlier + recent

    def settle(self, max_bytes: float) -> None:
        """Evaluate every pending value of at most `max_bytes`."""
        evaluate(value for value in self.live() if value.spec.nbytes <= max_bytes)

    def settle_earlier_rounds(self, max_bytes: float) -> None:
        """Like `settle`, for values from before the last evaluation. Most were part of it."""
        if self._settled < (self.round, max_bytes):
            earlier = _still_in_use(self._earlier)
            self._earlier = [*map(weakref.ref, earlier)]
            _compute(value for value in earlier if value.spec.nbytes <= max_bytes)
            self._settled = (self.round, max_bytes)

    def _sweep(self) -> None:
        evaluate(value for value in self.live() if value.depth >= LONG_CHAIN)
        held = self._held_by_graphs()
        growth = held - self._unavoidable
        # One or two large inputs are a pipeline, which stays lazy. More is a loop.
        if growth > max(HELD_BYTES, 3 * self.largest):
            self.settle(growth / 4)
            self._unavoidable, self.largest = self._held_by_graphs(), 0
        elif growth < 0:
            self._unavoidable = held
        self.largest -= self.largest // 16  # one large tensor must not raise the bar for ever
        self.until_sweep = SWEEP_BYTES + NODE_BYTES * (len(self._earlier) + len(self.recent))

    def _held_by_graphs(self) -> int:
        own = [value for value in self.live() if not hasattr(value, "is_borrowed")]
        in_tensors = sum(value.spec.nbytes for value in own if not value.depth)
        return max(0, mx.get_active_memory() - in_tensors)


def _still_in_use(references: list[weakref.ref[Value]]) -> list[Value]:
    values = filter(None, map(call, references))
    return [value for value in values if value.depth or value.spec.nbytes > NODE_BYTES]


ledger = Ledger()
