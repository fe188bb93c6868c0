"""The process in which one library runs one case. `measuring.Worker` is its other end."""

import contextlib
import gc
import importlib
import re
import resource
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.equality import summarise

ROUND_SECONDS = 0.08  # outlasts the spinning of the previous library's idle threads


def serve(connection):
    """Build the work, make its first call, then time a round for each further request."""
    case, library, scale, on_gpu = connection.recv()
    if library in ("mlx", "mlx_lm"):
        mx = importlib.import_module("mlx.core")
        mx.set_default_device(mx.gpu if on_gpu else mx.cpu)
        if case.matmul_bound:
            _share_blas(mx)
    work = getattr(importlib.import_module(case.module), f"{case.name}_{library}")(scale)
    clock = time.thread_time if case.thread_time else time.perf_counter
    connection.send(None)
    connection.recv()
    connection.send(_first_call(case, library, work, clock))
    while True:
        connection.recv()
        connection.send(_round(work, clock))


def _share_blas(mx):
    """Importing Lucid chooses the BLAS of the whole process's MLX. Keep only that."""
    limit = mx.set_cache_limit(0)  # the only way to read it
    mx.set_cache_limit(limit)
    importlib.import_module("lucid")
    mx.set_cache_limit(limit)


def _first_call(case, library, work, clock):
    counts_arrays = case.is_language_model and library != "torch"
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak of building the data
    before = _restart_array_peak() if counts_arrays else _peak_megabytes()
    start = clock()
    results = work()
    seconds = clock() - start
    peak = _array_peak() if counts_arrays else _peak_megabytes()
    return seconds, peak, peak - before, summarise(case, results)


def _round(work, clock):
    times, end = [], time.perf_counter() + ROUND_SECONDS
    while time.perf_counter() < end or not times:
        start = clock()
        work()
        times.append(clock() - start)
    return times


def _restart_array_peak():
    mx = importlib.import_module("mlx.core")
    gc.collect()
    mx.reset_peak_memory()
    return mx.get_active_memory() * 1e-6


def _array_peak():
    return importlib.import_module("mlx.core").get_peak_memory() * 1e-6


def _peak_megabytes():
    if sys.platform == "linux":  # where getrusage would count the parent's peak as well
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024e-6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1e-6


if __name__ == "__main__":
    with contextlib.suppress(EOFError):
        serve(Connection(int(sys.argv[1])))
