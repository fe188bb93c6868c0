"""Batching a table with deferred columns, whose rows a worker may read ahead of the loop."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import numpy.typing as npt

from lucid._core import (
    Tensor,
    first_alike,
    has_deferred_rows,
    host,
    load_rows,
    needs_grad,
    snapshot,
)
from lucid._ops.basics.evaluation import async_eval
from lucid.utils.data._collate import Finish
from lucid.utils.data._table import Table, span_of

_MOST_BYTES, _MOST_BATCHES = 2**22, 32  # in one read


class Reader:
    """Gives the batches that `Table.batch` would, loaded.

    Reading ahead is only a shortcut. A column that is written meanwhile, or whose batches need a
    place on the tape, is gathered when its batch is due, as an ordinary one is.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._ahead = {
            place: snapshot(table.columns[place])
            for place in table.deferred
            if has_deferred_rows(table.columns[place]) and not needs_grad(table.columns[place])
        }
        self._latest: tuple[Tensor, npt.NDArray[np.int64]] | None = None

    def batches_per_read(self, batch_size: int) -> int:
        """Return how many batches are best read together."""
        row_bytes = sum(each.nbytes // len(each) for each in self._ahead.values())
        return max(1, min(_MOST_BYTES // max(row_bytes * batch_size, 1), _MOST_BATCHES))

    def prepare(self, rows: Tensor, spans: Sequence[range]) -> list[Finish]:
        """Read consecutive spans of some checked rows, which are a batch each. Any thread may."""
        latest, ahead, first = self._latest, self._ahead, spans[0].start
        if rows.ndim > 1 or not len(rows):
            return [partial(self._finish, rows, None, {})]
        if latest is None or latest[0] is not rows:  # `host` has to wait for the loop's step
            latest = self._latest = rows, host(rows)
        positions = latest[1][first : spans[-1].stop].astype(np.int64) % self._table.size
        loaded = dict(zip(ahead, load_rows([*ahead.values()], positions), strict=True))

        def finish(span: range) -> Tensor | list[Tensor]:
            part = range(span.start - first, span.stop - first)
            own = {place: span_of(each, part) for place, each in loaded.items()}
            return self._finish(rows, span, own)

        return [partial(finish, span) for span in spans]

    def _finish(
        self, rows: Tensor, span: range | None, loaded: dict[int, Tensor]
    ) -> Tensor | list[Tensor]:
        self._ahead = {place: old for place, old in self._ahead.items() if self._holds(place, old)}
        usable = {place: each for place, each in loaded.items() if place in self._ahead}
        batch = self._table.batch(rows, span, usable)
        if len(usable) < len(self._table.deferred):
            async_eval(batch)
        return batch

    def _holds(self, place: int, old: Tensor) -> bool:
        column = self._table.columns[place]
        return not needs_grad(column) and first_alike([old, snapshot(column)]) == [0, 0]
