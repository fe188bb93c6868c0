"""Batching data that already lies in tensors, with one gather per tensor."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import mlx.core as mx

from lucid._core.base.devices import CPU
from lucid._core.base.errors import InvalidArgument
from lucid._core.dispatch.calls import read
from lucid._core.dispatch.casting import move
from lucid._core.dispatch.steps import run_like
from lucid._core.dispatch.value_checks import checked_index
from lucid._core.kernels.take import take_on_cpu
from lucid._core.tensor.base import Tensor, wrap
from lucid._ops.selection.gather import take_slices
from lucid.utils.data._arguments import Indices, as_positions
from lucid.utils.data._datasets import Subset, TensorDataset


class Table:
    """The tensors behind a data set, and the subsets that lead to them, outermost first."""

    def __init__(self, source: Tensor | Sequence[Tensor], subsets: list[Indices]) -> None:
        self._is_bare = isinstance(source, Tensor)
        self._columns = columns = [source] if isinstance(source, Tensor) else list(source)
        self._device, self._size = columns[0].device, min(map(len, columns))
        # A trip through the dispatcher costs about as much as gathering a batch, so one is shared
        # wherever the tensors need no individual treatment.
        self._in_one_kernel = all(
            each.device is self._device and each.numel() and not each.requires_grad
            for each in columns
        )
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

    def batch(self, rows: Tensor, span: slice = slice(None)) -> Tensor | list[Tensor]:
        """Return what `default_collate` would make of `rows[span]`."""
        if self._in_one_kernel:
            batch = self._gather_together(rows, span)
        else:
            batch = [_take(each, move(rows[span], each.device)) for each in self._columns]
        return batch[0] if self._is_bare else batch

    def _gather_together(self, rows: Tensor, span: slice) -> list[Tensor]:
        columns = [read(column) for column in self._columns]
        for column in columns:  # `.data` can be replaced, and the rows were checked before
            if column.shape[:1] < (self._size,):
                raise InvalidArgument("a tensor of the data set became shorter during the epoch")
        kernel = partial(_gather_all, span, self._device is CPU)
        # The results keep the range of their column, so that labels need no check later.
        results = run_like(kernel, [read(rows), *columns], self._device, columns)
        return [wrap(result) for result in results]


def _take(source: Tensor, rows: Tensor) -> Tensor:
    return take_slices(source, 0, checked_index(rows, len(source), 0, source.device))


def _gather_all(span: slice, on_cpu: bool, rows: mx.array, *columns: mx.array) -> list[mx.array]:
    rows = rows[span]
    if on_cpu:
        return [take_on_cpu(each, rows, 0) for each in columns]
    return [mx.take(each, rows, 0) for each in columns]


def _looks_up_like(dataset: Any, kind: Any) -> bool:
    return isinstance(dataset, kind) and type(dataset).__getitem__ is kind.__getitem__
