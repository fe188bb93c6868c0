"""The MLX streams behind the devices, and the lock that guards them.

Lazy arrays cross threads only on MLX's thread-unsafe streams, and MLX's default device is
process-wide, so every graph is built and evaluated under `lock`.
"""

import os
import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from operator import attrgetter
from typing import Any

import mlx.core as mx

from lucid._core.base.errors import DeviceUnavailable, forked_error
from lucid._core.base.interrupts import in_one_go

lock = threading.RLock()


def metal_is_emulated() -> bool:
    """Tell whether `"metal"` is a second CPU stream, as `LUCID_EMULATE_METAL=1` asks."""
    return os.environ.get("LUCID_EMULATE_METAL") == "1"


@cache
def has_gpu() -> bool:
    """Tell whether this machine has a Metal GPU. `is_available` alone describes the build."""
    return mx.metal.is_available() and mx.device_count(mx.gpu) > 0


def metal_is_usable() -> bool:
    """Tell whether this process can use `"metal"`, real or emulated."""
    return not streams.refuses_work and (metal_is_emulated() or has_gpu())


class _Streams(dict[str, mx.Stream]):
    """Each device's stream, and "cpu-helper" for half of a large job. Opened on first use."""

    forked = False
    refuses_work = False  # in a forked child of a process that has Metal
    metal_is_used = False
    cpu_detours = 0  # how often a kernel has asked for `on_cpu`

    def __missing__(self, name: str) -> mx.Stream:
        with lock:
            return self.setdefault(name, mx.new_thread_unsafe_stream(_hardware(name)))


def _hardware(name: str) -> mx.Device:
    if streams.refuses_work:
        raise forked_error()
    if name.startswith("cpu") or metal_is_emulated():
        return mx.Device(mx.cpu)
    if has_gpu():
        return mx.Device(mx.gpu)
    if mx.metal.is_available():
        raise DeviceUnavailable(
            "this process cannot reach the Mac's GPU, as in some sandboxes and virtual machines, "
            "and MLX needs it for the memory of every tensor; run it where Metal is available"
        )
    raise DeviceUnavailable(
        "'metal' needs an Apple Silicon GPU, and this machine has none that MLX can use; "
        "ask for 'cpu', or for 'auto' to get Metal wherever it exists"
    )


def use_metal() -> None:
    """Make Metal ready for tensors, or raise."""
    streams["metal"]
    if not streams.metal_is_used and has_gpu() and "MLX_ENABLE_TF32" not in os.environ:
        mx.config.update("MLX_ENABLE_TF32", 0)  # else newer GPUs keep 11 bits of a float32 product
    streams.metal_is_used = True


def holds_lock() -> bool:
    """Tell whether this thread holds the lock."""
    return bool(lock._is_owned())  # type: ignore[attr-defined]


def on_stream(name: str) -> AbstractContextManager[object]:
    """Return a context that makes a stream MLX's default. Enter it only under the lock."""
    stream = streams[name]
    return _Borrowed(stream) if stream.device == mx.cpu and has_gpu() else mx.stream(stream)


class _Borrowed:
    """Like `mx.stream`, which would leave a CPU stream as the thread's own if it left the GPU."""

    __enter__: Any = property(attrgetter("_enter"))
    __exit__: Any = property(attrgetter("_exit"))

    def __init__(self, stream: mx.Stream) -> None:
        outer, inner = mx.stream(stream.device), mx.stream(stream)
        self._enter = in_one_go(outer.__enter__, inner.__enter__)
        self._exit = in_one_go(inner.__exit__, outer.__exit__)


class _StreamContexts(dict[str, AbstractContextManager[object]]):
    """For each stream, an `on_stream` to use again. It cannot be entered twice at a time."""

    def __missing__(self, name: str) -> AbstractContextManager[object]:
        return self.setdefault(name, on_stream(name))


streams = _Streams()
stream_contexts = _StreamContexts()


def on_cpu() -> AbstractContextManager[object]:
    """Inside a kernel, ask for the CPU stream for what Metal lacks. Gradients follow.

    The dispatcher then runs the whole kernel there.
    """
    streams.cpu_detours += 1
    return on_stream("cpu")


def scatter_stream(dtype: mx.Dtype) -> AbstractContextManager[object]:
    """Inside a kernel, enter a stream that can scatter `dtype`: Metal refuses 8-byte elements."""
    return on_cpu() if dtype.size == 8 else nullcontext()
