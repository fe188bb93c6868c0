"""Opening a path or an open file, and saying in errors which one it was."""

from __future__ import annotations

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

from lucid._core.api.arguments import describe
from lucid._core.base.errors import InvalidType, LucidError
from lucid._files.atomic import atomic_write
from lucid._files.held_file import HeldFile, HeldStream

File = str | os.PathLike[str] | IO[bytes]

_CHUNK = 2**24


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of the message of any error about the data."""
    try:
        yield
    except LucidError as error:
        error.args = (f"{place}: {error.args[0]}",)
        raise


@contextmanager
def reading(file: File, *, hold: bool = False) -> Iterator[IO[bytes]]:
    """Yield a seekable stream of a path, or of the rest of a binary file. Errors name the path.

    With `hold`, a regular file gives a `HeldStream`, whose arrays can be read later.
    """
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as stream, located(repr(os.fspath(file))):
            if hold and HeldFile.can_hold(stream):
                yield _held(stream)
            else:
                yield stream if stream.seekable() else io.BytesIO(stream.read())
    else:
        _check_binary_file(file, "read")
        yield _held(file) if hold and HeldFile.can_hold(file) else io.BytesIO(file.read())


@contextmanager
def writing(file: File, *, may_be_large: bool = False) -> Iterator[IO[bytes]]:
    """Yield a stream whose bytes reach a path or a binary file only if the block finishes.

    Those for a binary file wait in memory, or with `may_be_large` in a temporary file.
    """
    if isinstance(file, str | os.PathLike):
        with atomic_write(file) as stream:
            yield stream
        return
    _check_binary_file(file, "write")
    with tempfile.SpooledTemporaryFile(_CHUNK) if may_be_large else io.BytesIO() as waiting:
        yield waiting
        waiting.seek(0)
        while chunk := waiting.read(_CHUNK if may_be_large else -1):
            if isinstance(file, io.RawIOBase):  # each of its writes may take just a part
                rest = memoryview(chunk)
                while rest:
                    rest = rest[file.write(rest) :]
            else:
                file.write(chunk)


def size_of(stream: IO[bytes]) -> int:
    """Return the length of a seekable stream, and rewind it."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return size


def _held(stream: IO[bytes]) -> IO[bytes]:
    stream.flush()
    file = HeldFile(stream)
    stream.seek(0, os.SEEK_END)  # as if it had been read
    return cast(IO[bytes], HeldStream(file))


def _check_binary_file(file: object, method: str) -> None:
    if not hasattr(file, method) or isinstance(file, io.TextIOBase):
        raise InvalidType(
            f"expected a path or a file opened in binary mode, got {describe(file)}; "
            "for bytes in memory, use io.BytesIO"
        )
