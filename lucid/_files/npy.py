"""Reading and writing NPY data. The reader checks every size, and never unpickles."""

from __future__ import annotations

import io
import re
import reprlib
import tokenize
from typing import IO, Any

import numpy as np
import numpy.typing as npt

from lucid._core import Tensor
from lucid._core.base.dtypes import numpy_dtype
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape
from lucid._files.stored_arrays import BFLOAT16, StoredArray, truncated_error
from lucid._files.tensor_io import write_tensor

MAGIC = b"\x93NUMPY"

_LENGTH_BYTES = {(1, 0): 2, (2, 0): 4, (3, 0): 4}  # by format version
_MAX_HEADER = 2**16 - 1
_MAX_RANK = 64  # NumPy's limit
_ALIGNMENT = 64
_NUMBER_TYPE = re.compile(r"[<>|=]?(b1|[iu][1248]|f[248]|c8|c16)")
_PARSER_FAULTS = (
    ValueError, SyntaxError, TypeError, LookupError, OverflowError, MemoryError, RecursionError,
    tokenize.TokenError,
)  # fmt: skip


def read_npy(stream: IO[bytes], size: int) -> npt.NDArray[Any]:
    """Read the array that fills the next `size` bytes, in native byte order."""
    return read_header(stream, size).read(stream)


def read_header(stream: IO[bytes], size: int) -> StoredArray:
    """Read up to the data of the array that fills the next `size` bytes.

    It holds numbers, records of numbers or `BFLOAT16`. The header must agree with `size`, so the
    caller must be sure that the stream can hold that much.
    """
    dtype, shape, fortran_order, header_size = _read_fields(stream)
    stored, present = StoredArray(shape, dtype, fortran_order), size - header_size
    if stored.nbytes != present:
        fault = "is truncated" if stored.nbytes > present else "has bytes left over"
        raise InvalidArgument(
            f"the data {fault}: the header claims shape {shape}, which is {stored.nbytes:,} bytes, "
            f"and there are {present:,}"
        )
    return stored


def write_npy(stream: IO[bytes], array: npt.NDArray[Any]) -> None:
    """Write an array of numbers, or of records of numbers, in C order."""
    _write_header(stream, array.dtype, array.shape)
    if array.nbytes:
        stream.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def write_npy_tensor(stream: IO[bytes], tensor: Tensor) -> None:
    """Write a tensor of a dtype that NumPy has."""
    _write_header(stream, numpy_dtype(tensor.dtype), tensor.shape)
    write_tensor(stream, tensor)


def _write_header(stream: IO[bytes], dtype: np.dtype[Any], shape: Shape) -> None:
    # NumPy reads a byte order on one-byte types, and some other readers insist on one.
    descr = dtype.str.replace("|", "<") if dtype.names is None else dtype.descr
    text = f"{{'descr': {descr!r}, 'fortran_order': False, 'shape': {shape!r}, }}"
    padding = -(len(MAGIC) + 4 + len(text) + 1) % _ALIGNMENT
    header = (text + " " * padding + "\n").encode("latin-1")
    if len(header) > _MAX_HEADER:
        raise InvalidArgument(f"the field names need {len(header):,} bytes; {_MAX_HEADER:,} fit")
    stream.write(MAGIC + bytes([1, 0]) + len(header).to_bytes(2, "little") + header)


def _read_fields(stream: IO[bytes]) -> tuple[np.dtype[Any], Shape, bool, int]:
    """Return the dtype, the shape, whether the order is Fortran's, and the bytes read."""
    start = _read_exactly(stream, len(MAGIC) + 2)
    if not start.startswith(MAGIC):
        raise InvalidArgument(f"this is not NPY data: it starts with {start!r}")
    version = start[-2], start[-1]
    if version not in _LENGTH_BYTES:
        raise InvalidArgument(f"NPY version {start[-2]}.{start[-1]} is unknown; 1 to 3 can be read")
    length = int.from_bytes(_read_exactly(stream, _LENGTH_BYTES[version]), "little")
    if length > _MAX_HEADER:
        raise InvalidArgument(
            f"the header claims {length:,} bytes; at most {_MAX_HEADER:,} are read"
        )
    text = _read_exactly(stream, length)
    try:
        shape, fortran_order, dtype = _parse_header(text, "utf-8" if version[0] == 3 else "latin-1")
    except _PARSER_FAULTS:
        raise InvalidArgument(f"the NPY header is damaged: {text[:100].strip()!r}") from None
    if len(shape) > _MAX_RANK or not all(type(n) is int and 0 <= n < 2**63 for n in shape):
        raise InvalidArgument(f"the NPY header has no valid shape: {text[:100].strip()!r}")
    # NumPy forgets the byte order of raw bytes, so only the text shows a big-endian bfloat16.
    if not (_holds_numbers(dtype) or (dtype == BFLOAT16 and b">V2" not in text)):
        raise InvalidArgument(
            f"the element type is {reprlib.repr(np.lib.format.dtype_to_descr(dtype))}; only "
            "numbers, or records of numbers, are read, and nothing is unpickled"
        )
    return dtype, shape, fortran_order, len(start) + _LENGTH_BYTES[version] + length


def _parse_header(text: bytes, encoding: str) -> tuple[Shape, bool, np.dtype[Any]]:
    # NumPy has no public reader for version 3, which is version 2 in another encoding.
    text = text.decode(encoding).encode("latin-1", "backslashreplace")
    header = io.BytesIO(len(text).to_bytes(4, "little") + text)
    return np.lib.format.read_array_header_2_0(header, max_header_size=len(text))


def _holds_numbers(dtype: np.dtype[Any]) -> bool:
    """Tell whether an element is one number, or named numbers with no gaps between them."""
    parts = [dtype] if dtype.names is None else [dtype[name] for name in dtype.names]
    return (
        all(dtype.names or ())
        and all(_NUMBER_TYPE.fullmatch(part.str) for part in parts)
        and sum(part.itemsize for part in parts) == dtype.itemsize
    )


def _read_exactly(stream: IO[bytes], count: int) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise truncated_error("header", count - len(data))
    return data
