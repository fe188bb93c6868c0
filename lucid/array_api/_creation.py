"""The standard's creation functions."""

from __future__ import annotations

from typing import Any, Literal

from lucid._core import Tensor, cast
from lucid._core.api.arguments import Size, as_int, as_real, as_shape, describe
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike, Number, as_dtype
from lucid._core.base.errors import InvalidArgument
from lucid._ops.basics import creation, from_data, interchange
from lucid._ops.basics.conversion import clone
from lucid._ops.linalg import diagonals
from lucid._ops.selection import repeat


@op
def asarray(
    obj: Any,
    /,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """Return data as a tensor. A tensor keeps its history, and is returned as it is if it fits.

    Args:
        obj: A tensor, or a number, nested lists or an array, which is copied.
        dtype: The dtype of the result, if not that of the data.
        device: Where the result lives. If None, where a tensor is, or on the default device.
        copy: True always copies, and False raises where a copy would be needed.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.asarray([1, 2], dtype=xp.float32)
        tensor([1., 2.])
    """
    result = from_data.as_tensor(obj, dtype, device)
    if result is obj:
        return clone(result) if copy else result
    if copy is not None and not copy:
        raise InvalidArgument(
            f"{describe(obj)} cannot become a {result.dtype} tensor on '{result.device}' "
            "without a copy; pass copy=None"
        )
    return result


@op
def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Tensor:
    """Return a tensor with the values of another library's array.

    Args:
        x: An array that has `__dlpack__`.
        device: Where the result lives. If None, where a tensor is, or on `"cpu"`.
        copy: False raises unless `x` is a Lucid tensor, since no other memory can be shared.

    Example:
        >>> import numpy as np, lucid.array_api as xp
        >>> xp.from_dlpack(np.arange(3))
        tensor([0, 1, 2])
    """
    return interchange.from_dlpack(x, device=device, copy=copy)


@op
def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """Return `start, start + step, ...` short of `stop`, or nothing if the step leads away.

    Args:
        start: The first number. Given alone, it is `stop`, and the numbers start at 0.
        stop: Where to stop.
        step: The distance between neighbours.
        dtype: If None, int64 when all three are integers, and otherwise the default floating one.
        device: Where the result lives. If None, the default device.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.arange(1, 7, 2)
        tensor([1, 3, 5])
    """
    if stop is None:
        start, stop = 0, start
    start, stop, step = as_real(start, "start"), as_real(stop, "stop"), as_real(step, "step")
    if (stop < start and step > 0) or (stop > start and step < 0):
        start = stop = type(start + stop)(0)  # an int or a float, which decides the dtype
    return creation.arange(start, stop, step, dtype=dtype, device=device)


@op
def linspace(
    start: Number,
    stop: Number,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    endpoint: bool = True,
) -> Tensor:
    """Return `num` evenly spaced numbers from `start` to `stop`, or to one step short of it.

    Args:
        start: The first number.
        stop: The end of the interval.
        num: How many numbers there are.
        dtype: The dtype of the result. If None, the default floating one.
        device: Where the result lives. If None, the default device.
        endpoint: Whether `stop` is the last of them.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.linspace(0, 8, 4, endpoint=False)
        tensor([0., 2., 4., 6.])
    """
    (count,) = as_shape(num)
    if endpoint:
        return creation.linspace(start, stop, count, dtype=dtype, device=device)
    return creation.linspace(start, stop, count + 1, dtype=dtype, device=device)[:-1]


@op
def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """Return a matrix with ones on the diagonal that lies `k` above the main one.

    Args:
        n_rows: The number of rows.
        n_cols: The number of columns. If None, as many as rows.
        k: Which diagonal. A negative one is below the main one.
        dtype: The dtype of the result. If None, the default floating one.
        device: Where the result lives. If None, the default device.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.eye(2, k=1).tolist()
        [[0.0, 1.0], [0.0, 0.0]]
    """
    if not as_int(k, "k"):
        return creation.eye(n_rows, n_cols, dtype=dtype, device=device)
    shape = (n_rows, n_rows if n_cols is None else n_cols)
    everywhere = creation.ones(shape, dtype=dtypes.bool_, device=device)
    return cast(diagonals.tril(diagonals.triu(everywhere, k), k), as_dtype(dtype))


@op
def full(
    shape: Size,
    fill_value: Number,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """Return a tensor filled with one number, whose type gives the dtype unless one is named.

    Args:
        shape: The shape of the result.
        fill_value: The number.
        dtype: The dtype of the result.
        device: Where the result lives. If None, the default device.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.full(2, 7)
        tensor([7, 7])
    """
    return creation.full(shape, fill_value, dtype=dtype, device=device)


@op
def full_like(
    x: Tensor,
    /,
    fill_value: Number,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """Return `full` with the shape, dtype and device of `x`.

    Args:
        x: The tensor to take after.
        fill_value: The number.
        dtype: The dtype of the result, if not that of `x`.
        device: The device of the result, if not that of `x`.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.full_like(xp.ones(2), 7)
        tensor([7., 7.])
    """
    return creation.full_like(x, fill_value, dtype=dtype, device=device)


@op
def zeros(
    shape: Size, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Return a tensor of zeros.

    Args:
        shape: The shape of the result.
        dtype: The dtype of the result. If None, the default floating one.
        device: Where the result lives. If None, the default device.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.zeros((1, 2))
        tensor([[0., 0.]])
    """
    return creation.zeros(shape, dtype=dtype, device=device)


@op
def zeros_like(
    x: Tensor, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Return `zeros` with the shape, dtype and device of `x`.

    Args:
        x: The tensor to take after.
        dtype: The dtype of the result, if not that of `x`.
        device: The device of the result, if not that of `x`.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.zeros_like(xp.arange(2))
        tensor([0, 0])
    """
    return creation.zeros_like(x, dtype=dtype, device=device)


@op
def ones(
    shape: Size, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Return a tensor of ones.

    Args:
        shape: The shape of the result.
        dtype: The dtype of the result. If None, the default floating one.
        device: Where the result lives. If None, the default device.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.ones((1, 2))
        tensor([[1., 1.]])
    """
    return creation.ones(shape, dtype=dtype, device=device)


@op
def ones_like(
    x: Tensor, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Return `ones` with the shape, dtype and device of `x`.

    Args:
        x: The tensor to take after.
        dtype: The dtype of the result, if not that of `x`.
        device: The device of the result, if not that of `x`.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.ones_like(xp.arange(2))
        tensor([1, 1])
    """
    return creation.ones_like(x, dtype=dtype, device=device)


@op
def empty(
    shape: Size, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Return a tensor to be filled in.

    Args:
        shape: The shape of the result.
        dtype: The dtype of the result. If None, the default floating one.
        device: Where the result lives. If None, the default device.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.empty((1, 2)).shape
        (1, 2)
    """
    return creation.empty(shape, dtype=dtype, device=device)


@op
def empty_like(
    x: Tensor, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Return `empty` with the shape, dtype and device of `x`.

    Args:
        x: The tensor to take after.
        dtype: The dtype of the result, if not that of `x`.
        device: The device of the result, if not that of `x`.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.empty_like(xp.arange(2)).shape
        (2,)
    """
    return creation.empty_like(x, dtype=dtype, device=device)


@op
def meshgrid(*arrays: Tensor, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    """Return each vector spread over the grid that all of them span. The results can be written.

    Args:
        *arrays: Vectors of one dtype.
        indexing: With `"ij"`, vector `i` runs along axis `i`. `"xy"` swaps the first two axes.

    Example:
        >>> import lucid.array_api as xp
        >>> [grid.shape for grid in xp.meshgrid(xp.arange(2), xp.arange(3))]
        [(3, 2), (3, 2)]
    """
    grids = repeat.meshgrid(*arrays, indexing=indexing) if arrays else ()
    return tuple(map(clone, grids))


@op
def tril(x: Tensor, /, *, k: int = 0) -> Tensor:
    """Zero the elements above diagonal `k` of each matrix.

    Args:
        x: A matrix, or a batch of them.
        k: The last diagonal to keep: 0 is the main one, and a positive one is above it.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.tril(xp.asarray([[1, 2], [3, 4]])).tolist()
        [[1, 0], [3, 4]]
    """
    return diagonals.tril(x, k)


@op
def triu(x: Tensor, /, *, k: int = 0) -> Tensor:
    """Zero the elements below diagonal `k` of each matrix.

    Args:
        x: A matrix, or a batch of them.
        k: The last diagonal to keep: 0 is the main one, and a positive one is above it.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.triu(xp.asarray([[1, 2], [3, 4]])).tolist()
        [[1, 2], [0, 4]]
    """
    return diagonals.triu(x, k)
