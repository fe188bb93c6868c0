"""Reading and writing NPY data. The reader checks every size, and never unpickles."""

from __future__ import annotations

import io
import math
import re
import reprlib
import tokenize
from typing import IO, Any

import numpy as np
import numpy.typing as npt

from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape, check_allocation

MAGIC = b"\x93NUMPY"
BFLOAT16 = np.dtype("V2")  # NumPy has none, so MLX and ml_dtypes write it as two raw bytes

_LENGTH_BYTES = {(1, 0): 2, (2, 0): 4, (3, 0): 4}  # by format version
_MAX_HEADER = 2**16 - 1
_MAX_RANK = 64  # NumPy's limit
_ALIGNMENT = 64
_CHUNK = 2**20
_NUMBER_TYPE = re.compile(r"[<>|=]?(b1|[iu][1248]|f[248]|c8|c16)")
_PARSER_FAULTS = (
    ValueError, SyntaxError, TypeError, LookupError, OverflowError, MemoryError, RecursionError,
    tokenize.TokenError,
)  # fmt: skip


def read_npy(stream: IO[bytes], size: int) -> npt.NDArray[Any]:
    """Read the array that fills the next `size` bytes, in native byte order.

    It holds numbers, records of numbers or `BFLOAT16`. Nothing is allocated until the header agrees
    with `size`, so the caller must be sure that the stream can hold that much.
    """
    dtype, shape, fortran_order, header_size = _read_header(stream)
    nbytes, present = math.prod(shape) * dtype.itemsize, size - header_size
    if nbytes != present:
        fault = "is truncated" if nbytes > present else "has bytes left over"
        raise InvalidArgument(
            f"the data {fault}: the header claims shape {shape}, which is {nbytes:,} bytes, "
            f"and there are {present:,}"
        )
    check_allocation(shape, dtype.itemsize)
    data = np.empty(nbytes, np.uint8)
    for start in range(0, nbytes, _CHUNK):
        chunk = _read_exactly(stream, min(_CHUNK, nbytes - start), "data")
        data[start : start + _CHUNK] = np.frombuffer(chunk, np.uint8)
    if dtype.kind == "b":
        np.minimum(data, 1, out=data)  # any other byte would be a bool that is neither value
    try:
        array = np.ndarray(shape, dtype, data, order="F" if fortran_order else "C")
    except ValueError as error:  # an empty array whose other sizes overflow
        raise InvalidArgument(f"the header claims the impossible shape {shape}") from error
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


def write_npy(stream: IO[bytes], array: npt.NDArray[Any]) -> None:
    """Write an array of numbers, or of records of numbers, in C order."""
    dtype = array.dtype
    # NumPy reads a byte order on one-byte types, and some other readers insist on one.
    descr = dtype.str.replace("|", "<") if dtype.names is None else dtype.descr
    text = f"{{'descr': {descr!r}, 'fortran_order': False, 'shape': {array.shape!r}, }}"
    padding = -(len(MAGIC) + 4 + len(text) + 1) % _ALIGNMENT
    header = (text + " " * padding + "\n").encode("latin-1")
    if len(header) > _MAX_HEADER:
        raise InvalidArgument(f"the field names need {len(header):,} bytes; {_MAX_HEADER:,} fit")
    stream.write(MAGIC + bytes([1, 0]) + len(header).to_bytes(2, "little") + header)
    if array.nbytes:
        stream.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _read_header(stream: IO[bytes]) -> tuple[np.dtype[Any], Shape, bool, int]:
    """Return the dtype, the shape, whether the order is Fortran's, and the bytes read."""
    start = _read_exactly(stream, len(MAGIC) + 2, "header")
    if not start.startswith(MAGIC):
        raise InvalidArgument(f"this is not NPY data: it starts with {start!r}")
    version = start[-2], start[-1]
    if version not in _LENGTH_BYTES:
        raise InvalidArgument(f"NPY version {start[-2]}.{start[-1]} is unknown; 1 to 3 can be read")
    length = int.from_bytes(_read_exactly(stream, _LENGTH_BYTES[version], "header"), "little")
    if length > _MAX_HEADER:
        raise InvalidArgument(
            f"the header claims {length:,} bytes; at most {_MAX_HEADER:,} are read"
        )
    text = _read_exactly(stream, length, "header")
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


def _read_exactly(stream: IO[bytes], count: int, part: str) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise InvalidArgument(
            f"the {part} is truncated: it ends at least {count - len(data):,} bytes early"
        )
    return data
