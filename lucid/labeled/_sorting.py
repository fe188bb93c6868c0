"""Putting labels in lexicographic order, and listing the distinct ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lucid.labeled._arguments import (
    AXES,
    BLOCK_AXES,
    Axis,
    Names,
    as_choices,
    as_names,
    check_choice,
    operation,
)
from lucid.labeled._block import TensorBlock
from lucid.labeled._labels import Labels
from lucid.labeled._map import TensorMap
from lucid.labeled._rearranging import entry_order, take, take_properties, with_sorted_samples
from lucid.labeled._rows import group_rows


@operation
def sort(tensor: TensorMap, axes: Names = "all", descending: bool = False) -> TensorMap:
    """Sort `"keys"`, `"samples"`, `"components"`, `"properties"`, a list of those, or `"all"`."""
    chosen = as_choices(axes, ["keys", *BLOCK_AXES], "axes")
    if "keys" in chosen:
        tensor = tensor._take(entry_order(tensor.keys, descending))
    return tensor._map(lambda block: _sorted(block, chosen, descending))


@operation
def sort_block(block: TensorBlock, axes: Names = "all", descending: bool = False) -> TensorBlock:
    """Like `sort`, for one block."""
    return _sorted(block, as_choices(axes, BLOCK_AXES, "axes"), descending)


@operation
def unique_metadata(
    tensor: TensorMap, axis: Axis, names: Names, gradient: str | None = None
) -> Labels:
    """Return the sorted, distinct entries of some dimensions, over all blocks or a gradient."""
    return _distinct(tensor.blocks(), axis, names, gradient)


@operation
def unique_metadata_block(
    block: TensorBlock, axis: Axis, names: Names, gradient: str | None = None
) -> Labels:
    """Like `unique_metadata`, for one block."""
    return _distinct([block], axis, names, gradient)


def _sorted(block: TensorBlock, axes: Sequence[str], descending: bool) -> TensorBlock:
    block = with_sorted_samples(block, descending) if "samples" in axes else block.copy()
    if "components" in axes:
        block = _with_sorted_components(block, descending)
    if "properties" in axes:
        block = take_properties(block, entry_order(block.properties, descending))
    return block


def _with_sorted_components(block: TensorBlock, descending: bool) -> TensorBlock:
    values, components = block.values, []
    for dim, component in enumerate(block.components, 1):
        order = entry_order(component, descending)
        values = take(values, dim, order)
        components.append(component._take(order))
    gradients = block._each_gradient(lambda g: _with_sorted_components(g, descending))
    return block._replace(values, components=components, gradients=gradients)


def _distinct(blocks: list[TensorBlock], axis: Axis, names: Names, gradient: str | None) -> Labels:
    check_choice(axis, AXES, "axis")
    empty = Labels.empty(as_names(names, "names"))
    blocks = blocks if gradient is None else [block.gradient(gradient) for block in blocks]
    tables = [getattr(block, axis)._columns(empty.names) for block in blocks]
    return empty._with_rows(group_rows(np.concatenate([empty.values, *tables]), sort=True)[0])
