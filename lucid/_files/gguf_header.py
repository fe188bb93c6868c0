"""The header of a GGUF file: metadata, and then each tensor's name, shape, type and offset."""

from __future__ import annotations

import math
from typing import IO, NamedTuple

from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.limits import Shape
from lucid._files.access import located, size_of
from lucid._files.gguf_blocks import BLOCK_TYPES
from lucid._files.safetensors import as_stored
from lucid._files.stored_arrays import truncated_error

MAGIC = b"GGUF"

_TYPES = {
    0: "F32", 1: "F16", 2: "Q4_0", 3: "Q4_1", 6: "Q5_0", 7: "Q5_1", 8: "Q8_0", 9: "Q8_1",
    10: "Q2_K", 11: "Q3_K", 12: "Q4_K", 13: "Q5_K", 14: "Q6_K", 15: "Q8_K", 16: "IQ2_XXS",
    17: "IQ2_XS", 18: "IQ3_XXS", 19: "IQ1_S", 20: "IQ4_NL", 21: "IQ3_S", 22: "IQ2_S", 23: "IQ4_XS",
    24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64", 29: "IQ1_M", 30: "BF16", 34: "TQ1_0",
    35: "TQ2_0", 39: "MXFP4", 40: "NVFP4", 41: "Q1_0",
}  # fmt: skip
_PLAIN_TYPES = ("F16", "BF16", "F32", "F64", "I8", "I16", "I32", "I64")  # safetensors' codes too
_UINT32, _STRING, _ARRAY = 4, 8, 9  # among the types of metadata
_NUMBER_BYTES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
_USUAL_ALIGNMENT = 32
_MAX_NAME = 2**16 - 1
_MAX_RANK = 8
_MAX_NESTING = 16
_CHUNK = 2**16


class Entry(NamedTuple):
    """A tensor. Its shape is in row-major order, and its offset is from the start of the file."""

    type: str
    shape: Shape
    offset: int

    @property
    def nbytes(self) -> int:
        """How many bytes it takes in the file."""
        if block := BLOCK_TYPES.get(self.type):
            return math.prod(self.shape) // block.length * block.nbytes
        return as_stored(self.type, self.shape).nbytes


def read_header(stream: IO[bytes]) -> dict[str, Entry]:
    """Return the tensors of a file, which are checked against its size."""
    cursor = _Cursor(stream)
    cursor.skip(len(MAGIC))
    if (version := cursor.number(4)) not in (2, 3):
        kind = "is big-endian" if version in (2 << 24, 3 << 24) else f"has version {version}"
        raise InvalidArgument(f"this GGUF file {kind}; little-endian versions 2 and 3 are read")
    tensor_count, value_count = cursor.number(8), cursor.number(8)
    alignment = _read_alignment(cursor, value_count)
    entries: dict[str, Entry] = {}
    for _ in range(tensor_count):
        if (name := cursor.name()) in entries:
            raise _damaged(f"it has the tensor {name!r} twice")
        with located(f"tensor {name!r}"):
            entries[name] = _read_entry(cursor)
    start = _rounded_up(cursor.position, alignment)
    entries = {name: each._replace(offset=start + each.offset) for name, each in entries.items()}
    _check_extents(entries, cursor.position, cursor.size, alignment)
    return entries


class _Cursor:
    """Reads many small fields, as a vocabulary has, from a few large reads."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.size, self.position = size_of(stream), 0
        self._stream, self._buffer, self._buffer_start = stream, b"", 0

    def skip(self, count: int) -> None:
        self.position += count
        if self.position > self.size:
            raise truncated_error("header", self.position - self.size)

    def take(self, count: int) -> bytes:
        start = self.position
        self.skip(count)
        if self.position > self._buffer_start + len(self._buffer):
            self._buffer_start = self._stream.seek(start)
            self._buffer = self._stream.read(max(count, _CHUNK))
        return self._buffer[start - self._buffer_start : self.position - self._buffer_start]

    def number(self, nbytes: int) -> int:
        return int.from_bytes(self.take(nbytes), "little")

    def name(self) -> str:
        if not 0 < (length := self.number(8)) <= _MAX_NAME:
            raise _damaged(f"it claims a name of {length:,} bytes")
        try:
            return self.take(length).decode()
        except UnicodeDecodeError:
            raise _damaged("a name is not UTF-8") from None


def _read_alignment(cursor: _Cursor, value_count: int) -> int:
    """Go through the metadata, of which nothing else bears on the tensors."""
    alignment = _USUAL_ALIGNMENT
    for _ in range(value_count):
        key, kind = cursor.name(), cursor.number(4)
        if key != "general.alignment":
            _skip_values(cursor, kind, 1, 0)
        elif kind != _UINT32 or (alignment := cursor.number(4)).bit_count() != 1:
            raise _damaged("its alignment is not a power of two in 32 bits")
    return alignment


def _skip_values(cursor: _Cursor, kind: int, count: int, depth: int) -> None:
    if kind in _NUMBER_BYTES:
        cursor.skip(count * _NUMBER_BYTES[kind])
    elif kind not in (_STRING, _ARRAY):
        raise _damaged(f"its metadata has the unknown type {kind}")
    elif depth > _MAX_NESTING:
        raise _damaged(f"its metadata is nested over {_MAX_NESTING} deep")
    elif (missing := cursor.position + 8 * count - cursor.size) > 0:
        raise truncated_error("header", missing)
    else:
        for _ in range(count):
            if kind == _STRING:
                cursor.skip(cursor.number(8))
            else:
                _skip_values(cursor, cursor.number(4), cursor.number(8), depth + 1)


def _read_entry(cursor: _Cursor) -> Entry:
    if (rank := cursor.number(4)) > _MAX_RANK:
        raise _damaged(f"it claims {rank:,} dimensions")
    shape = tuple(reversed([cursor.number(8) for _ in range(rank)]))
    number = cursor.number(4)
    entry = Entry(_TYPES.get(number, f"number {number}"), shape, cursor.number(8))
    if block := BLOCK_TYPES.get(entry.type):
        if not shape or shape[-1] % block.length:
            raise _damaged(f"{entry.type} has blocks of {block.length}, and the shape is {shape}")
    elif entry.type not in _PLAIN_TYPES:
        raise InvalidType(
            f"its GGUF type is {entry.type}; use a file of this model whose types are among "
            f"{', '.join([*_PLAIN_TYPES, *BLOCK_TYPES])}"
        )
    return entry


def _check_extents(entries: dict[str, Entry], end: int, size: int, alignment: int) -> None:
    for name, entry in sorted(entries.items(), key=lambda item: (item[1].offset, item[1].nbytes)):
        if entry.offset != _rounded_up(end, alignment):
            raise _damaged(
                f"tensor {name!r} starts at byte {entry.offset:,}, and what is before it ends at "
                f"{end:,}"
            )
        end = entry.offset + entry.nbytes
    if not end <= size <= _rounded_up(end, alignment):
        fault = "is truncated" if end > size else "has bytes left over"
        raise InvalidArgument(
            f"the file {fault}: its header claims {end:,} bytes, and there are {size:,}"
        )


def _rounded_up(position: int, alignment: int) -> int:
    return position + -position % alignment


def _damaged(fault: str) -> InvalidArgument:
    return InvalidArgument(f"the GGUF header is damaged: {fault}")
