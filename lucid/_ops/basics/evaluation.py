"""Doing pending work on request, and the memory that it takes."""

from __future__ import annotations

from typing import Any

import mlx.core as mx

from lucid._core.api.decorators import op
from lucid._core.api.trees import tensors_in
from lucid._core.base.devices import META, DeviceLike, as_device
from lucid._core.base.streams import lock, streams
from lucid._core.dispatch.reading import stored_values
from lucid._core.lazy.evaluation import evaluate, start_evaluating


@op(planned=False)
def eval(*tensors: Any) -> None:
    """Compute now what is pending behind tensors. In a traced function this does nothing.

    They may be in lists, tuples, dicts, modules, optimisers or labelled maps.
    """
    evaluate(stored_values(tensors_in(*tensors)))


@op(planned=False)
def async_eval(*tensors: Any) -> None:
    """Like `eval`, but return once the work is scheduled. A later read waits for it."""
    start_evaluating(stored_values(tensors_in(*tensors)))


@op(planned=False)
def synchronize(device: DeviceLike | None = None) -> None:
    """Wait until the work that is scheduled on a device, or on all of them, is done."""
    if device is not None and as_device(device) is META:
        return
    with lock:
        for name in list(streams) if device is None else [as_device(device)._name]:
            mx.synchronize(streams[name])


@op(planned=False)
def get_active_memory() -> int:
    """Return the bytes that evaluated arrays occupy now. Both devices share one memory."""
    return mx.get_active_memory()


@op(planned=False)
def get_peak_memory() -> int:
    """Return the most bytes that were active since the start, or since `reset_peak_memory`."""
    return mx.get_peak_memory()


@op(planned=False)
def reset_peak_memory() -> None:
    """Start measuring the peak afresh."""
    mx.reset_peak_memory()
