"""The limits of the numeric dtypes."""

from __future__ import annotations

import math
from dataclasses import dataclass

from lucid._core.base import dtypes
from lucid._core.base.dtypes import DTypeLike, Kind, as_dtype
from lucid._core.base.errors import InvalidType


@dataclass(init=False, unsafe_hash=True)
class finfo:
    """The limits of a floating dtype, by default the default one, or of a complex one's parts.

    Attributes:
        bits: The size of one real number.
        eps: The distance from 1 to the next larger number.
        max: The largest finite number.
        min: The most negative finite number.
        tiny: The smallest positive number with full precision, also called `smallest_normal`.
        resolution: The smallest power of ten down to which decimal digits are kept.
        dtype: The name of the dtype.

    Args:
        type: A floating or complex dtype.

    Example:
        >>> lucid.finfo(lucid.float16).max
        65504.0
    """

    bits: int
    eps: float
    max: float
    min: float
    tiny: float
    smallest_normal: float
    resolution: float
    dtype: str

    def __init__(self, type: DTypeLike | None = None) -> None:
        given = as_dtype(type)
        if given._kind < Kind.FLOAT:
            raise InvalidType(f"finfo: expected a floating dtype, got {given}; iinfo has integers")
        real = dtypes.float32 if given.is_complex else given
        precision = dtypes.SIGNIFICAND_BITS[real]
        self.bits, self.dtype = 8 * real.itemsize, real.name
        largest_exponent = 2 ** (self.bits - precision - 1) - 1
        self.eps = math.ldexp(1, 1 - precision)
        self.max = math.ldexp(2 - self.eps, largest_exponent)
        self.min = -self.max
        self.tiny = self.smallest_normal = math.ldexp(1, 1 - largest_exponent)
        self.resolution = 1 / 10 ** int(-math.log10(self.eps))


@dataclass(init=False, unsafe_hash=True)
class iinfo:
    """The limits of an integer dtype.

    Attributes:
        bits: The number of bits that its values need.
        max: The largest value.
        min: The smallest value.
        dtype: The name of the dtype.

    Args:
        type: An integer dtype.

    Example:
        >>> lucid.iinfo(lucid.int8).min
        -128
    """

    bits: int
    max: int
    min: int
    dtype: str

    def __init__(self, type: DTypeLike) -> None:
        given = as_dtype(type)
        if given._kind is not Kind.INTEGER:
            raise InvalidType(f"iinfo: expected an integer dtype, got {given}; finfo has floats")
        self.min, self.max = dtypes.integer_range(given)
        self.bits, self.dtype = (self.max - self.min).bit_length(), given.name
