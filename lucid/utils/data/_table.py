"""Batching data that already lies in tensors, with one gather per tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lucid._core import (
    Tensor,
    checked_index,
    known_bounds,
    learn_gaps,
    make_view,
    may_hold_ignored,
    move,
    snapshot,
)
from lucid._core.base.dtypes import int32, int64
from lucid._core.base.errors import InvalidArgument
from lucid._ops.selection.gather import take_slices
from lucid.utils.data._arguments import Indices, as_positions
from lucid.utils.data._datasets import Subset, TensorDataset


class Table:
    """The tensors behind a data set, and the subsets that lead to them, outermost first."""

    def __init__(self, source: Tensor | Sequence[Tensor], subsets: list[Indices]) -> None:
        self._is_bare = isinstance(source, Tensor)
        self._columns = columns = [source] if isinstance(source, Tensor) else list(source)
        self._device, self._size = columns[0].device, min(map(len, columns))
        for column in columns:
            if column.dtype in (int32, int64) and may_hold_ignored(known_bounds(column)):
                learn_gaps(column)  # so that a loss need not evaluate each batch to check it
        self._subsets = [as_positions(indices) for indices in subsets]

    @classmethod
    def behind(cls, dataset: Any) -> Table | None:
        """Return a data set's table, or None if its `__getitem__` may do more than pick rows."""
        subsets = []
        while _looks_up_like(dataset, Subset):
            subsets.append(dataset.indices)
            dataset = dataset.dataset
        if _looks_up_like(dataset, TensorDataset):
            return cls(dataset.tensors, subsets)
        return cls(dataset, subsets) if isinstance(dataset, Tensor) else None

    def rows_of(self, indices: Indices) -> Tensor:
        """Translate indices of the data set into rows that every tensor is sure to have."""
        rows = as_positions(indices)
        for subset in self._subsets:
            rows = _take(subset, rows)
        return checked_index(rows, self._size, 0, self._device)

    def batch(self, rows: Tensor, span: range | None = None) -> Tensor | list[Tensor]:
        """Return what `default_collate` would make of these rows, or of a span of them."""
        if span is not None:
            rows = snapshot(make_view(rows, lambda all: all.narrow(0, span.start, len(span))))
        batch = []
        for column in self._columns:
            if column.shape[:1] < (self._size,):  # `.data` can be replaced after the rows' check
                raise InvalidArgument("a tensor of the data set became shorter during the epoch")
            batch.append(take_slices(column, 0, move(rows, column.device)))
        return batch[0] if self._is_bare else batch


def _take(source: Tensor, rows: Tensor) -> Tensor:
    return take_slices(source, 0, checked_index(rows, len(source), 0, source.device))


def _looks_up_like(dataset: Any, kind: Any) -> bool:
    return isinstance(dataset, kind) and type(dataset).__getitem__ is kind.__getitem__
