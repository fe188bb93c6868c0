"""The constructors that older PyTorch programs use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lucid._core.base import dtypes
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidType, LucidError
from lucid._core.tensor.base import Tensor
from lucid._ops.basics.creation import zeros
from lucid._ops.basics.from_data import tensor


def from_data_or_sizes(
    given: tuple[Any, ...], dtype: DTypeLike | None, device: DeviceLike | None
) -> Tensor:
    """Return zeros if the arguments are sizes, and else a copy of the one argument."""
    if all(type(each) is int for each in given):
        return zeros(given or 0, dtype=dtype, device=device)
    if len(given) > 1:
        raise InvalidType("expected either sizes, as in (2, 3), or one argument with the data")
    return tensor(given[0], dtype, device)


class _ByDType(type):
    """Makes each tensor of a class's dtype an instance of it."""

    _dtype: dtypes.dtype

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and instance.dtype is cls._dtype


if TYPE_CHECKING:
    _Made = Tensor  # so a type checker knows that a call gives a tensor
else:
    _Made = object


class _TensorType(_Made, metaclass=_ByDType):
    def __new__(cls, *data: Any, device: DeviceLike | None = None) -> Any:
        try:
            return from_data_or_sizes(data, named_dtype(cls), device)
        except LucidError as error:
            error.op = cls.__name__
            raise


class FloatTensor(_TensorType):
    """Return `Tensor(*data)` as float32. Every float32 tensor, on any device, is an instance.

    Args:
        *data: Data to copy, as `tensor` takes it, or the sizes of a tensor of zeros.
        device: Where the result lives. If None, where a Lucid tensor is, or on the default device.

    Example:
        >>> x = lucid.FloatTensor([1, 0])
        >>> x, isinstance(x, lucid.FloatTensor)
        (tensor([1., 0.]), True)
    """

    _dtype = dtypes.float32


class LongTensor(_TensorType):
    """Return `Tensor(*data)` as int64. Every int64 tensor, on any device, is an instance.

    Args:
        *data: Data to copy, as `tensor` takes it, or the sizes of a tensor of zeros.
        device: Where the result lives. If None, where a Lucid tensor is, or on the default device.

    Example:
        >>> x = lucid.LongTensor([1, 0])
        >>> x, isinstance(x, lucid.LongTensor)
        (tensor([1, 0]), True)
    """

    _dtype = dtypes.int64


class BoolTensor(_TensorType):
    """Return `Tensor(*data)` as bool. Every bool tensor, on any device, is an instance.

    Args:
        *data: Data to copy, as `tensor` takes it, or the sizes of a tensor of zeros.
        device: Where the result lives. If None, where a Lucid tensor is, or on the default device.

    Example:
        >>> x = lucid.BoolTensor([1, 0])
        >>> x, isinstance(x, lucid.BoolTensor)
        (tensor([ True, False]), True)
    """

    _dtype = dtypes.bool_


def named_dtype(spec: Any) -> Any:
    """Return the dtype of one of these constructors, and anything else as it is."""
    return spec._dtype if isinstance(spec, _ByDType) else spec
