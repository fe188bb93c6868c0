"""What lets one piece of work be written once for every library."""

import importlib
from functools import partial


def load(library):
    """Return a library's module, its conversion from NumPy, and a function that evaluates.

    The last takes arrays, computes what is pending behind them, and returns them as a list.
    """
    module = importlib.import_module("mlx.core" if library == "mlx" else library)
    is_lazy = library in ("lucid", "mlx")

    def evaluated(*arrays):
        if is_lazy:
            module.eval(arrays)
        return list(arrays)

    def convert(data):
        return evaluated(
            module.array(data) if library in ("mlx", "numpy") else module.tensor(data)
        )[0]

    return module, convert, evaluated


def seeded(seed=0):
    """Return a NumPy generator that gives every process the same numbers."""
    return importlib.import_module("numpy").random.default_rng(seed)


def for_libraries(*libraries):
    """Make `<case>_<library>(scale)` for each library out of `<case>(library, scale)`."""

    def define(case):
        for library in libraries:
            case.__globals__[f"{case.__name__}_{library}"] = partial(case, library)
        return case

    return define
