"""Finding, sorting and grouping the rows of integer tables, with no Python loop over rows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import numpy.typing as npt

Rows = npt.NDArray[np.int32]
Positions = npt.NDArray[np.signedinteger[Any]]

_SLOTS_PER_ROW = 16  # a direct table may be this sparse before a binary search replaces it
_FREE_SLOTS = 256


class _Packing:
    """Turns each row into one key, such that keys sort as rows do.

    A key is a number with one digit per column. Each digit has a spare value, which stands for
    everything outside the column's range, so a foreign row never gets the key of a known one.
    """

    def __init__(self, rows: Rows) -> None:
        self._ranges = [(int(c.min()), int(c.max())) if len(c) else (0, 0) for c in rows.T]
        self.key_count = math.prod([high - low + 2 for low, high in self._ranges])

    def keys(self, rows: Rows) -> npt.NDArray[Any]:
        if self.key_count >= 2**63:  # unsigned big-endian bytes sort the same way, only slower
            unsigned = (rows.view(np.uint32) ^ 2**31).astype(">u4", order="C")
            return unsigned.view(f"S{4 * rows.shape[1]}").reshape(-1)
        keys = np.zeros(len(rows), np.int64)
        for column, (low, high) in zip(rows.T, self._ranges, strict=True):
            digits = (column - low).view(np.uint32)  # what is below the range wraps to above it
            keys *= high - low + 2
            keys += np.minimum(digits, min(high - low + 1, 2**32 - 1), out=digits)
        return keys


class RowIndex:
    """Tells where rows are in a table."""

    def __init__(self, rows: Rows) -> None:
        self._packing = _Packing(rows)
        keys = self._packing.keys(rows)
        self._sorted_keys: npt.NDArray[Any] | None = None
        self._positions: Positions
        if not len(rows) or self._packing.key_count > _SLOTS_PER_ROW * len(rows) + _FREE_SLOTS:
            self._positions = np.argsort(keys)
            self._sorted_keys = keys[self._positions]
        else:
            self._positions = np.full(self._packing.key_count, -1, np.int32)
            self._positions[keys] = np.arange(len(rows), dtype=np.int32)

    def find(self, rows: Rows) -> Positions:
        """Return the position of each row in the table, or -1."""
        keys = self._packing.keys(rows)
        if self._sorted_keys is None:
            return self._positions.take(keys)
        found = np.full(len(keys), -1)
        if len(self._sorted_keys):
            order = np.argsort(keys)  # searching in order stays in the cache
            keys = keys[order]
            slots = np.searchsorted(self._sorted_keys[:-1], keys)
            found[order] = np.where(self._sorted_keys[slots] == keys, self._positions[slots], -1)
        return found


def sort_order(rows: Rows) -> Positions:
    """Return the positions of the rows in lexicographic order. Equal rows keep their order."""
    return np.argsort(_Packing(rows).keys(rows), kind="stable")


def group_rows(rows: Rows, *, sort: bool) -> tuple[Rows, Positions]:
    """Return the distinct rows, sorted or as first seen, and each row's position among them."""
    _, first, groups = np.unique(_Packing(rows).keys(rows), return_index=True, return_inverse=True)
    if not sort:
        order = np.argsort(first)
        first, groups = first[order], inverse(order, len(order))[groups]
    return rows.take(first, axis=0), groups


def inverse(positions: Positions, size: int) -> Positions:
    """Return where each of `range(size)` is among `positions` (any one place), or -1."""
    found = np.full(size, -1, np.int32)
    found[positions] = np.arange(len(positions), dtype=np.int32)
    return found


def product(outer: Rows, inner: Rows) -> Rows:
    """Return each row of `outer` followed by each row of `inner`."""
    return np.hstack([np.repeat(outer, len(inner), axis=0), np.tile(inner, (len(outer), 1))])
