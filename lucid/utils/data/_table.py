"""Batching data that already lies in tensors, with one gather per tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lucid._core.checks import checked_index
from lucid._core.tensor import Tensor
from lucid._ops.gather import take_slices
from lucid.utils.data._arguments import Indices, as_positions
from lucid.utils.data._datasets import Subset, TensorDataset


class Table:
    """The tensors behind a data set, and the subsets that lead to them, outermost first."""

    def __init__(self, source: Tensor | Sequence[Tensor], subsets: list[Indices]) -> None:
        self._source = source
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
        """Translate indices of the data set into rows of the tensors."""
        rows = as_positions(indices)
        for subset in self._subsets:
            rows = _take(subset, rows)
        return rows

    def batch(self, rows: Tensor) -> Tensor | list[Tensor]:
        """Return what `default_collate` would make of these rows."""
        if isinstance(self._source, Tensor):
            return _take(self._source, rows)
        return [_take(column, rows) for column in self._source]


def _take(source: Tensor, rows: Tensor) -> Tensor:
    return take_slices(source, 0, checked_index(rows, len(source), 0, source.device))


def _looks_up_like(dataset: Any, kind: Any) -> bool:
    return isinstance(dataset, kind) and type(dataset).__getitem__ is kind.__getitem__
