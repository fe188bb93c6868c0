"""An array as a header describes it, and how its bytes become numbers. All formats share this."""

from __future__ import annotations

import math
from typing import IO, Any, NamedTuple

import numpy as np
import numpy.typing as npt

from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape, check_allocation

BFLOAT16 = np.dtype("V2")  # NumPy has none, so MLX and ml_dtypes write it as two raw bytes

_CHUNK = 2**20


class StoredArray(NamedTuple):
    """The layout of an array's bytes. `table` gives the value of each byte, for 8-bit floats.

    `is_swapped` reverses the byte order, which the element type `BFLOAT16` cannot say for itself.
    """

    shape: Shape
    element: np.dtype[Any]
    fortran_order: bool = False
    table: npt.NDArray[np.float32] | None = None
    is_swapped: bool = False

    @property
    def nbytes(self) -> int:
        """How many bytes it takes in the file."""
        return math.prod(self.shape) * self.element.itemsize

    def read(self, stream: IO[bytes]) -> npt.NDArray[Any]:
        """Read the whole array from where a stream stands."""
        check_allocation(self.shape, (self.element if self.table is None else self.table).itemsize)
        data = np.empty(self.nbytes, np.uint8)
        for start in range(0, len(data), _CHUNK):  # a zip entry copies what it reads
            chunk = data[start : start + _CHUNK]
            count = stream.readinto(chunk)  # type: ignore[attr-defined]
            if count < len(chunk):
                raise truncated_error("data", len(chunk) - count)
        return self.decode(data, self.shape)

    def decode(self, data: npt.NDArray[np.uint8], shape: Shape) -> npt.NDArray[Any]:
        """Return some of its bytes, which this may change, as an array in native byte order."""
        element = self.element
        if self.is_swapped:
            data.view(np.uint16 if element == BFLOAT16 else element).byteswap(inplace=True)
        if element.kind == "b":
            np.minimum(data, 1, out=data)  # any other byte would be a bool that is neither value
        try:
            array = np.ndarray(shape, element, data, order="F" if self.fortran_order else "C")
        except ValueError:  # an empty array whose other sizes overflow
            raise InvalidArgument(f"the header claims the impossible shape {shape}") from None
        if self.table is not None:
            return np.asarray(self.table[array])
        return array if element.isnative else array.astype(element.newbyteorder("="))


def truncated_error(part: str, missing: int) -> InvalidArgument:
    """Return the error for a stream that ends before a part of it does."""
    return InvalidArgument(f"the {part} is truncated: it ends at least {missing:,} bytes early")
