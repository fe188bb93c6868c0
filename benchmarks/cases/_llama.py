"""The sizes and numbers of a tiny Llama, which both libraries' models are built from."""

import zlib

import numpy as np

from benchmarks.cases._libraries import seeded

LAYERS, WIDTH, HEADS, HIDDEN, VOCABULARY = 10, 32, 4, 64, 64
HEAD_WIDTH = WIDTH // HEADS
EPSILON, LEARNING_RATE, WEIGHT_DECAY = 1e-5, 1e-3, 0.1


def initial(name, shape):
    """Return the starting values of the parameter with this name."""
    if name == "head.weight":
        # Each token clearly favours the next, so rounding cannot send two generations apart.
        return np.roll(initial("embedding.weight", shape), 1, axis=0) / WIDTH
    noise = seeded(zlib.crc32(name.encode())).standard_normal(shape, dtype="float32")
    if name == "embedding.weight":
        return 3 * np.sign(noise)
    return 1 + noise / 10 if len(shape) == 1 else noise / (2 * shape[1]) ** 0.5


def rotary_tables(length):
    """Return the cosines and the sines, with a row for each position."""
    angles = np.outer(np.arange(length), 10_000 ** -(np.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH))
    angles = np.tile(angles, 2).astype("float32")
    return np.cos(angles), np.sin(angles)
