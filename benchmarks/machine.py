"""The hardware and the versions that a run used."""

import io
import os
import platform
from contextlib import redirect_stdout, suppress
from importlib.metadata import PackageNotFoundError, version

import mlx.core as mx

import lucid
from lucid.__main__ import report

_PACKAGES = {
    "MLX": "mlx",
    "PyTorch": "torch",
    "NumPy": "numpy",
    "metatensor": "metatensor-core",
    "dask-array": "dask-array",
    "mlx-lm": "mlx-lm",
    "transformers": "transformers",
    "PEFT": "peft",
}
_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "LD_PRELOAD",
)


def uses_gpu(device):
    """Tell whether a device is real Metal."""
    return device == "metal" and not _reported("metal").startswith("emulated")


def device_label(device):
    """Name a device so that emulation cannot be taken for a GPU."""
    if uses_gpu(device):
        return f"Metal ({mx.device_info(mx.gpu)['device_name']})"
    return "the CPU" if device == "cpu" else "an emulated device (a second CPU stream, no GPU)"


def describe(device):
    """Return the hardware and the versions, in a paragraph."""
    processor = mx.device_info(mx.cpu).get("device_name") or platform.machine()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    software = [f"Python {platform.python_version()}", f"Lucid {lucid.__version__}"]
    for name, package in _PACKAGES.items():
        with suppress(PackageNotFoundError):
            software.append(f"{name} {version(package)}")
    software += [f"`{name}={os.environ[name]}`" for name in _VARIABLES if name in os.environ]
    peers = "" if device == "cpu" else " PyTorch, NumPy, metatensor and Dask ran on the CPU."
    return (
        f"Measured on {device_label(device)}: {processor}, {os.cpu_count()} cores, "
        f"{memory:.0f} GB, {platform.system()} {platform.machine()}. {', '.join(software)}. "
        f"BLAS: {_reported('BLAS')}.{peers}"
    )


def _reported(name):
    """Return what `python -m lucid` says in one of its rows."""
    with redirect_stdout(io.StringIO()) as printed:
        report()
    row = next(line for line in printed.getvalue().splitlines() if line.startswith(name))
    return row.removeprefix(name).strip()
