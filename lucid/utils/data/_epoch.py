"""One pass over a loader: drawing keys, fetching their batches, and keeping count."""

from __future__ import annotations

import re
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from lucid._core import Tensor
from lucid._core.base.errors import InvalidArgument, LucidError
from lucid.utils.data._collate import Finish
from lucid.utils.data._worker_info import WorkerInfo
from lucid.utils.data._workers import Workers

END = object()  # what an iterator that has run out gives
_RAMP = 8  # tasks grow by one key in this many batches, so that a short loop wastes little


@dataclass
class Progress:
    """How far an epoch has got, and what it started from."""

    generator: Tensor | None  # the state of the sampler's generator
    source: Any  # the `state_dict` of the sampler or stream
    delivered: int = 0
    drawn: int = 0  # more than `delivered` when workers are ahead
    checksum: int = 0  # of the keys drawn
    finished: bool = False
    seed: int = 0  # of the first worker


class Plan(NamedTuple):
    """Where an epoch's batches come from."""

    keys: Iterator[Any]  # one for each batch, drawn by the consumer
    prepare: Callable[[Any], Finish | None]  # may run in a worker; None ends the epoch
    workers: int = 0
    custom_keys: bool = False  # they come from user code, so a replay has to be verified
    stream: Iterator[Any] | None = None  # what `prepare` uses up, which a replay has to skip
    starts_directly: bool = False  # the first batch may take a pass, which Ctrl-C has to reach
    most_together: int = 1  # consecutive keys that one task may have
    prepare_together: Callable[[list[Any]], list[Finish]] | None = None
    roles: Sequence[WorkerInfo] = ()  # what each worker tells a data set about itself


class Epoch:
    """The iterator of a `DataLoader`."""

    def __init__(
        self,
        plan: Plan,
        progress: Progress,
        stopping: threading.Event,
        prefetch: int,
        timeout: float,
    ) -> None:
        self._plan, self._stopping, self._prefetch, self._timeout = (
            plan,
            stopping,
            prefetch,
            timeout,
        )
        self._workers: Workers | None = None
        self._failed = False
        self._ready: deque[Finish | None] = deque()
        self._first = progress.delivered
        self.progress = replace(progress, drawn=0, checksum=0)
        self._redrawn: deque[Any] = deque()
        self._replay(progress)

    def __iter__(self) -> Epoch:
        return self

    def __next__(self) -> Any:
        if self._failed:
            raise LucidError("this pass over the loader ended in an error; start another one")
        if self.progress.finished:
            raise StopIteration
        try:
            finish = self._from_workers() if self._plan.workers else self._directly()
            if finish is not None:
                batch = finish()
                self.progress.delivered += 1
                return batch
        except BaseException as error:
            self._failed = True
            self._close()  # now, since a traceback keeps this iterator alive
            if isinstance(error, StopIteration):  # which a loop would take for the epoch's end
                raise LucidError("the data set or collate_fn raised StopIteration") from error
            raise
        self.progress.finished = True
        self._close()
        raise StopIteration

    def _close(self) -> None:
        if self._workers is not None:
            self._workers.close()
            self._workers = None
        self._ready.clear()

    def _directly(self) -> Finish | None:
        key = self._next_key()
        return None if key is END else self._plan.prepare(key)

    def _from_workers(self) -> Finish | None:
        ahead = self._prefetch * self._plan.workers
        if self._workers is None and self._plan.starts_directly:
            first = self._directly()
            self._keep_busy(ahead)
            return first
        if not self._ready and len(workers := self._keep_busy(ahead + 1)):
            self._ready += workers.next_result(self._timeout)
        return self._ready.popleft() if self._ready else None

    def _keep_busy(self, tasks: int) -> Workers:
        if self._workers is None:
            self._workers = Workers(self._plan.roles or [None] * self._plan.workers, self._stopping)
        count = min(1 + (self.progress.delivered - self._first) // _RAMP, self._plan.most_together)
        while len(self._workers) < tasks and (keys := self._next_keys(count)):
            self._workers.submit(partial(_prepared, self._plan, keys))
        return self._workers

    def _next_keys(self, count: int) -> list[Any]:
        keys: list[Any] = []
        while len(keys) < count and (key := self._next_key()) is not END:
            keys.append(key)
        return keys

    def _next_key(self) -> Any:
        if self._redrawn:
            return self._redrawn.popleft()
        key = next(self._plan.keys, END)
        return key if key is END else self._counted(key)

    def _counted(self, key: Any) -> Any:
        self.progress.drawn += 1
        if self._plan.custom_keys:
            self.progress.checksum = zlib.crc32(repr(_plain(key)).encode(), self.progress.checksum)
        return key

    def _replay(self, saved: Progress) -> None:
        """Draw again what the saved epoch had drawn, and keep what it had not delivered."""
        for position, key in enumerate(map(self._counted, islice(self._plan.keys, saved.drawn))):
            if position >= saved.delivered:
                self._redrawn.append(key)
        stream = self._plan.stream
        too_short = stream and sum(1 for _ in islice(stream, saved.delivered)) < saved.delivered
        if too_short or (self.progress.drawn, self.progress.checksum) != (
            saved.drawn,
            saved.checksum,
        ):
            raise InvalidArgument(
                "cannot resume: the sampler or stream does not repeat the epoch that was saved; "
                "seed it as before, or give it state_dict and load_state_dict methods"
            )


def _prepared(plan: Plan, keys: list[Any]) -> Sequence[Finish | None]:
    if len(keys) == 1 or plan.prepare_together is None:
        return [plan.prepare(key) for key in keys]
    try:
        return plan.prepare_together(keys)
    except Exception:  # taken one by one, the batches before the faulty one still arrive
        return [partial(_directly_prepared, plan, key) for key in keys]


def _directly_prepared(plan: Plan, key: Any) -> Any:
    finish = plan.prepare(key)
    return finish and finish()


def _plain(key: Any) -> Any:
    """Return a key in a form whose `repr` is complete and the same in every process."""
    if isinstance(key, list | tuple):
        return [each if type(each) is int else _plain(each) for each in key]
    if isinstance(key, Tensor | np.ndarray | np.generic):
        return key.tolist()
    return re.sub(r" at 0x\w+", "", repr(key))
