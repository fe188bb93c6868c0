"""The standard's data type functions."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from lucid._core import Tensor
from lucid._core.api import promotion
from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base import dtypes, type_info
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike, Kind, Number, as_dtype
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.basics.conversion import to

DTypeKind = dtypes.dtype | str | tuple[dtypes.dtype | str, ...]

_INTEGERS = (*dtypes.SIGNED, *dtypes.UNSIGNED)
_KINDS = {
    "bool": (dtypes.bool_,),
    "signed integer": dtypes.SIGNED,
    "unsigned integer": dtypes.UNSIGNED,
    "integral": _INTEGERS,
    "real floating": dtypes.FLOATS,
    "complex floating": (dtypes.complex64,),
    "numeric": (*_INTEGERS, *dtypes.FLOATS, dtypes.complex64),
}


@dataclass(frozen=True)
class FloatInfo:
    """The limits of a real floating dtype."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: dtypes.dtype


@dataclass(frozen=True)
class IntegerInfo:
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: dtypes.dtype


@op
def astype(
    x: Tensor, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike | None = None
) -> Tensor:
    """Return `x` in another dtype. Only with `copy=False` can the result be `x` itself.

    Args:
        x: The tensor to cast.
        dtype: The dtype of the result.
        copy: Whether to return a new tensor even if nothing changes.
        device: The device of the result, if not that of `x`.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.astype(xp.arange(2), xp.float32)
        tensor([0., 1.])
    """
    return to(x, dtype=dtype, device=device, copy=copy)


@op
def can_cast(from_: DTypeLike | Tensor, to: DTypeLike, /) -> bool:
    """Tell whether the standard's promotion rules lead from one dtype to the other.

    They never lead from bool to a number, or from an integer to a floating dtype.
    """
    source, target = _dtype_of(from_), as_dtype(to)
    if min(source._kind, Kind.FLOAT) is not min(target._kind, Kind.FLOAT):
        return False
    try:
        return promotion.promote_types(source, target) is target
    except InvalidType:  # no dtype holds both
        return False


def finfo(type: DTypeLike | Tensor, /) -> FloatInfo:
    """Return the limits of a floating dtype, or of the parts of a complex one."""
    info = type_info.finfo(_dtype_of(type))
    return FloatInfo(info.bits, info.eps, info.max, info.min, info.tiny, as_dtype(info.dtype))


def iinfo(type: DTypeLike | Tensor, /) -> IntegerInfo:
    """Return the limits of an integer dtype."""
    info = type_info.iinfo(_dtype_of(type))
    return IntegerInfo(info.bits, info.max, info.min, as_dtype(info.dtype))


@op
def isdtype(dtype: dtypes.dtype, kind: DTypeKind) -> bool:
    """Tell whether `dtype` matches a dtype, a kind such as `"integral"`, or one of a tuple.

    The kinds are `"bool"`, `"signed integer"`, `"unsigned integer"`, `"integral"`, `"real
    floating"`, `"complex floating"` and `"numeric"`.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.isdtype(xp.uint8, "integral"), xp.isdtype(xp.bool, "numeric")
        (True, False)
    """
    kinds = kind if isinstance(kind, tuple) else (kind,)
    return as_dtype(dtype) in [member for each in kinds for member in _members(each)]


@op
def result_type(*arrays_and_dtypes: Tensor | DTypeLike | Number) -> dtypes.dtype:
    """Return the dtype that tensors and dtypes promote to. Python numbers only raise its kind.

    Args:
        *arrays_and_dtypes: Tensors, dtypes and numbers. At least one is not a number.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.result_type(xp.int8, xp.uint8, 1)
        lucid.int16
    """
    numbers = [each for each in arrays_and_dtypes if isinstance(each, Number)]
    typed = [each for each in arrays_and_dtypes if not isinstance(each, Number)]
    if not typed:
        raise InvalidArgument("expected at least one tensor or dtype, got none")
    result = functools.reduce(promotion.promote_types, map(_dtype_of, typed))
    for own in map(promotion.number_dtype, numbers):
        result = promotion.promote_types(result, own) if own._kind > result._kind else result
    return result


def _dtype_of(spec: Tensor | DTypeLike) -> dtypes.dtype:
    return spec.dtype if isinstance(spec, Tensor) else as_dtype(spec)


def _members(kind: dtypes.dtype | str) -> tuple[dtypes.dtype, ...]:
    if isinstance(kind, dtypes.dtype):
        return (kind,)
    if not isinstance(kind, str) or kind not in _KINDS:
        names = ", ".join(map(repr, _KINDS))
        raise InvalidArgument(f"kind must be a dtype or one of {names}, got {describe(kind)}")
    return _KINDS[kind]
