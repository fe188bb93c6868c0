"""The `.mts` format, between bytes and plain records of labels and tensors.

Labels are a bare NPY file; a block or a map is a zip of NPY files. This module checks the
container, and the classes that are built from the records check what the arrays mean.
"""

from __future__ import annotations

import io
import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
import numpy.typing as npt

from lucid._core import Tensor, is_deferred
from lucid._core.base.devices import CPU
from lucid._core.base.errors import InvalidArgument, InvalidType, warn
from lucid._files.access import File, size_of, writing
from lucid._files.archive import open_archive, reading_entry, writing_entry
from lucid._files.npy import MAGIC, read_header, read_npy, write_npy, write_npy_tensor
from lucid._files.tensor_io import evaluate_for_writing, read_entry_tensor
from lucid.labeled._arguments import describe
from lucid.labeled._rows import Rows

Buffer = bytes | bytearray | memoryview | npt.NDArray[np.uint8]

_MAX_NESTING = 32
_GRADIENT_ENTRY = re.compile(r"(.*)gradients/([^/]+)/values\.npy", re.DOTALL)
_DATA_ENTRY = re.compile(r"(blocks|gradients|components)/.*\.npy")
_LOADERS = {"Labels": "load_labels", "a TensorBlock": "load_block", "a TensorMap": "load"}


class LabelsRecord(NamedTuple):
    names: list[str]
    rows: Rows


class BlockRecord(NamedTuple):
    values: Tensor
    samples: LabelsRecord
    components: list[LabelsRecord]
    properties: LabelsRecord
    gradients: dict[str, BlockRecord]


class MapRecord(NamedTuple):
    keys: LabelsRecord
    blocks: list[BlockRecord]
    info: dict[str, str]


Record = LabelsRecord | BlockRecord | MapRecord


def as_stream(buffer: Buffer) -> IO[bytes]:
    """Return bytes in memory as a file."""
    try:
        return io.BytesIO(memoryview(buffer).tobytes())  # type: ignore[arg-type,unused-ignore]
    except TypeError:
        raise InvalidType(f"buffer must be bytes-like, got {describe(buffer)}") from None


def kind_of(stream: IO[bytes]) -> str:
    """Return what a file holds: "Labels", "a TensorBlock" or "a TensorMap"."""
    kind = "Labels" if _starts_with_npy(stream) else _Archive(stream).kind
    stream.seek(0)
    return kind


def read_labels(stream: IO[bytes]) -> LabelsRecord:
    """Read a file of labels."""
    if _starts_with_npy(stream):
        return _as_labels(read_npy(stream, size_of(stream)))
    raise _wrong_kind(_Archive(stream).kind, "Labels")


def read_block(stream: IO[bytes]) -> BlockRecord:
    """Read a file of one block."""
    archive = _archive_of(stream, "a TensorBlock")
    block = archive.block("")
    archive.check_nothing_is_left()
    return block


def read_map(stream: IO[bytes]) -> MapRecord:
    """Read a file of a map."""
    archive = _archive_of(stream, "a TensorMap")
    keys, info = archive.labels("keys.npy"), archive.info()
    blocks = [archive.block(f"blocks/{position}/") for position in range(len(keys.rows))]
    archive.check_nothing_is_left()
    return MapRecord(keys, blocks, info)


def write(file: File, record: Record) -> None:
    """Write to a binary file, or atomically to a path."""
    if isinstance(file, str | os.PathLike) and not os.fspath(file).endswith(".mts"):
        file = f"{os.fspath(file)}.mts"
        warn(f"the file name lacks the extension .mts, so the data goes to {file!r}")
    with writing(file, may_be_large=any(map(is_deferred, _values_in(record)))) as stream:
        _write_record(stream, record)


def to_bytes(record: Record) -> bytes:
    """Return what `write` would put in a file."""
    stream = io.BytesIO()
    _write_record(stream, record)
    return stream.getvalue()


class _Archive:
    """The entries of a block or a map, each of which must be read once."""

    def __init__(self, stream: IO[bytes]) -> None:
        start = stream.read(16)
        if not start.startswith(b"PK"):
            found = f"it starts with {start!r}" if start else "it is empty"
            raise InvalidArgument(f"this is not an .mts file, which is zip or NPY data: {found}")
        self._stream, self._zip = stream, open_archive(stream)
        self._unread = {entry.filename: entry for entry in self._zip.infolist()}
        self._gradient_names: dict[str, list[str]] = {}
        for match in filter(None, map(_GRADIENT_ENTRY.fullmatch, self._unread)):
            self._gradient_names.setdefault(match[1], []).append(match[2])
        if "keys.npy" not in self._unread and "values.npy" not in self._unread:
            raise InvalidArgument(
                "this zip is not an .mts file: it has neither 'keys.npy' nor 'values.npy' at the "
                f"top, and its first entries are {list(self._unread)[:3]}"
            )
        self.kind = "a TensorMap" if "keys.npy" in self._unread else "a TensorBlock"

    def labels(self, name: str) -> LabelsRecord:
        with self._entry(name) as (stream, size):
            return _as_labels(read_npy(stream, size))

    def block(
        self, folder: str, properties: LabelsRecord | None = None, depth: int = 0
    ) -> BlockRecord:
        if depth > _MAX_NESTING:
            raise InvalidArgument(f"gradients are nested more than {_MAX_NESTING} deep")
        values = self._values(f"{folder}values.npy")
        samples = self.labels(f"{folder}samples.npy")
        components = [self.labels(f"{folder}components/{i}.npy") for i in range(values.ndim - 2)]
        properties = properties or self.labels(f"{folder}properties.npy")
        self._unread.pop(f"{folder}properties.npy", None)  # a gradient's are its parent's
        gradients = {
            name: self.block(f"{folder}gradients/{name}/", properties, depth + 1)
            for name in self._gradient_names.get(folder, ())
        }
        return BlockRecord(values, samples, components, properties, gradients)

    def info(self) -> dict[str, str]:
        if "info.json" not in self._unread:
            return {}
        with self._entry("info.json") as (stream, size):
            text = stream.read(size)
            try:
                info = json.loads(text)
            except (ValueError, RecursionError) as error:
                raise InvalidArgument(f"this is not valid JSON ({error})") from None
            if not isinstance(info, dict) or not all(type(each) is str for each in info.values()):
                raise InvalidArgument(f"expected an object of strings, got {describe(info)}")
        return info

    def check_nothing_is_left(self) -> None:
        """Refuse arrays that would be dropped in silence. Strays such as .DS_Store may stay."""
        for name in filter(_DATA_ENTRY.fullmatch, self._unread):
            raise InvalidArgument(f"{name!r} belongs to no key, gradient or axis of the data")
        for name in list(self._unread):
            with self._entry(name):  # opening tells a stray from an entry whose name is damaged
                pass

    def _values(self, name: str) -> Tensor:
        with self._entry(name) as (contents, size):
            stored = read_header(contents, size)
            if stored.element.type is np.complex128:
                raise InvalidType(
                    "the values are complex128, which MLX lacks; save them as complex64"
                )
            if stored.element.kind == "V":
                raise InvalidType(f"expected numbers, got values of dtype {stored.element}")
            return read_entry_tensor(self._stream, self._zip.getinfo(name), contents, stored, CPU)

    @contextmanager
    def _entry(self, name: str) -> Iterator[tuple[IO[bytes], int]]:
        entry = self._unread.pop(name, None)
        if entry is None:
            raise InvalidArgument(f"the archive is incomplete: {name!r} is missing")
        with reading_entry(self._zip, entry) as stream:
            yield stream, entry.file_size


def _archive_of(stream: IO[bytes], wanted: str) -> _Archive:
    if _starts_with_npy(stream):
        _as_labels(read_npy(stream, size_of(stream)))  # a plain array gets a message of its own
        raise _wrong_kind("Labels", wanted)
    archive = _Archive(stream)
    if archive.kind != wanted:
        raise _wrong_kind(archive.kind, wanted)
    return archive


def _wrong_kind(found: str, wanted: str) -> InvalidArgument:
    return InvalidArgument(f"this holds {found}, not {wanted}; read it with {_LOADERS[found]}")


def _starts_with_npy(stream: IO[bytes]) -> bool:
    start = stream.read(len(MAGIC))
    stream.seek(0)
    return start == MAGIC


def _as_labels(array: npt.NDArray[Any]) -> LabelsRecord:
    names = array.dtype.names
    if names is None or array.ndim != 1 or any(array.dtype[name] != np.int32 for name in names):
        raise InvalidArgument(f"labels are a 1-D array of int32 fields, got {describe(array)}")
    if not names and len(array) > 1:  # such rows take no bytes, so the size proved nothing
        raise InvalidArgument(f"labels without names claim {len(array):,} entries; 1 is the most")
    return LabelsRecord(list(names), np.ndarray((len(array), len(names)), np.int32, array.data))


def _as_array(labels: LabelsRecord) -> npt.NDArray[Any]:
    fields = np.dtype([(name, np.int32) for name in labels.names])
    return np.ndarray(len(labels.rows), fields, labels.rows.data)


def _write_record(stream: IO[bytes], record: Record) -> None:
    if isinstance(record, LabelsRecord):
        write_npy(stream, _as_array(record))
        return
    evaluate_for_writing(_values_in(record))
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in _arrays(record):
            with writing_entry(archive, name) as entry:
                if isinstance(array, Tensor):
                    write_npy_tensor(entry, array)
                else:
                    write_npy(entry, array)
        if isinstance(record, MapRecord) and record.info:
            with writing_entry(archive, "info.json") as entry:
                entry.write(json.dumps(record.info).encode())


def _values_in(record: Record) -> list[Tensor]:
    arrays = () if isinstance(record, LabelsRecord) else _arrays(record)
    return [array for _, array in arrays if isinstance(array, Tensor)]


def _arrays(record: BlockRecord | MapRecord) -> Iterator[tuple[str, Tensor | npt.NDArray[Any]]]:
    if isinstance(record, BlockRecord):
        yield from _block_arrays(record, "", 0)
        return
    yield "keys.npy", _as_array(record.keys)
    for position, block in enumerate(record.blocks):
        yield from _block_arrays(block, f"blocks/{position}/", 0)


def _block_arrays(
    block: BlockRecord, folder: str, depth: int
) -> Iterator[tuple[str, Tensor | npt.NDArray[Any]]]:
    yield f"{folder}values.npy", block.values
    yield f"{folder}samples.npy", _as_array(block.samples)
    for position, component in enumerate(block.components):
        yield f"{folder}components/{position}.npy", _as_array(component)
    if not depth:
        yield f"{folder}properties.npy", _as_array(block.properties)
    for name, gradient in block.gradients.items():
        if not name or not name.isprintable() or "/" in name:
            raise InvalidArgument(
                f"a gradient named {name!r} cannot be saved; use printable text without '/'"
            )
        yield from _block_arrays(gradient, f"{folder}gradients/{name}/", depth + 1)
