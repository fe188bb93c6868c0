"""Changing a tensor's dtype or device, and making tensors of Python numbers."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import mlx.core as mx
import numpy as np
import numpy.typing as npt

from lucid._core.base import dtypes
from lucid._core.base.context import context
from lucid._core.base.devices import CPU, device
from lucid._core.base.dtypes import Kind
from lucid._core.base.errors import InvalidArgument, InvalidType, LucidError
from lucid._core.base.limits import Shape, check_allocation
from lucid._core.base.streams import lock
from lucid._core.dispatch.calls import apply, identity, known_bounds, read, rearrange
from lucid._core.dispatch.steps import admit, run
from lucid._core.dispatch.value_checks import require_range
from lucid._core.lazy.values import Bounds, Value
from lucid._core.tensor.base import Tensor, wrap
from lucid._core.tensor.promotion import Number

_SMALL = 2**14  # elements


def convert(array: mx.array, dtype: mx.Dtype) -> mx.array:
    """Cast inside a kernel. A complex number is true if either part is, and else its real part."""
    if array.dtype == mx.complex64 and dtype != mx.complex64:
        return array != 0 if dtype == mx.bool_ else array.real.astype(dtype)
    return array.astype(dtype)


def make_complex(real: mx.array, imag: mx.array) -> mx.array:
    """Join two float32 arrays in a kernel that has its own `vjp`. `1j * inf` would give NaN."""
    parts = mx.stack(list(mx.broadcast_arrays(real, imag)), axis=-1)
    return parts.view(mx.complex64).squeeze(-1)


def cast(tensor: Tensor, dtype: dtypes.dtype) -> Tensor:
    """Return the tensor in another dtype, or the tensor itself if it has that dtype."""
    if tensor.dtype is dtype:
        return tensor
    if tensor.dtype is dtypes.int4:
        return cast(_relabel(tensor, dtypes.int8), dtype)
    if dtype is dtypes.int4:
        return _relabel(require_range(tensor, -8, 7, _int4_error), dtype)
    bounds = None
    if dtype._kind is Kind.INTEGER and tensor.dtype._kind <= Kind.INTEGER:
        bounds = known_bounds(tensor)
        bounds = bounds if bounds and dtypes.holds(dtype, *bounds) else None
    storage = dtype._mlx
    return apply(lambda a: convert(a, storage), tensor, vjp=identity, linear=True, bounds=bounds)


def move(tensor: Tensor, device: device) -> Tensor:
    """Return the tensor on another device, or itself. Memory is unified, so no bytes move."""
    return (
        tensor
        if tensor.device is device
        else rearrange(identity, tensor, vjp=identity, device=device)
    )


def cast_and_move(tensor: Tensor, dtype: dtypes.dtype, device: device) -> Tensor:
    """Change both, casting on the CPU's side of the move so that Metal never sees float64."""
    if device is CPU:
        return cast(move(tensor, device), dtype)
    return move(cast(tensor, dtype), device)


def snapshot(tensor: Tensor) -> Tensor:
    """Return an independent tensor with the present value and no history."""
    return wrap(read(tensor))


def from_host(data: npt.NDArray[Any], dtype: dtypes.dtype, device: device) -> Tensor:
    """Copy a NumPy array into a tensor. A number that an integer dtype cannot hold raises."""
    return wrap(_host_value(data, dtype, device))


def constant(number: Number, dtype: dtypes.dtype) -> Tensor:
    """Return a number as a 0-d CPU tensor, which mixes with tensors on either device."""
    negative_zero = not number and math.copysign(1, number.real) < 0  # equal to 0.0 as a key
    return wrap(_constant_value(number, dtype, negative_zero))


def constant_beside(number: float, other: Tensor) -> Tensor:
    """Return a number as the second operand of an elementwise op on `other`. Never write to it.

    Beside a small tensor it is broadcast already and shared between calls, which saves one MLX
    node in two.
    """
    value = other._storage.value
    is_small = other._view is None and math.prod(value.shape) <= _SMALL
    if is_small and number and context.trace is None:
        return _broadcast_constant(number, value.shape, value.dtype, value.device.type)
    return constant(number, other.dtype)


@lru_cache(maxsize=512)
def _broadcast_constant(number: float, shape: Shape, dtype: dtypes.dtype, name: str) -> Tensor:
    return rearrange(
        lambda array: mx.broadcast_to(array, shape), constant(number, dtype), device=device(name)
    )


@lru_cache(maxsize=512, typed=True)
def _constant_value(number: Number, dtype: dtypes.dtype, negative_zero: bool) -> Value:
    return _host_value(np.asarray(number), dtype, CPU)


def _host_value(data: npt.NDArray[Any], dtype: dtypes.dtype, device: device) -> Value:
    check_allocation(data.shape, dtype.itemsize)
    if data.dtype.kind == "c" and Kind.BOOL < dtype._kind < Kind.COMPLEX:
        raise InvalidType(f"complex data does not fit {dtype}; take its real part first")
    bounds = _host_bounds(data, dtype) if dtype._kind is Kind.INTEGER and data.size else None
    try:
        with np.errstate(over="ignore"):  # too large a float becomes inf, as in PyTorch
            data = np.require(data, dtypes.numpy_dtype(dtype), ["C", "A"])
    except OverflowError:
        raise InvalidArgument(f"an integer in the data is too large for {dtype}") from None
    with lock:
        return admit(mx.array(data, dtype._mlx), dtype, device, 0, bounds)


def _host_bounds(data: npt.NDArray[Any], dtype: dtypes.dtype) -> Bounds:
    smallest, largest = dtypes.integer_range(dtype)
    low, high = (np.asarray(extreme).item() for extreme in (data.min(), data.max()))
    for extreme in (low, high):
        if not smallest - 1 < extreme < largest + 1:  # a fraction is cut off; NaN fails
            raise InvalidArgument(f"{extreme} does not fit {dtype} ({smallest} to {largest})")
    return int(low), int(high)


def _relabel(tensor: Tensor, dtype: dtypes.dtype) -> Tensor:
    value = read(tensor)
    bounds = value.bounds or dtypes.int4._limits
    return wrap(run(lambda a: convert(a, mx.int8), [value], value.device, dtype, bounds)[0])


def _int4_error(found: float) -> LucidError:
    return InvalidArgument(f"{found} does not fit lucid.int4 (-8 to 7)")
