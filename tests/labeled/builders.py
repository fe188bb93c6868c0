"""Small labelled data for the tests, made with NumPy alone."""

import numpy as np

from lucid import Labels, TensorBlock, TensorMap


def labels(names, rows):
    """`labels("a b", [[0, 1]])`; one name may take a flat list."""
    names = names.split()
    return Labels(names, np.array(rows, np.int32).reshape(len(rows), len(names)))


def block(samples, properties, components=(), seed=0, dtype=np.float32, **gradients):
    shape = tuple(map(len, (samples, *components, properties)))
    values = np.random.default_rng(seed).uniform(0.5, 2, shape).astype(dtype)
    result = TensorBlock(values, samples, components, properties)
    for name, gradient in gradients.items():
        result.add_gradient(name, gradient)
    return result


def atoms_block(seed=0, dtype=np.float32, nested=False, first_system=0):
    """Four atoms of two systems, in no order. Sample 1 has no gradient row and sample 2 has two."""
    n, m, xyz = labels("n", [2, 0, 1]), labels("m", [1, -1]), Labels.range("xyz", 3)
    cell = block(labels("sample", [3, 0, 2]), n, [xyz, m], seed + 100, dtype)
    rows = labels("sample atom", [[2, 1], [0, 0], [3, 0], [2, 0]])
    positions = block(rows, n, [xyz, m], seed + 200, dtype, **({"cell": cell} if nested else {}))
    samples = np.array([[1, 0], [0, 1], [0, 0], [1, 1]]) + np.array([first_system, 0])
    return block(labels("system atom", samples), n, [m], seed, dtype, positions=positions)


def atoms_map(seed=0, dtype=np.float32, nested=False):
    """Three blocks; the last is about systems 1 and 2 and the others about 0 and 1."""
    blocks = [atoms_block(seed + i, dtype, nested, first_system=i // 2) for i in range(3)]
    return TensorMap(labels("l species", [[0, 8], [1, 1], [0, 1]]), blocks)


def single(one_block):
    return TensorMap(Labels.single(), [one_block])


def rows(table):
    return table.values.tolist()
