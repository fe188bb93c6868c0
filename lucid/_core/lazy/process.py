"""What Lucid does for the process as a whole: at import, around a fork and at exit."""

import atexit
import os

import mlx.core as mx

from lucid._core.base import blas
from lucid._core.base.context import defaults
from lucid._core.base.streams import lock, metal_is_usable, stream_contexts, streams
from lucid._core.lazy.buffer_cache import buffer_cache
from lucid._core.lazy.ledger import ledger, waiting


def install() -> None:
    """Register the handlers. Importing Lucid does this once."""
    blas.install()
    buffer_cache.enlarge()
    # MLX puts an imported function on the oldest stream of its device, which should be Lucid's.
    streams["cpu"]
    if metal_is_usable():
        streams["metal"]
    os.register_at_fork(before=_finish_work, after_in_parent=_unlock, after_in_child=_renew)
    atexit.register(lambda gate: None, _ExitGate())


def _finish_work() -> None:
    # A child has none of the threads behind the streams, so it could never run their graphs.
    lock.acquire()
    waiting.acquire()
    if _child_refuses_work():
        return
    ledger.finish_all()
    ledger.overdue = None
    for stream in streams.values():
        mx.synchronize(stream)


def _renew() -> None:
    streams.clear()
    stream_contexts.clear()
    streams.forked, streams.refuses_work = True, _child_refuses_work()
    defaults.revision += 1  # "auto" may now mean another device
    _unlock()


def _child_refuses_work() -> bool:
    """On a Mac every array is a Metal buffer. The emulation imitates that once it is in use."""
    return mx.metal.is_available() or streams.metal_is_used


def _unlock() -> None:
    waiting.release()
    lock.release()


class _ExitGate:
    """Takes the lock for good, so that no daemon thread is inside MLX when Python stops it.

    `atexit` drops its arguments after all its handlers have run, and one of those may still wait
    for a thread that uses tensors, as `multiprocessing` does for its queues.
    """

    def __del__(self) -> None:
        lock.acquire()
        waiting.acquire()
