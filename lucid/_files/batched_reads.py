"""Many positional reads in one system call, through Linux's `io_submit`. See its manual page."""

from __future__ import annotations

import ctypes
import os
import platform
import sys

import numpy as np
import numpy.typing as npt

# The numbers of io_setup, io_submit and io_getevents, which the C library does not wrap.
_CALLS = {("linux", "x86_64"): (206, 209, 208), ("linux", "aarch64"): (0, 2, 4)}.get(
    (sys.platform, platform.machine())
)
_DEPTH = 1024  # reads in one call; all processes share an allowance of 65,536
_DESCRIPTOR, _ADDRESS, _LENGTH, _OFFSET = 2, 3, 4, 5  # among the eight words of a request
_RESULT = 2  # among the four words of an event


class _Queue:
    """A context in the kernel, and the tables that it reads and fills. One thread uses it."""

    def __init__(self, setup: int, submit: int, collect: int) -> None:
        # Only the reading itself gives up the interpreter's lock.
        self._call, self._quick_call = ctypes.CDLL(None).syscall, ctypes.PyDLL(None).syscall
        for call in (self._call, self._quick_call):
            call.argtypes, call.restype = [ctypes.c_long] * 6, ctypes.c_long
        context = ctypes.c_long(0)
        self.works = self._quick_call(setup, _DEPTH, ctypes.addressof(context), 0, 0, 0) == 0
        self._context, self._submit, self._collect = context.value, submit, collect
        self._requests = np.zeros((_DEPTH, 8), np.int64)
        self._pointers = self._requests.ctypes.data + 64 * np.arange(_DEPTH)
        self._events = np.zeros((_DEPTH, 4), np.int64)
        self._pointers_at, self._events_at = self._pointers.ctypes.data, self._events.ctypes.data

    def read(self, descriptor: int, *columns: npt.NDArray[np.int64]) -> bool:
        offsets, lengths, addresses = columns
        count = len(offsets)
        requests = self._requests[:count]
        requests[:, _DESCRIPTOR] = descriptor << 32  # below it is the command, and 0 is to read
        requests[:, _ADDRESS] = addresses
        requests[:, _LENGTH] = lengths
        requests[:, _OFFSET] = offsets
        begun = max(0, self._call(self._submit, self._context, count, self._pointers_at, 0, 0))
        # Reads through the page cache have ended by now, so this does not wait.
        ended = self._quick_call(self._collect, self._context, begun, begun, self._events_at, 0)
        self.works = ended == begun  # or else events are left that the next read would miscount
        return self.works and bool(self._events[:ended, _RESULT].sum() == lengths.sum())


_idle: list[_Queue] = []
os.register_at_fork(after_in_child=_idle.clear)  # a child has none of the contexts


def read_batch(
    descriptor: int,
    offsets: npt.NDArray[np.int64],
    lengths: npt.NDArray[np.int64],
    addresses: npt.NDArray[np.int64],
) -> bool:
    """Read parts of a file to addresses in memory. Tell whether every byte arrived.

    None does where the system lacks or forbids these calls.
    """
    if _CALLS is None:
        return False
    try:
        queue = _idle.pop()
    except IndexError:
        queue = _Queue(*_CALLS)
    parts = (slice(start, start + _DEPTH) for start in range(0, len(offsets), _DEPTH))
    arrived = queue.works and all(
        queue.read(descriptor, offsets[part], lengths[part], addresses[part]) for part in parts
    )
    _idle.append(queue)  # but not after an interrupt, which may have left events in it
    return arrived
