"""Choosing how a loader's batches are made: by gathering, by lookup, or from a stream."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import groupby, repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from lucid._core import Tensor
from lucid._core.base.errors import InvalidArgument
from lucid._ops.basics.evaluation import async_eval
from lucid.utils.data._arguments import Indices
from lucid.utils.data._collate import (
    Finish,
    copied,
    default_collate,
    default_convert,
    prepare_batch,
    ready,
)
from lucid.utils.data._datasets import IterableDataset, fetches_batches
from lucid.utils.data._epoch import END, Plan
from lucid.utils.data._orders import Order
from lucid.utils.data._reading import Reader
from lucid.utils.data._samplers import BatchSampler, batched, draws_tensor
from lucid.utils.data._table import Table, holds_deferred
from lucid.utils.data._worker_info import WorkerInfo, acting_as
from lucid.utils.data._workers import until_stopped

if TYPE_CHECKING:
    from lucid.utils.data._loader import DataLoader


def plan_epoch(loader: DataLoader[Any], roles: list[WorkerInfo], stopping: threading.Event) -> Plan:
    """Start the loader's sampler or stream, and say how to turn what it gives into batches."""
    if isinstance(loader.dataset, IterableDataset):
        return _stream_plan(loader, roles, stopping)
    return _indexed_plan(loader, stopping)._replace(roles=roles)


def _indexed_plan(loader: DataLoader[Any], stopping: threading.Event) -> Plan:
    dataset: Any = loader.dataset
    batch_sampler = loader.batch_sampler
    in_batches = fetches_batches(dataset)
    if not in_batches and holds_deferred(dataset) and (table := Table.behind(dataset)):
        return _deferred_plan(loader, table)
    sampler, collate_fn = loader._source(), loader.collate_fn
    custom, is_ahead = not draws_tensor(sampler), loader.num_workers > 0
    if batch_sampler is None:
        keys = map(_own_key, sampler) if custom else iter(sampler)
        convert = partial(_converted, collate_fn, is_ahead)
        return Plan(keys, lambda key: convert(dataset[key]), loader.num_workers, custom)
    table = Table.behind(dataset) if collate_fn is default_collate and not in_batches else None
    if table is None:

        def look_up(keys: list[Any]) -> Finish:
            if in_batches:
                return _collated(collate_fn, is_ahead, dataset.__getitems__(keys))
            samples = [dataset[key] for key in until_stopped(keys, stopping)]
            return _collated(collate_fn, is_ahead, samples)

        lists = (key.tolist() if isinstance(key, Tensor) else list(key) for key in batch_sampler)
        return Plan(map(_own_key, lists) if custom else lists, look_up, loader.num_workers, custom)
    if draws_tensor(sampler):
        assert isinstance(batch_sampler, BatchSampler)
        rows = _OrderedRows(table, sampler._draw_epoch(), batch_sampler)
        return Plan(rows.spans, lambda span: partial(table.batch, *rows.locate(span)))
    return Plan(iter(batch_sampler), lambda key: partial(table.batch, table.rows_of(key)), 0, True)


def _deferred_plan(loader: DataLoader[Any], table: Table) -> Plan:
    """Workers only read. The loop's thread collates, so that its random draws keep their order."""
    dataset, batch_sampler, collate_fn = loader.dataset, loader.batch_sampler, loader.collate_fn
    sampler = loader._source()
    reader, custom = Reader(table), not draws_tensor(sampler)

    def read_sample(key: Any) -> Finish:
        sample = dataset[key]
        async_eval(sample)
        return partial(collate_fn, sample)

    def collated(finish: Finish) -> Any:
        return finish() if collate_fn is default_collate else collate_fn(table.samples(finish()))

    def read_batches(rows: Tensor, spans: list[range]) -> list[Finish]:
        return [partial(collated, finish) for finish in reader.prepare(rows, spans)]

    def read_listed(indices: Indices) -> Finish:
        rows = table.rows_of(indices)
        return read_batches(rows, [range(len(rows))])[0]

    if batch_sampler is None:
        plan = Plan(map(_own_key, sampler) if custom else iter(sampler), read_sample)
    elif draws_tensor(sampler):
        assert isinstance(batch_sampler, BatchSampler)
        rows = _OrderedRows(table, sampler._draw_epoch(), batch_sampler)

        def read_spans(spans: list[range]) -> list[Finish]:
            return [finish for run in rows.runs(spans) for finish in read_batches(*run)]

        plan = Plan(
            rows.spans,
            lambda span: read_spans([span])[0],
            most_together=reader.batches_per_read(batch_sampler.batch_size),
            prepare_together=read_spans,
        )
    else:
        plan = Plan(map(_own_key, batch_sampler), read_listed)
    # A sampler of the user's may depend on what the loop does, so it runs ahead only on request.
    is_fixed = not custom or isinstance(sampler, list | tuple | range | np.ndarray | Tensor)
    workers = max(loader.num_workers, int(is_fixed))
    return plan._replace(workers=workers, custom_keys=custom, starts_directly=True)


class _OrderedRows:
    """The rows of a table that an order visits, worked out a piece at a time."""

    def __init__(self, table: Table, order: Order, batching: BatchSampler) -> None:
        self.spans = _spans(order.length, batching)  # of the order, one for each batch
        self._piece = piece = order.piece + -order.piece % batching.batch_size  # whole batches

        @lru_cache(2)  # workers may be on either side of a border
        def rows_from(start: int) -> Tensor:
            return table.rows_of(order.span(start, min(start + piece, order.length)))

        self._rows_from = rows_from

    def locate(self, span: range) -> tuple[Tensor, range]:
        """Return the piece that holds a batch's rows, and where."""
        offset = span.start % self._piece
        return self._rows_from(span.start - offset), range(offset, offset + len(span))

    def runs(self, spans: list[range]) -> Iterator[tuple[Tensor, list[range]]]:
        """Like `locate`, for consecutive batches."""
        for _, run in groupby(spans, lambda span: span.start // self._piece):
            pieces, places = zip(*map(self.locate, run), strict=True)
            yield pieces[0], list(places)


def _own_key(key: Any) -> Any:
    """Copy what a sampler may refill while a worker still reads it."""
    if type(key) is list:
        return [each if type(each) is int else _own_key(each) for each in key]
    return copied(key) if isinstance(key, Tensor | np.ndarray | list | dict) else key


def _stream_plan(
    loader: DataLoader[Any], roles: list[WorkerInfo], stopping: threading.Event
) -> Plan:
    size, collate_fn, is_ahead = loader.batch_size, loader.collate_fn, loader.num_workers > 0
    join = _converted if size is None else _collated

    def started(role: WorkerInfo | None) -> tuple[WorkerInfo | None, Iterator[Any]]:
        with acting_as(role):
            items = until_stopped(iter(role.dataset if role else loader._source()), stopping)
        return role, items if size is None else batched(items, size, loader.drop_last)

    stream = _in_turn(deque(map(started, roles) if roles else [started(None)]))

    def prepare(_: None) -> Finish | None:
        role, item = next(stream, (None, END))
        with acting_as(role):
            return None if item is END else join(collate_fn, is_ahead, item)

    # A stream can only be read in order, so a second thread would have nothing to do.
    return Plan(repeat(None), prepare, min(loader.num_workers, 1), stream=stream)


def _in_turn(
    streams: deque[tuple[WorkerInfo | None, Iterator[Any]]],
) -> Iterator[tuple[WorkerInfo | None, Any]]:
    """Take one item from each worker's stream, round and round until all have ended."""
    while streams:
        role, stream = entry = streams.popleft()
        with acting_as(role):
            item = next(stream, END)
        if item is not END:
            streams.append(entry)
            yield role, item


def _spans(total: int, batching: BatchSampler) -> Iterator[range]:
    size = batching.batch_size
    starts = range(0, total - total % size if batching.drop_last else total, size)
    return (range(start, min(start + size, total)) for start in starts)


def _collated(collate_fn: Callable[[Any], Any], is_ahead: bool, samples: Any) -> Finish:
    if collate_fn is not default_collate:
        return _converted(collate_fn, is_ahead, samples)
    if not len(samples):
        raise InvalidArgument("the batch sampler gave an empty batch")
    return prepare_batch(samples)


def _converted(collate_fn: Callable[[Any], Any], is_ahead: bool, samples: Any) -> Finish:
    # A worker runs ahead, so the data set may change what it gave before the loop has seen it.
    keep = copied if is_ahead else lambda item: item
    if collate_fn is default_convert:
        return partial(default_convert, keep(samples))
    return ready(keep(collate_fn(samples)))
