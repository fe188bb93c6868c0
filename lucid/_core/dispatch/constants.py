"""Making tensors of Python numbers and of NumPy arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import mlx.core as mx
import numpy as np
import numpy.typing as npt

from lucid._core.base import dtypes
from lucid._core.base.context import context
from lucid._core.base.devices import CPU, META, device
from lucid._core.base.dtypes import Kind, Number
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.limits import Shape, check_allocation
from lucid._core.base.specs import Spec, spec_for
from lucid._core.dispatch.drafts import as_constant
from lucid._core.dispatch.gaps import DEFAULT_IGNORED, with_gaps
from lucid._core.dispatch.ops import selection
from lucid._core.dispatch.running import perform
from lucid._core.dispatch.steps import Step
from lucid._core.lazy.evaluation import admit_copy
from lucid._core.lazy.values import Bounds, Value, meta_value
from lucid._core.tensor.base import Tensor, wrap

_SMALL_BYTES = 2**16


def from_host(data: npt.NDArray[Any], dtype: dtypes.dtype, device: device) -> Tensor:
    """Copy a NumPy array into a tensor. A number that an integer dtype cannot hold raises."""
    return wrap(host_value(data, dtype, device))


def constant_table(data: npt.NDArray[Any], dtype: dtypes.dtype, device: device) -> Tensor:
    """Like `from_host`, for data that follows from the signature of the op, so a plan keeps it."""
    return as_constant(from_host(data, dtype, device), data.size * dtype.itemsize)


def constant(number: Number, dtype: dtypes.dtype) -> Tensor:
    """Return a number as a 0-d CPU tensor, which mixes with tensors on either device."""
    return as_constant(wrap(_number_value(number, dtype, number or repr(number))))


def constant_beside(number: Number, dtype: dtypes.dtype, operands: Sequence[object]) -> Tensor:
    """Like `constant`, for one of the operands of an elementwise op.

    Beside a small tensor it is broadcast already, which saves each planned call one MLX node.
    """
    specs = context.draft and [each._spec for each in operands if isinstance(each, Tensor)]
    if not specs or (spec := specs[0]).nbytes > _SMALL_BYTES or not spec.shape:
        return constant(number, dtype)
    value = _number_value(number, dtype, number or repr(number))
    step = _broadcasting(value.spec, spec.shape, spec.device._name)
    return as_constant(perform(step, (wrap(value),))[0])


@lru_cache(maxsize=512)
def _broadcasting(number: Spec, shape: Shape, device_name: str) -> Step:
    op = selection(lambda array: mx.broadcast_to(array, shape))
    return Step(op, (number,), device(device_name))


@lru_cache(maxsize=512, typed=True)
def _number_value(number: Number, dtype: dtypes.dtype, sign_of_zero: object) -> Value:
    is_real = type(number) is float or (type(number) is int and abs(number) <= 2**24)
    if is_real and dtype in (dtypes.float32, dtypes.float64):  # nothing to check
        return admit_copy(float(number.real), dtype, CPU, None)
    return host_value(np.asarray(number), dtype, CPU)


def host_value(data: npt.NDArray[Any], dtype: dtypes.dtype, device: device) -> Value:
    """Do `from_host`, and return the value."""
    check_allocation(data.shape, dtype.itemsize, device)
    if data.dtype.kind == "c" and Kind.BOOL < dtype._kind < Kind.COMPLEX:
        raise InvalidType(f"complex data does not fit {dtype}; take its real part first")
    if device is META:
        return meta_value(spec_for(data.shape, dtype, device))
    bounds = _host_bounds(data, dtype) if dtype._kind is Kind.INTEGER and data.size else None
    stored = dtypes.numpy_dtype(dtype)
    if data.dtype != stored or not (data.flags.c_contiguous and data.flags.aligned):
        try:
            with np.errstate(over="ignore"):  # too large a float becomes inf, as in PyTorch
                data = np.require(data, stored, ["C", "A"])
        except OverflowError:
            raise InvalidArgument(f"an integer in the data is too large for {dtype}") from None
    # Given the array, MLX would compare its dtype with a name, which swallows a Ctrl-C.
    return admit_copy(data.data, dtype, device, bounds)


def _host_bounds(data: npt.NDArray[Any], dtype: dtypes.dtype) -> Bounds:
    smallest, largest = dtypes.integer_range(dtype)
    if data.size == 1:
        low = high = data.item()
    else:
        low, high = (np.asarray(extreme).item() for extreme in (data.min(), data.max()))
    for extreme in (low, high):
        if not smallest - 1 < extreme < largest + 1:  # a fraction is cut off; NaN fails
            raise InvalidArgument(f"{extreme} does not fit {dtype} ({smallest} to {largest})")
    if low == DEFAULT_IGNORED and data.dtype.kind == "i":  # once they are joined, it is too late
        return with_gaps(data, low, high)
    return int(low), int(high)
