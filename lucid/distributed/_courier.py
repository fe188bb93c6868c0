"""Waiting for a transfer in a way that a timeout or Ctrl-C can end."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

import mlx.core as mx

_PATIENCE = 5.0  # seconds for a transfer to fail once its connections are cut

Outcome = Exception | None


class Courier:
    """Evaluates transfers in a thread of its own, since nothing interrupts `mx.eval`."""

    def __init__(self, cut: Callable[[], None]) -> None:
        self._cut, self._process, self._is_waiting = cut, os.getpid(), False
        self._jobs: SimpleQueue[list[mx.array]] = SimpleQueue()
        self._outcomes: SimpleQueue[Outcome] = SimpleQueue()
        threading.Thread(target=self._work, name="lucid-ring", daemon=True).start()
        atexit.register(self._release_waiting_daemon)

    def evaluate(self, array: mx.array, timeout: float) -> None:
        """Evaluate an array. After any exception the connections are cut, so do not call again."""
        try:
            self._is_waiting = True
            self._jobs.put([array])
            outcome = self._outcomes.get(timeout=timeout)
        except BaseException as error:
            self._give_up()
            if isinstance(error, Empty):
                raise TimeoutError from None
            raise
        finally:
            self._is_waiting = False
        if outcome is not None:
            self._cut()
            raise outcome

    def _give_up(self) -> None:
        # A transfer that was left waiting would keep a core busy, and hold up its stream.
        self._cut()
        with suppress(Empty):
            self._outcomes.get(timeout=_PATIENCE)

    def _release_waiting_daemon(self) -> None:
        if self._is_waiting and os.getpid() == self._process:  # it holds the lock that exit needs
            self._cut()

    def _work(self) -> None:
        while True:
            arrays, outcome = self._jobs.get(), None
            try:
                mx.eval(arrays)
            except Exception as error:
                outcome = error
            arrays.clear()  # while the caller still holds the lock
            self._outcomes.put(outcome)
