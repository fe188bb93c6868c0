"""Handing tensors to other libraries and taking theirs: DLPack, raw MLX and NumPy."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy as shallow_copy
from typing import Any, cast

import mlx.core as mx
import numpy as np
import numpy.typing as npt

from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.api.trees import map_leaves
from lucid._core.base import dtypes
from lucid._core.base.context import context
from lucid._core.base.devices import CPU, DeviceLike, as_device
from lucid._core.base.dtypes import as_dtype
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.streams import lock, streams
from lucid._core.dispatch.calls import apply
from lucid._core.dispatch.casting import move, snapshot
from lucid._core.dispatch.constants import from_host
from lucid._core.dispatch.ops import POINTWISE, Op
from lucid._core.dispatch.reading import host
from lucid._core.dispatch.running import read
from lucid._core.lazy.evaluation import evaluate
from lucid._core.tensor.base import Tensor, wrap
from lucid._ops.basics.conversion import numpy
from lucid._ops.basics.foreign_arrays import adopt, read_dlpack
from lucid._ops.basics.gradients import detach

HOST_MEMORY = (1, 0)  # DLPack's kDLCPU, device 0


class CannotShare(InvalidArgument, BufferError):
    """Memory cannot be shared with another library in the way that was asked for."""


@op(planned=False)
def from_mlx(array: mx.array, *, device: DeviceLike | None = None) -> Tensor:
    """Evaluate an MLX array and return a tensor of its values, without copying them.

    Assigning into either afterwards leaves the other as it is.

    Args:
        array: An `mlx.core.array`.
        device: Where the result lives. If None, the default device.

    Example:
        >>> import mlx.core as mx
        >>> lucid.from_mlx(mx.array([1.0, 2.0]))
        tensor([1., 2.])
    """
    if not isinstance(array, mx.array):
        raise InvalidType(f"expected an mlx.core.array, got {describe(array)}; use lucid.tensor")
    return wrap(adopt(array, as_device(device)))


@op(planned=False)
def to_mlx(input: Tensor) -> mx.array:
    """Evaluate a tensor and return an MLX array of its values, without copying them.

    Any thread may use the array. Assigning into either afterwards leaves the other as it is.
    int4 arrives as int8.
    """
    value = read(input)
    evaluate([value])
    return shallow_copy(value.array)  # assignment rebinds a handle, so this one is the caller's


@op(planned=False)
def from_dlpack(
    ext_tensor: Any, *, device: DeviceLike | None = None, copy: bool | None = None
) -> Tensor:
    """Copy an object that has `__dlpack__` into a tensor, on `"cpu"` unless `device` is given.

    A Lucid tensor keeps its device, and is the only input that `copy=False` can share.

    Args:
        ext_tensor: An array of NumPy, PyTorch or another library that supports DLPack.
        device: Where the result lives.
        copy: False asks to share memory, and raises `BufferError` where that cannot be done.

    Example:
        >>> import numpy as np
        >>> lucid.from_dlpack(np.arange(3))
        tensor([0, 1, 2])
    """
    if isinstance(ext_tensor, Tensor):
        target = as_device(device, ext_tensor.device)
        if copy is not False:
            return move(snapshot(ext_tensor), target)
        if target is not ext_tensor.device:
            raise CannotShare("tensors on two devices cannot share writes; leave out copy=False")
        return detach(ext_tensor)
    if not hasattr(ext_tensor, "__dlpack__"):
        raise InvalidType(
            f"expected an array with a __dlpack__ method, got {describe(ext_tensor)}; "
            "lucid.tensor takes other data"
        )
    if copy is False:
        raise CannotShare(
            "a tensor cannot share memory that another library may write; leave out copy=False"
        )
    array, dtype = read_dlpack(ext_tensor)
    return from_host(array, as_dtype(dtype), as_device(device, CPU))


def dlpack_capsule(
    input: Tensor,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """Evaluate a tensor and export a copy of it through DLPack. int4 arrives as int8.

    With `copy=False` the consumer gets the tensor's own memory, and must never write to it.
    """
    context.exports += 1
    if stream not in (None, -1):
        raise InvalidArgument(f"__dlpack__: host memory has no stream; pass None, not {stream!r}")
    if dl_device is not None and tuple(dl_device) != HOST_MEMORY:
        raise CannotShare(
            f"__dlpack__: tensors are exported in host memory, {HOST_MEMORY}, not on {dl_device}"
        )
    array = host_bits(input)
    if copy is not False:
        array = np.array(array, order="C")
    elif min(array.strides, default=0) < 0:  # PyTorch aborts on these
        raise CannotShare("__dlpack__: a reversed tensor needs a copy; leave out copy=False")
    elif max_version is None or max_version[0] < 1:
        raise CannotShare("__dlpack__: only DLPack 1.0 and later can share read-only memory")
    if input.dtype is not dtypes.bfloat16:
        return array.__dlpack__(max_version=max_version)
    with lock:
        if copy is False:
            halves = to_mlx(input)
        else:
            halves = mx.array(cast(Any, array.data)).view(mx.bfloat16, stream=streams["cpu"])
        mx.eval(halves)
        return halves.__dlpack__(max_version=max_version, dl_device=HOST_MEMORY)


def dlpack_device(input: Tensor) -> tuple[int, int]:
    """Return DLPack's name for host memory, where the tensors of both devices live."""
    return HOST_MEMORY


def numpy_function(
    input: Tensor,
    function: Callable[..., Any],
    types: object,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Run a NumPy function on the values of its tensor arguments, and return NumPy's answer.

    Left alone, `np.max(x, axis=0)` would call `x.max`, which means something else.
    """
    shape_only = function in (np.shape, np.ndim, np.size)

    def convert(value: Any) -> Any:
        if isinstance(value, Tensor):
            return np.broadcast_to(0, value.shape) if shape_only else numpy(value)
        return value

    # Without the dispatch, which would come back here for a tensor in another kind of container.
    function = getattr(function, "_implementation", function)
    args, values = map_leaves(convert, (args, list(kwargs.values())), enter_dicts=False)
    return function(*args, **dict(zip(kwargs, values, strict=True)))


def host_bits(input: Tensor) -> npt.NDArray[Any]:
    """Evaluate a tensor and return its memory, read-only. bfloat16 is seen as uint16."""
    if input.dtype is dtypes.bfloat16:
        input = apply(Op(POINTWISE, lambda array: array.view(mx.uint16)), input)
    return host(input)
