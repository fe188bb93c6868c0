"""Reading the arrays of other libraries. PyTorch and pandas are recognised, never imported."""

from __future__ import annotations

import copy
import sys
from typing import Any

import mlx.core as mx
import numpy as np
import numpy.typing as npt

from lucid._core.api.arguments import describe
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU, device
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.limits import check_allocation
from lucid._core.base.specs import spec_for
from lucid._core.base.streams import lock, on_cpu
from lucid._core.lazy.evaluation import admit, evaluate, to_host
from lucid._core.lazy.values import Value

# Exact values, and the dtype they came in, which NumPy may lack. The array may be borrowed.
HostData = tuple[npt.NDArray[Any], np.dtype[Any] | dtypes.dtype]


def read_array(data: Any, wanted: dtypes.dtype | None) -> HostData:
    """Return the numbers in any array-like object, on their way to the dtype `wanted`."""
    if type(data) is np.ndarray:
        return _read_numpy(data, data)
    if isinstance(data, mx.array):
        value = adopt(data, CPU)
        return to_host(value), value.spec.dtype
    if _is_a(data, "torch", "Tensor"):
        return _read_torch(data)
    if _is_a(data, "pandas", "DataFrame") and data.shape[1]:
        columns = [_read_column(column, wanted)[0] for _, column in data.items()]
        table = np.stack(columns, axis=1)
        if may_round(table, wanted):
            return np.stack(columns, axis=1, dtype=object), table.dtype
        return table, table.dtype
    if _is_a(data, "pandas", "Series", "Index") or _is_a(
        data, "pandas.api.extensions", "ExtensionArray"
    ):
        return _read_column(data, wanted)
    if _is_a(data, "numpy.ma", "MaskedArray") and np.ma.is_masked(data):
        raise InvalidArgument("a tensor has no mask; fill the masked array first with .filled()")
    if hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
        return read_dlpack(data)
    return _read_numpy(to_numpy(data), data)


def read_dlpack(producer: Any) -> HostData:
    """Return the numbers in an object that has `__dlpack__`."""
    if isinstance(producer, mx.array | np.ndarray) or _is_a(producer, "torch", "Tensor"):
        return read_array(producer, None)  # DLPack loses pending errors, masks and negation
    try:
        return _read_numpy(np.from_dlpack(producer), producer)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        if "dtype" not in str(error):
            raise InvalidArgument(f"{describe(producer)} cannot be read: {error}") from error
    try:
        with lock, on_cpu():
            array = mx.from_dlpack(producer, copy=True)  # NumPy has no bfloat16
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidType(f"{describe(producer)} has a dtype that Lucid lacks") from error
    return read_array(array, None)


def adopt(array: mx.array, device: device) -> Value:
    """Make a value that shares an MLX array's memory, and no longer follows that variable."""
    dtype = dtypes.FROM_MLX[array.dtype]
    check_allocation(array.shape, dtype.itemsize)
    with lock:
        array = copy.copy(array)
        evaluate(
            [Value(array, spec_for(array.shape, dtype, CPU), 1, None)]
        )  # its stream may be this thread's alone
        return admit(array, dtype, device, None)


def to_numpy(data: Any, dtype: type | None = None) -> npt.NDArray[Any]:
    """Return `np.asarray(data, dtype)`, with a clear error for ragged data."""
    try:
        return np.asarray(data, dtype)
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise InvalidArgument(f"{describe(data)} cannot be read: {error}") from error
        raise InvalidArgument(
            "the data is ragged: sequences at the same depth must have the same length"
        ) from error


def may_round(joined: npt.NDArray[Any], wanted: dtypes.dtype | None) -> bool:
    """Tell whether joining numbers as floats may have rounded an integer that `wanted` holds."""
    if wanted is None or wanted._kind is not dtypes.Kind.INTEGER or joined.dtype.kind != "f":
        return False
    return float(np.abs(joined).max(initial=0)) >= 2**53  # not with NaN, which must raise


def _is_a(data: Any, module: str, *classes: str) -> bool:
    loaded = sys.modules.get(module)
    return any(isinstance(data, getattr(loaded, name, ())) for name in classes)


def _read_numpy(array: npt.NDArray[Any], source: Any) -> HostData:
    kind = array.dtype.kind
    if kind == "b":
        check_allocation(array.shape, 1)
        return np.asarray(array.view(np.uint8) != 0), dtypes.bool_  # Pillow's True is 255
    if kind in "iufc":
        return array, array.dtype
    if extension := dtypes.BY_NAME.get(array.dtype.name):  # bfloat16 and int4 from ml_dtypes
        return array.astype(dtypes.numpy_dtype(extension)), extension
    if not hasattr(source, "dtype"):
        raise InvalidType(f"expected numbers, got {describe(source)}")
    raise InvalidType(
        f"expected numbers, got {type(source).__name__} of dtype {source.dtype}; "
        "convert it first, as with .astype('float32')"
    )


def _read_torch(tensor: Any) -> HostData:
    bfloat16 = str(tensor.dtype) == "torch.bfloat16"
    try:
        array = (tensor.float() if bfloat16 else tensor).numpy(force=True)
    except (TypeError, RuntimeError) as error:
        raise InvalidType(f"this PyTorch tensor cannot be read: {error}") from error
    return array, dtypes.bfloat16 if bfloat16 else array.dtype


def _read_column(column: Any, wanted: dtypes.dtype | None) -> HostData:
    """Read a pandas column. A nullable one keeps its dtype, and a missing value becomes NaN."""
    plain = getattr(column.dtype, "numpy_dtype", None)
    if plain is None or plain.kind not in "biuf":
        return _read_numpy(to_numpy(column), column)
    if not column.isna().any():
        return _read_numpy(column.to_numpy(plain), column)
    if plain.kind != "f":
        if wanted is None or not wanted._differentiable:
            raise InvalidArgument(
                f"a column of dtype {column.dtype} has missing values; fill them with "
                ".fillna(...), or ask for a floating dtype to get NaN"
            )
        plain = np.float64
    return _read_numpy(column.to_numpy(plain, na_value=np.nan), column)
