"""The MLX streams behind the devices, and the lock that guards them.

Lazy arrays cross threads only on MLX's thread-unsafe streams, and MLX's default device is
process-wide, so every graph is built and evaluated under `lock`.
"""

import os
import threading
from contextlib import AbstractContextManager, nullcontext

import mlx.core as mx

from lucid._core.errors import DeviceUnavailable

lock = threading.RLock()


def metal_is_emulated() -> bool:
    """Tell whether `"metal"` is a second CPU stream, as `LUCID_EMULATE_METAL=1` asks."""
    return os.environ.get("LUCID_EMULATE_METAL") == "1"


def metal_is_usable() -> bool:
    """Tell whether this process can use `"metal"`, real or emulated."""
    # `mx.metal.is_available` describes the build; only the count probes for a GPU.
    return metal_is_emulated() or (mx.metal.is_available() and mx.device_count(mx.gpu) > 0)


class _Streams(dict[str, mx.Stream]):
    """Each device's stream, opened on first use."""

    def __missing__(self, name: str) -> mx.Stream:
        with lock:
            return self.setdefault(name, mx.new_thread_unsafe_stream(_hardware(name)))


def _hardware(name: str) -> mx.Device:
    if name == "cpu" or metal_is_emulated():
        return mx.Device(mx.cpu)
    if not metal_is_usable():
        raise DeviceUnavailable(
            "'metal' needs an Apple Silicon GPU, and this machine has none that MLX can use; "
            "ask for 'cpu', or for 'auto' to get Metal wherever it exists"
        )
    if "MLX_ENABLE_TF32" not in os.environ:
        mx.config.update("MLX_ENABLE_TF32", 0)  # else newer GPUs keep 11 bits of a float32 product
    return mx.Device(mx.gpu)


streams = _Streams()


def on_cpu() -> AbstractContextManager[object]:
    """Inside a kernel, build on the CPU stream what Metal lacks. Gradients follow."""
    return mx.stream(streams["cpu"])


def scatter_stream(dtype: mx.Dtype) -> AbstractContextManager[object]:
    """Inside a kernel, enter a stream that can scatter `dtype`: Metal refuses 8-byte elements."""
    return on_cpu() if dtype.size == 8 else nullcontext()
