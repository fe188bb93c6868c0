"""Joining blocks, and maps, along their samples or properties."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, Literal

import numpy as np

from lucid._core.base.errors import InvalidArgument
from lucid.labeled._arguments import AXES, Axis, as_list, check_choice, operation
from lucid.labeled._block import TensorBlock, require_same_storage
from lucid.labeled._differences import (
    require_same_labels,
    require_same_layout,
    require_same_metadata,
)
from lucid.labeled._labels import Labels
from lucid.labeled._map import TensorMap, for_each_key
from lucid.labeled._rearranging import stack_properties, stack_samples


@operation
def join(
    tensors: Sequence[TensorMap],
    axis: Axis,
    different_keys: Literal["error", "intersection", "union"] = "error",
    add_dimension: str | None = None,
) -> TensorMap:
    """Join the blocks that share a key. They must agree on the labels of their other axes.

    Args:
        tensors: The maps to join.
        axis: `"samples"` or `"properties"`. Properties whose names differ from map to map are
            replaced by `joined_index` (which map) and `property` (the position in it).
        different_keys: Whether a key that some map lacks is an error, is dropped or is kept.
        add_dimension: The name of a new last dimension that says which map each entry came from.
            Without it, the joined entries must be distinct.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> joined = labeled.join([tensor, tensor], "samples", add_dimension="source")
        >>> joined[0].shape, joined.sample_names
        ((4, 2), ['sample', 'source'])
    """
    maps: list[TensorMap] = _at_least_one(as_list(tensors, TensorMap, "tensors"), axis)
    check_choice(different_keys, ["error", "intersection", "union"], "different_keys")
    if different_keys == "error":
        for other in maps[1:]:
            maps[0]._aligned(other)
    merge = Labels.intersection if different_keys == "intersection" else Labels.union
    keys = reduce(merge, [each.keys for each in maps])
    renumber = _needs_new_properties([each[0] for each in maps if len(each)], axis, add_dimension)
    parts = [
        {source: maps[source]._blocks[at] for source, at in enumerate(positions) if at >= 0}
        for positions in zip(*[each.keys._find(keys).tolist() for each in maps], strict=True)
    ]
    join_parts = partial(_join, axis=axis, add_dimension=add_dimension, renumber=renumber)
    return maps[0]._replace(for_each_key(keys, join_parts, parts), keys)


@operation
def join_blocks(
    blocks: Sequence[TensorBlock], axis: Axis, add_dimension: str | None = None
) -> TensorBlock:
    """Like `join`, for blocks.

    Args:
        blocks: The blocks to join. They must agree on the labels of their other axes.
        axis: `"samples"` or `"properties"`.
        add_dimension: The name of a new last dimension that says which block each entry came from.
            Without it, the joined entries must be distinct.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> labeled.join_blocks([block, block], "properties", add_dimension="source").shape
        (2, 4)
    """
    listed = _at_least_one(as_list(blocks, TensorBlock, "blocks"), axis)
    renumber = _needs_new_properties(listed, axis, add_dimension)
    return _join(dict(enumerate(listed)), axis, add_dimension, renumber)


def _at_least_one(inputs: list[Any], axis: Axis) -> list[Any]:
    check_choice(axis, AXES, "axis")
    if not inputs:
        raise InvalidArgument("expected at least one input, got an empty sequence")
    return inputs


def _needs_new_properties(blocks: list[TensorBlock], axis: Axis, add_dimension: str | None) -> bool:
    """Check that one block from each input could be joined, and tell if property names differ."""
    for block in blocks[1:]:
        require_same_storage(blocks[0], block, "the inputs")
        require_same_layout(blocks[0], block, properties=axis == "samples")
    differ = any(block.properties.names != blocks[0].properties.names for block in blocks)
    if differ and add_dimension is not None:
        raise InvalidArgument("add_dimension needs inputs with the same property names")
    return differ


def _join(
    parts: dict[int, TensorBlock], axis: Axis, add_dimension: str | None, renumber: bool
) -> TensorBlock:
    """Join blocks, each under the position of the input that it came from."""
    first, *others = blocks = list(parts.values())
    for other in others:
        require_same_metadata(first, other, ["components"])
        across = "properties" if axis == "samples" else "samples"
        require_same_labels(getattr(first, across), getattr(other, across), across)
    tables: list[Labels] = [getattr(block, axis) for block in blocks]
    sources = np.repeat(list(parts), [len(table) for table in tables])
    if renumber:
        positions = np.concatenate([np.arange(len(table)) for table in tables])
        labels = Labels(["joined_index", "property"], np.stack([sources, positions], axis=1))
    else:
        labels = tables[0]._with_rows(np.concatenate([table.values for table in tables]))
        if add_dimension is not None:
            labels = labels.append(add_dimension, sources)
        else:
            labels._check_unique("; add_dimension tells the inputs apart")
    if axis == "samples":
        return stack_samples(blocks, labels)
    in_place = [np.arange(len(first))] * len(blocks)
    return stack_properties(blocks, in_place, first.samples, labels, 0, sort_gradients=False)
