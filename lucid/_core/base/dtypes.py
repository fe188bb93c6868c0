"""The element types, and how each maps to MLX and NumPy."""

from __future__ import annotations

from enum import IntEnum
from functools import cache
from typing import Any

import mlx.core as mx
import numpy as np

from lucid._core.base.context import defaults
from lucid._core.base.errors import InvalidType


class Kind(IntEnum):
    """The families of dtypes, in the order in which they promote."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


class dtype:
    """The type of a tensor's elements, such as `lucid.float32`."""

    def __init__(
        self, name: str, storage: mx.Dtype, kind: Kind, limits: tuple[int, int] | None = None
    ) -> None:
        self.name = name
        self.itemsize = storage.size
        self.is_floating_point = kind is Kind.FLOAT
        self.is_complex = kind is Kind.COMPLEX
        self.is_signed = limits is None or limits[0] < 0
        self._mlx = storage
        self._kind = kind
        self._limits = limits  # the smallest and largest value of a bool or integer dtype
        self._differentiable = kind >= Kind.FLOAT

    def __repr__(self) -> str:
        return f"lucid.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


def _integer(name: str, storage: mx.Dtype, bits: int) -> dtype:
    low = 0 if name.startswith("u") else -(2 ** (bits - 1))
    return dtype(name, storage, Kind.INTEGER, (low, low + 2**bits - 1))


bool_ = dtype("bool", mx.bool_, Kind.BOOL, (0, 1))
int4 = _integer("int4", mx.int8, 4)
int8 = _integer("int8", mx.int8, 8)
int16 = _integer("int16", mx.int16, 16)
int32 = _integer("int32", mx.int32, 32)
int64 = _integer("int64", mx.int64, 64)
uint8 = _integer("uint8", mx.uint8, 8)
uint16 = _integer("uint16", mx.uint16, 16)
uint32 = _integer("uint32", mx.uint32, 32)
uint64 = _integer("uint64", mx.uint64, 64)
float16 = dtype("float16", mx.float16, Kind.FLOAT)
bfloat16 = dtype("bfloat16", mx.bfloat16, Kind.FLOAT)
float32 = dtype("float32", mx.float32, Kind.FLOAT)
float64 = dtype("float64", mx.float64, Kind.FLOAT)
complex64 = dtype("complex64", mx.complex64, Kind.COMPLEX)

SIGNED = (int8, int16, int32, int64)
UNSIGNED = (uint8, uint16, uint32, uint64)
HALVES = (float16, bfloat16)
FLOATS = (*HALVES, float32, float64)
ALL = (bool_, int4, *SIGNED, *UNSIGNED, *FLOATS, complex64)

FROM_MLX = {each._mlx: each for each in ALL if each is not int4}
BY_NAME = {each.name: each for each in ALL}
SIGNIFICAND_BITS = {float16: 11, bfloat16: 8, float32: 24, float64: 53, complex64: 24}

Number = bool | int | float | complex
DTypeLike = dtype | str | type | np.dtype[Any]

_default = float32


def get_default_dtype() -> dtype:
    """Return the dtype that Python floats and floating-point factories give."""
    return _default


def set_default_dtype(d: DTypeLike) -> None:
    """Choose the floating dtype that Python floats and floating-point factories give.

    Args:
        d: A floating dtype. At first it is `float32`. The choice holds in every thread.

    Example:
        >>> lucid.set_default_dtype(lucid.float16)
        >>> lucid.tensor(1.5).dtype
        lucid.float16
        >>> lucid.set_default_dtype(lucid.float32)
    """
    global _default
    chosen = as_dtype(d)
    if not chosen.is_floating_point:
        raise InvalidType(f"set_default_dtype: expected a floating dtype, got {chosen}")
    _default = chosen
    defaults.revision += 1


def as_dtype(spec: DTypeLike | None, default: dtype | None = None) -> dtype:
    """Turn a dtype, its name, or a NumPy or Python type into a dtype. None gives `default`."""
    if type(spec) is dtype:
        return spec
    if spec is None:
        return default or _default
    name: object = spec
    if isinstance(spec, np.dtype) or (isinstance(spec, type) and spec is not np.generic):
        name = np.dtype(spec).name
    if isinstance(name, str) and name in BY_NAME:
        return BY_NAME[name]
    if isinstance(name, str) and name == "complex128":
        raise InvalidType("MLX has no complex128; use complex64 (dtype=lucid.complex64)")
    raise InvalidType(f"{spec!r} is not a supported dtype; use one of {', '.join(BY_NAME)}")


@cache
def numpy_dtype(of: dtype) -> np.dtype[Any]:
    """Return the narrowest NumPy dtype that holds every value of a dtype."""
    return np.dtype({int4: "int8", bfloat16: "float32"}.get(of, of.name))


def integer_range(of: dtype) -> tuple[int, int]:
    """Return the widest range of consecutive integers that a dtype holds exactly."""
    return of._limits or (-(2 ** SIGNIFICAND_BITS[of]), 2 ** SIGNIFICAND_BITS[of])


def holds(of: dtype, low: int, high: int) -> bool:
    """Tell whether a dtype holds every integer from `low` to `high` exactly."""
    smallest, largest = integer_range(of)
    return smallest <= low and high <= largest
