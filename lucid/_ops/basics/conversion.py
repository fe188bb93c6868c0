"""From a tensor to another dtype or device, to Python and to NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy.typing as npt

from lucid._core.api import promotion
from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.devices import DeviceLike, as_device, device as Device
from lucid._core.base.dtypes import DTypeLike, Number, as_dtype
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.dispatch.calls import apply
from lucid._core.dispatch.casting import cast_and_move
from lucid._core.dispatch.ops import COMPACT, MOVE
from lucid._core.dispatch.reading import host
from lucid._core.dispatch.running import read
from lucid._core.dispatch.views import is_view
from lucid._core.lazy.evaluation import to_number
from lucid._core.tensor.base import Tensor
from lucid._ops.basics.legacy import named_dtype


@op
def to(
    input: Tensor,
    *targets: Tensor | DeviceLike | DTypeLike | None,
    device: DeviceLike | None = None,
    dtype: DTypeLike | None = None,
    non_blocking: bool = False,
    copy: bool = False,
) -> Tensor:
    """Return this tensor on a device, in a dtype, or both; or with those of another tensor.

    If nothing changes, and `copy` is not set, the result is the tensor itself. A change of device
    moves no bytes and never blocks.

    Args:
        input: The tensor to convert. Gradients flow back to it.
        *targets: A device, a dtype, both, or a tensor that has the wanted ones.
        device: The device, given by keyword.
        dtype: The dtype, given by keyword. A cast from floating to integer drops the fraction.
        non_blocking: Has no effect.
        copy: Return a new tensor even if nothing changes.

    Raises:
        DeviceUnavailable: If the device cannot be used.
        InvalidType: If the result would be float64 on `"metal"`.

    Example:
        >>> x = lucid.tensor([1.7, -1.7])
        >>> x.to(lucid.int64), x.to("cpu") is x
        (tensor([ 1, -1]), True)
    """
    for target in targets:
        if isinstance(target, Tensor):
            device, dtype = target.device, target.dtype
        elif isinstance(target, Device) or (
            isinstance(target, str) and target not in dtypes.BY_NAME
        ):
            device = target
        elif target is not None and not isinstance(target, bool):  # a bool is `non_blocking`
            dtype = target
    result = cast_and_move(input, as_dtype(dtype, input.dtype), as_device(device, input.device))
    return clone(input) if copy and result is input else result


@op
def type(input: Tensor, dtype: DTypeLike | Callable[..., Tensor]) -> Tensor:
    """Return this tensor in another dtype, which `FloatTensor` and its like may stand for."""
    return to(input, dtype=named_dtype(dtype))


@op
def type_as(input: Tensor, other: Tensor) -> Tensor:
    """Return this tensor with the dtype and device of `other`."""
    return cast_and_move(input, other.dtype, other.device)


@op
def cpu(input: Tensor) -> Tensor:
    """Return this tensor on `"cpu"`."""
    return to(input, "cpu")


@op
def clone(input: Tensor) -> Tensor:
    """Return an independent copy, through which gradients still flow."""
    # A copy of a small view must not keep the memory of a large base.
    return apply(COMPACT if is_view(input) else MOVE, input)


@op(planned=False)
def item(input: Tensor) -> Any:
    """Evaluate a tensor of one element and return that element as a Python number."""
    if math.prod(input.shape) != 1:
        raise InvalidArgument(
            f"a tensor of shape {input.shape} is not one number; "
            "reduce it first, as with .any(), .all() or .sum(), or use .tolist()"
        )
    return to_number(read(input))


@op(planned=False)
def tolist(input: Tensor) -> Any:
    """Evaluate a tensor and return it as nested lists of Python numbers."""
    return host(input).tolist()


@op(planned=False)
def numpy(input: Tensor, *, force: bool = False) -> npt.NDArray[Any]:
    """Evaluate a tensor and return a read-only NumPy array, which stays valid and never changes.

    Any tensor converts, on either device and with or without a gradient, so `force` is not needed.

    Args:
        input: The tensor to read. `np.array(x)` gives a writable copy instead.
        force: Has no effect.

    Raises:
        InvalidType: If the dtype is bfloat16, which NumPy lacks.

    Example:
        >>> lucid.ones(2).numpy()
        array([1., 1.], dtype=float32)
    """
    if input.dtype is dtypes.bfloat16:
        raise InvalidType("NumPy has no bfloat16; convert with .float().numpy()")
    return host(input)


@op(planned=False)
def result_type(tensor1: Tensor | Number, tensor2: Tensor | Number) -> dtypes.dtype:
    """Return the dtype that arithmetic on the two operands has.

    Within one kind of number, a tensor with dimensions decides over a 0-d one, and that over a
    Python number.

    Example:
        >>> small = lucid.ones(2, dtype=lucid.int8)
        >>> lucid.result_type(small, 1), lucid.result_type(small, 1.5)
        (lucid.int8, lucid.float32)
    """
    for operand in (tensor1, tensor2):
        if not isinstance(operand, Tensor | Number):
            raise InvalidType(f"expected a tensor or a number, got {describe(operand)}")
    return promotion.common_dtype(tensor1, tensor2)


@op(planned=False)
def is_tensor(obj: object) -> bool:
    """Tell whether `obj` is a Lucid tensor."""
    return isinstance(obj, Tensor)


@op(planned=False)
def is_floating_point(input: Tensor) -> bool:
    """Tell whether the dtype is a real floating one."""
    return input.dtype.is_floating_point


@op(planned=False)
def is_complex(input: Tensor) -> bool:
    """Tell whether the dtype is complex."""
    return input.dtype.is_complex
