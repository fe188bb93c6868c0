"""Zip files, read without trusting the sizes that they claim."""

from __future__ import annotations

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

from lucid._core.base.errors import InvalidArgument, LucidError
from lucid._files.access import located, size_of

_DATE = (2000, 1, 1, 0, 0, 0)  # fixed, so that equal data gives equal bytes
_DIRECTORY_RECORD = b"PK\x01\x02"
_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and of the extra fields
_EMPTY_SIZE = 22  # the end record alone
_MAX_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
_FAULTS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError, ValueError)


def open_archive(stream: IO[bytes]) -> zipfile.ZipFile:
    """Open a zip file whose directory agrees with the file's real size."""
    size = room = size_of(stream)
    with _faults_explained():
        archive = zipfile.ZipFile(stream)
    if not archive.namelist() and size > _EMPTY_SIZE + len(archive.comment):
        raise InvalidArgument("the archive is damaged: its directory lists none of its data")
    if len(set(archive.namelist())) < len(archive.namelist()):
        raise InvalidArgument("the archive has two entries of the same name")
    for entry in archive.infolist():
        name = entry.filename
        if entry.flag_bits & 1:
            raise InvalidArgument(f"{name!r} is encrypted; write the file without a password")
        if entry.compress_type not in _MAX_EXPANSION:
            raise InvalidArgument(
                f"{name!r} uses zip compression method {entry.compress_type}; "
                "only uncompressed and deflate entries are read"
            )
        room -= entry.compress_size  # shared bytes would let a small file expand without limit
        if room < 0 or entry.file_size > entry.compress_size * _MAX_EXPANSION[entry.compress_type]:
            claimed = max(entry.file_size, entry.compress_size)
            raise InvalidArgument(f"{name!r} claims {claimed:,} bytes, more than the archive holds")
        if _DIRECTORY_RECORD in entry.comment:  # after a damaged length, which zipfile accepts
            raise InvalidArgument(f"the archive is damaged: {name!r} hides the entries after it")
        if not 0 <= entry.header_offset < size:
            raise InvalidArgument(f"the archive is damaged: it places {name!r} outside the file")
    return archive


@contextmanager
def reading_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    """Yield the contents of an entry. Errors inside name it."""
    with located(entry.filename), _faults_explained(), archive.open(entry) as stream:
        yield stream


@contextmanager
def decompressing(stream: IO[bytes], entry: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    """Yield the contents of an entry, from a stream that stands at its `data_offset`."""
    with _faults_explained(), zipfile.ZipExtFile(stream, "r", entry) as contents:
        yield cast(IO[bytes], contents)


def data_offset(stream: IO[bytes], entry: zipfile.ZipInfo) -> int:
    """Return where the data of an entry starts. Opening the entry has checked its header."""
    stream.seek(entry.header_offset)
    offset: int = (
        entry.header_offset + _HEADER.size + sum(_HEADER.unpack(stream.read(_HEADER.size)))
    )
    if offset + entry.compress_size > size_of(stream):
        raise EOFError
    return offset


def writing_entry(archive: zipfile.ZipFile, name: str, extra: bytes = b"") -> IO[bytes]:
    """Open a new uncompressed entry, of any size. `extra` holds further fields of its header."""
    entry = zipfile.ZipInfo(name, _DATE)
    entry.extra = extra
    return archive.open(entry, "w", force_zip64=True)


@contextmanager
def _faults_explained() -> Iterator[None]:
    try:
        yield
    except LucidError:
        raise
    except _FAULTS as error:
        cause = str(error).replace("File is not a zip file", "its directory is missing")
        raise InvalidArgument(
            f"the archive is truncated or damaged ({cause or 'it ends early'})"
        ) from error
