"""`python -m lucid`: report what this installation runs on, or run a PyTorch program."""

import argparse
import os
import platform
import runpy
import shutil
import sys
from importlib.metadata import version
from importlib.util import find_spec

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


def report() -> None:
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


def run(program: str, arguments: list[str], is_module: bool) -> None:
    """Run a script or a module as `python` would, with `import torch` giving Lucid."""
    lucid.torch.install()
    sys.argv = [program, *arguments]
    if is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:  # `-m lucid` put the working directory there
        sys.path[0] = os.path.dirname(os.path.realpath(program))
    runpy.run_path(os.path.abspath(program), run_name="__main__")


def main() -> None:
    """Do what the command line asks."""
    parser = argparse.ArgumentParser(
        prog="python -m lucid",
        description="Without a command, print the versions and devices that Lucid runs on.",
    )
    runner = parser.add_subparsers(dest="command", title="commands").add_parser(
        "run",
        usage="%(prog)s (script.py | -m module) [arguments]",
        help="run a PyTorch program on Lucid",
        description="Run a program as python would, with `import torch` giving Lucid.",
    )
    runner.add_argument("-m", action="store_true", help="run a module, and not a file")
    runner.add_argument("program", help="the script or the module")
    runner.add_argument("arguments", nargs="*", default=[], help="passed on as they are")
    words = sys.argv[1:]
    own = words[: 3 if words[1:2] == ["-m"] else 2]  # the rest may look like options of ours
    given = parser.parse_args(own)
    if given.command is None:
        report()
    elif not given.m and not os.path.exists(given.program):
        runner.error(f"there is no file {given.program!r}; for a module, use -m")
    elif given.m and find_spec(given.program.partition(".")[0] or "?") is None:
        runner.error(f"there is no module {given.program!r}")
    else:
        run(given.program, words[len(own) :], given.m)


if __name__ == "__main__":
    main()
