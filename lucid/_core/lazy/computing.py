"""Handing pending values to MLX, in such a way that the GPU never waits long for the CPU.

Metal ends a command buffer that has waited for about five seconds, and MLX makes it wait for any
CPU work that is queued ahead of one of its inputs. Call everything here under the lock.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import mlx.core as mx

from lucid._core.base.devices import CPU
from lucid._core.base.errors import LucidError, machine_error
from lucid._core.base.streams import streams
from lucid._core.lazy.buffer_cache import buffer_cache
from lucid._core.lazy.values import SET_ASIDE, CpuWork, Value

BRIEF_WORK = 2**26  # in the units of `CpuWork`: a fraction of a second

_NOTHING = mx.array(False)


def compute(values: Sequence[Value]) -> None:
    """Evaluate pending values, in one pass over their graphs."""
    handovers.start()
    try:
        mx.eval(_arrays_of(values))
    except (RuntimeError, MemoryError) as error:
        # MLX takes arrays for done once they are queued, so a second read would give garbage.
        if not any(map(has_graph, values)):
            for value in values:
                value.depth, value.failure = SET_ASIDE, machine_error(error)
        raise machine_error(error) from error
    largest = 0
    for value in values:
        value.depth = 0
        if value.spec.nbytes > largest:
            largest = value.spec.nbytes
    buffer_cache.keep_room(largest)


def schedule(values: Sequence[Value], *markers: mx.array) -> None:
    """Like `compute`, but return once the work is queued."""
    handovers.start()
    try:
        mx.async_eval([*_arrays_of(values), *markers])  # type: ignore[no-untyped-call]
    except (RuntimeError, MemoryError) as error:
        raise machine_error(error) from error
    handovers.queued_work += _claim_work(values)
    for value in values:
        value.depth, value.is_scheduled = 1, True  # no graph is left, but a read has to wait


def marker(stream: str) -> mx.array:
    """Return a pending array that costs no kernel, and is done when its evaluation is."""
    return mx.stop_gradient(_NOTHING, stream=streams[stream])


def has_graph(value: Value) -> bool:
    """Tell whether MLX has work behind a value that is not yet queued."""
    drawing = io.StringIO()
    mx.export_to_dot(drawing, value.array)
    return "->" in drawing.getvalue()


def note_queued(values: Sequence[Value]) -> None:
    """Mark those of the values that MLX took on the way to others. This walks their graph once."""
    drawing = io.StringIO()
    mx.export_to_dot(drawing, **{f"v{id(value.array)}": value.array for value in values})
    queued = set(re.findall(r'rank=source; "v(\d+)"', drawing.getvalue()))
    for value in values:
        if str(id(value.array)) in queued:
            value.depth, value.is_scheduled = 1, True


def _arrays_of(values: Sequence[Value]) -> list[mx.array]:
    arrays = [value.array for value in values]
    # MLX joins the arrays on the stream of the first. The GPU's would refuse float64, and would
    # wait for the CPU.
    if len(values) > 1 and "metal" in streams and any(x.spec.device is CPU for x in values):
        return [marker("cpu"), *arrays]
    return arrays


class Handovers:
    """The pending results of the CPU stream that the GPU is going to read."""

    def __init__(self) -> None:
        self._values: list[Value] = []
        self.queued_work = 0  # the most that the GPU could have to wait for

    def add(self, values: Iterable[Value]) -> None:
        """Keep values pending while the work behind all of them is brief, and else finish it."""
        for value in values:
            if 0 < value.depth < SET_ASIDE and (work := _claim_work([value])):
                self.queued_work += work
                if self.queued_work <= BRIEF_WORK:
                    self._values.append(value)
                else:
                    compute([value])
                    self.queued_work = 0

    def start(self) -> None:
        """Queue the brief work, ahead of any that may be long."""
        if self._values:
            values, self._values = [value for value in self._values if value.depth], []
            with suppress(LucidError):  # whatever needs them will raise
                schedule(values)


def _claim_work(values: Iterable[Value]) -> int:
    """Return the work behind values that has not been counted before."""
    stack: list[CpuWork] = [value.cpu_work for value in values if hasattr(value, "cpu_work")]
    total = 0
    while stack:
        if work := stack.pop():
            total += work[0]
            stack += work[1:]
            work.clear()
    return total


handovers = Handovers()
