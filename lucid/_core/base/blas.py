"""Gives MLX, and nothing else in the process, an optimised BLAS on Linux.

MLX's wheel is linked to the reference BLAS. Preloading a faster one would also replace PyTorch's,
and `scipy-openblas32` prefixes its names, so the loader cannot do this for us. Instead the three
pointers through which `libmlx.so` calls its products are changed, in this process's memory only.
"""

import atexit
import ctypes
import importlib.util
import math
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import mlx.core as mx

from lucid._core.base.streams import lock, streams

_ROUTINES = ("cblas_sgemm", "cblas_dgemm", "cblas_cgemm")  # all the BLAS that MLX calls itself
_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS")
_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
# An idle thread sleeps after 2**20 cycles. OpenBLAS's own 2**28 takes a core from whatever runs
# in the next 0.1 s, which halved the speed of PyTorch.
_SPIN = 20


class _Mapping(NamedTuple):
    start: int
    end: int
    writable: bool
    file: str


@cache
def install() -> str:
    """Switch MLX to OpenBLAS if all is as expected. Return which BLAS it uses, and why."""
    if sys.platform != "linux":
        return "Accelerate" if sys.platform == "darwin" else "unknown"
    try:
        return _switch()
    except (OSError, AttributeError, ValueError, LookupError) as reason:
        return f"MLX's own, which may be slow: {reason} (see docs/devices.md)"


def _switch() -> str:
    memory, process, mlx = _mappings(), ctypes.CDLL(None), ctypes.CDLL(mx.__file__)
    originals = [_address(mlx, routine) for routine in _ROUTINES]
    linked = _file_at(originals[0], memory)
    # A BLAS that the user chose stays. It may have only the Fortran names, which MLX's BLAS calls.
    for routine, caller in (("cblas_sgemm", "libmlx.so"), ("sgemm_", linked)):
        if hasattr(process, routine) and _pointers_to(_address(process, routine), caller, memory):
            return f"{_file_at(_address(process, routine), memory)} (preloaded)"
    if not linked.startswith("libblas-"):  # a wheel's copy has a hash in its name
        return f"{linked} (linked to MLX)"
    if os.environ.get("LUCID_OPENBLAS") == "0":
        raise LookupError("LUCID_OPENBLAS=0")
    writable = [part for part in memory if part.writable]
    found = [_pointers_to(original, "libmlx.so", writable) for original in originals]
    if any(len(pointers) != 1 for pointers in found):  # read-only, or not bound yet
        raise LookupError("libmlx.so is not linked as expected")
    openblas = _load_openblas()
    replacements = [_address(openblas, f"scipy_{routine}") for routine in _ROUTINES]
    openblas.scipy_openblas_get_config.restype = ctypes.c_char_p
    release = " ".join(openblas.scipy_openblas_get_config().decode().split()[:2])
    threads = openblas.scipy_openblas_get_num_threads()

    # Nothing below can fail, so MLX gets all three routines or none.
    slots = [pointers[0] for pointers in found]
    _point(slots, replacements)
    os.register_at_fork(before=_wait_for_products)
    atexit.register(_switch_back, slots, originals)
    return f"{release} from scipy-openblas32, {threads} thread{'s' * (threads != 1)}"


def _point(slots: list[int], addresses: list[int]) -> None:
    for slot, address in zip(slots, addresses, strict=True):
        ctypes.c_void_p.from_address(slot).value = address  # one word, so MLX may be running


def _wait_for_products() -> None:
    """OpenBLAS stops its threads at a fork and at exit, and hangs if they are at work."""
    with lock:
        busy = list(streams.values())
        if not streams.forked:  # a child has no thread behind the stream that plain MLX code uses
            busy.append(mx.default_stream(mx.Device(mx.cpu)))
        for stream in busy:
            with suppress(RuntimeError):  # the failure of work whose result nobody read
                mx.synchronize(stream)


def _switch_back(slots: list[int], originals: list[int]) -> None:
    """At exit, keep out of OpenBLAS whatever a daemon thread or a later handler still starts."""
    with lock:
        _wait_for_products()
        _point(slots, originals)


def _address(library: ctypes.CDLL, name: str) -> int:
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


def _mappings() -> list[_Mapping]:
    """List the readable parts of this process's memory that come from files."""
    mappings = []
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).split("\n"):
        span, _, rest = line.partition(" ")
        if rest.startswith("r") and "/" in rest:
            start, end = (int(bound, 16) for bound in span.split("-"))
            mappings.append(_Mapping(start, end, rest.startswith("rw"), rest.rpartition("/")[2]))
    return mappings


def _file_at(address: int, memory: list[_Mapping]) -> str:
    return next((part.file for part in memory if part.start <= address < part.end), "unknown")


def _pointers_to(address: int, file: str, memory: list[_Mapping]) -> list[int]:
    """Find where a library keeps `address`."""
    word, found = bytes(ctypes.c_void_p(address)), []
    for part in memory:
        if part.file == file:
            data, offset = ctypes.string_at(part.start, part.end - part.start), -1
            while (offset := data.find(word, offset + 1)) >= 0:
                if offset % len(word) == 0:
                    found.append(part.start + offset)
    return found


def _load_openblas() -> ctypes.CDLL:
    # Importing the package would make its names global, and SciPy would bind to them.
    spec = importlib.util.find_spec("scipy_openblas32")
    if spec is None or spec.origin is None:
        raise LookupError("scipy-openblas32 is not installed")
    settings = {"OPENBLAS_THREAD_TIMEOUT": str(_SPIN)}
    if not any(map(os.environ.get, _THREAD_VARIABLES)) and (quota := _cpu_quota()):
        settings["OPENBLAS_NUM_THREADS"] = str(quota)
    # OpenBLAS reads these once, as it loads. No other library or child process should see them.
    added = settings.keys() - os.environ.keys()
    os.environ.update({name: settings[name] for name in added})
    try:
        return ctypes.CDLL(str(Path(spec.origin).with_name("lib") / "libscipy_openblas.so"))
    finally:
        for name in added:
            del os.environ[name]


def _cpu_quota() -> int | None:
    """Return how many cores' time the container may use. OpenBLAS counts the host's cores."""
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = (int(n) for name in names for n in (_CGROUP / name).read_text().split())
            if quota > 0:
                return math.ceil(quota / period)
    return None
