"""Threads that prepare batches ahead of the consumer."""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from lucid._core.base.context import context
from lucid._core.base.devices import device, get_default_device
from lucid._core.base.errors import LucidError
from lucid.utils.data._worker_info import WorkerInfo, acting_as

Item = TypeVar("Item")
Task = Callable[[], Any]
Outcome = tuple[Any, BaseException | None]

PATIENCE = 5.0  # seconds that stopping waits for a worker to come back from one sample


class Stopped(BaseException):
    """Unwinds a task whose result nobody wants any more."""


class Workers:
    """Runs tasks in threads and hands their results back in order.

    The threads end on `close`, when this object is dropped, or when the interpreter exits. They
    are daemons, and hold no reference to it, so that neither of the last two waits for them.
    """

    def __init__(self, roles: Sequence[WorkerInfo | None], stopping: threading.Event) -> None:
        self._tasks: SimpleQueue[tuple[Task, SimpleQueue[Outcome]] | None] = SimpleQueue()
        self._results: deque[SimpleQueue[Outcome]] = deque()
        threads: list[threading.Thread] = []
        self._process = os.getpid()
        self.close = weakref.finalize(self, _stop, self._process, threads, self._tasks, stopping)
        settings = (self._tasks, stopping, get_default_device(), context.grad_enabled)
        for index, role in enumerate(roles):
            name = f"lucid-loader-{index}"
            thread = threading.Thread(None, _work, name, (*settings, role), daemon=True)
            thread.start()
            threads.append(thread)

    def __len__(self) -> int:
        return len(self._results)

    def submit(self, task: Task) -> None:
        """Queue a task."""
        self._results.append(SimpleQueue())
        self._tasks.put((task, self._results[-1]))

    def next_result(self, timeout: float) -> Any:
        """Return or raise what the oldest task did. A `timeout` of 0 waits for ever."""
        if os.getpid() != self._process:
            raise LucidError(
                "this pass over the loader began before a fork, and its workers stayed in the "
                "parent; start another one in this process"
            )
        try:
            result, error = self._results.popleft().get(timeout=timeout or None)
        except Empty:
            raise LucidError(f"no batch arrived within the timeout of {timeout} seconds") from None
        if error is None:
            return result
        try:
            raise error
        finally:
            del error  # or the traceback and this frame would keep each other alive


def until_stopped(items: Iterable[Item], stopping: threading.Event) -> Iterator[Item]:
    """Yield the items, but give up between two of them once the workers are told to stop."""
    for item in items:
        if stopping.is_set():
            raise Stopped
        yield item


def _work(
    tasks: SimpleQueue[tuple[Task, SimpleQueue[Outcome]] | None],
    stopping: threading.Event,
    default_device: device,
    grad_enabled: bool,
    role: WorkerInfo | None,
) -> None:
    context.device_name, context.grad_enabled = default_device._name, grad_enabled
    while (entry := tasks.get()) and not stopping.is_set():
        task, outbox = entry
        try:
            with acting_as(role):
                outbox.put((task(), None))
        except BaseException as error:
            outbox.put((None, error))


def _stop(
    process: int,
    threads: list[threading.Thread],
    tasks: SimpleQueue[Any],
    stopping: threading.Event,
) -> None:
    if os.getpid() != process:  # a forked child has none of the threads
        return
    stopping.set()
    for _ in range(len(threads) + 1):  # one more, for a thread whose start was interrupted
        tasks.put(None)
    deadline = time.monotonic() + PATIENCE
    for thread in threads:
        if thread is not threading.current_thread():  # the collector can run in any thread
            thread.join(max(0, deadline - time.monotonic()))
