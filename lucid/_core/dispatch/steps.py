"""Adding a kernel to MLX's graph: values in, values out, and no autograd.

A kernel is a pure function of MLX arrays. This module enters a device's stream for it, checks the
size of its results and accounts for the pending work, so kernels are plain MLX.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import mlx.core as mx

from lucid._core.base import dtypes
from lucid._core.base.context import context
from lucid._core.base.devices import CPU, device
from lucid._core.base.errors import InvalidArgument, InvalidType, LucidError
from lucid._core.base.limits import ALWAYS_FITS, check_allocation
from lucid._core.base.streams import lock, streams
from lucid._core.lazy.evaluation import ledger
from lucid._core.lazy.values import Bounds, Value
from lucid._core.tensor.promotion import storage_only_error
from lucid._core.tensor.tape import Kernel
from lucid._core.tensor.trace_hooks import escaped_error


def run(
    kernel: Kernel,
    values: Sequence[Value],
    device: device,
    dtype: dtypes.dtype | None = None,
    bounds: Bounds | None = None,
) -> list[Value]:
    """Add a kernel to the graph, without autograd. Only a caller that names `dtype` gets int4."""
    for value in values:
        if value.dtype is dtypes.int4 and dtype is None:
            raise storage_only_error()
        if value.dtype is dtypes.float64 and device is not CPU:
            raise _float64_on_metal_error()
    with lock:
        arrays, depth = _extend_graph(kernel, values, device)
        results = [
            admit(array, dtype or dtypes.FROM_MLX[array.dtype], device, depth + 1, bounds)
            for array in arrays
        ]
    if context.trace is not None:
        context.trace.record(kernel, values, results, device)
    return results


def run_like(
    kernel: Kernel, values: Sequence[Value], device: device, like: Sequence[Value], length: int = 1
) -> list[Value]:
    """Like `run`, for `length` ops whose results take their dtype, device and range from `like`."""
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
        raise _float64_on_metal_error()
    value = Value(array, dtype, device, depth, bounds)
    if value.nbytes > ALWAYS_FITS:
        check_allocation(value.shape, dtype.itemsize)
    if depth and context.scope:
        value.scope = context.scope
    else:
        ledger.enter(value)
    return value


def _float64_on_metal_error() -> InvalidType:
    return InvalidType(
        "Metal has no float64; cast as you move, with .to('metal', lucid.float32), "
        "or keep the tensor on 'cpu'"
    )
