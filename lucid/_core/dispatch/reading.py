"""From a tensor to its value, which for a view is a part of its base's."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any

import numpy.typing as npt

from lucid._core.base.context import context, forgo_plan
from lucid._core.base.layout import Layout
from lucid._core.base.situations import MAY_COMPACT
from lucid._core.base.specs import Spec
from lucid._core.dispatch.ops import GENERAL, Op, selection
from lucid._core.dispatch.steps import recurring_step
from lucid._core.kernels import strided
from lucid._core.lazy.evaluation import ledger, to_host
from lucid._core.lazy.values import Bounds, Value
from lucid._core.tensor.base import Part, Tensor
from lucid._core.tensor.trace_hooks import local

_KEPT_PARTS = 8
_SMALL_PART_BYTES = 2**14  # a larger one is remembered only while something else keeps it


def read(tensor: Tensor) -> Value:
    """Return the value that a tensor has now. It stays as it is when the tensor is written."""
    trace = context.trace
    if trace is not None:
        tensor = trace.local(tensor)
    view, value = tensor._view, tensor._storage.value
    if view is None:
        return value
    settings = value.spec, view.layout, view.part, view.shift is not None
    if view.shift is not None:
        shift = read(view.shift)
        return recurring_step(_part, settings, (value.spec, shift.spec)).run((value, shift))[0]
    parts = value.parts
    known = parts.get(settings) if parts and trace is None else None
    if known and (result := known if isinstance(known, Value) else known()):
        value.read_in = ledger.round
        return result
    step = recurring_step(_part, settings, (value.spec,))
    if step.kernel is strided.whole:
        return value
    (result,) = step.run((value,))
    if trace is None:
        if parts is None or len(parts) >= _KEPT_PARTS:
            parts = value.parts = {}
        parts[settings] = result if result.spec.nbytes <= _SMALL_PART_BYTES else weakref.ref(result)
    return result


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
    return local(tensor)._storage.value.bounds or tensor._spec.dtype._limits


def stored_values(tensors: Iterable[Tensor]) -> list[Value]:
    """Return what evaluating tensors computes: for a view its base, and under a trace nothing."""
    values = []
    for tensor in tensors if context.trace is None else ():
        values.append(tensor._storage.value)
        if tensor._view is not None and tensor._view.shift is not None:
            values.append(tensor._view.shift._storage.value)
    return values


def _part(base: Spec, layout: Layout, part: Part | None, is_shifted: bool) -> Op:
    """Return the op that reads a view from its base and from its pending offset, if it has one."""
    kernel, compacting = strided.readers(base.shape, base.nbytes, layout, is_shifted)
    if part is not None:
        return Op(GENERAL, lambda *arrays: getattr(kernel(*arrays), part))
    return selection(kernel, routes=compacting and {MAY_COMPACT: compacting})
