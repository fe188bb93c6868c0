"""Known ranges that also tell what lies between their ends.

Labels such as 0 to 9 with -100 for padding have a range that proves nothing. A selection passes on
the very range that its source has, so what is learnt here reaches views, batches and moves too.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from lucid._core.base.streams import lock
from lucid._core.lazy.computing import has_graph
from lucid._core.lazy.values import Bounds
from lucid._core.tensor.base import Tensor, is_reinterpreted
from lucid._core.tensor.trace_hooks import local

DEFAULT_IGNORED = -100
_MOVES = 2  # a value that was only moved between devices is no deeper than this


class _Gapped(tuple[int, int]):
    """A known range, with the range of the elements above its low end and below its high end."""

    without_low: Bounds
    without_high: Bounds


def apart_from(known: Bounds | None, number: int) -> Bounds | None:
    """Return a range that holds every element but those equal to a number."""
    if isinstance(known, _Gapped) and number in known:
        return known.without_low if number == known[0] else known.without_high
    return known


def joined(first: Bounds | None, second: Bounds | None, *_: Bounds | None) -> Bounds | None:
    """The `bounds` of an op that takes each element from one of its first two inputs."""
    if first is None or second is None:
        return None
    both = _Gapped((min(first[0], second[0]), max(first[1], second[1])))
    if both[0] == both[1]:
        return first
    both.without_low, both.without_high = (_others(first, second, end) for end in both)
    return both


def may_hold_ignored(known: Bounds | None) -> bool:
    """Tell whether a range reaches below 0 or up to 255, the customary values of `ignore_index`."""
    return known is not None and (known[0] < 0 or known[1] == 255)


def with_gaps(data: npt.NDArray[Any], low: int, high: int) -> Bounds:
    """Return the range of host integers, whose extremes are given, with its gaps."""
    known = _Gapped((low, high))
    known.without_low = (int(data.min(where=data != low, initial=high)), high)
    known.without_high = (low, int(data.max(where=data != high, initial=low)))
    return known


def learn_gaps(tensor: Tensor) -> None:
    """Look at the integers behind a tensor, once, if that needs no evaluation."""
    tensor = local(tensor)
    if is_reinterpreted(tensor):
        return
    value = tensor._storage.value
    if isinstance(value.bounds, _Gapped) or value.depth > _MOVES or 0 in value.spec.shape:
        return
    with lock:
        if value.depth and (hasattr(value, "is_scheduled") or has_graph(value)):
            return
        data = np.asarray(value.array)
    value.bounds = with_gaps(data, data.min().item(), data.max().item())


def _others(first: Bounds, second: Bounds, number: int) -> Bounds:
    left = [
        apart_from(each, number) or each for each in (first, second) if each != (number, number)
    ]
    return min(low for low, _ in left), max(high for _, high in left)
