"""Small data sets for the loader's tests. Sample `i` of each is the number `i`."""

import numpy as np

import lucid
from lucid.utils import data


class Numbers(data.Dataset):
    """Looks up NumPy samples, and calls `on_lookup(index)` first."""

    def __init__(self, size, on_lookup=lambda index: None):
        self.size, self.on_lookup = size, on_lookup

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        self.on_lookup(index)
        return (np.int64(index),)


class Stream(data.IterableDataset):
    def __init__(self, size, on_lookup=lambda index: None):
        self.numbers = Numbers(size, on_lookup)

    def __iter__(self):
        return (self.numbers[index] for index in range(len(self.numbers)))


def table(size):
    return data.TensorDataset(lucid.arange(size))


def numbers_in(batches):
    return [batch.tolist() for (batch,) in batches]


def seeded(seed=0):
    return lucid.Generator().manual_seed(seed)
