"""The MLX streams behind the devices, and the lock that guards them.

Lazy arrays cross threads only on MLX's thread-unsafe streams, and MLX's default device is
process-wide, so every graph is built and evaluated under `lock`.
"""

import os
import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import mlx.core as mx

from lucid._core.base.errors import DeviceUnavailable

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
    return metal_is_emulated() or (not streams.forked and has_gpu())


class _Streams(dict[str, mx.Stream]):
    """Each device's stream, and "cpu-helper" for half of a large job. Opened on first use."""

    forked = False
    cpu_detours = 0  # how often a kernel has asked for `on_cpu`

    def __missing__(self, name: str) -> mx.Stream:
        with lock:
            return self.setdefault(name, mx.new_thread_unsafe_stream(_hardware(name)))


def _hardware(name: str) -> mx.Device:
    if name.startswith("cpu") or metal_is_emulated():
        return mx.Device(mx.cpu)
    if not has_gpu():
        raise DeviceUnavailable(
            "'metal' needs an Apple Silicon GPU, and this machine has none that MLX can use; "
            "ask for 'cpu', or for 'auto' to get Metal wherever it exists"
        )
    if streams.forked:
        raise DeviceUnavailable(
            "Metal cannot be used in a forked process; compute on 'cpu' there, or start the "
            "process with multiprocessing.get_context('spawn')"
        )
    if "MLX_ENABLE_TF32" not in os.environ:
        mx.config.update("MLX_ENABLE_TF32", 0)  # else newer GPUs keep 11 bits of a float32 product
    return mx.Device(mx.gpu)


class _StreamContexts(dict[str, AbstractContextManager[object]]):
    """For each stream, a context that makes it MLX's default. Enter it only under the lock."""

    def __missing__(self, name: str) -> AbstractContextManager[object]:
        return self.setdefault(name, mx.stream(streams[name]))


streams = _Streams()
stream_contexts = _StreamContexts()


def on_cpu() -> AbstractContextManager[object]:
    """Inside a kernel, build on the CPU stream what Metal lacks. Gradients follow."""
    streams.cpu_detours += 1
    return mx.stream(streams["cpu"])


def scatter_stream(dtype: mx.Dtype) -> AbstractContextManager[object]:
    """Inside a kernel, enter a stream that can scatter `dtype`: Metal refuses 8-byte elements."""
    return on_cpu() if dtype.size == 8 else nullcontext()
