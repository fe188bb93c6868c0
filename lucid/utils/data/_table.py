"""Batching data that already lies in tensors, with one gather per tensor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from lucid._core import (
    Tensor,
    cast,
    checked_index,
    deferred_copy,
    is_deferred,
    known_bounds,
    learn_gaps,
    make_view,
    may_hold_ignored,
    move,
    needs_grad,
    snapshot,
)
from lucid._core.base.devices import CPU
from lucid._core.base.dtypes import int32, int64
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import MAX_DIMENSION
from lucid._ops.basics.creation import arange
from lucid._ops.selection.gather import take_slices
from lucid._ops.shapes.join import cat
from lucid.utils.data._arguments import Indices, as_positions
from lucid.utils.data._datasets import ConcatDataset, Subset, TensorDataset, indices_of
from lucid.utils.data._orders import MOST_AT_ONCE


class Table:
    """The tensors behind a data set, and the subsets that lead to them, outermost first."""

    def __init__(self, source: Tensor | Sequence[Tensor], subsets: list[Indices]) -> None:
        self._is_bare = isinstance(source, Tensor)
        self.columns = columns = [source] if isinstance(source, Tensor) else list(source)
        self.size = min(map(len, columns))
        self.deferred = [place for place, column in enumerate(columns) if is_deferred(column)]
        self._device = CPU if self.deferred else columns[0].device  # the host chooses what to read
        for column in columns:
            if column.dtype in (int32, int64) and may_hold_ignored(known_bounds(column)):
                learn_gaps(column)  # so that a loss need not evaluate each batch to check it
        self._subsets = [
            each if isinstance(each, range) and len(each) > MOST_AT_ONCE else as_positions(each)
            for each in subsets
        ]

    @classmethod
    def behind(cls, dataset: Any) -> Table | None:
        """Return a data set's table, or None if its `__getitem__` may do more than pick rows."""
        subsets = []
        while _looks_up_like(dataset, Subset):
            subsets.append(indices_of(dataset))
            dataset = dataset.dataset
        if _looks_up_like(dataset, TensorDataset):
            return cls(dataset.tensors, subsets)
        if _looks_up_like(dataset, ConcatDataset) and holds_deferred(dataset):
            columns = _joined(dataset.datasets)  # of tensors in memory, that would be a copy
            return None if columns is None else cls(columns, subsets)
        return cls(dataset, subsets) if isinstance(dataset, Tensor) else None

    def rows_of(self, indices: Indices) -> Tensor:
        """Translate indices of the data set into rows that every tensor is sure to have."""
        rows = as_positions(indices)
        for subset in self._subsets:
            rows = _take(subset, rows)
        return checked_index(rows, self.size, 0, self._device)

    def batch(
        self, rows: Tensor, span: range | None = None, known: Mapping[int, Tensor] = {}
    ) -> Tensor | list[Tensor]:
        """Return what `default_collate` would make of these rows, or of a span of them.

        `known` has those rows of any columns, by their place, that need no gather.
        """
        if span is not None and len(known) < len(self.columns):
            rows = span_of(rows, span)
        batch = []
        for place, column in enumerate(self.columns):
            if place in known:
                batch.append(known[place])
                continue
            if column.shape[:1] < (self.size,):  # `.data` can be replaced after the rows' check
                raise InvalidArgument("a tensor of the data set became shorter during the epoch")
            batch.append(take_slices(column, 0, move(rows, column.device)))
        return batch[0] if self._is_bare else batch

    def samples(self, batch: Tensor | list[Tensor]) -> list[Any]:
        """Take a batch apart, into what the data set gives for each of its indices."""
        return list(batch) if self._is_bare else list(zip(*batch, strict=True))


def span_of(tensor: Tensor, span: range) -> Tensor:
    """Return consecutive rows as a tensor of their own."""
    return snapshot(make_view(tensor, lambda all: all.narrow(0, span.start, len(span))))


def holds_deferred(dataset: Any) -> bool:
    """Tell whether a deferred tensor lies behind a data set that only picks rows."""
    while _looks_up_like(dataset, Subset):
        dataset = dataset.dataset
    if _looks_up_like(dataset, ConcatDataset):
        return any(map(holds_deferred, dataset.datasets))
    if _looks_up_like(dataset, TensorDataset):
        return any(map(is_deferred, dataset.tensors))
    return isinstance(dataset, Tensor) and is_deferred(dataset)


def _joined(datasets: Sequence[Any]) -> Tensor | list[Tensor] | None:
    """Return deferred columns with the samples of all the data sets, if those are alike."""
    parts, formats = [], set()
    for dataset in datasets:
        table = Table.behind(dataset)
        if table is None or needs_grad(*table.columns):
            return None
        columns = [*map(deferred_copy, table.columns)]
        if table._subsets:
            if len(dataset) > MAX_DIMENSION:
                return None
            rows = table.rows_of(arange(len(dataset), device=CPU))
            columns = [take_slices(each, 0, move(rows, each.device)) for each in columns]
        parts.append(columns)
        formats.add((table._is_bare, *[(x.shape[1:], x.dtype, x.device) for x in columns]))
    if len(formats) > 1:
        return None
    joined = [cat(column) for column in zip(*parts, strict=True)]
    return joined[0] if formats.pop()[0] else joined


def _take(source: Tensor | range, rows: Tensor) -> Tensor:
    if isinstance(source, range):
        places = cast(checked_index(rows, len(source), 0, CPU), int64) % len(source)
        return places * source.step + source.start
    return take_slices(source, 0, checked_index(rows, len(source), 0, source.device))


def _looks_up_like(dataset: Any, kind: Any) -> bool:
    return isinstance(dataset, kind) and type(dataset).__getitem__ is kind.__getitem__
