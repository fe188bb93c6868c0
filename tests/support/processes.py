"""Running Python in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import mlx.core as mx
import pytest

ROOT = Path(__file__).parents[2]

needs_fork = pytest.mark.skipif(mx.metal.is_available(), reason="a forked child cannot use Metal")


def child_environment():
    """Return this process's environment, with the checkout first on the import path."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": path}


def run(*arguments, cwd=None, **environment):
    """Run Python and return what it printed. It must exit cleanly, and in good time."""
    finished = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**child_environment(), **environment},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert finished.returncode == 0, f"exit {finished.returncode}\n{finished.stderr}"
    return finished.stdout.strip()


def run_python(program, **environment):
    """Run a program that finds `lucid` imported."""
    return run("-c", f"import lucid\n{textwrap.dedent(program)}", **environment)
