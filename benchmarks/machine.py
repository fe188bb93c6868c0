"""The hardware and the versions that a run used."""

import ctypes
import os
import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

import mlx.core as mx

import lucid
from benchmarks.measuring import OPENBLAS
from lucid._core.base.streams import metal_is_emulated

_PACKAGES = {"MLX": "mlx", "PyTorch": "torch", "NumPy": "numpy", "metatensor": "metatensor-core"}
_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "LD_PRELOAD")


def uses_gpu(device):
    """Tell whether a device is real Metal."""
    return device == "metal" and not metal_is_emulated()


def device_label(device):
    """Name a device so that emulation cannot be taken for a GPU."""
    if uses_gpu(device):
        return f"Metal ({mx.device_info(mx.gpu)['device_name']})"
    return "the CPU" if device == "cpu" else "an emulated device (a second CPU stream, no GPU)"


def openblas_build():
    """Return the version and kernel of the OpenBLAS that can be preloaded, if there is one."""
    try:
        library = ctypes.CDLL(OPENBLAS)
    except OSError:
        return None
    library.openblas_get_config.restype = library.openblas_get_corename.restype = ctypes.c_char_p
    release = library.openblas_get_config().decode().split()[1]
    return f"OpenBLAS {release} ({library.openblas_get_corename().decode()} kernels)"


def describe(device, with_openblas):
    """Return the line that goes above the tables."""
    processor = mx.device_info(mx.cpu).get("device_name") or platform.machine()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    software = [f"Python {platform.python_version()}", f"Lucid {lucid.__version__}"]
    for name, package in _PACKAGES.items():
        with suppress(PackageNotFoundError):
            software.append(f"{name} {version(package)}")
    if with_openblas:
        software.append(openblas_build())
    software += [f"`{name}={os.environ[name]}`" for name in _VARIABLES if name in os.environ]
    peers = "" if device == "cpu" else " PyTorch, NumPy and metatensor ran on the CPU."
    return (
        f"Measured on {device_label(device)}: {processor}, {os.cpu_count()} cores, "
        f"{memory:.0f} GB, {platform.system()} {platform.machine()}. {', '.join(software)}.{peers}"
    )
