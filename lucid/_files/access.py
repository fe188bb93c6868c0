"""Opening a path or an open file, and saying in errors which one it was."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from lucid._core.api.arguments import describe
from lucid._core.base.errors import InvalidType, LucidError
from lucid._files.atomic import atomic_write

File = str | os.PathLike[str] | IO[bytes]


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
    """Yield a seekable stream of a path, or of the rest of a binary file. Errors name the path."""
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as stream, located(repr(os.fspath(file))):
            yield stream if stream.seekable() else io.BytesIO(stream.read())
    else:
        _check_binary_file(file, "read")
        yield io.BytesIO(file.read())


@contextmanager
def writing(file: File) -> Iterator[IO[bytes]]:
    """Yield a stream whose bytes reach a path or a binary file only if the block finishes."""
    if isinstance(file, str | os.PathLike):
        with atomic_write(file) as stream:
            yield stream
        return
    _check_binary_file(file, "write")
    buffer = io.BytesIO()
    yield buffer
    if isinstance(file, io.RawIOBase):  # each of its writes may take just a part
        rest = buffer.getbuffer()
        while rest:
            rest = rest[file.write(rest) :]
    else:
        file.write(buffer.getvalue())


def size_of(stream: IO[bytes]) -> int:
    """Return the length of a seekable stream, and rewind it."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return size


def _check_binary_file(file: object, method: str) -> None:
    if not hasattr(file, method) or isinstance(file, io.TextIOBase):
        raise InvalidType(
            f"expected a path or a file opened in binary mode, got {describe(file)}; "
            "for bytes in memory, use io.BytesIO"
        )
