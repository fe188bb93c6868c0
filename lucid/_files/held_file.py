"""A file that is read long after it was opened, and gives the bytes that it had then or an error.

Its descriptor stays open, so the bytes outlive its name. A change in place shows in its size or its
time of modification, which are looked at after each read.
"""

from __future__ import annotations

import io
import os
import resource
import stat
import sys
import time
import weakref
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NamedTuple, Self, TypeVar

import numpy as np

from lucid._core.base.errors import LucidError
from lucid._files.extents import Bytes, Offsets, read_into, read_records

_Result = TypeVar("_Result")

_SAMPLE = 4096  # bytes
_STAMPING_CLOCK = 5 if sys.platform == "linux" else time.CLOCK_REALTIME  # CLOCK_REALTIME_COARSE
# In nanoseconds: a time that is a multiple of the first may have been rounded down by the second.
_RESOLUTIONS = ((10**9, 2 * 10**9), (10**7, 10**7), (1, 10**3))
_MAX_TICK = 10**7


class Version(NamedTuple):
    """What tells a file from another, and from itself after a write."""

    device: int
    inode: int
    size: int
    modified: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        """Return the version that a file has now."""
        return cls(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)

    def wait_until_writes_show(self) -> None:
        """Let the clock tick, if the file is so new that another write would get the same time."""
        step = next(step for unit, step in _RESOLUTIONS if self.modified % unit == 0)
        while -_MAX_TICK <= time.clock_gettime_ns(_STAMPING_CLOCK) - self.modified <= step:
            time.sleep(0.0005)

    def is_same_file(self, other: Version) -> bool:
        """Tell whether another version is of this file, and not of one that took its name."""
        return (self.device, self.inode) == (other.device, other.inode)


def changed_error(name: str, old_size: int, size: int) -> LucidError:
    """Return the error for a file that no longer has the bytes that it was opened with."""
    change = f"truncated from {old_size:,} to {size:,} bytes" if size < old_size else "rewritten"
    return LucidError(
        f"{name} was {change} after it was opened, so its old values are gone; open it again. "
        "To keep them, write a new file and rename it over the old one, as lucid.save does"
    )


class HeldFile:
    """The rest of a regular file, from where a stream stands. Any thread or child may read it.

    Once half of the process's descriptors are in use, a file is opened anew for each read instead.
    So is one that was unpickled.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        path = stream.name if isinstance(stream.name, str | bytes) else None
        self.name = "an open file" if path is None else repr(os.fsdecode(path))
        self._path = path and os.path.realpath(path)
        status = os.fstat(stream.fileno())
        self._version, self._status_changed = Version.of(status), status.st_ctime_ns
        self._version.wait_until_writes_show()
        self._origin = min(stream.tell(), status.st_size)
        self.size = status.st_size - self._origin
        self._sample = self._sample_of(stream.fileno())
        self._descriptor: int | None = None
        if path is None or _has_spare_descriptors(stream.fileno()):
            self._descriptor = os.dup(stream.fileno())
            weakref.finalize(self, os.close, self._descriptor).atexit = False

    @staticmethod
    def can_hold(stream: object) -> bool:
        """Tell whether a stream gives the very bytes of a regular file, as a gzip file does not."""
        raw = stream.raw if isinstance(stream, io.BufferedReader | io.BufferedRandom) else stream
        return type(raw) is io.FileIO and raw.readable() and _is_regular(raw.fileno())

    def read(self, offset: int, count: int) -> Bytes:
        """Return consecutive bytes."""
        data = np.empty(count, np.uint8)
        self._checked(lambda descriptor: read_into(descriptor, self._origin + offset, data.data))
        return data

    def read_records(self, offset: int, starts: Offsets, size: int) -> Bytes:
        """Return the `size` bytes at each of the ascending `starts`, counted from `offset`."""
        starts = starts + (self._origin + offset)
        return self._checked(lambda descriptor: read_records(descriptor, starts, size))

    def check(self) -> None:
        """Raise if the file has changed."""
        self._checked(lambda descriptor: None)

    def _checked(self, read: Callable[[int], _Result]) -> _Result:
        descriptor = self._reopen() if self._descriptor is None else self._descriptor
        try:
            with suppress(EOFError):
                result = read(descriptor)
                if self._is_unchanged(descriptor):  # afterwards, to notice a write meanwhile too
                    return result
            raise changed_error(self.name, self._version.size, os.fstat(descriptor).st_size)
        finally:
            if self._descriptor is None:
                os.close(descriptor)

    def _is_unchanged(self, descriptor: int) -> bool:
        status = os.fstat(descriptor)
        if Version.of(status) != self._version:
            return False
        # A rename or a chmod, or else a writer that put the old time back, as `cp -p` may.
        if status.st_ctime_ns != self._status_changed:
            if self._sample_of(descriptor) != self._sample:
                return False
            self._status_changed = status.st_ctime_ns
        return True

    def _sample_of(self, descriptor: int) -> int:
        last = max(0, self._version.size - _SAMPLE)
        places = sorted({0, last // 2, last})
        return zlib.crc32(b"".join([os.pread(descriptor, _SAMPLE, place) for place in places]))

    def _reopen(self) -> int:
        assert self._path is not None
        try:
            descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)  # it may be a pipe by now
        except (FileNotFoundError, NotADirectoryError):
            pass
        else:
            if self._version.is_same_file(Version.of(os.fstat(descriptor))):
                return descriptor
            os.close(descriptor)
        raise LucidError(
            f"{self.name} was replaced, moved or deleted after it was opened; open it again. Its "
            "old values are kept only in the process that opened it, and only while that uses "
            f"under half of its {_descriptor_limit():,} file descriptors (see ulimit -n)"
        )

    def __getstate__(self) -> dict[str, Any]:
        if self._path is None:
            raise LucidError("a file without a name cannot be found again; open it by its path")
        return vars(self) | {"_descriptor": None}

    def __deepcopy__(self, memo: object) -> Self:
        return self


class HeldStream(io.RawIOBase):
    """A held file as a stream with a position of its own, for the code that parses headers."""

    def __init__(self, file: HeldFile, position: int = 0) -> None:
        self.file, self._position = file, position

    def readable(self) -> bool:
        """It is."""
        return True

    def seekable(self) -> bool:
        """It is."""
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move to a position and return it."""
        position = offset + (0, self._position, self.file.size)[whence]
        if position < 0:
            raise OSError("a position cannot lie before the start of a file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        """Fill a buffer, as far as the file goes."""
        view = memoryview(buffer).cast("B")
        count = max(0, min(len(view), self.file.size - self._position))
        view[:count] = self.file.read(self._position, count).data
        self._position += count
        return count


def _is_regular(descriptor: int) -> bool:
    return stat.S_ISREG(os.fstat(descriptor).st_mode)


def _descriptor_limit() -> int:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 10240 if limit == resource.RLIM_INFINITY else limit  # macOS's OPEN_MAX


def _has_spare_descriptors(descriptor: int) -> bool:
    lowest_free = os.dup(descriptor)
    os.close(lowest_free)
    return lowest_free < _descriptor_limit() // 2
