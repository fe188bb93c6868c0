"""The `.mts` format, between bytes and plain records of NumPy arrays.

Labels are a bare NPY file; a block or a map is a zip of NPY files. This module checks the
container, and the classes that are built from the records check what the arrays mean.
"""

from __future__ import annotations

import io
import json
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
import numpy.typing as npt

from lucid._core.errors import InvalidArgument, InvalidType, LucidError, warn
from lucid._files.atomic import atomic_write
from lucid._files.npy import MAGIC, read_npy, write_npy
from lucid.labeled._arguments import describe
from lucid.labeled._rows import Rows

File = str | os.PathLike[str] | IO[bytes]
Buffer = bytes | bytearray | memoryview | npt.NDArray[np.uint8]

_DATE = (2000, 1, 1, 0, 0, 0)  # fixed, so that equal data gives equal bytes
_MAX_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
_MAX_NESTING = 32
_DIRECTORY_RECORD = b"PK\x01\x02"
_GRADIENT_ENTRY = re.compile(r"(.*)gradients/([^/]+)/values\.npy", re.DOTALL)
_DATA_ENTRY = re.compile(r"(blocks|gradients|components)/.*\.npy")
_ZIP_FAULTS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    NotImplementedError,
    ValueError,
)
_LOADERS = {"Labels": "load_labels", "a TensorBlock": "load_block", "a TensorMap": "load"}


class LabelsRecord(NamedTuple):
    names: list[str]
    rows: Rows


class BlockRecord(NamedTuple):
    values: npt.NDArray[Any]
    samples: LabelsRecord
    components: list[LabelsRecord]
    properties: LabelsRecord
    gradients: dict[str, BlockRecord]


class MapRecord(NamedTuple):
    keys: LabelsRecord
    blocks: list[BlockRecord]
    info: dict[str, str]


Record = LabelsRecord | BlockRecord | MapRecord


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of the message of any error about the data."""
    try:
        yield
    except LucidError as error:
        error.args = (f"{place}: {error.args[0]}",)
        raise


@contextmanager
def reading(file: File) -> Iterator[IO[bytes]]:
    """Yield a seekable stream of a path or a binary file. Errors inside name the path."""
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as stream, located(repr(os.fspath(file))):
            yield stream if stream.seekable() else io.BytesIO(stream.read())
    else:
        _check_binary_file(file, "read")
        yield io.BytesIO(file.read())


def as_stream(buffer: Buffer) -> IO[bytes]:
    """Return bytes in memory as a file."""
    try:
        return io.BytesIO(memoryview(buffer).tobytes())  # type: ignore[arg-type,unused-ignore]
    except TypeError:
        raise InvalidType(f"buffer must be bytes-like, got {describe(buffer)}") from None


def read_labels(stream: IO[bytes]) -> LabelsRecord:
    """Read a file of labels."""
    if _starts_with_npy(stream):
        return _as_labels(read_npy(stream, _size(stream)))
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
    if not isinstance(file, str | os.PathLike):
        _check_binary_file(file, "write")
        file.write(to_bytes(record))
        return
    path = os.fspath(file)
    if not path.endswith(".mts"):
        path += ".mts"
        warn(f"the file name lacks the extension .mts, so the data goes to {path!r}")
    with atomic_write(path) as stream:
        _write_record(stream, record)


def to_bytes(record: Record) -> bytes:
    """Return what `write` would put in a file."""
    stream = io.BytesIO()
    _write_record(stream, record)
    return stream.getvalue()


class _Archive:
    """A zip file whose directory has been checked against the file's real size."""

    def __init__(self, stream: IO[bytes]) -> None:
        size, start = _size(stream), stream.read(16)
        if not start.startswith(b"PK"):
            found = f"it starts with {start!r}" if start else "it is empty"
            raise InvalidArgument(f"this is not an .mts file, which is zip or NPY data: {found}")
        with _zip_faults_explained():
            self._zip = zipfile.ZipFile(stream)
        entries = self._zip.infolist()
        self._unread = {entry.filename: entry for entry in entries}
        if len(self._unread) < len(entries):
            raise InvalidArgument("the archive has two entries of the same name")
        _check_directory(entries, size)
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
        with self._entry(f"{folder}values.npy") as (stream, size):
            values = read_npy(stream, size)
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

    @contextmanager
    def _entry(self, name: str) -> Iterator[tuple[IO[bytes], int]]:
        entry = self._unread.pop(name, None)
        if entry is None:
            raise InvalidArgument(f"the archive is incomplete: {name!r} is missing")
        with located(name), _zip_faults_explained(), self._zip.open(entry) as stream:
            yield stream, entry.file_size


def _check_directory(entries: list[zipfile.ZipInfo], size: int) -> None:
    room = size  # entries must not share bytes, or a small file could expand without limit
    for entry in entries:
        name = entry.filename
        if entry.flag_bits & 1:
            raise InvalidArgument(f"{name!r} is encrypted; an .mts file has no password")
        if entry.compress_type not in _MAX_EXPANSION:
            raise InvalidArgument(
                f"{name!r} uses zip compression method {entry.compress_type}; "
                "an .mts file is uncompressed or uses deflate"
            )
        room -= entry.compress_size
        if room < 0 or entry.file_size > entry.compress_size * _MAX_EXPANSION[entry.compress_type]:
            claimed = max(entry.file_size, entry.compress_size)
            raise InvalidArgument(f"{name!r} claims {claimed:,} bytes, more than the archive holds")
        if _DIRECTORY_RECORD in entry.comment:  # after a damaged length, which zipfile accepts
            raise InvalidArgument(f"the archive is damaged: {name!r} hides the entries after it")
        if not 0 <= entry.header_offset < size:
            raise InvalidArgument(f"the archive is damaged: it places {name!r} outside the file")


@contextmanager
def _zip_faults_explained() -> Iterator[None]:
    try:
        yield
    except LucidError:
        raise
    except _ZIP_FAULTS as error:
        cause = str(error).replace("File is not a zip file", "its directory is missing")
        raise InvalidArgument(
            f"the archive is truncated or damaged ({cause or 'it ends early'})"
        ) from error


def _archive_of(stream: IO[bytes], wanted: str) -> _Archive:
    if _starts_with_npy(stream):
        _as_labels(read_npy(stream, _size(stream)))  # a plain array gets a message of its own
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


def _size(stream: IO[bytes]) -> int:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return size


def _check_binary_file(file: object, method: str) -> None:
    if not hasattr(file, method) or isinstance(file, io.TextIOBase):
        raise InvalidType(
            f"file must be a path or a file opened in binary mode, got {describe(file)}; "
            "for bytes in memory, use the _buffer form"
        )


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
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in _arrays(record):
            with archive.open(zipfile.ZipInfo(name, _DATE), "w", force_zip64=True) as entry:
                write_npy(entry, array)
        if isinstance(record, MapRecord) and record.info:
            archive.writestr(zipfile.ZipInfo("info.json", _DATE), json.dumps(record.info))


def _arrays(record: BlockRecord | MapRecord) -> Iterator[tuple[str, npt.NDArray[Any]]]:
    if isinstance(record, BlockRecord):
        yield from _block_arrays(record, "", 0)
        return
    yield "keys.npy", _as_array(record.keys)
    for position, block in enumerate(record.blocks):
        yield from _block_arrays(block, f"blocks/{position}/", 0)


def _block_arrays(
    block: BlockRecord, folder: str, depth: int
) -> Iterator[tuple[str, npt.NDArray[Any]]]:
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
