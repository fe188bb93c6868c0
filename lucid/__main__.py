"""`python -m lucid`: what this installation runs on."""

import platform
import shutil
import sys
from importlib.metadata import version

import mlx.core as mx

import lucid
from lucid._core.base import blas
from lucid._core.base.streams import metal_is_emulated, metal_is_usable
from lucid._transforms.program import has_compiler


def _metal() -> str:
    if metal_is_emulated():
        return "emulated on a second CPU stream (LUCID_EMULATE_METAL=1)"
    return str(mx.device_info(mx.gpu)["device_name"]) if metal_is_usable() else "not available"


def _default_device() -> str:
    try:
        return str(lucid.get_default_device())
    except lucid.LucidError as error:
        return f"LUCID_DEVICE is not usable: {error}"


def _compiler() -> str:
    found = has_compiler() and shutil.which("g++")
    return found or "no g++ on PATH that runs, so compiled CPU code runs unfused"


def main() -> None:
    """Print versions, devices, the BLAS in use and the compiler for fused CPU kernels."""
    rows = {
        "lucid": lucid.__version__,
        "mlx": version("mlx"),
        "numpy": version("numpy"),
        "python": f"{sys.version.split()[0]} on {platform.system()} {platform.machine()}",
        "cpu": mx.device_info(mx.cpu).get("device_name", "available"),
        "metal": _metal(),
        "default device": _default_device(),
        "BLAS": blas.install(),
        "C++ compiler": _compiler(),
    }
    for name, value in rows.items():
        print(f"{name:<16}{value}")


if __name__ == "__main__":
    main()
