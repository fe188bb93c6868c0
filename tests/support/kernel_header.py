"""Precompiling the header of fused CPU kernels, so that g++ builds the same code much sooner."""

import subprocess
import sys
from pathlib import Path

import mlx.core as mx

from lucid._transforms.program import has_compiler

INCLUDE = Path(mx.__file__).parent / "include"
HEADER = "mlx/backend/cpu/compiled_preamble.h"
FLAGS = ("-std=c++17", "-O3", "-fPIC")  # MLX's. With others, g++ would read the plain header


def precompile(tmpdir):
    """Put it beside the kernels that MLX writes under this TMPDIR, where g++ looks first."""
    if sys.platform == "linux" and has_compiler():  # a Mac's g++ is Clang, which would not look
        target = tmpdir / "mlx" / mx.__version__ / "cpu" / f"{HEADER}.gch"
        target.parent.mkdir(parents=True)
        command = ["g++", *FLAGS, "-w", "-I", INCLUDE, "-xc++-header", INCLUDE / HEADER]
        subprocess.run([*command, "-o", target], check=True)
