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
    """Put keys, samples, components or properties in the order of their labels.

    Args:
        tensor: The map to sort. Values and stored gradients move with their labels.
        axes: `"keys"`, `"samples"`, `"components"`, `"properties"`, a list of those, or `"all"`.
        descending: Put the largest entry first. Entries compare by their first dimension first.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.sort(tensor, "samples", descending=True)[0].values.tolist()
        [[3.0, 6.0], [1.0, 2.0]]
    """
    chosen = as_choices(axes, ["keys", *BLOCK_AXES], "axes")
    if "keys" in chosen:
        tensor = tensor._take(entry_order(tensor.keys, descending))
    return tensor._map(lambda block: _sorted(block, chosen, descending))


@operation
def sort_block(block: TensorBlock, axes: Names = "all", descending: bool = False) -> TensorBlock:
    """Like `sort`, for one block.

    Args:
        block: The block to sort.
        axes: `"samples"`, `"components"`, `"properties"`, a list of those, or `"all"`.
        descending: Put the largest entry first.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> labeled.sort_block(block, "properties", descending=True).values.tolist()
        [[2.0, 1.0], [6.0, 3.0]]
    """
    return _sorted(block, as_choices(axes, BLOCK_AXES, "axes"), descending)


@operation
def unique_metadata(
    tensor: TensorMap, axis: Axis, names: Names, gradient: str | None = None
) -> Labels:
    """Return the sorted, distinct entries of some dimensions, over all blocks or a gradient.

    Args:
        tensor: The map to look through.
        axis: `"samples"` or `"properties"`.
        names: The dimensions of that axis to keep.
        gradient: The name of a stored gradient, to read its labels instead.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array(lucid.zeros(2, 3, 1), ["system", "atom"])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.unique_metadata(tensor, "samples", "system").values.tolist()
        [[0], [1]]
    """
    return _distinct(tensor.blocks(), axis, names, gradient)


@operation
def unique_metadata_block(
    block: TensorBlock, axis: Axis, names: Names, gradient: str | None = None
) -> Labels:
    """Like `unique_metadata`, for one block.

    Args:
        block: The block to look through.
        axis: `"samples"` or `"properties"`.
        names: The dimensions of that axis to keep.
        gradient: The name of a stored gradient, to read its labels instead.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array(lucid.zeros(2, 3, 1), ["system", "atom"])
        >>> len(block.samples)
        6
        >>> labeled.unique_metadata_block(block, "samples", "system").values.tolist()
        [[0], [1]]
    """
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
