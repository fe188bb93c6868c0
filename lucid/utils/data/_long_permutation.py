"""A random order of more indices than a tensor can hold, of which any part can be worked out."""

from __future__ import annotations

import math

import numpy as np
import numpy.typing as npt

from lucid._core import host
from lucid._core.api.generator import Generator
from lucid._core.base.devices import CPU
from lucid._ops.random import randint

_ROUNDS = 8

Numbers = npt.NDArray[np.uint64]


class LongPermutation:
    """A Feistel network on the two digits of an index, in a base just above the size's root.

    Every round can be undone, so no two indices meet. One that lands past the end goes again.
    """

    def __init__(self, size: int, generator: Generator | None) -> None:
        self._size, self._base = size, np.uint64(math.isqrt(size - 1) + 1)
        keys = randint(2**63 - 1, (_ROUNDS,), generator=generator, device=CPU)
        self._keys = host(keys).astype(np.uint64)

    def at(self, places: npt.NDArray[np.int64]) -> npt.NDArray[np.int64]:
        """Return the indices at some places of the order."""
        indices = self._shuffled(places.astype(np.uint64))
        while (outside := indices >= self._size).any():
            indices[outside] = self._shuffled(indices[outside])
        return indices.astype(np.int64)

    def _shuffled(self, indices: Numbers) -> Numbers:
        high, low = np.divmod(indices, self._base)
        for key in self._keys:
            high, low = low, (high + _mixed(low + key) % self._base) % self._base
        shuffled: Numbers = high * self._base + low
        return shuffled


def _mixed(numbers: Numbers) -> Numbers:
    """Hash each number, as SplitMix64 does."""
    numbers = (numbers ^ numbers >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ numbers >> 27) * np.uint64(0x94D049BB133111EB)
    return (numbers ^ numbers >> 31).astype(np.uint64, copy=False)
