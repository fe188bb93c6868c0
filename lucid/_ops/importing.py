"""Tensors from host data: numbers, nested lists and NumPy arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from lucid._core import dtypes
from lucid._core.args import describe
from lucid._core.casting import cast_and_move, from_host, snapshot
from lucid._core.devices import CPU, DeviceLike, as_device
from lucid._core.dispatch import host
from lucid._core.dtypes import DTypeLike, as_dtype
from lucid._core.entry import op
from lucid._core.errors import InvalidArgument, InvalidType
from lucid._core.promotion import common_dtype, promote_types
from lucid._core.tensor import Tensor
from lucid._ops.autograd import requires_grad_

MAX_NESTING = 64  # NumPy's limit on dimensions


@op
def tensor(
    data: Any,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Copy a number, nested lists, a NumPy array or a tensor into a new tensor.

    Python ints give int64 and floats the default dtype; arrays and tensors keep theirs. A number
    that does not fit an integer `dtype` raises.
    """
    if isinstance(data, Tensor):
        result = as_tensor(snapshot(data), dtype, device)
    else:
        array, natural = _as_array(data, None if dtype is None else as_dtype(dtype))
        result = from_host(array, natural, as_device(device))
    return requires_grad_(result, requires_grad)


@op
def as_tensor(
    data: Any, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Like `tensor`, but a tensor keeps its history, and is returned as it is if it fits."""
    if not isinstance(data, Tensor):
        return tensor(data, dtype, device)
    return cast_and_move(data, as_dtype(dtype, data.dtype), as_device(device, data.device))


@op
def from_numpy(ndarray: npt.NDArray[Any]) -> Tensor:
    """Copy a NumPy array into a CPU tensor of the same dtype."""
    if not isinstance(ndarray, np.ndarray):
        raise InvalidType(f"expected a NumPy array, got {describe(ndarray)}; use lucid.tensor")
    return tensor(ndarray, device=CPU)


def _as_array(data: Any, dtype: dtypes.dtype | None) -> tuple[npt.NDArray[Any], dtypes.dtype]:
    """Return the data without loss, and the dtype that the tensor is to have."""
    if type(data) in (bool, int, float, complex) or isinstance(data, list | tuple | range):
        leaves = _Leaves()
        array = _to_numpy(leaves.collect(data, 0), exact=False)
        dtype = dtype or leaves.dtype()
        if dtype._kind is dtypes.Kind.INTEGER and array.dtype.kind == "f" and int in leaves.types:
            array = _to_numpy(leaves.collect(data, 0), exact=True)  # float64 rounds large ints
        return array, dtype
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise InvalidArgument("a tensor has no mask; fill the masked array first with .filled()")
    array = _to_numpy(data, exact=False)
    if array.dtype.kind not in "biufc":
        raise InvalidType(f"expected numbers, got {describe(data)}")
    return array, dtype or as_dtype(array.dtype)


def _to_numpy(data: Any, exact: bool) -> npt.NDArray[Any]:
    try:
        return np.asarray(data, object if exact else None)
    except ValueError as error:
        raise InvalidArgument(
            "the data is ragged: sequences at the same depth must have the same length"
        ) from error


class _Leaves:
    """Walks nested sequences once, to learn what they hold."""

    _NUMBERS = (bool, int, float, complex)

    def __init__(self) -> None:
        self.types: set[type] = set()
        self._dtypes: set[np.dtype[Any] | dtypes.dtype] = set()

    def collect(self, data: Any, depth: int) -> Any:
        """Return `data` with each tensor in it replaced by a NumPy array."""
        if isinstance(data, list | tuple | range):
            if depth == MAX_NESTING:
                raise InvalidArgument(f"the data contains itself, or is over {depth} levels deep")
            types = set(map(type, data))
            if types.issubset(self._NUMBERS):
                self.types |= types
                return data
            return [self.collect(item, depth + 1) for item in data]
        if isinstance(data, Tensor):
            self._dtypes.add(data.dtype)
            return host(data)
        if isinstance(data, self._NUMBERS) and not isinstance(data, np.generic):
            self.types.add(next(base for base in self._NUMBERS if isinstance(data, base)))
            return data
        array = _to_numpy(data, exact=False)
        if array.dtype.kind not in "biufc":
            raise InvalidType(f"expected numbers, got {describe(data)}")
        self._dtypes.add(array.dtype)
        return array

    def dtype(self) -> dtypes.dtype:
        """Return the dtype that all the leaves promote to."""
        found = [as_dtype(each) for each in self._dtypes]
        found += [common_dtype(number(0)) for number in self.types]
        result = found[0] if found else dtypes.get_default_dtype()
        for each in found:
            result = promote_types(result, each)
        return result
