"""An epoch's indices, made a piece at a time where there may be too many to hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from lucid._core import Tensor, from_host
from lucid._core.api.generator import Generator
from lucid._core.base.devices import CPU
from lucid._core.base.dtypes import int64
from lucid._ops.random import randperm
from lucid._ops.random_spans import Spans, reserve_draws
from lucid._ops.shapes.join import cat
from lucid.utils.data._long_permutation import LongPermutation

MOST_AT_ONCE = 2**22  # a longer epoch comes in pieces, which are slower to draw
PIECE = 2**16
_ROUNDS_IN_A_PIECE = 64


class Order(NamedTuple):
    """The indices of one epoch. Reading them no longer uses the sampler's generator."""

    length: int
    span: Spans
    piece: int  # how many are best read at a time

    def indices(self) -> Iterator[int]:
        """Yield them as Python numbers."""
        for start in range(0, self.length, self.piece):
            yield from self.span(start, min(start + self.piece, self.length)).tolist()


def whole(indices: Tensor) -> Order:
    """Return the order that a tensor holds."""
    length = len(indices)

    def span(start: int, stop: int) -> Tensor:
        return indices if stop - start == length else indices[start:stop]

    return Order(length, span, max(length, 1))


def computed(length: int, at: Callable[[npt.NDArray[np.int64]], npt.NDArray[np.int64]]) -> Order:
    """Return the order in which `at(places)` are the indices at those places."""
    return Order(length, lambda *span: from_host(at(np.arange(*span)), int64, CPU), PIECE)


def long_permutations(size: int, length: int, generator: Generator | None) -> Order:
    """Like `permutations`, for a size that `randperm` cannot have."""
    generator_for = reserve_draws(-(-length // size), generator)

    def at(places: npt.NDArray[np.int64]) -> npt.NDArray[np.int64]:
        turns, indices = np.divmod(places, size)
        for turn in range(turns[0], turns[-1] + 1):
            chosen = turns == turn
            indices[chosen] = LongPermutation(size, generator_for(turn)).at(indices[chosen])
        return indices

    return computed(length, at)


def permutations(size: int, length: int, generator: Generator | None) -> Order:
    """Return the order that goes through one random permutation after another."""
    generator_for = reserve_draws(-(-length // size), generator)

    @lru_cache(1)  # a piece may end inside a round
    def shuffled(turn: int) -> Tensor:
        return randperm(size, generator_for(turn), device=CPU)

    def span(start: int, stop: int) -> Tensor:
        rounds = [shuffled(turn) for turn in range(start // size, -(-stop // size))]
        return cat(rounds)[start % size :][: stop - start]

    return Order(length, span, size * min(max(PIECE // size, 1), _ROUNDS_IN_A_PIECE))
