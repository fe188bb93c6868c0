"""Carrying out recipes: a piece at a time, so that memory stays bounded."""

from __future__ import annotations

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from itertools import cycle

from lucid._core.base.errors import OutOfMemory
from lucid._core.base.limits import ALWAYS_FITS, MAX_DIMENSION, largest_allocation
from lucid._core.base.specs import Spec, spec_for
from lucid._core.base.streams import holds_lock, lock, stream_contexts
from lucid._core.deferred import arrays
from lucid._core.deferred.folding import Folding
from lucid._core.deferred.progress import Progress
from lucid._core.deferred.recipes import Folded, Need, Recipe, RowWise, pending_folds, recipe_of
from lucid._core.deferred.rows import Positions
from lucid._core.deferred.tasks import Round
from lucid._core.lazy.evaluation import evaluate, start_evaluating
from lucid._core.lazy.ledger import LARGE_BYTES, ledger
from lucid._core.lazy.values import DEFERRED, Value
from lucid._core.tensor.trace_hooks import untraced

PIECE_BYTES = 2**22  # of the widest value behind a piece
_FIRST_ROWS = 512  # how wide rows are shows only once some have been ordered
_MAX_GROWTH = 64
_BATCH_BYTES = 2**24  # below this, joining pieces would cost more than they save

Needs = Callable[[range], list[Need]]

_turn = threading.RLock()
os.register_at_fork(after_in_child=_turn._at_fork_reinit)  # type: ignore[attr-defined]


def load(values: Sequence[Value]) -> None:
    """Turn deferred values into ordinary ones. A failure leaves them as they were."""
    untraced(lambda: _load([value for value in values if value.depth == DEFERRED]))


def pieces_of(value: Value) -> Iterator[Value]:
    """Yield a value in evaluated pieces along its first dimension."""
    recipe = recipe_of(value)
    if recipe is None or recipe.axis != 0:
        yield value
        return
    untraced(lambda: _make_passes(pending_folds(value)))
    for _, (piece,) in _stream(recipe.length, lambda rows: [Need(value, 0, rows)]):
        yield piece


def rows_of(values: Sequence[Value], rows: Positions) -> list[Value]:
    """Return the same rows of some values, and start to evaluate them. They share their reads."""
    for spec in (value.spec for value in values):
        _check_fits(spec_for((len(rows), *spec.shape[1:]), spec.dtype, spec.device))
    _make_passes([fold for value in values for fold in pending_folds(value)])

    def needs(part: range) -> list[Need]:
        chosen = rows[part.start : part.stop]
        return [Need(value, 0, chosen) for value in values]

    if (work := Round(needs(range(len(rows))), load)).widest <= _BATCH_BYTES:
        results = work.read().results()
    else:
        made = zip(*[parts for _, parts in _stream(len(rows), needs)], strict=True)
        results = [arrays.joined(parts, 0) for parts in made]
    start_evaluating(results)
    return results


def _load(values: list[Value]) -> None:
    for value in values:
        if recipe := recipe_of(value):
            _check_fits(value.spec, recipe.axis or 0)
    _make_passes([fold for value in values for fold in pending_folds(value)])
    for value in values:
        for each in (*_recorded_below(value), value):
            if recipe := recipe_of(each):
                _become(each, _whole(each, recipe))


def _check_fits(spec: Spec, axis: int = 0) -> None:
    if max(spec.shape, default=0) > MAX_DIMENSION:
        reason = "no tensor in memory has a dimension over 2**31 - 1"
    elif spec.nbytes > ALWAYS_FITS and spec.nbytes > (room := largest_allocation()):
        reason = f"this machine can allocate {room / 2**30:,.1f} GiB"
    else:
        return
    turn = f"Its rows lie along dimension {axis}; x.movedim({axis}, 0) puts them first. "
    raise OutOfMemory(
        f"this needs every row of a deferred tensor of shape {spec.shape} in memory, which is "
        f"{spec.nbytes / 2**30:,.1f} GiB, and {reason}. {turn if axis else ''}Select rows first, "
        "as in x[:1000], go through x.split(1000) or a DataLoader, reduce it, or stream it to a "
        "file with lucid.save"
    )


def _whole(value: Value, recipe: Recipe) -> Value:
    axis = recipe.axis
    if axis is None:
        return Round([Need(value, None, range(1))], load).read().results()[0]
    whole = None
    for rows, (piece,) in _stream(recipe.length, lambda rows: [Need(value, axis, rows)]):
        if len(rows) == recipe.length:
            return piece
        whole = arrays.overwritten(whole or arrays.blank(recipe.spec), axis, rows.start, piece)
        evaluate([whole])
    assert whole is not None
    return whole


def _become(value: Value, loaded: Value) -> None:
    if loaded.depth and value.spec.nbytes >= LARGE_BYTES:
        evaluate([loaded])
    with lock:
        if value.depth != DEFERRED:  # another thread was quicker
            return
        for name in ("cpu_work", "is_scheduled"):
            if hasattr(loaded, name):
                setattr(value, name, getattr(loaded, name))
        ledger.recent.append(weakref.ref(value))
        value.array, value.bounds = loaded.array, loaded.bounds or value.bounds
        value.depth = loaded.depth  # last, since other threads look without the lock
        del value.recipe


def _recorded_below(value: Value) -> list[Value]:
    """Return the steps to a batch that a backward pass would otherwise each compute again."""
    recipe = recipe_of(value)
    if not (recipe and recipe.is_recorded):
        return []
    found, stack, nbytes = {value: recipe}, [recipe], 0
    while stack:
        user = stack.pop()
        for each in user.inputs if isinstance(user, RowWise | Folded) else ():
            if each not in found and (below := recipe_of(each)) and below.is_recorded:
                found[each], nbytes = below, nbytes + each.spec.nbytes
                stack.append(below)
        if nbytes > ALWAYS_FITS:
            return []
    return sorted(found, key=lambda each: found[each].height)[:-1]


def _make_passes(folds: list[Value]) -> None:
    """Load the results of folds. A thread that needs them too waits, and so reads nothing."""
    if folds:
        with nullcontext() if holds_lock() else _turn:  # the thread that has it needs the lock
            _make_passes_now(folds)


def _make_passes_now(folds: list[Value]) -> None:
    """Make one pass for all the folds that are ready and equally long, and so on."""
    while folds := [fold for fold in dict.fromkeys(folds) if fold.depth == DEFERRED]:
        groups: dict[int, dict[Value, Folded]] = {}
        stack, met = folds[:], set(folds)
        while stack:
            fold = stack.pop()
            if isinstance(recipe := recipe_of(fold), Folded):
                earlier = {each for value in recipe.inputs for each in pending_folds(value)}
                stack += earlier - met
                met |= earlier
                if not earlier:
                    groups.setdefault(recipe.rows, {})[fold] = recipe
        for length, group in groups.items():
            _make_pass(length, group)


def _make_pass(length: int, group: dict[Value, Folded]) -> None:
    for fold in group:
        load(_recorded_below(fold))
    foldings = {fold: Folding(recipe) for fold, recipe in group.items()}

    def needs(rows: range) -> list[Need]:
        return [need for recipe in group.values() for need in recipe.needs(rows)]

    def take_in(rows: range, parts: list[Value]) -> list[Value]:
        left = iter(parts)
        return [
            state
            for fold, recipe in group.items()
            for state in foldings[fold].add(rows, [next(left) for _ in recipe.inputs])
        ]

    for _ in _stream(length, needs, take_in):
        pass
    for fold, folding in foldings.items():
        _become(fold, folding.result())


def _stream(
    length: int, needs: Needs, use: Callable[[range, list[Value]], list[Value]] = lambda _, x: x
) -> Iterator[tuple[range, list[Value]]]:
    """Yield what `use` makes of each piece. MLX computes two while the next is being read."""
    running: deque[tuple[range, list[Value]]] = deque()
    start, count, lanes = 0, _FIRST_ROWS, cycle(("cpu", "cpu-helper"))

    def begin_next() -> tuple[range, list[Value]]:
        rows, work = _next_round(needs, start, count, length)
        work.read()
        with lock:
            usual = stream_contexts["cpu"]
            try:
                stream_contexts["cpu"] = stream_contexts[next(lanes)]
                return rows, use(rows, work.results())
            finally:
                stream_contexts["cpu"] = usual

    with Progress(length) as progress:
        while start < length:
            rows, made = untraced(begin_next)
            if len(rows) < length:
                start_evaluating(made)
            running.append((rows, made))
            start, count = rows.stop, len(rows)
            if len(running) > 2:
                evaluate(running[0][1])
                yield running.popleft()
            progress.reach(start)
        yield from running


def _next_round(needs: Needs, start: int, count: int, length: int) -> tuple[range, Round]:
    """Return the next rows, as many as make a piece."""
    may_grow = True
    while True:
        rows = range(start, min(start + count, length))
        work = Round(needs(rows), load)
        fitting = len(rows) * PIECE_BYTES // work.widest
        if work.widest > 2 * PIECE_BYTES and len(rows) > 1:
            count, may_grow = max(fitting, 1), False
        elif may_grow and rows.stop < length and fitting >= 2 * count:
            count = min(fitting, _MAX_GROWTH * count)
        else:
            return rows, work
