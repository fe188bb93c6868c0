"""What Lucid does for the process as a whole: at import, around a fork and at exit."""

import atexit
import math
import os

import mlx.core as mx

from lucid._core.base import blas
from lucid._core.base.context import defaults
from lucid._core.base.limits import largest_allocation
from lucid._core.base.streams import lock, stream_contexts, streams
from lucid._core.lazy.buffer_cache import buffer_cache
from lucid._core.lazy.evaluation import ledger


def install() -> None:
    """Register the handlers. Importing Lucid does this once."""
    blas.install()
    buffer_cache.enlarge()
    streams["cpu"]  # MLX puts an imported function on the oldest stream, which should be this one
    os.register_at_fork(before=_finish_work, after_in_parent=lock.release, after_in_child=_renew)
    atexit.register(lambda gate: None, _ExitGate())


def _finish_work() -> None:
    # A child has none of the threads behind the streams, so it could never run their graphs.
    lock.acquire()
    largest_allocation()  # cached now, since the child must not ask Metal
    ledger.settle(math.inf)
    for stream in streams.values():
        mx.synchronize(stream)


def _renew() -> None:
    streams.clear()
    stream_contexts.clear()
    streams.forked = True
    defaults.revision += 1  # "auto" may now mean another device
    lock.release()


class _ExitGate:
    """Takes the lock for good, so that no daemon thread is inside MLX when Python stops it.

    `atexit` drops its arguments after all its handlers have run, and one of those may still wait
    for a thread that uses tensors, as `multiprocessing` does for its queues.
    """

    def __del__(self) -> None:
        lock.acquire()
