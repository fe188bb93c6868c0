"""Deferred values as the layers above see them: making, recognising and going through them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lucid._core.base import dtypes
from lucid._core.base.context import forgo_plan
from lucid._core.base.devices import META, device, is_metal
from lucid._core.base.errors import InvalidArgument, OutOfMemory, float64_on_metal_error
from lucid._core.base.limits import Shape, check_allocation
from lucid._core.base.specs import spec_for
from lucid._core.deferred import arrays
from lucid._core.deferred.loading import pieces_of, rows_of
from lucid._core.deferred.recipes import Read, Recipe, RowWise, deferred, recipe_of
from lucid._core.deferred.rows import Positions
from lucid._core.deferred.sources import Source
from lucid._core.deferred.viewing import MOST_LAPS
from lucid._core.dispatch.ops import MOVE
from lucid._core.dispatch.running import read
from lucid._core.lazy.evaluation import evaluate
from lucid._core.lazy.values import DEFERRED
from lucid._core.tensor.base import Tensor, wrap
from lucid._core.tensor.trace_hooks import local, untraced


def deferred_tensor(source: Source, device: device) -> Tensor:
    """Return the tensor that shows a source, without reading any of it."""
    forgo_plan()
    if source.dtype is dtypes.float64 and is_metal(device):
        raise float64_on_metal_error()
    spec = spec_for(source.shape, source.dtype, device)
    is_blank = 0 in spec.shape or device is META
    return wrap(arrays.blank(spec) if is_blank else deferred(Read(spec, source)))


def deferred_copy(tensor: Tensor) -> Tensor:
    """Return a deferred tensor, without history, with the values that a tensor has now."""
    forgo_plan()
    value = read(tensor)
    if value.depth >= DEFERRED or not value.spec.shape or 0 in value.spec.shape:
        return wrap(value)
    recipe = RowWise(value.spec, 0, [value], MOVE, (0,))
    recipe.label = "Defer"
    return wrap(deferred(recipe, value.bounds))


def is_deferred(tensor: Tensor) -> bool:
    """Tell whether a tensor's values are still to be read. The running op gets no plan."""
    forgo_plan()
    return local(tensor)._storage.value.depth == DEFERRED and read(tensor).depth == DEFERRED


def pieces(tensor: Tensor) -> Iterator[Tensor]:
    """Yield a tensor in evaluated pieces along its first dimension. One in memory is one piece."""
    forgo_plan()
    for piece in pieces_of(read(tensor)):
        evaluate([piece])
        yield wrap(piece)


def has_deferred_rows(tensor: Tensor) -> bool:
    """Tell whether a tensor is deferred along its first dimension."""
    recipe = recipe_of(read(tensor)) if is_deferred(tensor) else None
    return recipe is not None and recipe.axis == 0


def load_rows(tensors: Sequence[Tensor], rows: Positions) -> list[Tensor]:
    """Return one or more rows of tensors that have deferred rows, loaded and without history.

    The rows must exist, and be counted from the start. A source that they share is read once.
    """
    forgo_plan()
    values = [*map(read, tensors)]
    return [*map(wrap, untraced(lambda: rows_of(values, rows)))] if values else []


def check_result(shape: Shape, itemsize: int, *inputs: Tensor) -> None:
    """Like `check_allocation`, for the result of an op. Of a deferred one only a row has to fit.

    An `itemsize` of 0 is for a view or a join, which checks the shape alone.
    """
    try:
        check_allocation(shape, itemsize, inputs[0].device if inputs else None)
    except (InvalidArgument, OutOfMemory):
        recipes = [recipe_of(read(each)) for each in inputs if is_deferred(each)]
        is_allowed = _row_fits(shape, itemsize, recipes) if itemsize else min(shape) >= 0
        if not (recipes and is_allowed):
            raise


def _row_fits(shape: Shape, itemsize: int, recipes: Sequence[Recipe | None]) -> bool:
    """Tell whether a result has the rows of a recipe, perhaps repeated, and one of them fits."""
    lengths = [recipe.length for recipe in recipes if recipe and recipe.axis is not None]
    found = {*shape} & {length * laps for length in lengths for laps in range(1, MOST_LAPS + 1)}
    if not found:
        return False
    try:
        check_allocation(arrays.with_size(shape, shape.index(max(found)), 1), itemsize)
    except (InvalidArgument, OutOfMemory):
        return False
    return True
