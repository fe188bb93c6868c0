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
from lucid._core.dispatch.steps import Step, recurring_step
from lucid._core.kernels import strided
from lucid._core.lazy.evaluation import ledger, to_host
from lucid._core.lazy.values import Bounds, Value
from lucid._core.tensor.base import Part, Tensor, View
from lucid._core.tensor.trace_hooks import local

_KEPT_PARTS = 8
_SMALL_PART_BYTES = 2**14  # a larger copy is remembered only while something else keeps it


def read(tensor: Tensor) -> Value:
    """Return the value that a tensor has now. It stays as it is when the tensor is written."""
    if context.trace is not None:
        tensor = context.trace.local(tensor)
    return tensor._storage.value if tensor._view is None else read_view(tensor, tensor._view)


def read_view(tensor: Tensor, view: View) -> Value:
    """Like `read`, for a view that needs no stand-in."""
    value, window = tensor._storage.value, view.window
    if view.shift is not None or context.trace is not None:
        inputs = [value] if view.shift is None else [value, read(view.shift)]
        step = _reader(view, *[each.spec for each in inputs])
        return value if step.kernel is strided.whole else step.run(inputs)[0]
    reader = window.reader
    if reader is None or reader.inputs[0] is not value.spec:
        reader = window.reader = _reader(view, value.spec)
    parts = value.parts
    if parts is not None and reader in parts:
        known = parts[reader]
        if result := known if isinstance(known, Value) else known():
            value.read_in = ledger.round
            return result
    if reader.kernel is strided.whole:
        return value
    (result,) = reader.run((value,))
    if parts is None or len(parts) >= _KEPT_PARTS:
        parts = value.parts = {}
    is_cheap = result.spec.nbytes <= _SMALL_PART_BYTES or window.layout.is_permutation_of(
        value.spec.shape
    )
    parts[reader] = result if is_cheap else weakref.ref(result)
    return result


def _reader(view: View, *inputs: Spec) -> Step:
    return recurring_step(
        _part, (inputs[0], view.window.layout, view.part, len(inputs) > 1), inputs
    )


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
