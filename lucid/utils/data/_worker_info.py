"""What a data set can learn about the worker that reads it."""

from __future__ import annotations

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from lucid._core.api.generator import default_generator


@dataclass(frozen=True, eq=False)
class WorkerInfo:
    """One of a loader's workers, in one epoch."""

    id: int
    num_workers: int
    seed: int
    dataset: Any

    def _turn(self) -> AbstractContextManager[None]:
        """Return the block that this worker's work runs in."""
        return nullcontext()


class _Current(threading.local):
    worker: WorkerInfo | None = None


_current = _Current()


def get_worker_info() -> WorkerInfo | None:
    """Tell a data set, `collate_fn` or `worker_init_fn` which worker of a loader is calling it.

    One worker reads all of an `IterableDataset`, so it reports `num_workers=1`, and a stream that
    shares out its items by these numbers yields them all.

    Returns:
        None outside a worker. Otherwise a record with its `id`, counted from 0, `num_workers`,
        a `seed` that differs between workers and between epochs, and the `dataset`.

    Example:
        >>> from lucid.utils.data import DataLoader, IterableDataset, get_worker_info
        >>> class Numbers(IterableDataset):
        ...     def __iter__(self):
        ...         worker = get_worker_info()
        ...         return iter(range(worker.id, 4, worker.num_workers))
        >>> list(DataLoader(Numbers(), batch_size=4, num_workers=2))
        [tensor([0, 1, 2, 3])]
    """
    return _current.worker


@contextmanager
def acting_as(worker: WorkerInfo | None) -> Iterator[None]:
    """Make `get_worker_info` give a worker in this thread. None leaves it as it is."""
    before = _current.worker
    try:
        _current.worker = worker or before
        with worker._turn() if worker else nullcontext():
            yield
    finally:
        _current.worker = before


def initialise(workers: list[WorkerInfo], function: Callable[[int], object]) -> None:
    """Call a `worker_init_fn` for each worker, and undo what it does to the global generators.

    Most of them seed those. Threads share them, so each epoch would repeat the program's draws.
    """
    before = global_draws()
    try:
        for worker in workers:
            default_generator.manual_seed(worker.seed)  # which `initial_seed` then gives
            with acting_as(worker):
                function(worker.id)
    finally:
        set_global_draws(before)


def global_draws() -> list[Any]:
    """Return the states of Lucid's, Python's and NumPy's global generators."""
    return [default_generator.get_state(), random.getstate(), np.random.get_state()]


def set_global_draws(states: list[Any]) -> None:
    """Restore what `global_draws` returned."""
    default_generator.set_state(states[0])
    random.setstate(states[1])
    np.random.set_state(states[2])
