"""The process in which one library runs one case. `measuring.Worker` is its other end."""

import contextlib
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
    if library == "mlx":
        mx = importlib.import_module("mlx.core")
        mx.set_default_device(mx.gpu if on_gpu else mx.cpu)
    work = getattr(importlib.import_module(case.module), f"{case.name}_{library}")(scale)
    connection.send(None)
    connection.recv()
    connection.send(_first_call(case, work))
    while True:
        connection.recv()
        connection.send(_round(work))


def _first_call(case, work):
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak of building the data
    before, start = _peak_megabytes(), time.perf_counter()
    results = work()
    seconds, peak = time.perf_counter() - start, _peak_megabytes()
    return seconds, peak, peak - before, summarise(case, results)


def _round(work):
    times, end = [], time.perf_counter() + ROUND_SECONDS
    while (start := time.perf_counter()) < end or not times:
        work()
        times.append(time.perf_counter() - start)
    return times


def _peak_megabytes():
    if sys.platform == "linux":  # where getrusage would count the parent's peak as well
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024e-6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1e-6


if __name__ == "__main__":
    with contextlib.suppress(EOFError):
        serve(Connection(int(sys.argv[1])))
