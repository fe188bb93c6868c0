"""The cost of a fused chain, of accurate reductions, and of starting up."""

import os
import subprocess
import sys

from benchmarks.cases._libraries import for_libraries, load, seeded


@for_libraries("lucid", "mlx", "torch", "numpy")
def compiled_chain(library, scale):
    """Twelve elementwise ops. PyTorch and NumPy stay eager."""
    module, convert, evaluated = load(library)
    first, second = map(convert, seeded().random((2, 4_000_000 * scale), dtype="float32"))

    def chain(x, y):
        mixed = (x * y + 0.5) * (x - y)
        return (mixed * mixed + x) * 0.25 - abs(mixed - y) * 3.0

    function = module.compile(chain) if library in ("lucid", "mlx") else chain
    return lambda: evaluated(function(first, second))


@for_libraries("lucid", "mlx", "torch", "numpy")
def reductions(library, scale):
    _, convert, evaluated = load(library)
    data = convert(seeded().standard_normal(10_000_000 * scale, dtype="float32"))
    unbiased = {"ddof": 1} if library in ("mlx", "numpy") else {}
    return lambda: evaluated(data.sum(), data.mean(), data.std(**unbiased))


@for_libraries("lucid", "mlx", "torch", "numpy")
def start_up(library, scale):
    """A new interpreter that imports the library and exits."""
    command = [sys.executable, "-c", f"import {'mlx.core' if library == 'mlx' else library}"]
    # An installed package has its bytecode cached, so a checkout must be allowed to cache its own.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    return lambda: [subprocess.run(command, env=environment, check=True).returncode]
