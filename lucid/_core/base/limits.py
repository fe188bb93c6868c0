"""How large a tensor can be. Past these limits MLX overflows or crashes, so Lucid asks first."""

import math
import os
import resource
import sys
import threading
import time
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import mlx.core as mx

from lucid._core.base.devices import META, device
from lucid._core.base.errors import InvalidArgument, OutOfMemory
from lucid._core.base.streams import has_gpu

Shape = tuple[int, ...]

MAX_DIMENSION = 2**31 - 1
ALWAYS_FITS = 2**28  # bytes; smaller results skip the look at the machine
_RESERVE = 2**27  # bytes that are left for small results, temporaries and Python
_MOMENT_NS = 2_000_000
_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_DATA)
_PAGE = os.sysconf("SC_PAGE_SIZE")
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class _Allocations(threading.local):
    are_real = True  # False while a kernel is built only to learn the shapes of its results


allocations = _Allocations()


@cache
def _machine_memory() -> int:
    """Return the bytes of memory that the machine, or the container, has."""
    limits = [_PAGE * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


@cache
def _largest_buffer() -> int:
    """Metal allocates for the CPU too."""
    return int(mx.device_info(mx.gpu)["max_buffer_length"]) if has_gpu() else sys.maxsize


def largest_allocation() -> int:
    """Return the most bytes that one tensor could occupy in this process."""
    held = mx.get_active_memory() + mx.get_cache_memory()
    return min(_machine_memory(), _largest_buffer(), free_memory() + held)


def free_memory() -> int:
    """Return how many more bytes MLX can allocate before that fails, or the process is killed.

    macOS neither enforces limits nor kills: it swaps, and Metal raises. So there is no limit there.
    """
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            mapped, resident, of_files, _, _, data, _ = (
                _PAGE * int(pages) for pages in file.read().split()
            )
    except OSError:
        return sys.maxsize // 2
    rooms = [_machine_memory() - (resident - of_files)]
    for kind, used in zip(_LIMITS, (mapped, data), strict=True):
        limit = resource.getrlimit(kind)[0]
        if limit != resource.RLIM_INFINITY:
            rooms.append(limit - used)
    return max(0, min(rooms) - _RESERVE)


def recent_free_memory() -> int:
    """Like `free_memory`, whose answer may be a moment old: it costs more than adding an op.

    Resident memory grows by far less than the reserve in that time. Mapped memory can jump.
    """
    is_limited = any(resource.getrlimit(kind)[0] != resource.RLIM_INFINITY for kind in _LIMITS)
    return free_memory() if is_limited else _free_memory_in(time.monotonic_ns() // _MOMENT_NS)


@lru_cache(1)
def _free_memory_in(moment: int) -> int:
    return free_memory()


def no_room_error(nbytes: int) -> OutOfMemory:
    """Return the error for a result that does not fit beside the tensors that exist."""
    return OutOfMemory(
        f"a result needs {nbytes / 2**20:,.0f} MiB, and this process can allocate "
        f"{free_memory() / 2**20:,.0f} MiB more; delete tensors, or work in smaller pieces"
    )


def check_shape(shape: Shape) -> Shape:
    """Return `shape` if MLX can represent it."""
    for size in shape:
        if not 0 <= size <= MAX_DIMENSION:
            raise InvalidArgument(
                f"shape {shape} has a dimension of size {size}; sizes go from 0 to 2**31 - 1"
            )
    return shape


def check_allocation(shape: Shape, itemsize: int, device: device | None = None) -> None:
    """Raise unless an array of this shape and element size can exist on this machine.

    On "meta", only the shape has a limit.
    """
    nbytes = math.prod(check_shape(shape)) * itemsize
    if nbytes <= ALWAYS_FITS or device is META or not allocations.are_real:
        return
    if nbytes > largest_allocation():
        raise OutOfMemory(
            f"a result of shape {shape} needs {nbytes / 2**30:,.1f} GiB, and this machine can "
            f"allocate {largest_allocation() / 2**30:,.1f} GiB; work in smaller pieces"
        )
