"""What can be learnt of a tensor's values: by evaluating them, or from what is known already."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy.typing as npt

from lucid._core.base.context import context, forgo_plan
from lucid._core.base.devices import META
from lucid._core.dispatch.running import read
from lucid._core.lazy.evaluation import evaluate, to_host
from lucid._core.lazy.values import DEFERRED, Bounds, Value
from lucid._core.tensor.base import Tensor, is_reinterpreted
from lucid._core.tensor.trace_hooks import local


def host(tensor: Tensor) -> npt.NDArray[Any]:
    """Evaluate a tensor and return a read-only NumPy array. bfloat16 arrives as float32."""
    return to_host(read(tensor))


def is_evaluated(tensor: Tensor) -> bool:
    """Tell whether a tensor is known to have no work pending behind it."""
    forgo_plan()
    tensor = local(tensor)
    view = tensor._view
    return not tensor._storage.value.depth and (view is None or view.shift is None)


def known_bounds(tensor: Tensor) -> Bounds | None:
    """Return a range that is sure to hold every element of a bool or integer tensor."""
    forgo_plan()
    tensor = local(tensor)
    known = None if is_reinterpreted(tensor) else tensor._storage.value.bounds
    return known or tensor._spec.dtype._limits


def load_deferred(tensors: Iterable[Tensor]) -> bool:
    """Load the tensors that are deferred. A trace leaves that to its replay, and gives False."""
    evaluate([value for value in stored_values(tensors) if value.depth == DEFERRED])
    return context.trace is None


def stored_values(tensors: Iterable[Tensor]) -> list[Value]:
    """Return what evaluating tensors computes: for a view its base, unless that is deferred.

    Under a trace, and on "meta", it is nothing.
    """
    values = []
    for tensor in tensors if context.trace is None else ():
        value = tensor._storage.value
        if value.spec.device is META:
            continue
        values.append(read(tensor) if value.depth == DEFERRED else value)
        if tensor._view is not None and tensor._view.shift is not None:
            values.append(tensor._view.shift._storage.value)
    return [*dict.fromkeys(values)]  # a model and its optimiser both list the parameters
