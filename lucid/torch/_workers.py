"""A loader's workers, which programs expect to be processes with random generators of their own.

Threads would race for the global generators: a data set that seeds them, to transform an image and
its mask alike, would give pairs that do not match. So the workers take turns in the loop's thread.
"""

from __future__ import annotations

import copy
import itertools
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lucid._core.api.generator import default_generator
from lucid._core.base.context import context
from lucid._core.base.errors import Unsupported
from lucid.utils.data import DataLoader, IterableDataset
from lucid.utils.data._epoch import Plan
from lucid.utils.data._plans import plan_epoch
from lucid.utils.data._worker_info import WorkerInfo, acting_as, global_draws, set_global_draws


def _thread_modes() -> tuple[Any, ...]:
    return context.grad_enabled, context.autocast, context.device_name


def _set_thread_modes(modes: tuple[Any, ...]) -> None:
    context.grad_enabled, context.autocast, context.device_name = modes


@dataclass(frozen=True, eq=False)
class _Worker(WorkerInfo):
    _draws: list[Any] = field(default_factory=list, repr=False)  # as its last turn left them
    _modes: tuple[Any, ...] = field(default_factory=_thread_modes, repr=False)  # as by a fork

    @contextmanager
    def _turn(self) -> Iterator[None]:
        programs, modes = global_draws(), _thread_modes()
        try:
            _set_thread_modes(self._modes)
            if self._draws:
                set_global_draws(self._draws)
            else:
                default_generator.manual_seed(self.seed)
                random.seed(self.seed)
                np.random.seed(divmod(self.seed, 2**32))
            yield
        finally:
            _set_thread_modes(modes)
            self._draws[:] = global_draws()
            set_global_draws(programs)


def new_workers(loader: DataLoader[Any], seed: int) -> list[WorkerInfo]:
    """Return an epoch's workers, initialised. Each has its own copy of a stream."""
    count, dataset = loader.num_workers, loader.dataset
    is_stream = isinstance(dataset, IterableDataset)
    workers: list[WorkerInfo] = [
        _Worker(number, count, seed + number, _copied(dataset) if is_stream else dataset)
        for number in range(count)
    ]
    if loader.worker_init_fn is not None:
        for worker in workers:
            with acting_as(worker):
                loader.worker_init_fn(worker.id)
    return workers


def plan_in_turns(
    loader: DataLoader[Any], workers: list[WorkerInfo], stopping: threading.Event
) -> Plan:
    """Plan an epoch in which no thread runs the program's code."""
    plan = plan_epoch(loader, workers, stopping)
    if not plan.workers or plan.starts_directly:  # those threads only read rows from a file
        return plan
    if plan.stream is not None:  # which takes the turns itself
        return plan._replace(workers=0)
    turns = itertools.cycle(workers)

    def prepare(key: Any) -> Any:
        with acting_as(next(turns)):
            return plan.prepare(key)

    return plan._replace(workers=0, prepare=prepare)


def _copied(stream: Any) -> Any:
    try:
        return copy.deepcopy(stream)
    except TypeError as error:
        raise Unsupported(
            "each worker reads its own copy of an IterableDataset, but copying failed "
            f"({error}); open files in __iter__, or pass num_workers=0"
        ) from error
