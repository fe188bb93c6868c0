"""How large a tensor can be. Past these limits MLX overflows or crashes, so Lucid asks first."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import mlx.core as mx

from lucid._core.base.errors import InvalidArgument, OutOfMemory
from lucid._core.base.streams import has_gpu

Shape = tuple[int, ...]

MAX_DIMENSION = 2**31 - 1
ALWAYS_FITS = 2**28  # bytes; smaller results skip the look at the machine
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def largest_allocation() -> int:
    """Return the most bytes that one tensor can occupy on this machine."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    if has_gpu():  # Metal allocates for the CPU too
        limits.append(int(mx.device_info(mx.gpu)["max_buffer_length"]))
    return min(limits)


def check_shape(shape: Shape) -> Shape:
    """Return `shape` if MLX can represent it."""
    for size in shape:
        if not 0 <= size <= MAX_DIMENSION:
            raise InvalidArgument(
                f"shape {shape} has a dimension of size {size}; sizes go from 0 to 2**31 - 1"
            )
    return shape


def check_allocation(shape: Shape, itemsize: int) -> None:
    """Raise unless an array of this shape and element size can exist on this machine."""
    nbytes = math.prod(check_shape(shape)) * itemsize
    if nbytes > ALWAYS_FITS and nbytes > largest_allocation():
        raise OutOfMemory(
            f"a result of shape {shape} needs {nbytes / 2**30:,.1f} GiB, and this machine can "
            f"allocate {largest_allocation() / 2**30:,.1f} GiB; work in smaller pieces"
        )
