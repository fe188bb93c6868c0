"""Running one case: a process for each library, timed in alternating rounds."""

import importlib
import importlib.util
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from benchmarks.catalog import PEERS, Case
from benchmarks.equality import agree

# By default, rounds end at whichever comes first. A busy machine needs many to show a quiet one.
ROUNDS, BUDGET_SECONDS = {1: 40, 10: 10}, 12
_ROOT = Path(__file__).parents[1]
_ON_MLX = ("lucid", "mlx")


@dataclass
class Settings:
    """What holds for a whole run."""

    scratch: Path
    device: str = "cpu"
    on_gpu: bool = False
    rounds: int | None = None
    timeout: float = 90


@dataclass
class Figures:
    """What one library measured. With a `fault`, the rest means nothing."""

    seconds: float = 0  # the fastest call
    cold_seconds: float | None = None  # the first two calls, if the kernel cache was empty
    peak: float = 0  # the process's megabytes during the first call
    growth: float = 0  # how many of those the call added
    drifted: bool = False
    fault: str | None = None


@dataclass
class Row:
    """One case at one size."""

    case: Case
    scale: int
    figures: dict[str, Figures]

    def sound(self, library):
        """Return a library's figures, if it ran and its results were right."""
        figures = self.figures.get(library)
        return figures if figures and not figures.fault else None

    def ratio(self, peer):
        """Return Lucid's time as a multiple of a peer's, if both are known."""
        ours, theirs = self.sound("lucid"), self.sound(peer)
        return ours.seconds / theirs.seconds if ours and theirs else None


class Worker:
    """A running `benchmarks.worker`. After a fault it is stopped, and its requests give None."""

    def __init__(self, case, library, scale, settings):
        # MLX keeps its compiled CPU kernels under TMPDIR. Later runs of the case share them.
        cache = settings.scratch / f"{case.name}-{library}"
        self.is_cold = not cache.exists()
        cache.mkdir(exist_ok=True)
        environment = {**os.environ, "TMPDIR": str(cache), "LUCID_DEVICE": settings.device}
        environment["BENCHMARK_SCRATCH"] = str(settings.scratch)  # for files that libraries share
        self.figures, self._timeout = Figures(), settings.timeout
        self._name, self._log = f"{case.name}_{library}", tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._connection, far_end = multiprocessing.Pipe()
        runner = ["-m", "lucid", "run"] if case.as_torch and library == "lucid" else []
        with far_end:
            self._process = subprocess.Popen(
                [sys.executable, *runner, "-m", "benchmarks.worker", str(far_end.fileno())],
                cwd=_ROOT,
                env=environment,
                pass_fds=[far_end.fileno()],
                stdout=self._log,
                stderr=self._log,
            )
        self._connection.send((case, library, scale, settings.on_gpu))

    def answer(self, ask=True):
        """Ask for the worker's next step, and wait for its outcome."""
        if self.figures.fault:
            return None
        try:
            if ask:
                self._connection.send(None)
            if self._connection.poll(self._timeout):
                return self._connection.recv()
            self.figures.fault = "timed out"
        except (EOFError, OSError):
            self.figures.fault = "failed"
        self._process.kill()
        self._log.seek(0)
        print(f"{self._name} {self.figures.fault}\n{self._log.read()}", file=sys.stderr)
        return None

    def close(self):
        self._process.kill()
        self._process.wait()
        self._connection.close()
        self._log.close()


def measure(case, scale, settings):
    """Run a case in Lucid and in each installed peer that has it."""
    row = _measure_in_new_processes(case, scale, settings)
    for _ in _rounds(scale, settings.rounds) if case.fresh else ():
        if any(figures.fault for figures in row.figures.values()):
            break
        again = _measure_in_new_processes(case, scale, settings)
        for library, figures in again.figures.items():
            if figures.fault or figures.seconds < row.figures[library].seconds:
                row.figures[library] = figures
    return row


def _measure_in_new_processes(case, scale, settings):
    with ExitStack() as stack:
        workers = {}
        for library in _libraries(case):
            workers[library] = Worker(case, library, scale, settings)
            stack.callback(workers[library].close)
        for worker in workers.values():  # nothing is timed until all have built their data
            worker.answer(ask=False)
        _make_first_calls(case, workers)
        if not (case.once or case.fresh):
            _alternate(list(workers.values()), scale, settings.rounds)
    return Row(case, scale, {name: worker.figures for name, worker in workers.items()})


def _libraries(case):
    module = importlib.import_module(case.module)
    peers = [peer for peer in PEERS if hasattr(module, f"{case.name}_{peer}")]
    return ["lucid", *filter(importlib.util.find_spec, peers)]


def _make_first_calls(case, workers):
    ours = None
    for library, worker in workers.items():
        if (outcome := worker.answer()) is None:
            continue
        figures = worker.figures
        figures.seconds, figures.peak, figures.growth, summary = outcome
        if case.compiled and library in _ON_MLX:
            second = worker.answer()  # a step compiles again once its optimiser has state
            if second and worker.is_cold:
                figures.cold_seconds = figures.seconds + second[0]
        if library == "lucid":
            ours = summary
        elif ours is not None and not agree(case, ours, summary):
            figures.drifted = case.long_sum and library == "mlx"
            figures.fault = None if figures.drifted else "results differ"


def _alternate(workers, scale, rounds):
    for _ in _rounds(scale, rounds):
        for worker in workers:
            if times := worker.answer():
                worker.figures.seconds = min(worker.figures.seconds, *times)


def _rounds(scale, rounds):
    end = time.monotonic() + BUDGET_SECONDS
    for _ in range(rounds or ROUNDS[scale]):
        yield
        if rounds is None and time.monotonic() > end:
            return
