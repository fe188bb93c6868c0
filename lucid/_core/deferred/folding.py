"""Carrying out a `Fold` on consecutive pieces."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import mlx.core as mx

from lucid._core.deferred import arrays
from lucid._core.deferred.recipes import Folded
from lucid._core.dispatch.across import Fold, State
from lucid._core.dispatch.ops import GENERAL, Op
from lucid._core.lazy.values import Value


def in_one_piece(op: Op, fold: Fold) -> Op:
    """Return an op that gives the fold's result for inputs of any length."""
    return Op(GENERAL, lambda *piece: fold.finish(*_begun(op, fold, 0, *piece)))


class _Run(NamedTuple):
    state: list[Value]
    rows: int
    pieces: int


class Folding:
    """The state of one pass. Runs of equal size are merged, which keeps long sums accurate."""

    def __init__(self, recipe: Folded) -> None:
        self._recipe = recipe
        self._runs: list[_Run] = []

    def add(self, rows: range, parts: Sequence[Value]) -> list[Value]:
        """Take in the next piece, and return what is now pending."""
        begin = partial(_begun, self._recipe.op, self._recipe.fold, rows.start)
        self._runs.append(_Run(self._run(Op(GENERAL, begin), parts), len(rows), 1))
        while len(self._runs) > 1 and self._runs[-2].pieces == self._runs[-1].pieces:
            self._merge_last_two()
        return self._runs[-1].state

    def result(self) -> Value:
        """Return the op's result, once every piece is in."""
        while len(self._runs) > 1:
            self._merge_last_two()
        return self._run(Op(GENERAL, self._recipe.fold.finish), self._runs[0].state)[0]

    def _merge_last_two(self) -> None:
        earlier, later = self._runs[-2:]
        merge, size = self._recipe.fold.merge, len(earlier.state)
        shares = earlier.rows / self._recipe.rows, later.rows / self._recipe.rows
        op = Op(GENERAL, lambda *both: merge(both[:size], both[size:], shares))
        state = self._run(op, [*earlier.state, *later.state])
        self._runs[-2:] = [_Run(state, earlier.rows + later.rows, earlier.pieces + later.pieces)]

    def _run(self, op: Op, values: Sequence[Value]) -> list[Value]:
        return arrays.run_op(op, values, self._recipe.spec.device)


def _begun(op: Op, fold: Fold, first: int, *piece: mx.array) -> State:
    return [op.kernel(*piece)] if fold.begin is None else fold.begin(first, *piece)
