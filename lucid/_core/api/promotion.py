"""Which dtype a mix of tensors and Python numbers computes in. The rules are PyTorch's."""

from __future__ import annotations

from functools import cache

import numpy as np

from lucid._core.base import dtypes
from lucid._core.base.dtypes import DTypeLike, Kind, Number, as_dtype, dtype
from lucid._core.base.errors import InvalidType, storage_only_error
from lucid._core.tensor.base import Tensor


def promote_types(type1: DTypeLike, type2: DTypeLike) -> dtype:
    """Return the dtype that arithmetic on tensors of two dtypes has.

    Of two kinds, the higher wins: bool, then integer, floating and complex. Within a kind, it is
    the smallest dtype that holds both.

    Raises:
        InvalidType: If there is none, as for int64 with uint64, or float64 with complex64.

    Example:
        >>> lucid.promote_types(lucid.uint8, lucid.int8)
        lucid.int16
        >>> lucid.promote_types(lucid.int64, lucid.float16)
        lucid.float16
    """
    return _promote(as_dtype(type1), as_dtype(type2))


@cache
def _promote(first: dtype, second: dtype) -> dtype:
    if first is second:
        return first
    low, high = sorted((first, second), key=lambda each: (each._kind, each.itemsize))
    if dtypes.int4 in (low, high):
        raise storage_only_error()
    if high.is_complex and low is dtypes.float64:
        raise InvalidType(
            "float64 with a complex operand needs complex128, which MLX lacks; "
            "cast to float32 first with .float()"
        )
    if low._kind is not high._kind:
        return high
    if high.is_floating_point:
        return dtypes.float32 if high in dtypes.HALVES else high
    common = np.promote_types(low.name, high.name)
    if common.kind == "f":
        raise InvalidType(f"no integer dtype holds both {first} and {second}; cast one of them")
    return as_dtype(common)


def can_cast(from_: DTypeLike, to: DTypeLike) -> bool:
    """Tell whether a result of dtype `from_` may be written into a tensor of dtype `to`.

    It may unless its kind is higher, in the order bool, integer, floating, complex.

    Example:
        >>> lucid.can_cast(lucid.float64, lucid.float16), lucid.can_cast(lucid.float32, lucid.int64)
        (True, False)
    """
    return as_dtype(from_)._kind <= as_dtype(to)._kind


def number_dtype(number: Number) -> dtype:
    """Return the dtype that a Python number has on its own."""
    if isinstance(number, int):
        return dtypes.bool_ if isinstance(number, bool) else dtypes.int64
    return dtypes.get_default_dtype() if isinstance(number, float) else dtypes.complex64


def common_dtype(*operands: Tensor | Number) -> dtype:
    """Promote operands. Within a kind, tensors outrank 0-d tensors, which outrank numbers."""
    ranks: list[dtype | None] = [None, None, None]
    for operand in operands:
        if isinstance(operand, Tensor):
            rank, own = (0 if operand.shape else 1), operand.dtype
        else:
            rank, own = 2, number_dtype(operand)
        held = ranks[rank]
        ranks[rank] = own if held is None or held is own else _promote(held, own)
    result, *weaker = [each for each in ranks if each is not None]
    for each in weaker:
        if each._kind > result._kind:
            result = _promote(result, each)
    return result


def floating(of: dtype) -> dtype:
    """Return the dtype of a result that cannot stay an integer, such as a quotient."""
    return of if of._kind >= Kind.FLOAT else dtypes.get_default_dtype()


def widened(of: dtype) -> dtype:
    """Return the dtype to calculate in: half precision is for storing results."""
    return dtypes.float32 if of in dtypes.HALVES else of
