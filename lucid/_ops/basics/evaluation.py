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

    Results never depend on it, since reading a tensor computes it too. Use it to time work, or to
    choose when that happens.

    Args:
        *tensors: Tensors, or lists, tuples, dicts, modules, optimisers or labelled maps of them.

    Example:
        >>> total = lucid.ones(100).sum()  # only noted
        >>> lucid.eval(total)  # computed
    """
    evaluate(stored_values(tensors_in(*tensors)))


@op(planned=False)
def async_eval(*tensors: Any) -> None:
    """Like `eval`, but return once the work is scheduled. A later read waits for it.

    Args:
        *tensors: Tensors, or lists, tuples, dicts, modules, optimisers or labelled maps of them.

    Example:
        >>> total = lucid.ones(100).sum()
        >>> lucid.async_eval(total)
        >>> total.item()
        100.0
    """
    start_evaluating(stored_values(tensors_in(*tensors)))


@op(planned=False)
def synchronize(device: DeviceLike | None = None) -> None:
    """Wait until the work that is scheduled on a device, or on all of them, is done.

    It does not start work that is only pending; `eval` does.

    Args:
        device: The device to wait for. If None, all of them.

    Example:
        >>> lucid.async_eval(lucid.ones(100).sum())
        >>> lucid.synchronize()
    """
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
