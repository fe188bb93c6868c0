"""Positions along a deferred dimension. They stay on the host, where they may exceed 32 bits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

Positions = npt.NDArray[np.int64]
Rows = range | Positions  # a range has step 1; an array is 1-D, in any order, and may repeat


def as_positions(rows: Rows) -> Positions:
    """Return rows as an array."""
    return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows


def key_of(rows: Rows) -> object:
    """Return something hashable that is equal for equal rows."""
    return rows if isinstance(rows, range) else rows.tobytes()


def union(selections: Sequence[Rows]) -> Rows:
    """Return every row that occurs, once and in ascending order."""
    runs = [each for each in selections if isinstance(each, range)]
    if len(runs) == len(selections):
        start, stop = max(each.start for each in runs), min(each.stop for each in runs)
        if start <= stop:  # they all touch
            return range(min(each.start for each in runs), max(each.stop for each in runs))
    ordered = np.sort(np.concatenate([as_positions(each) for each in selections]))
    is_repeat = ordered[1:] == ordered[:-1]
    if is_repeat.any():
        ordered = ordered[np.append(True, ~is_repeat)]
    first, last = int(ordered[0]), int(ordered[-1])
    return range(first, last + 1) if last - first + 1 == len(ordered) else ordered


def places_in(whole: Rows, part: Rows) -> Rows:
    """Return where some rows are in a `union` that holds them."""
    if isinstance(whole, range):
        return shifted(part, -whole.start)
    if isinstance(part, range):
        start = int(whole.searchsorted(part.start))
        return range(start, start + len(part))
    return whole.searchsorted(part)


def shifted(rows: Rows, distance: int) -> Rows:
    """Add a number to each position."""
    if isinstance(rows, range):
        return range(rows.start + distance, rows.stop + distance)
    return rows + distance


def as_key(rows: Rows) -> slice | Positions:
    """Return rows as NumPy takes them."""
    return slice(rows.start, rows.stop) if isinstance(rows, range) else rows
