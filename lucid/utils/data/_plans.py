"""Choosing how a loader's batches are made: by gathering, by lookup, or from a stream."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

from lucid._core import Tensor
from lucid._core.base.errors import InvalidArgument
from lucid.utils.data._collate import Finish, convert_sample, default_collate, prepare_batch
from lucid.utils.data._datasets import IterableDataset
from lucid.utils.data._epoch import END, Plan
from lucid.utils.data._samplers import BatchSampler, batched, draws_tensor
from lucid.utils.data._table import Table
from lucid.utils.data._workers import until_stopped

if TYPE_CHECKING:
    from lucid.utils.data._loader import DataLoader


def plan_epoch(loader: DataLoader[Any], stopping: threading.Event) -> Plan:
    """Start the loader's sampler or stream, and say how to turn what it gives into batches."""
    dataset, batch_sampler = loader.dataset, loader.batch_sampler
    if isinstance(dataset, IterableDataset):
        return _stream_plan(loader, stopping)
    sampler, collate_fn = loader._source(), loader.collate_fn
    custom = not draws_tensor(sampler)
    if batch_sampler is None:
        return Plan(
            iter(sampler),
            lambda key: _converted(collate_fn, dataset[key]),
            loader.num_workers,
            custom,
        )
    table = Table.behind(dataset) if collate_fn is default_collate else None
    if table is None:
        look_up = partial(_look_up, dataset, collate_fn, stopping)
        # A copy, since a sampler may refill one list while a worker still reads it.
        keys = (key.tolist() if isinstance(key, Tensor) else list(key) for key in batch_sampler)
        return Plan(keys, look_up, loader.num_workers, custom)
    if draws_tensor(sampler):
        assert isinstance(batch_sampler, BatchSampler)
        rows = table.rows_of(sampler._draw_epoch())
        return Plan(_spans(len(rows), batch_sampler), lambda span: partial(table.batch, rows, span))
    return Plan(iter(batch_sampler), lambda key: partial(table.batch, table.rows_of(key)), 0, True)


def _stream_plan(loader: DataLoader[Any], stopping: threading.Event) -> Plan:
    stream: Iterator[Any] = until_stopped(iter(loader._source()), stopping)
    join, collate_fn = _converted, loader.collate_fn
    if loader.batch_size is not None:
        join, stream = _collated, batched(stream, loader.batch_size, loader.drop_last)

    def prepare(_: None) -> Finish | None:
        item = next(stream, END)
        return None if item is END else join(collate_fn, item)

    # A stream can only be read in order, so a second thread would have nothing to do.
    return Plan(repeat(None), prepare, min(loader.num_workers, 1), stream=stream)


def _spans(total: int, batching: BatchSampler) -> Iterator[range]:
    size = batching.batch_size
    starts = range(0, total - total % size if batching.drop_last else total, size)
    return (range(start, min(start + size, total)) for start in starts)


def _look_up(
    dataset: Any, collate_fn: Callable[[Any], Any], stopping: threading.Event, keys: Iterable[Any]
) -> Finish:
    return _collated(collate_fn, [dataset[key] for key in until_stopped(keys, stopping)])


def _collated(collate_fn: Callable[[Any], Any], samples: Any) -> Finish:
    if collate_fn is not default_collate:
        return _converted(collate_fn, samples)
    if not samples:
        raise InvalidArgument("the batch sampler gave an empty batch")
    return prepare_batch(samples)


def _converted(collate_fn: Callable[[Any], Any], samples: Any) -> Finish:
    if collate_fn is convert_sample:
        return partial(convert_sample, samples)
    batch = collate_fn(samples)
    return lambda: batch
