"""The ledger, which starts pending work early enough to keep memory bounded.

Work for the CPU is done on the spot. Work for Metal is only queued, so that the GPU runs while the
next ops are built.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from operator import call

import mlx.core as mx

from lucid._core.base.devices import CPU
from lucid._core.base.errors import LucidError, machine_error
from lucid._core.base.limits import free_memory, no_room_error, recent_free_memory
from lucid._core.base.streams import holds_lock, lock
from lucid._core.lazy.computing import compute, handovers, has_graph, marker, note_queued, schedule
from lucid._core.lazy.values import MAX_DEPTH, SET_ASIDE, Value

NODE_BYTES = 4096  # what an op counts for besides its result, so that tiny ops cause sweeps too
SWEEP_BYTES = 32 * 2**20
LONG_CHAIN = 24  # in a sweep, this depth marks a loop, and less marks a pipeline
HELD_BYTES = 64 * 2**20
LARGE_BYTES = 4 * 2**20  # from this size on, it is worth asking whether a result fits
WIDE_GRAPH = 4  # more large temporaries than this mark a loop too

waiting = threading.Lock()  # held in place of the main lock by a thread that waits for the GPU


class Ledger:
    """Follows the live values, and evaluates some before their graphs hold too much memory."""

    def __init__(self) -> None:
        self.recent: list[weakref.ref[Value]] = []  # made since the last evaluation
        self._earlier: list[weakref.ref[Value]] = []
        self.until_sweep = SWEEP_BYTES  # below 0, `make_room` has work to do
        self.overdue: mx.array | None = None  # marks work that `catch_up` has to wait for
        self.round = 0  # how many evaluations there have been
        self.largest = 0  # the largest recent value, in bytes
        self._settled = (-1, 0.0)  # the last round and size limit of `settle_earlier_rounds`
        self._unavoidable = 0  # held bytes that evaluating did not release
        self._last_queued: mx.array | None = None  # marks the work that Metal got last
        self._in_flight: set[weakref.ref[Value]] = set()  # its large results, and earlier ones
        self._is_releasing = False  # the last sweep queued work that should release memory
        self._counted_to = SWEEP_BYTES  # `until_sweep` when `_made` was last brought up to date
        self._made = 0  # bytes of results since the last evaluation
        self._made_earlier = 0  # and before that, which it may have left pending
        self._promised = 0  # at most this many bytes of large results are pending

    def enter(self, value: Value) -> None:
        """Take note of a new, evaluated value. Hold the lock. `perform` does this for results."""
        weight = value.spec.nbytes + NODE_BYTES
        self.recent.append(weakref.ref(value))
        self.until_sweep -= weight
        self._counted_to -= weight
        self.largest = max(self.largest, value.spec.nbytes)
        if self.until_sweep < 0:
            self._sweep()

    def end_round(self, has_waited_for_metal: bool = False) -> None:
        """Count an evaluation. Dead references go now, or they would set off Python's collector."""
        self.round += 1
        self._earlier += filter(call, self.recent)
        self.recent = []
        self._count_made()
        self._made, self._made_earlier = 0, self._made_earlier + self._made
        if has_waited_for_metal:
            self._last_queued = None

    def make_room(self, inputs: Sequence[Value]) -> int:
        """Do any evaluation that is due before an op is added, and return its inputs' depth.

        Afterwards would be too late: the op's input would still be in use, so an update of a
        large array could not reuse its buffer.
        """
        with lock:
            if due := [value for value in inputs if value.depth >= MAX_DEPTH]:
                self.check_ready(due)
                self._start(due)
                self.end_round()
            if self.until_sweep < 0:
                self._sweep()
        self.catch_up()
        return max([value.depth for value in inputs], default=0)

    def catch_up(self) -> None:
        """Wait for overdue work, unless that would keep other threads from the lock."""
        if self.overdue is None or holds_lock():
            return
        with waiting:
            overdue, self.overdue = self.overdue, None
            if overdue is None:
                return
            try:
                mx.eval(overdue)  # nothing else knows this array, so the lock is not needed
            except RuntimeError as error:
                raise machine_error(error) from error

    def check_ready(self, values: Iterable[Value]) -> None:
        """Raise if evaluating a value that was set aside is sure to fail."""
        for value in values:
            if hasattr(value, "failure"):
                raise type(value.failure)(*value.failure.args)
            if hasattr(value, "must_reuse_memory"):
                nbytes = value.spec.nbytes
                if nbytes > free_memory() and self._held_by_graphs() < nbytes:
                    raise no_room_error(nbytes)

    def reserve(self, nbytes: int, results: Sequence[Value] = ()) -> bool:
        """Tell whether there is memory for new results beside the pending ones. Hold the lock.

        MLX crashes if an allocation fails, so once memory is short, nothing else is left pending.
        """
        free = recent_free_memory()
        self._promised += nbytes
        if self._promised > free:
            self._count_made()
            others = [value for value in self._unstarted() if value not in results]
            self._promised = nbytes + _size_of(others) + self._made + self._made_earlier
        if self._promised <= free:
            return True
        self.finish_all(but=results)
        mx.clear_cache()
        self._promised = nbytes
        return nbytes <= free_memory()

    def live(self) -> list[Value]:
        """Return the pending and the large values that are still in use; forget the rest."""
        earlier, recent = _still_in_use(self._earlier), _still_in_use(self.recent)
        self._earlier, self.recent = [*map(weakref.ref, earlier)], [*map(weakref.ref, recent)]
        return earlier + recent

    def settle(self, max_bytes: float, *, wait: bool = False) -> None:
        """Start the work behind every pending value of at most `max_bytes`."""
        chosen = [x for x in self.live() if x.depth and x.spec.nbytes <= max_bytes]
        if self._start_unasked(chosen, wait):
            self.end_round()

    def note_overwritten(self, value: Value) -> None:
        """MLX would copy a value that the GPU still holds, so wait before the write is queued."""
        if self._last_queued is not None and weakref.ref(value) in self._in_flight:
            self.overdue, self._last_queued = self._last_queued, None

    def note_reused(self, nbytes: int) -> None:
        """Stop counting a result that MLX will compute in the buffer of a pending input."""
        self.until_sweep += nbytes

    def settle_earlier_rounds(self, max_bytes: float) -> None:
        """Like `settle`, for values from before the last evaluation. Most were part of it."""
        if self._settled < (self.round, max_bytes):
            earlier = _still_in_use(self._earlier)
            self._earlier = [*map(weakref.ref, earlier)]
            self._start_unasked([x for x in earlier if x.depth and x.spec.nbytes <= max_bytes])
            self._settled = (self.round, max_bytes)

    def finish_all(self, but: Sequence[Value] = ()) -> None:
        """Leave nothing pending that can be evaluated."""
        pending = [value for value in self.live() if value.depth and value not in but]
        self._start_unasked(pending, wait=True)
        for value in pending:
            if value.depth:
                with suppress(LucidError):
                    self.check_ready([value])
                    compute([value])
        self.end_round(has_waited_for_metal=True)
        self._made_earlier = self._promised = 0
        self._counted_to = self.until_sweep = max(self.until_sweep, SWEEP_BYTES)

    def _start(self, values: Sequence[Value], wait: bool = False) -> None:
        if wait or all(value.spec.device is CPU for value in values):
            compute(values)
        else:
            if self._last_queued is None:
                self._note_finished()
            earlier = () if self._last_queued is None else filter(call, self._in_flight)
            large = [x for x in values if x.spec.nbytes >= LARGE_BYTES and _is_unstarted(x)]
            self._in_flight = {*earlier, *map(weakref.ref, large)}
            self._last_queued = marker("metal")
            schedule(values, self._last_queued)

    def _note_finished(self) -> None:
        """Keep a cache that the last wait computed on its way from passing for work in flight."""
        large = [x for x in filter(None, map(call, self._earlier)) if x.spec.nbytes >= LARGE_BYTES]
        if unsure := [x for x in large if x.spec.device is not CPU and _may_start(x)]:
            note_queued(unsure)

    def _start_unasked(self, values: Sequence[Value], wait: bool = False) -> bool:
        """Start what nobody has asked for yet. A value that fails raises when it is used."""
        values = [value for value in values if value.depth < SET_ASIDE]
        if not wait:
            values = [value for value in values if not hasattr(value, "is_scheduled")]
        if not values:
            return False
        try:
            self._start(values, wait)
        except LucidError:
            self._last_queued = None
            unstarted = [value for value in values if has_graph(value)]
            if not unstarted:  # the device failed on work that it had taken: all must know
                raise
            for value in unstarted:
                try:
                    compute([value])
                except LucidError:
                    value.depth = SET_ASIDE
        return True

    def _sweep(self) -> None:
        self._count_made()
        self._counted_to = self.until_sweep = SWEEP_BYTES  # first, in case evaluating fails
        if self._is_releasing and self._last_queued is None:
            self._accept_what_is_held(but_for=2 * SWEEP_BYTES)  # which may have come since
        handovers.start()
        if self._start_unasked([value for value in self.live() if value.depth >= LONG_CHAIN]):
            self.end_round()
        self._bound_temporaries()
        self._bound_held_memory()
        self.largest -= self.largest // 16  # one large tensor must not raise the bar for ever
        self.until_sweep += NODE_BYTES * (len(self._earlier) + len(self.recent))
        self._counted_to = self.until_sweep

    def _bound_temporaries(self) -> None:
        """MLX reuses the temporaries of a chain, but holds those of branches all at once."""
        in_chains = sum(value.depth * value.spec.nbytes for value in self._unstarted())
        allowed = max(HELD_BYTES, WIDE_GRAPH * self.largest) + in_chains
        if self._made > allowed:
            self.settle(self._made / 4)
            self._made = self._made_earlier = 0
        elif self._made_earlier > allowed:
            self.settle_earlier_rounds(self.largest / 4)
            self._made_earlier = 0

    def _bound_held_memory(self) -> None:
        held = self._held_by_graphs()
        growth = held - self._unavoidable
        # One or two large inputs are a pipeline, which stays lazy. More is a loop.
        if growth <= max(HELD_BYTES, 3 * self.largest):
            self._unavoidable, self._is_releasing = min(held, self._unavoidable), False
        elif self._is_releasing and growth > mx.get_active_memory() - held:
            self.overdue, self._last_queued = self._last_queued, None  # the GPU is falling behind
        else:
            self.settle(growth / 4)
            self.largest, self._is_releasing = 0, True
            if self._last_queued is None:
                self._accept_what_is_held()

    def _accept_what_is_held(self, but_for: int = 0) -> None:
        """Take what is still held after a release for memory that no evaluation would free."""
        self._unavoidable, self._is_releasing = max(0, self._held_by_graphs() - but_for), False

    def _held_by_graphs(self) -> int:
        own = [value for value in self.live() if not hasattr(value, "is_borrowed")]
        in_tensors = _size_of(value for value in own if not _is_unstarted(value))
        return max(0, mx.get_active_memory() - in_tensors)

    def _unstarted(self) -> list[Value]:
        return [value for value in self.live() if _may_start(value)]

    def _count_made(self) -> None:
        self._made += self._counted_to - self.until_sweep
        self._counted_to = self.until_sweep


def _is_unstarted(value: Value) -> bool:
    return value.depth > 0 and not hasattr(value, "is_scheduled")


def _may_start(value: Value) -> bool:
    return _is_unstarted(value) and value.depth < SET_ASIDE


def _size_of(values: Iterable[Value]) -> int:
    return sum(value.spec.nbytes for value in values)


def _still_in_use(references: list[weakref.ref[Value]]) -> list[Value]:
    values = filter(None, map(call, references))
    return [value for value in values if value.spec.nbytes > NODE_BYTES or _is_unstarted(value)]


ledger = Ledger()
