"""What programs ask of the machine: its accelerator, its generator and more processes."""

from __future__ import annotations

import math
import multiprocessing
import multiprocessing.connection
import platform
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import mlx.core as mx

import lucid
from lucid._core.base.errors import LucidError
from lucid._core.base.streams import lock, metal_is_usable
from lucid._core.lazy.computing import marker, schedule
from lucid._core.lazy.ledger import ledger, waiting
from lucid.nn import Module
from lucid.torch import _kinds
from lucid.torch._version import TorchVersion


def current_accelerator(check_available: bool = False) -> lucid.device | None:
    """Return `"mps"` where it can be used."""
    return lucid.device("metal") if metal_is_usable() else None


def device_count() -> int:
    """Return the number of GPUs."""
    return int(metal_is_usable())


def is_macos_or_newer(major: int, minor: int) -> bool:
    """Tell whether this is a Mac with at least that version. Elsewhere Metal is emulated."""
    version = platform.mac_ver()[0]
    return TorchVersion(version) >= f"{major}.{minor}" if version else metal_is_usable()


def synchronize(device: object = None) -> None:
    """Finish all the work that has been asked for. Programs time their steps with this."""
    with lock:
        ledger.finish_all()
    lucid.synchronize()


class Event:
    """A point in a device's work. `generate` uses it to build a step while the last one runs."""

    def __init__(self, device: Any = None, *, enable_timing: bool = False, **hints: object) -> None:
        self.device = lucid.device(device or "auto")
        self._is_timed, self._time = enable_timing, math.nan
        self._reached: list[mx.array] = []

    def record(self, stream: None = None) -> None:
        """Start the work that has been asked for so far. With `enable_timing`, finish it too."""
        if self._is_timed:
            synchronize()
            self._time = time.perf_counter()
        with lock:
            ledger.settle(math.inf)
            self._reached = [marker(self.device._name)]
            schedule([], *self._reached)

    def synchronize(self) -> None:
        """Wait for the work that `record` started."""
        with waiting:  # nothing else knows the marker, so other threads may keep the lock
            mx.eval(self._reached)

    def elapsed_time(self, end_event: Event) -> float:
        """Return the milliseconds between two events."""
        if math.isnan(seconds := end_event._time - self._time):
            raise LucidError("elapsed_time: make both events with enable_timing, and record them")
        return 1000 * seconds


def get_device_module(device: Any = None) -> ModuleType:
    """Return `torch.mps`, `torch.cpu` or the like."""
    return sys.modules[f"torch.{_kinds.device(device or 'auto').type}"]


@contextmanager
def fork_rng(devices: object = None, enabled: bool = True, **where: object) -> Iterator[None]:
    """Put the generator, which serves both devices, back as it was when the block ends."""
    state = lucid.get_rng_state()
    try:
        yield
    finally:
        if enabled:
            lucid.set_rng_state(state)


def spawn(fn: Callable[..., Any], args: tuple[Any, ...] = (), nprocs: int = 1, **how: Any) -> None:
    """Run `fn(rank, *args)` in new processes, and raise, ending the others, if one fails."""
    if not how.get("join", True):
        raise LucidError("spawn: join=False cannot be used on Lucid; use multiprocessing.Process")
    start = multiprocessing.get_context("spawn").Process
    running = {}
    try:
        for rank in range(nprocs):
            process = start(target=fn, args=(rank, *args), daemon=how.get("daemon", False))
            process.start()
            running[process.sentinel] = rank, process
        while running:
            sentinel: Any = multiprocessing.connection.wait(running)[0]
            rank, process = running.pop(sentinel)
            process.join()
            if process.exitcode:
                raise LucidError(f"spawn: process {rank} ended with exit code {process.exitcode}")
    finally:
        for _, process in running.values():
            process.terminate()
            process.join()


class DataParallel(Module):
    """Calls a module, as PyTorch's does on a machine with at most one GPU."""

    def __init__(
        self, module: Module, device_ids: object = None, output_device: object = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module, self.device_ids = module, list[int]()

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """Call the module."""
        return self.module(*inputs, **kwargs)
