"""The way from tensors to MLX and back: read the values, run a kernel, record it for autograd."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import mlx.core as mx
import numpy.typing as npt

from lucid._core.base.context import context
from lucid._core.base.devices import CPU, device
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.layout import Layout, contiguous
from lucid._core.dispatch.steps import run
from lucid._core.kernels import strided
from lucid._core.lazy.evaluation import to_host
from lucid._core.lazy.values import Bounds, Storage, Value
from lucid._core.tensor.base import Part, Tensor, new_tensor, wrap
from lucid._core.tensor.history import record
from lucid._core.tensor.tape import Rule
from lucid._core.tensor.trace_hooks import local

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
    node = None if constant_inputs else record(kernel, vjp, linear, tensors, values, results)
    return new_tensor(Storage(results[0]), None, None if node is None else (node, 0))


def apply_many(
    kernel: Callable[..., Sequence[mx.array]],
    *tensors: Tensor,
    vjp: Rule | None = None,
    linear: bool = False,
    device: device | None = None,
) -> tuple[Tensor, ...]:
    """Like `apply`, for a kernel that returns a list.

    With two or more results, `vjp(grads, results, *arrays)` gets a gradient for each floating
    result, and all the results.
    """
    values = [read(tensor) for tensor in tensors]
    results = run(kernel, values, device or _common_device(values))
    node = record(kernel, vjp, linear, tensors, values, results)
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
    node = record(kernel, vjp, True, tensors, values, (result,))
    return wrap(result, None if node is None else (node, 0))


def identity(array: mx.array) -> mx.array:
    """The kernel, or the `vjp`, that changes nothing."""
    return array


def read(tensor: Tensor) -> Value:
    """Return the value that a tensor has now. It stays as it is when the tensor is written."""
    if context.trace is not None:
        tensor = context.trace.local(tensor)
    view, value = tensor._view, tensor._storage.value
    if view is None:
        return value
    if view.shift is None and not view.part and view.layout == contiguous(value.shape):
        return value
    if (last := view.last_read) and last[0]() is value and (known := last[1]()):
        return known
    inputs = [value] if view.shift is None else [value, read(view.shift)]
    kernel = partial(_read_view, view.layout, view.part)
    (result,) = run(kernel, inputs, value.device, tensor.dtype, value.bounds)
    if context.trace is None:
        view.last_read = weakref.ref(value), weakref.ref(result)
    else:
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


def _union(ranges: list[Bounds | None]) -> Bounds | None:
    known = [each for each in ranges if each is not None]
    if not known or len(known) < len(ranges):
        return None
    return min([low for low, _ in known]), max([high for _, high in known])


def _read_view(layout: Layout, part: Part | None, *arrays: mx.array) -> mx.array:
    array = strided.read(layout, *arrays)
    return array if part is None else getattr(array, part)
