"""`DataLoader`: its arguments, and saving and restoring its place."""

from __future__ import annotations

import copy
import random
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, Protocol

from lucid._core import Tensor
from lucid._core.api.arguments import as_real, describe
from lucid._core.api.decorators import op
from lucid._core.api.generator import Generator, default_generator
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid.utils.data._arguments import as_count, as_generator
from lucid.utils.data._collate import default_collate, default_convert
from lucid.utils.data._datasets import IterableDataset, Sample, sized
from lucid.utils.data._epoch import Epoch, Progress
from lucid.utils.data._plans import plan_epoch
from lucid.utils.data._samplers import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    count_batches,
    draws_tensor,
)
from lucid.utils.data._worker_info import WorkerInfo, initialise

# The sampler and the batch sampler are built from these, so a later change would be ignored.
_FIXED = frozenset({"dataset", "batch_size", "drop_last", "sampler", "batch_sampler", "generator"})


class Indexable(Protocol[Sample]):
    """What serves as a data set without being a `Dataset`: a list, an array, a tensor."""

    def __getitem__(self, index: Any, /) -> Sample: ...


class DataLoader(Generic[Sample]):
    """Iterates over a data set in batches.

    Its workers are threads, which share the data set and the random generators. `state_dict` saves
    its place, also in the middle of an epoch.

    Args:
        dataset: Anything with `__getitem__` and `__len__`, or an `IterableDataset`.
        batch_size: Samples per batch. None gives single samples.
        shuffle: Visit the samples in a new random order each epoch.
        sampler: The indices to visit, in place of `shuffle`.
        batch_sampler: The indices of each batch, in place of all the other batching arguments.
        num_workers: Threads that prepare batches ahead. The order does not depend on it. Tensors in
            memory need and start none, deferred ones get at least one, and an `IterableDataset`
            gets at most one.
        collate_fn: Joins a list of samples, in place of `default_collate`.
        pin_memory: Changes nothing, since memory is unified.
        drop_last: Leave out a last batch that is too small.
        timeout: Seconds to wait for a worker's batch, or 0 for no limit.
        worker_init_fn: Called with each worker's number as an epoch starts, in the loop's thread.
            Its seeding of Lucid's, NumPy's and Python's global generators is undone.
        multiprocessing_context: Changes nothing, since workers are threads.
        generator: The source of the order when shuffling.
        prefetch_factor: Batches that each worker may be ahead; 2 by default.
        persistent_workers: Call `worker_init_fn` in the first epoch only, and keep the workers'
            seeds.
        pin_memory_device: Changes nothing.
        in_order: Changes nothing: batches always come in order.

    Raises:
        InvalidArgument: Two arguments both set the order or the batches, or one sets the order of
            an `IterableDataset`.

    Example:
        >>> from lucid.utils.data import DataLoader, TensorDataset
        >>> for (x,) in DataLoader(TensorDataset(lucid.arange(5)), batch_size=3):
        ...     print(x)
        tensor([0, 1, 2])
        tensor([3, 4])
    """

    # A loader from an older pickle lacks these.
    worker_init_fn: Callable[[int], object] | None = None
    persistent_workers = False
    _epochs = 0
    _kept_roles: Sequence[WorkerInfo] = ()
    _iterator = None  # libraries look for PyTorch's worker processes here

    def __init__(
        self,
        dataset: Indexable[Sample],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: object = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        _check_combination(dataset, batch_size, shuffle, sampler, batch_sampler, drop_last)
        self.dataset = dataset
        self.generator = as_generator(generator)
        self.drop_last = bool(drop_last)
        batch_size = None if batch_size is None else as_count(batch_size, "batch_size")
        self.batch_size = batch_size if batch_sampler is None else None
        if batch_sampler is None and not isinstance(dataset, IterableDataset):
            if shuffle:
                sampler = RandomSampler(sized(dataset), generator=generator)
            elif sampler is None:
                sampler = SequentialSampler(sized(dataset))
            if batch_size is not None:
                batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.sampler, self.batch_sampler = sampler, batch_sampler
        batches = batch_size is not None
        self.collate_fn = collate_fn or (default_collate if batches else default_convert)
        self.num_workers = as_count(num_workers, "num_workers", minimum=0)
        self.prefetch_factor = as_count(
            2 if prefetch_factor is None else prefetch_factor, "prefetch_factor"
        )
        self.timeout = as_real(timeout, "timeout")
        if not 0 <= self.timeout <= threading.TIMEOUT_MAX:
            raise InvalidArgument(f"timeout must be finite and at least 0, got {timeout}")
        if worker_init_fn is not None and not callable(worker_init_fn):
            raise InvalidType(f"worker_init_fn must be callable, got {describe(worker_init_fn)}")
        self.worker_init_fn, self.persistent_workers = worker_init_fn, persistent_workers
        self.multiprocessing_context, self.in_order = multiprocessing_context, in_order
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self._progress: Progress | None = None
        self._resuming = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and name in vars(self):
            raise InvalidArgument(f"a loader's {name} cannot be changed; make a new DataLoader")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        batches: Any = self._source() if self.batch_sampler is None else self.batch_sampler
        if self.batch_sampler is None and self.batch_size is not None:
            return count_batches(batches, self.batch_size, self.drop_last)
        return len(batches)

    def __iter__(self) -> Iterator[Any]:
        if self._resuming and self._progress is not None:
            epoch = self._resume(self._progress)
        else:
            seed = self._new_seed() if self.num_workers else 0
            epoch = self._start(Progress(self._generator_state(), self._source_state(), seed=seed))
        self._progress, self._resuming = epoch.progress, False
        return epoch

    def state_dict(self) -> dict[str, Any]:
        """Return the place of the latest loop over this loader, and the state of its shuffling.

        Only batches that the loop has received count, however far the workers have got.
        """
        progress = self._progress
        under_way = progress is not None and not progress.finished
        return {
            "settings": self._settings(),
            "generator": self._generator_state(),
            "source": None if under_way else self._source_state(),
            "epoch": dict(vars(progress)) if under_way else None,
        }

    @op(planned=False)
    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next loop go on where the saved one was, and later ones follow as they would.

        This sets the generator that the sampler uses, which may be the default one.

        Raises:
            InvalidArgument: The state was saved with another length, batch size or sampler.

        Example:
            >>> first, second = (lucid.utils.data.DataLoader([1, 2, 3]) for _ in range(2))
            >>> next(iter(first))
            tensor([1])
            >>> second.load_state_dict(first.state_dict())
            >>> list(second)
            [tensor([2]), tensor([3])]
        """
        keys = {"settings", "generator", "source", "epoch"}
        if not isinstance(state_dict, Mapping) or set(state_dict) != keys:
            raise InvalidArgument(f"expected a DataLoader's state, got {describe(state_dict)}")
        if state_dict["settings"] != self._settings():
            raise InvalidArgument(
                f"the state was saved with {state_dict['settings']}, "
                f"but this loader has {self._settings()}"
            )
        progress = state_dict["epoch"] and Progress(**state_dict["epoch"])
        if (source := progress.source if progress else state_dict["source"]) is not None:
            self._source().load_state_dict(copy.deepcopy(source))
        self._set_generator(state_dict["generator"])
        self._progress, self._resuming = progress, True

    _plan_epoch = plan_epoch

    def _start(self, progress: Progress) -> Epoch:
        stopping = threading.Event()
        plan = self._plan_epoch(self._roles(progress.seed), stopping)
        return Epoch(plan, progress, stopping, self.prefetch_factor, self.timeout)

    def _new_seed(self) -> int:
        """Return a seed for an epoch's workers. It takes no draw, so they leave the order alone."""
        self._epochs += 1
        state = (self.generator or default_generator).get_state().tolist()
        return random.Random(repr((state, self._epochs))).getrandbits(62)

    def _roles(self, seed: int) -> list[WorkerInfo]:
        if self._kept_roles or not self.num_workers:
            return list(self._kept_roles)
        roles = self._new_workers(seed)
        if self.persistent_workers:
            self._kept_roles = roles
        return roles

    def _new_workers(self, seed: int) -> list[WorkerInfo]:
        count = 1 if isinstance(self.dataset, IterableDataset) else self.num_workers
        workers = [
            WorkerInfo(number, count, seed + number, self.dataset) for number in range(count)
        ]
        if self.worker_init_fn is not None:
            initialise(workers, self.worker_init_fn)
        return workers

    def _resume(self, progress: Progress) -> Epoch:
        """Repeat the epoch's draws from its start, and leave the generator as it is now."""
        now = self._generator_state()
        self._set_generator(progress.generator)
        try:
            return self._start(progress)
        finally:
            # A worker may have read a stream further than it is replayed.
            is_stream = isinstance(self.dataset, IterableDataset)
            if not is_stream or self._source_generator() is default_generator:
                self._set_generator(now)

    def _source(self) -> Any:
        """Return what decides the order: a stream, a custom batch sampler, or a sampler."""
        if isinstance(self.dataset, IterableDataset):
            return self.dataset
        batches = self.batch_sampler
        if isinstance(batches, BatchSampler) and type(batches).__iter__ is BatchSampler.__iter__:
            return batches.sampler
        return self.sampler if batches is None else batches

    def _source_state(self) -> Any:
        source = self._source()
        return copy.deepcopy(source.state_dict()) if hasattr(source, "load_state_dict") else None

    def _source_generator(self) -> Generator | None:
        source = self._source()
        if draws_tensor(source) and not hasattr(source, "generator"):
            return None
        own = getattr(source, "generator", None)
        return own if isinstance(own, Generator) else default_generator

    def _generator_state(self) -> Tensor | None:
        generator = self._source_generator()
        return None if generator is None else generator.get_state()

    def _set_generator(self, state: Tensor | None) -> None:
        if (generator := self._source_generator()) is not None and state is not None:
            generator.set_state(state)

    def _settings(self) -> dict[str, Any]:
        """Return what must stay the same for a saved place to mean the same."""
        batching = self if self.batch_sampler is None else self.batch_sampler
        return {
            "samples": _length(self.dataset),
            "indices": _length(self._source()),
            "batch_size": getattr(batching, "batch_size", None),
            "drop_last": getattr(batching, "drop_last", None),
            "sampler": type(self._source()).__name__,
        }


def _length(items: Any) -> int | None:
    try:
        return len(items)
    except (TypeError, NotImplementedError):  # also from a wrapper of something without a length
        return None


def _check_combination(
    dataset: Any,
    batch_size: int | None,
    shuffle: bool | None,
    sampler: object,
    batch_sampler: object,
    drop_last: bool,
) -> None:
    if not hasattr(dataset, "__getitem__"):
        raise InvalidType(
            f"a data set needs __getitem__, or must be an IterableDataset; got {describe(dataset)}"
        )
    orders = {"shuffle": shuffle or None, "sampler": sampler, "batch_sampler": batch_sampler}
    given = [name for name, value in orders.items() if value is not None]
    if given and isinstance(dataset, IterableDataset):
        raise InvalidArgument(f"an IterableDataset sets its own order; leave out {given[0]}")
    if len(given) > 1:
        raise InvalidArgument(f"{given[0]} and {given[1]} both set the order; give only one")
    if batch_sampler is not None and (batch_size != 1 or drop_last):
        raise InvalidArgument("batch_sampler forms the batches; leave out batch_size and drop_last")
    if batch_size is None and drop_last:
        raise InvalidArgument("drop_last needs a batch_size, got None")
