"""Evaluating values on request, reading them on the host, and making them of host data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import mlx.core as mx
import numpy as np
import numpy.typing as npt

from lucid._core.base import dtypes
from lucid._core.base.context import forgo_plan
from lucid._core.base.devices import CPU, META, device, is_metal
from lucid._core.base.errors import (
    float64_on_metal_error,
    forked_error,
    machine_error,
    no_values_error,
    unreadable_error,
)
from lucid._core.base.limits import ALWAYS_FITS, Shape, check_allocation, no_room_error
from lucid._core.base.specs import Spec, spec_for
from lucid._core.base.streams import lock, streams
from lucid._core.lazy.computing import compute, schedule
from lucid._core.lazy.ledger import LARGE_BYTES, ledger
from lucid._core.lazy.values import DEFERRED, SET_ASIDE, Bounds, Value, deferral, meta_value


def evaluate(values: Sequence[Value]) -> None:
    """Compute the values that are still pending, in one pass over their graphs."""
    _load_deferred(values)
    with lock:
        if pending := _pending(values):
            compute(pending)
            ledger.end_round(has_waited_for_metal=pending[0].spec.device is not CPU)


def start_evaluating(values: Sequence[Value]) -> None:
    """Like `evaluate`, but return once the work is queued."""
    _load_deferred(values)
    with lock:
        if pending := _pending(values):
            schedule(pending)
            ledger.end_round()


def _load_deferred(values: Sequence[Value]) -> None:
    """Call this before taking the lock, so that other threads go on while files are read."""
    for value in values:
        if value.depth == DEFERRED:
            if any(each.spec.device is META for each in values):
                raise no_values_error()
            deferral.load(values)
            return


def _pending(values: Iterable[Value]) -> list[Value]:
    if streams.refuses_work:
        raise forked_error()
    pending = []
    for value in values:
        if value.depth:
            if value.scope:
                raise unreadable_error()
            if value.depth >= SET_ASIDE:
                if value.spec.device is META:
                    raise no_values_error()
                ledger.check_ready([value])
            pending.append(value)
    return pending


def to_number(value: Value) -> Any:
    """Evaluate a value of one element and return that as a Python number."""
    forgo_plan()
    evaluate((value,))
    with lock:
        return value.array.item()


def to_host(value: Value) -> npt.NDArray[Any]:
    """Evaluate a value and return it as a read-only NumPy array. bfloat16 becomes float32."""
    forgo_plan()
    evaluate((value,))
    with lock:
        array = value.array
        if value.spec.dtype is dtypes.bfloat16:
            array = array.astype(mx.float32, stream=streams["cpu"])
            mx.eval(array)
        if array.size == 0:
            return _frozen(np.empty(value.spec.shape, dtypes.numpy_dtype(value.spec.dtype)))
        return _frozen(array)


def allowed_spec(shape: Shape, dtype: dtypes.dtype, device: device) -> Spec:
    """Return the spec of a new value, if that fits the device and the machine."""
    if dtype is dtypes.float64 and is_metal(device):
        raise float64_on_metal_error()
    spec = spec_for(shape, dtype, device)
    if spec.nbytes > ALWAYS_FITS:
        check_allocation(shape, dtype.itemsize, device)
    return spec


def admit(array: mx.array, dtype: dtypes.dtype, device: device, bounds: Bounds | None) -> Value:
    """Make a value of an evaluated array. Hold the lock."""
    spec = allowed_spec(array.shape, dtype, device)
    if device is META:
        return meta_value(spec)
    value = Value(array, spec, 0, bounds)
    ledger.enter(value)
    return value


def admit_copy(data: Any, dtype: dtypes.dtype, device: device, bounds: Bounds | None) -> Value:
    """Make a value of a copy of host data: numbers, or a memoryview."""
    with lock:
        if streams.refuses_work:
            raise forked_error()
        nbytes = getattr(data, "nbytes", 0)
        if nbytes >= LARGE_BYTES and not ledger.reserve(nbytes):
            raise no_room_error(nbytes)
        try:
            array = mx.array(data, dtype._mlx)
        except (RuntimeError, MemoryError) as error:
            raise machine_error(error) from error
        return admit(array, dtype, device, bounds)


def _frozen(buffer: Any) -> npt.NDArray[Any]:
    # The memoryview keeps the array alive, which also stops MLX from reusing its memory.
    return np.asarray(memoryview(buffer).toreadonly())
