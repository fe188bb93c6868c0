"""Tensors from host data: numbers, nested lists and the arrays of other libraries."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np
import numpy.typing as npt

from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.api.promotion import common_dtype, promote_types
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU, DeviceLike, as_device
from lucid._core.base.dtypes import DTypeLike, as_dtype
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.limits import check_allocation
from lucid._core.dispatch.casting import cast_and_move, snapshot
from lucid._core.dispatch.constants import from_host
from lucid._core.dispatch.reading import host
from lucid._core.tensor.base import Tensor
from lucid._ops.basics.foreign_arrays import may_round, read_array, to_numpy
from lucid._ops.basics.gradients import requires_grad_

MAX_NESTING = 64  # NumPy's limit on dimensions
_NUMBERS = (bool, int, float, complex)
_SEQUENCES = (list, tuple, range, deque)


@op(planned=False)
def tensor(
    data: Any,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Copy a number, nested lists, an array or a tensor into a new tensor.

    Arrays may come from NumPy, pandas, MLX or PyTorch, and keep their dtype. Python ints give int64
    and floats the default dtype. A number that does not fit an integer `dtype` raises.

    Args:
        data: What to copy. The result shares neither memory nor history with it.
        dtype: The dtype of the result, if not that of the data.
        device: Where the result lives. If None, where a Lucid tensor is, or on the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.tensor([1, 2]), lucid.tensor([1, 2.5]), lucid.tensor(3, dtype=lucid.uint8)
        (tensor([1, 2]), tensor([1.0000, 2.5000]), tensor(3, dtype=lucid.uint8))
    """
    if isinstance(data, Tensor):
        result = as_tensor(snapshot(data), dtype, device)
    else:
        array, natural = _as_array(data, None if dtype is None else as_dtype(dtype))
        result = from_host(array, natural, as_device(device))
    return requires_grad_(result, requires_grad)


@op(planned=False)
def as_tensor(
    data: Any, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Like `tensor`, but a tensor keeps its history, and is returned as it is if it fits.

    Args:
        data: A tensor, or anything that `tensor` takes, which is then copied.
        dtype: The dtype of the result, if not that of the data.
        device: Where the result lives. If None, where a Lucid tensor is, or on the default device.

    Example:
        >>> x = lucid.ones(2)
        >>> lucid.as_tensor(x) is x, lucid.as_tensor([1, 2])
        (True, tensor([1, 2]))
    """
    if not isinstance(data, Tensor):
        return tensor(data, dtype, device)
    return cast_and_move(data, as_dtype(dtype, data.dtype), as_device(device, data.device))


@op(planned=False)
def from_numpy(ndarray: npt.NDArray[Any]) -> Tensor:
    """Copy a NumPy array into a CPU tensor of the same dtype."""
    if not isinstance(ndarray, np.ndarray):
        raise InvalidType(f"expected a NumPy array, got {describe(ndarray)}; use lucid.tensor")
    return tensor(ndarray, device=CPU)


def _as_array(data: Any, dtype: dtypes.dtype | None) -> tuple[npt.NDArray[Any], dtypes.dtype]:
    """Return the data without loss, and the dtype that the tensor is to have."""
    if type(data) not in _NUMBERS and not isinstance(data, _SEQUENCES):
        array, natural = read_array(data, dtype)
        return array, dtype or as_dtype(natural)
    leaves = _Leaves(dtype)
    nested = leaves.collect(data, 0)
    array, dtype = to_numpy(nested), dtype or leaves.dtype()
    return to_numpy(nested, object) if may_round(array, dtype) else array, dtype


class _Leaves:
    """Walks nested sequences once, to learn what they hold."""

    def __init__(self, wanted: dtypes.dtype | None) -> None:
        self._types: set[type] = set()
        self._dtypes: set[np.dtype[Any] | dtypes.dtype] = set()
        self._wanted = wanted

    def collect(self, data: Any, depth: int) -> Any:
        """Return `data` with each tensor or array in it replaced by a NumPy array."""
        if isinstance(data, _SEQUENCES):
            if depth == MAX_NESTING:
                raise InvalidArgument(f"the data contains itself, or is over {depth} levels deep")
            if isinstance(data, range):  # it may be far too long to walk, or for len()
                check_allocation((max(0, -((data.start - data.stop) // data.step)),), 8)
            types = set(map(type, data))
            if types.issubset(_NUMBERS):
                self._types |= types
                return data
            return [self.collect(item, depth + 1) for item in data]
        if isinstance(data, Tensor):
            self._dtypes.add(data.dtype)
            return host(data)
        if isinstance(data, _NUMBERS) and not isinstance(data, np.generic):
            self._types.add(next(base for base in _NUMBERS if isinstance(data, base)))
            return data
        if isinstance(data, np.generic) and data.dtype.kind in "biufc":  # the common case, quickly
            self._dtypes.add(data.dtype)
            return data
        array, natural = read_array(data, self._wanted)
        self._dtypes.add(natural)
        return array

    def dtype(self) -> dtypes.dtype:
        """Return the dtype that all the leaves promote to."""
        found = [as_dtype(each) for each in self._dtypes]
        found += [common_dtype(number(0)) for number in self._types]
        result = found[0] if found else dtypes.get_default_dtype()
        for each in found:
            result = promote_types(result, each)
        return result
