"""How an op works across a dimension, which lets it run on a tensor that is deferred along that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import mlx.core as mx

from lucid._core.base.layout import Layout
from lucid._core.base.limits import Shape

State = Sequence[mx.array]
Shares = tuple[float, float]
Cuts = tuple[int | None, ...]  # for each input, the dimension that holds the rows, if any does


class Pick(NamedTuple):
    """Indices, the inputs after the first, choose positions of it."""

    dims: tuple[int, ...]  # the dimension that each index chooses on
    shape: Shape  # of the result
    position: int  # where the dimensions of the broadcast indices begin in the result
    free: Sequence[int]  # those of them on which a part of the indices gives that part of it
    takes_slices: bool = False  # it is `mx.take`


class Join(NamedTuple):
    """The inputs follow one another along a dimension."""

    dim: int
    is_new: bool = False  # the result gains it, so every dimension of the inputs is free


class Relay(NamedTuple):
    """The result is a copy of a view of the input, or of a view of such a copy, and so on."""

    layouts: Callable[[], Sequence[Layout]]


class Fold(NamedTuple):
    """The result follows from a small state for each piece of a dimension that the op removes.

    Attributes:
        merge: `merge(earlier, later, shares)` gives the state of two neighbouring pieces, which
            have those shares of all the rows.
        begin: `begin(first, *pieces)` gives the state of a piece that starts at position `first`.
            By default it is the kernel's own result.
        finish: `finish(*state)` gives the result.
        cuts: For each input, the dimension that is cut into pieces, or None if each piece gets all
            of it. The first is always cut. By default it is alone, and cut along any of `along`.
        along: By default the op's `axes`.
    """

    merge: Callable[[State, State, Shares], State]
    begin: Callable[..., State] | None = None
    finish: Callable[..., mx.array] = lambda result: result
    cuts: Cuts | None = None
    along: tuple[int, ...] | None = None


def merging_by(combine: Callable[[mx.array, mx.array], mx.array]) -> Callable[..., State]:
    """Return the `merge` of a state of one array."""
    return lambda earlier, later, _: [combine(earlier[0], later[0])]


ADDING = merging_by(mx.add)
Across = Pick | Join | Relay | Fold
