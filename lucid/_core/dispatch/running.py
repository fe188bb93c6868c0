"""Running a step on tensors. This is the hot path, which every kernel takes to MLX.

Even one Python call shows in the time of a small op, so `perform` makes none that it can avoid.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any
from weakref import ref

import mlx.core as mx

from lucid._core.base import dtypes
from lucid._core.base.context import context
from lucid._core.base.errors import LucidError, escaped_error, kernel_error
from lucid._core.base.specs import spec_for
from lucid._core.base.streams import lock, stream_contexts
from lucid._core.dispatch.meta import results_on_meta
from lucid._core.dispatch.ops import Op
from lucid._core.dispatch.precautions import follow_cpu_work, reserve_memory
from lucid._core.dispatch.reinterpreting import (
    carrier,
    in_pieces,
    reinterpreting,
    rescaling,
    taking_part,
)
from lucid._core.dispatch.steps import KernelNode, Step, reading_step, recurring_step
from lucid._core.kernels import strided
from lucid._core.lazy.ledger import LARGE_BYTES, ledger
from lucid._core.lazy.values import (
    DEFERRED,
    MAX_DEPTH,
    NO_VALUES,
    STAND_IN_DEPTH,
    Bounds,
    Storage,
    Value,
    deferral,
    meta_value,
)
from lucid._core.tensor import base
from lucid._core.tensor.base import Tensor, View, Window, wrap
from lucid._core.tensor.history import catch_up

TRIMMED_BYTES = 2**17  # from results of this size on, the tape keeps only what will be read
KEPT_RESULTS = 8  # for each value
SMALL_BYTES = 2**14  # a larger part of a value is remembered only while something else keeps it

_Array, _blank = mx.array, object.__new__


def perform(step: Step, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Run a step on tensors of the specs that it was made for, and record it for autograd."""
    trace = step.trace
    if trace is not None:
        tensors = list(map(trace.local, tensors))
    values, arrays, depth, has_history = [], [], step.least_depth, False
    for tensor in tensors:
        view = tensor._view
        if view is None:
            value = tensor._storage.value
        else:
            value = read_view(tensor, view)
            if view.tracked:
                catch_up(tensor, view)
        if tensor._edge is not None:
            has_history = True
        if value.depth > depth:
            depth = value.depth
        value.read_in = ledger.round
        values.append(value)
        arrays.append(value.array)

    bounds = step.bounds if step.find_bounds is None else step.find_bounds(values)
    results: list[Tensor] = []
    if depth >= MAX_DEPTH or ledger.until_sweep < 0 or ledger.overdue is not None:
        if depth in (DEFERRED, NO_VALUES):
            return _without_arrays(step, tensors, values, depth, has_history, bounds)
        depth = _make_room(values, depth)
    with lock:
        try:
            if step.outputs:
                with stream_contexts[step.stream]:
                    made = step.kernel(*arrays)
            else:
                made = step.run_first(arrays)
        except LucidError:
            raise
        except (ValueError, IndexError, OverflowError, RuntimeError) as error:
            raise kernel_error(error) from error
        is_single = type(made) is _Array
        for spec in step.outputs:
            value = _blank(Value)
            value.array = made if is_single else made[len(results)]
            value.spec = spec
            value.depth = depth + step.length
            value.bounds = bounds
            value.read_in = -1
            value.derived = None
            storage = _blank(Storage)
            storage.value = value
            storage.scope = storage.partial_writes = value.scope = 0
            tensor = _blank(base.result_type)
            tensor._spec = spec
            tensor._storage = storage
            tensor._view = tensor._edge = tensor._grad = None
            results.append(tensor)
            if trace is None:
                ledger.recent.append(ref(value))
            else:
                storage.scope = value.scope = trace.scope
                value.depth = STAND_IN_DEPTH
        if trace is None:
            if step.needs_precautions:
                fresh = (value,) if is_single else [each._storage.value for each in results]
                if step.largest >= LARGE_BYTES:
                    reserve_memory(step, fresh)
                if step.meets_cpu:
                    follow_cpu_work(step, values, fresh)
            ledger.until_sweep -= step.weight
            if step.largest > ledger.largest:
                ledger.largest = step.largest
        else:
            trace.record(step, values, [each._storage.value for each in results])
    if has_history and step.is_differentiable and context.grad_enabled:
        _put_on_tape(step, tensors, values, results)
    return results


def read(tensor: Tensor) -> Value:
    """Return the value that a tensor has now. It stays as it is when the tensor is written."""
    if context.trace is not None:
        tensor = context.trace.local(tensor)
    return tensor._storage.value if tensor._view is None else read_view(tensor, tensor._view)


def read_view(tensor: Tensor, view: View) -> Value:
    """Like `read`, for a view that needs no stand-in."""
    value, window = tensor._storage.value, view.window
    if window.seen_as is not None:
        return _read_reinterpreted(value, view, window.seen_as)
    if value.depth == DEFERRED and (shown := deferral.defer_view(value, view)):
        return shown
    if view.shift is not None or value.scope or context.trace is not None:
        inputs = [wrap(value)] if view.shift is None else [wrap(value), view.shift]
        step = reading_step(window.layout, view.part, *[each._spec for each in inputs])
        return value if step.kernel is strided.whole else perform(step, inputs)[0]._storage.value
    derived = value.derived
    if derived is not None and window.within is not None:  # cut from a view that was just read
        outer = derived.get(window.within[0].reader)
        if outer is not None:
            value.read_in = ledger.round
            value, window, derived = outer, window.within[1], outer.derived
    reader = window.reader
    if reader is None or reader.inputs[0] is not value.spec:
        reader = window.reader = reading_step(window.layout, view.part, value.spec)
    if derived is not None and reader in derived:
        known = derived[reader]
        result: Value | None = known if type(known) is Value else known()
        if result is not None:
            value.read_in = ledger.round
            return result
    if reader.kernel is strided.whole:
        return value
    if value.depth >= MAX_DEPTH:
        if value.depth == NO_VALUES:
            return meta_value(window.spec)
        ledger.make_room((value,))
    with lock:  # the part of `perform` that a read needs; the op that follows makes any room
        if reader.outputs:
            with stream_contexts[reader.stream]:
                array = reader.kernel(value.array)
        else:
            array = reader.run_first((value.array,))
        (spec,) = reader.outputs
        result = Value(array, spec, value.depth + 1, value.bounds)
        if reader.meets_cpu:
            follow_cpu_work(reader, (value,), (result,))
        ledger.recent.append(ref(result))
        ledger.until_sweep -= reader.weight
    value.read_in = ledger.round
    _remember(value, reader, result if spec.nbytes <= SMALL_BYTES else ref(result))
    return result


def perform_once(step: Step, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Like `perform` on one tensor, whose present value remembers the result."""
    (tensor,) = tensors
    value = tensor._storage.value if tensor._view is None else read_view(tensor, tensor._view)
    derived = value.derived
    if derived is not None and step in derived:
        value.read_in = ledger.round
        results: Sequence[Tensor] = derived[step]
        return results
    results = perform(step, (wrap(value),))
    results[0]._storage.value.is_borrowed = True
    _remember(value, step, results)
    return results


def reinterpret(tensor: Tensor, dtype: dtypes.dtype) -> Tensor:
    """Return a tensor's bytes as another dtype. Smaller elements have a last dimension more."""
    if tensor.dtype is dtype:
        return tensor
    return _run(reinterpreting, (tensor.dtype, dtype, tensor.ndim), tensor)


def plain_view(base: Tensor, view: View, dtype: dtypes.dtype) -> tuple[Tensor, View]:
    """Return a tensor, and the view of it that has the bytes which `view` shows as `dtype`.

    The tensor is the base, or its elements split into pieces.
    """
    layout, shift, count = view.layout, view.shift, dtype.itemsize // base.dtype.itemsize
    if not count:
        base = reinterpret(base, carrier(dtype))
    elif count > 1:
        layout = in_pieces(layout, count)
        shift = None if shift is None else _run(rescaling, (count,), shift)
    window = Window(layout, spec_for(layout.shape, base.dtype, base.device))
    return base, View(base, window, shift, None, False)


def _read_reinterpreted(value: Value, view: View, dtype: dtypes.dtype) -> Value:
    known = getattr(view, "deferred", None)
    if known and known[0]() is value:
        kept: Value = known[1]
        return kept
    result = reinterpret(wrap(read_view(*plain_view(wrap(value), view, dtype))), dtype)
    if view.part is not None:
        result = _run(taking_part, (view.part,), result)
    if value.depth == DEFERRED:
        view.deferred = ref(value), result._storage.value  # so that it is loaded at most once
    return result._storage.value


def _run(build: Callable[..., Op], settings: tuple[Any, ...], tensor: Tensor) -> Tensor:
    return perform(recurring_step(build, settings, (tensor._spec,)), (tensor,))[0]


def _remember(value: Value, step: Step, result: Any) -> None:
    if value.derived is None or len(value.derived) >= KEPT_RESULTS:
        value.derived = {step: result}
    else:
        value.derived[step] = result


def _without_arrays(
    step: Step,
    tensors: Sequence[Tensor],
    values: list[Value],
    depth: int,
    has_history: bool,
    bounds: Bounds | None,
) -> list[Tensor]:
    is_recorded = has_history and step.is_differentiable and context.grad_enabled
    made: list[Value] | None
    if depth == NO_VALUES:
        made = results_on_meta(step)
    else:
        made = deferral.defer_step(step, values, bounds, is_recorded)
    if made is None:
        return perform(step, tensors)
    results = [*map(wrap, made)]
    if is_recorded:
        _put_on_tape(step, tensors, values, results)
    return results


def _make_room(values: Sequence[Value], depth: int) -> int:
    for value in values:
        if value.scope and value.scope != context.scope:
            raise escaped_error()
    return depth if context.scope else ledger.make_room(values)


def _put_on_tape(
    step: Step, tensors: Sequence[Tensor], values: list[Value], results: list[Tensor]
) -> None:
    edges = []
    for tensor in tensors:
        edges.append(tensor._edge if tensor._spec.dtype._differentiable else None)
    if any(edges):
        node = KernelNode(step, edges, values, results)
        if step.largest >= TRIMMED_BYTES and _can_be_trimmed(step, results[0]):
            KernelNode.trim(node)
        for index, result in enumerate(results):
            if result._spec.dtype._differentiable:
                result._edge = node, index


def _can_be_trimmed(step: Step, result: Tensor) -> bool:
    has_array = result._storage.value.depth not in (DEFERRED, NO_VALUES)
    return has_array and step.trace is None and not step.op.linear
