"""Known ranges that also tell what lies between their ends.

Labels such as 0 to 9 with -100 for padding have a range that proves nothing. A selection passes on
the very range that its source has, so what is learnt here reaches views, batches and moves too.
"""

from __future__ import annotations

import numpy as np

from lucid._core.base.streams import lock
from lucid._core.kernels.fusing import pending_primitives
from lucid._core.lazy.values import Bounds
from lucid._core.tensor.base import Tensor
from lucid._core.tensor.trace_hooks import local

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


def learn_gaps(tensor: Tensor) -> None:
    """Look at the integers behind a tensor, once, if that needs no evaluation."""
    value = local(tensor)._storage.value
    if isinstance(value.bounds, _Gapped) or value.depth > _MOVES or 0 in value.spec.shape:
        return
    with lock:
        if value.depth and pending_primitives(value.array):
            return
        data = np.asarray(value.array)
    low, high = data.min().item(), data.max().item()
    value.bounds = learnt = _Gapped((low, high))
    learnt.without_low = (data.min(where=data != low, initial=high).item(), high)
    learnt.without_high = (low, data.max(where=data != high, initial=low).item())


def _others(first: Bounds, second: Bounds, number: int) -> Bounds:
    left = [
        apart_from(each, number) or each for each in (first, second) if each != (number, number)
    ]
    return min(low for low, _ in left), max(high for _, high in left)
