"""Reading parts of a file by position. Nothing is mapped, so nothing can give a bus error.

Each `os.pread` gives up the interpreter's lock, and beside a busy thread it can take 5 ms to get
that back. So many small reads go to Linux in one call, and elsewhere a background thread keeps the
lock while it makes them.
"""

from __future__ import annotations

import ctypes
import os
import threading
from itertools import repeat

import numpy as np
import numpy.typing as npt

from lucid._files.batched_reads import read_batch

Bytes = npt.NDArray[np.uint8]
Offsets = npt.NDArray[np.int64]

_NEAR = 4096  # bytes; to read across a gap of this size costs about as much as another call
_MAX_SCRATCH = 2**23  # bytes that are read at a time, if some of them are gaps
_FEW = 8  # reads
_SMALL = 2**16  # bytes
_MAX_READ = 2**30  # macOS refuses 2 GiB

_pread_keeping_lock = ctypes.PyDLL(None).pread
_pread_keeping_lock.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int64]
_pread_keeping_lock.restype = ctypes.c_ssize_t


def read_into(descriptor: int, offset: int, buffer: memoryview) -> None:
    """Fill a buffer from a place in a file, or raise `EOFError`."""
    while buffer:
        count = os.preadv(descriptor, [buffer[:_MAX_READ]], offset)
        if not count:
            raise EOFError
        buffer, offset = buffer[count:], offset + count


def read_records(descriptor: int, starts: Offsets, size: int) -> Bytes:
    """Return the `size` bytes at each start, end to end. They are in order and do not overlap."""
    is_far = starts[1:] - starts[:-1] > size + _NEAR
    if np.count_nonzero(is_far) > 0.75 * len(starts):  # joining the rest would cost more time
        return _read_extents(descriptor, starts, np.full(len(starts), size))
    edges = np.concatenate([[0], np.flatnonzero(is_far) + 1, [len(starts)]])
    offsets = starts[edges[:-1]]
    lengths = starts[edges[1:] - 1] + size - offsets
    total = int(lengths.sum())
    if total == len(starts) * size:
        return _read_extents(descriptor, offsets, lengths)
    if total > _MAX_SCRATCH:
        halves = np.array_split(starts, 2)
        return np.concatenate([read_records(descriptor, half, size) for half in halves])
    scratch = _read_extents(descriptor, offsets, lengths)
    skipped = offsets - (lengths.cumsum() - lengths)
    at_every_byte = np.ndarray(total - size + 1, f"V{size}", scratch, strides=(1,))
    records: npt.NDArray[np.void] = at_every_byte[starts - skipped.repeat(np.diff(edges))]
    return records.view(np.uint8)


def _read_extents(descriptor: int, offsets: Offsets, lengths: Offsets) -> Bytes:
    ends = lengths.cumsum()
    data, places = np.empty(ends[-1], np.uint8), ends - lengths
    if len(offsets) > _FEW and len(data) <= _SMALL * len(offsets):
        addresses = places + data.ctypes.data
        if read_batch(descriptor, offsets, lengths, addresses):
            return data
        if _read_each(descriptor, offsets, lengths, addresses):
            return data
    # This also finishes a short read, and finds the cause of a failed one.
    for offset, place, end in zip(offsets.tolist(), places.tolist(), ends.tolist(), strict=True):
        read_into(descriptor, offset, data.data[place:end])
    return data


def _read_each(descriptor: int, offsets: Offsets, lengths: Offsets, addresses: Offsets) -> bool:
    """Read without giving up the lock, if that is worth it. Tell whether every byte arrived."""
    if threading.current_thread() is threading.main_thread():
        return False
    sizes: list[int] = lengths.tolist()
    calls = zip(repeat(descriptor), addresses.tolist(), sizes, offsets.tolist())
    return [_pread_keeping_lock(*call) for call in calls] == sizes  # a loop lets threads take turns
