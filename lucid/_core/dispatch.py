"""The one way from tensors to MLX and back.

A kernel is a pure function of MLX arrays. Only this module picks its device, enters that device's
stream, accounts for the pending work and records for autograd, so kernels are plain MLX.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import mlx.core as mx
import numpy.typing as npt

from lucid._core import dtypes, strided
from lucid._core.context import context
from lucid._core.devices import CPU, device
from lucid._core.errors import InvalidArgument, InvalidType, LucidError
from lucid._core.evaluation import ledger, to_host
from lucid._core.layout import Layout, contiguous
from lucid._core.limits import ALWAYS_FITS, check_allocation
from lucid._core.promotion import storage_only_error
from lucid._core.streams import lock, streams
from lucid._core.tape import Edge, Kernel, KernelNode, Rule, ViewNode, spec_of
from lucid._core.tensor import Part, Tensor, View, base_of, new_tensor, wrap
from lucid._core.tracing import escaped_error, local
from lucid._core.values import Bounds, Storage, Value

ArrayKernel = Callable[..., mx.array]


def apply(
    kernel: ArrayKernel,
    *tensors: Tensor,
    vjp: Rule | None = None,
    linear: bool = False,
    bounds: Bounds | None = None,
    device: device | None = None,
) -> Tensor:
    """Return `kernel(*arrays)` as a tensor.

    Args:
        kernel: Takes one MLX array per tensor. It must not evaluate, nor close over a tensor.
        tensors: The inputs. They share a device, except for 0-d CPU tensors.
        vjp: `vjp(grad, result, *arrays)` gives each input's gradient, or None for a zero one, in
            place of MLX's rule. It may leave them broadcast and in a wider dtype.
        linear: The derivative reads no floating input and not the result, so none is saved.
            `vjp` is then called as `vjp(grad, *integer_and_bool_arrays)`.
        bounds: A closed range that every element of an integer result is sure to lie in.
        device: The device of the result, for a kernel without inputs or for a move.
    """
    values, constant_inputs = [], context.trace is None
    for tensor in tensors:  # the hot path: plain tensors without history need no further calls
        if constant_inputs and tensor._view is None and tensor._edge is None:
            values.append(tensor._storage.value)
        else:
            constant_inputs = False
            values.append(read(tensor))
    results = run(kernel, values, device or _common_device(values), None, bounds)
    node = None if constant_inputs else _record(kernel, vjp, linear, tensors, values, results)
    return new_tensor(Storage(results[0]), None, None if node is None else (node, 0))


def apply_if_plain(primitive: ArrayKernel, first: Tensor, second: Tensor) -> Tensor | None:
    """Do `apply` for MLX's `+ - * /` on two like float32 tensors without history, or return None.

    Nothing can go wrong there, and on small tensors the general path costs more than MLX does.
    """
    if first._view or second._view or first._edge or second._edge or context.scope:
        return None
    values = one, other = first._storage.value, second._storage.value
    if not (
        one.dtype is other.dtype is dtypes.float32
        and one.device is other.device
        and one.shape == other.shape
        and not (one.scope or other.scope)
    ):
        return None
    with lock:
        depth = ledger.make_room(values, one.depth if one.depth > other.depth else other.depth)
        array = primitive(one.array, other.array, stream=streams[one.device.type])
        result = Value(array, dtypes.float32, one.device, depth + 1, None)
        ledger.enter(result, array.nbytes)
    return new_tensor(Storage(result), None, None)


def apply_many(
    kernel: Callable[..., Sequence[mx.array]],
    *tensors: Tensor,
    vjp: Rule | None = None,
    linear: bool = False,
    device: device | None = None,
) -> tuple[Tensor, ...]:
    """Like `apply`, for a kernel with two or more results.

    `vjp(grads, results, *arrays)` gets a gradient for each floating result, and all the results.
    """
    values = [read(tensor) for tensor in tensors]
    results = run(kernel, values, device or _common_device(values), None, None)
    node = _record(kernel, vjp, linear, tensors, values, results)
    return tuple(
        wrap(result, (node, index) if node and result.dtype._differentiable else None)
        for index, result in enumerate(results)
    )


def rearrange(
    kernel: ArrayKernel,
    *sources: Tensor,
    by: Sequence[Tensor] = (),
    vjp: Rule | None = None,
    device: device | None = None,
) -> Tensor:
    """Apply `kernel(*sources, *by)`, each element of whose result is an element of a source.

    The sources share a dtype; `by` holds indices or masks. Such a kernel is linear, works on
    int4, and passes on what is known of the range of an index.
    """
    tensors = (*sources, *by)
    values = [read(tensor) for tensor in tensors]
    bounds = _union([value.bounds for value in values[: len(sources)] if 0 not in value.shape])
    (result,) = run(kernel, values, device or _common_device(values), values[0].dtype, bounds)
    if context.trace is not None:
        context.trace.selections[result] = values[: len(sources)]
    node = _record(kernel, vjp, True, tensors, values, (result,))
    return wrap(result, None if node is None else (node, 0))


def run(
    kernel: Kernel,
    values: Sequence[Value],
    device: device,
    dtype: dtypes.dtype | None,
    bounds: Bounds | None,
) -> list[Value]:
    """Add a kernel to the graph, without autograd. Only a caller that names `dtype` gets int4."""
    for value in values:
        if value.dtype is dtypes.int4 and dtype is None:
            raise storage_only_error()
        if value.dtype is dtypes.float64 and device is not CPU:
            raise float64_on_metal_error()
    with lock:
        arrays, depth = _extend_graph(kernel, values, device)
        results = [
            admit(array, dtype or dtypes.FROM_MLX[array.dtype], device, depth + 1, bounds)
            for array in arrays
        ]
    if context.trace is not None:
        context.trace.record(kernel, values, results, device)
    return results


def run_program(
    kernel: Kernel, values: Sequence[Value], device: device, length: int, like: Sequence[Value]
) -> list[Value]:
    """Like `run`, for `length` recorded ops whose results each resemble one of `like`."""
    with lock:
        arrays, depth = _extend_graph(kernel, values, device)
        results = [
            admit(array, model.dtype, model.device, depth + max(length, 1), model.bounds)
            for array, model in zip(arrays, like, strict=True)
        ]
    if context.trace is not None:
        context.trace.record(kernel, values, results, device)
    return results


def _extend_graph(
    kernel: Kernel, values: Sequence[Value], device: device
) -> tuple[Sequence[mx.array], int]:
    """Return the kernel's arrays, and the depth of the pending graph behind its inputs."""
    depth = 0
    for value in values:
        if value.depth > depth:
            depth = value.depth
        if value.scope and value.scope != context.scope:
            raise escaped_error()
    if not context.scope:
        depth = ledger.make_room(values, depth)
    try:
        with mx.stream(streams[device.type]):
            arrays = kernel(*[value.array for value in values])
    except LucidError:
        raise
    except (ValueError, IndexError, OverflowError, RuntimeError) as error:
        raise InvalidArgument(re.sub(r"^\[.*?\] ", "", str(error))) from error
    return (arrays,) if type(arrays) is mx.array else arrays, depth


def admit(
    array: mx.array, dtype: dtypes.dtype, device: device, depth: int, bounds: Bounds | None
) -> Value:
    """Make a value of an array, if it fits the device and the machine. Hold the lock."""
    if dtype is dtypes.float64 and device is not CPU:
        raise float64_on_metal_error()
    value = Value(array, dtype, device, depth, bounds)
    nbytes = math.prod(value.shape) * dtype.itemsize
    if nbytes > ALWAYS_FITS:
        check_allocation(value.shape, dtype.itemsize)
    if depth and context.scope:
        value.scope = context.scope
    else:
        ledger.enter(value, nbytes)
    return value


def read(tensor: Tensor) -> Value:
    """Return the value that a tensor has now. It stays as it is when the tensor is written."""
    if context.trace is not None:
        tensor = context.trace.local(tensor)
    view, value = tensor._view, tensor._storage.value
    if view is None:
        return value
    if view.shift is None and not view.part and view.layout == contiguous(value.shape):
        return value
    inputs = [value] if view.shift is None else [value, read(view.shift)]
    kernel = partial(_read_view, view.layout, view.part)
    (result,) = run(kernel, inputs, value.device, tensor.dtype, value.bounds)
    if context.trace is not None:
        context.trace.selections[result] = [value]
    return result


def host(tensor: Tensor) -> npt.NDArray[Any]:
    """Evaluate a tensor and return a read-only NumPy array. bfloat16 arrives as float32."""
    return to_host(read(tensor))


def is_evaluated(tensor: Tensor) -> bool:
    """Tell whether a tensor is known to have no work pending behind it."""
    tensor = local(tensor)
    view = tensor._view
    return not tensor._storage.value.depth and (view is None or view.shift is None)


def known_bounds(tensor: Tensor) -> Bounds | None:
    """Return a range that is sure to hold every element of a bool or integer tensor."""
    return local(tensor)._storage.value.bounds or tensor.dtype._limits


def edge_of(tensor: Tensor) -> Edge | None:
    """Return a tensor's place on the tape, or None if it needs no gradient."""
    if context.trace is not None:
        tensor = context.trace.local(tensor)
    view = tensor._view
    if view is not None and view.tracked and base_of(tensor, view)._edge is not view.base_edge:
        view.base_edge = view.base._edge
        stale, tensor._edge = tensor._edge, _edge_from_base(view)
        hand_over_grad(stale, tensor)
    return tensor._edge


def hand_over_grad(old: Edge | None, tensor: Tensor) -> None:
    """Keep `retain_grad` in force for a tensor that has moved on from the edge `old`."""
    keepers = old and old[0].keepers
    if old and keepers and tensor._edge and old[1] in keepers and keepers[old[1]]() is tensor:
        node, index = tensor._edge
        node.keepers = {**(node.keepers or {}), index: keepers.pop(old[1])}


def float64_on_metal_error() -> InvalidType:
    """Return the error for float64 on Metal."""
    return InvalidType(
        "Metal has no float64; cast as you move, with .to('metal', lucid.float32), "
        "or keep the tensor on 'cpu'"
    )


def mixed_devices_error(first: device, second: device) -> InvalidArgument:
    """Return the error for inputs on different devices."""
    return InvalidArgument(
        f"expected tensors on one device, got '{first}' and '{second}'; move one with .to(device)"
    )


def _common_device(values: Sequence[Value]) -> device:
    device = values[0].device
    for value in values:
        if value.device is not device:
            if any(each.device is CPU and each.shape for each in values):
                raise mixed_devices_error(device, value.device)
            return value.device if device is CPU else device
    return device


def _record(
    kernel: Kernel,
    rule: Rule | None,
    linear: bool,
    tensors: Sequence[Tensor],
    values: Sequence[Value],
    results: Sequence[Value],
) -> KernelNode | None:
    if not context.grad_enabled:
        return None
    edges = [
        edge_of(tensor) if value.dtype._differentiable else None
        for tensor, value in zip(tensors, values, strict=True)
    ]
    if not any(edges) or not any(result.dtype._differentiable for result in results):
        return None
    outputs = [spec_of(result) for result in results]
    if linear:
        inputs = [spec_of(value) if value.dtype._differentiable else value for value in values]
        return KernelNode(edges, outputs, kernel, rule, inputs, ())
    return KernelNode(edges, outputs, kernel, rule, values, results if rule else ())


def _union(ranges: list[Bounds | None]) -> Bounds | None:
    known = [each for each in ranges if each is not None]
    if not known or len(known) < len(ranges):
        return None
    return min([low for low, _ in known]), max([high for _, high in known])


def _read_view(layout: Layout, part: Part | None, *arrays: mx.array) -> mx.array:
    array = strided.read(layout, *arrays)
    return array if part is None else getattr(array, part)


def _edge_from_base(view: View) -> Edge | None:
    if view.base._edge is None:
        return None
    spec = (view.layout.shape, view.base.dtype, view.base.device)
    edge: Edge = (ViewNode(view.base._edge, spec, view.layout, view.shift), 0)
    return part_edge(edge, view.part) if view.part else edge


def part_edge(edge: Edge, part: Part) -> Edge:
    """Return the edge of the real or imaginary part of a complex tensor."""
    shape, _, device = whole = edge[0].outputs[edge[1]]
    kernel = mx.real if part == "real" else mx.imag
    unit = 1 + 0j if part == "real" else 1j
    output = (shape, dtypes.float32, device)
    return KernelNode([edge], [output], kernel, lambda grad: grad * unit, [whole], ()), 0
