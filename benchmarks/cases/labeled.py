"""Labelled slicing, beside metatensor on NumPy.

Each function builds its data and returns the timed work, which gives every block's values.
"""

import importlib

from benchmarks.cases._libraries import for_libraries

WIDTH = 32
ATOMS_PER_SYSTEM = 10


@for_libraries("lucid", "metatensor")
def slice_one_block(library, scale):
    """A random half of 1,000,000 x 32 samples, with `scale` times the rows."""
    return _slicing(library, blocks=1, rows=1_000_000 * scale)


@for_libraries("lucid", "metatensor")
def slice_many_blocks(library, scale):
    """A random half of each of 1,000 blocks of 200 x 32, with `scale` times the rows."""
    return _slicing(library, blocks=1000, rows=200 * scale)


def _slicing(library, blocks, rows):
    module, np = importlib.import_module(library), importlib.import_module("numpy")
    random, names = np.random.default_rng(0), ["system", "atom"]
    entries = np.stack(np.divmod(np.arange(rows, dtype=np.int32), ATOMS_PER_SYSTEM), axis=1)
    chosen = module.Labels(names, entries[random.permutation(rows)[: rows // 2]])

    def block():
        values = random.random((rows, WIDTH), dtype=np.float32)
        samples = module.Labels(names, entries)
        return module.TensorBlock(values, samples, [], module.Labels.range("n", WIDTH))

    tensor = module.TensorMap(module.Labels.range("key", blocks), [block() for _ in range(blocks)])

    def work():
        values = [each.values for each in module.slice(tensor, "samples", chosen).blocks()]
        if library == "lucid":
            module.eval(values)
        return values

    return work
