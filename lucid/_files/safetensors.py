"""The safetensors format: eight bytes of length, a JSON header, and the tensors' bytes.

Tensors stream through one at a time. The `safetensors` package cannot do that for an open file,
nor for bfloat16 without PyTorch, and it forgets the order of the names.
"""

from __future__ import annotations

import json
import math
import reprlib
from collections.abc import Mapping
from functools import cached_property
from typing import IO, Any, NamedTuple

import numpy as np
import numpy.typing as npt

from lucid._core import Tensor
from lucid._core.base import dtypes
from lucid._core.base.devices import device
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.limits import Shape
from lucid._files.access import located, size_of
from lucid._files.stored_arrays import BFLOAT16, StoredArray
from lucid._files.tensor_io import read_tensor, write_tensor
from lucid._ops.basics.from_data import MAX_NESTING

METADATA = "__metadata__"
MAX_HEADER = 100_000_000  # the most that other readers accept

_DTYPES = {
    "BOOL": dtypes.bool_,
    **{f"I{8 * each.itemsize}": each for each in dtypes.SIGNED},
    **{f"U{8 * each.itemsize}": each for each in dtypes.UNSIGNED},
    "F16": dtypes.float16,
    "BF16": dtypes.bfloat16,
    "F32": dtypes.float32,
    "F64": dtypes.float64,
    "C64": dtypes.complex64,
}
CODES = {dtype: code for code, dtype in _DTYPES.items()}


class _Float8(NamedTuple):
    """An 8-bit floating format. MLX has none, and bfloat16 holds all their values exactly."""

    fraction_bits: int
    bias: int
    nans: tuple[int, ...]
    infinities: tuple[int, ...] = ()

    def values(self) -> npt.NDArray[np.float32]:
        """Return the value of each of the 256 bytes."""
        byte = np.arange(256)
        if self.fraction_bits:
            exponent, fraction = np.divmod(byte & 127, 2**self.fraction_bits)
            significand = fraction / 2**self.fraction_bits + (exponent > 0)
            values = np.ldexp(significand, np.maximum(exponent, 1) - self.bias)
        else:  # nothing but an exponent, not even a sign
            values = np.ldexp(1.0, byte - self.bias)
        values[list(self.infinities)] = np.inf
        values[128:] *= -1 if self.fraction_bits else 1
        values[list(self.nans)] = np.nan
        return np.asarray(values, np.float32)


_FLOAT8 = {
    "F8_E4M3": _Float8(3, 7, (127, 255)),
    "F8_E5M2": _Float8(2, 15, (125, 126, 127, 253, 254, 255), (124, 252)),
    "F8_E4M3FNUZ": _Float8(3, 8, (128,)),
    "F8_E5M2FNUZ": _Float8(2, 16, (128,)),
    "F8_E8M0": _Float8(0, 127, (255,)),
}


class _Entry(NamedTuple):
    code: str
    shape: Shape
    begin: int
    end: int


def write_safetensors(
    stream: IO[bytes], tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    """Write tensors of any dtype but int4."""
    header: dict[str, Any] = {METADATA: metadata} if metadata else {}
    header |= dict.fromkeys(tensors)  # the names keep their order
    widest_first = sorted(tensors.items(), key=lambda item: -item[1].itemsize)  # so all are aligned
    end = 0
    for name, tensor in widest_first:
        begin, end = end, end + tensor.nbytes
        code = CODES[tensor.dtype]
        header[name] = {"dtype": code, "shape": tensor.shape, "data_offsets": (begin, end)}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > MAX_HEADER:
        raise InvalidArgument(
            f"names and plain values need {len(text):,} bytes, and {MAX_HEADER:,} fit; "
            "put long lists of numbers in tensors"
        )
    stream.write(len(text).to_bytes(8, "little") + text)
    for _, tensor in widest_first:
        write_tensor(stream, tensor)


class SafetensorsFile:
    """An open file. Its metadata is read at once, and its tensors on request."""

    def __init__(self, stream: IO[bytes]) -> None:
        size = size_of(stream)
        length = int.from_bytes(stream.read(8), "little")
        if length > size - 8:
            raise InvalidArgument(
                f"the file is truncated or damaged: its header claims {length:,} bytes, "
                f"and {size - 8:,} follow"
            )
        if length > MAX_HEADER:
            raise InvalidArgument(f"the header has {length:,} bytes; {MAX_HEADER:,} is the most")
        self._stream, self._start, self._room = stream, 8 + length, size - 8 - length
        self._header: dict[str, Any] = parse_json(stream.read(length), "header")
        metadata = self._header.pop(METADATA, None) or {}
        if not isinstance(metadata, dict) or any(type(v) is not str for v in metadata.values()):
            raise InvalidArgument(f"the metadata must hold strings, got {reprlib.repr(metadata)}")
        self.metadata: dict[str, str] = metadata

    def tensors(self, device: device) -> dict[str, Tensor]:
        """Return every tensor."""
        return {name: self.tensor(name, device) for name in self.entries}

    def tensor(self, name: str, device: device, dtype: dtypes.dtype | None = None) -> Tensor:
        """Return one tensor, in the dtype that it is stored in unless `dtype` is given."""
        entry = self.entries[name]
        self._stream.seek(self._start + entry.begin)
        with located(f"tensor {name!r}"):
            return read_tensor(
                self._stream, as_stored(entry.code, entry.shape), device, name, dtype
            )

    @cached_property
    def entries(self) -> dict[str, _Entry]:
        """Where each tensor is. The whole header is checked against the file's size first."""
        entries = {}
        for name, fields in self._header.items():
            with located(f"tensor {name!r}"):
                entries[name] = _as_entry(fields)
        self._check_extents(entries)
        return entries

    def _check_extents(self, entries: dict[str, _Entry]) -> None:
        end = 0
        for name, entry in sorted(entries.items(), key=lambda item: (item[1].begin, item[1].end)):
            if entry.begin != end:
                raise InvalidArgument(
                    f"the header is damaged: tensor {name!r} starts at byte {entry.begin:,}, "
                    f"and the data before it ends at {end:,}"
                )
            end = entry.end
        if end != self._room:
            fault = "is truncated" if end > self._room else "has bytes left over"
            raise InvalidArgument(
                f"the file {fault}: its header claims {end:,} bytes of data, "
                f"and there are {self._room:,}"
            )


def parse_json(text: bytes | str, part: str) -> Any:
    """Parse a part of a file, refusing an object that has a name twice."""

    def as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(result := dict(pairs)) < len(pairs):
            raise ValueError("a name appears twice")
        return result

    try:
        return json.loads(text, object_pairs_hook=as_dict)
    except RecursionError:
        raise InvalidArgument(f"the {part} is nested too deeply") from None
    except ValueError as error:
        raise InvalidArgument(f"the {part} is damaged: {error}") from None


def _are_sizes(numbers: list[object]) -> bool:
    return len(numbers) <= MAX_NESTING and all(type(n) is int and 0 <= n < 2**64 for n in numbers)


def _as_entry(fields: object) -> _Entry:
    match fields:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [begin, end]} if _are_sizes(
            shape
        ) and _are_sizes([begin, end]):
            entry = _Entry(code, tuple(shape), begin, end)
        case _:
            raise InvalidArgument(f"its entry in the header is damaged: {reprlib.repr(fields)}")
    if code not in _DTYPES and code not in _FLOAT8:
        raise InvalidType(f"its dtype is {code}; {', '.join([*_DTYPES, *_FLOAT8])} can be read")
    nbytes = math.prod(shape) * (_DTYPES[code].itemsize if code in _DTYPES else 1)
    if nbytes != end - begin:
        raise InvalidArgument(
            f"the header claims {code} of shape {entry.shape}, which is {nbytes:,} bytes, "
            f"and gives it {end - begin:,}"
        )
    return entry


def as_stored(code: str, shape: Shape) -> StoredArray:
    """Return the array of an element type, given by the format's code for it."""
    if code in _FLOAT8:
        return StoredArray(shape, np.dtype(np.uint8), table=_FLOAT8[code].values())
    return StoredArray(shape, BFLOAT16 if code == "BF16" else dtypes.numpy_dtype(_DTYPES[code]))
