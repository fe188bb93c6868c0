"""Moving key dimensions and components into the samples or properties of blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from lucid._core.base.dtypes import Number
from lucid._core.base.errors import InvalidArgument
from lucid.labeled._arguments import Names, as_names
from lucid.labeled._block import TensorBlock
from lucid.labeled._differences import require_same_labels, require_same_metadata
from lucid.labeled._labels import Labels
from lucid.labeled._rearranging import (
    merge_tables,
    spread,
    stack_properties,
    stack_samples,
    take_properties,
    take_samples,
    with_sorted_samples,
)
from lucid.labeled._rows import product

Merge = Callable[[list[TensorBlock], Labels], TensorBlock]

_NOTHING = np.zeros(0, np.int32)


def merge_blocks(
    keys: Labels, blocks: Sequence[TensorBlock], keys_to_move: Names | Labels, merge: Merge
) -> tuple[Labels, list[TensorBlock]]:
    """Call `merge(blocks, moved_keys)` on each set of blocks that agree on the other keys."""
    names = (
        keys_to_move.names
        if isinstance(keys_to_move, Labels)
        else as_names(keys_to_move, "keys_to_move")
    )
    moved = keys._columns(names)
    remaining, groups = keys._grouped(keys._names_without(names), sort=False)
    members: list[list[int]] = [[] for _ in remaining]
    for position, group in enumerate(groups.tolist()):
        members[group].append(position)
    merged = []
    for positions in members:
        parts = [blocks[position] for position in positions]
        for part in parts[1:]:
            _require_same_components(parts[0], part)
        merged.append(merge(parts, Labels._of(names, moved[positions])))
    return remaining, merged


def along_samples(
    blocks: list[TensorBlock], moved: Labels, fill: Number, sort: bool
) -> TensorBlock:
    """Stack blocks, each with its entry of `moved` after its samples."""
    names = _joined_names(blocks[0].samples, moved, "samples")
    rows, targets = merge_tables([block.properties.values for block in blocks], sort=False)
    properties = blocks[0].properties._with_rows(rows)
    widened = [
        block
        if block.properties == properties
        else block._transform(
            partial(spread, dim=-1, targets=columns, size=len(rows), fill=fill), properties
        )
        for block, columns in zip(blocks, targets, strict=True)
    ]
    own = np.concatenate([block.samples.values for block in blocks])
    added = np.repeat(moved.values, [len(block) for block in blocks], axis=0)
    stacked = stack_samples(widened, Labels._of(names, np.hstack([own, added])))
    if sort:
        return with_sorted_samples(stacked)
    return stacked._replace(gradients=stacked._each_gradient(with_sorted_samples))


def along_properties(
    blocks: list[TensorBlock], moved: Labels, wanted: Labels | None, fill: Number, sort: bool
) -> TensorBlock:
    """Put blocks side by side, each with its entry of `moved` before its properties.

    With `wanted`, the result has properties for exactly those entries.
    """
    first = blocks[0]
    names = _joined_names(moved, first.properties, "properties")
    rows, targets = merge_tables([block.samples.values for block in blocks], sort=sort)
    if wanted is None:
        tables = [
            product(moved.values[i : i + 1], b.properties.values) for i, b in enumerate(blocks)
        ]
        columns = np.concatenate(tables)
    else:
        for block in blocks[1:]:
            require_same_labels(
                first.properties, block.properties, "properties of the merged blocks"
            )
        columns = product(wanted.values, first.properties.values)
        # An absent entry is a block without samples; an unwanted block still brings its samples.
        absent = (take_samples(first, _NOTHING), _NOTHING)
        parts = [(blocks[i], targets[i]) if i >= 0 else absent for i in moved._find(wanted)]
        unwanted = np.flatnonzero(wanted._find(moved) < 0)
        parts += [(take_properties(blocks[i], _NOTHING), targets[i]) for i in unwanted]
        blocks, targets = [block for block, _ in parts], [places for _, places in parts]
    samples, properties = first.samples._with_rows(rows), Labels._of(names, columns)
    return stack_properties(blocks, targets, samples, properties, fill, sort_gradients=True)


def component_to_properties(block: TensorBlock, name: str) -> TensorBlock:
    """Make a component the first property dimension of a block and its gradients."""
    if name not in block._component_names:
        raise InvalidArgument(
            f"there is no component {name!r}; the names are {block._component_names}"
        )
    components = block.components
    axis = block._component_names.index(name)
    moved = components.pop(axis)
    names = _joined_names(moved, block.properties, "properties")
    properties = Labels._of(names, product(moved.values, block.properties.values))
    values = block.values.movedim(axis + 1, -2).flatten(-2).clone()
    gradients = block._each_gradient(lambda gradient: component_to_properties(gradient, name))
    return block._replace(values, components=components, properties=properties, gradients=gradients)


def _require_same_components(first: TensorBlock, second: TensorBlock) -> None:
    try:
        require_same_metadata(first, second, ["components"])
    except InvalidArgument as error:
        error.args = (f"{error.args[0]}; merge blocks after components_to_properties",)
        raise


def _joined_names(first: Labels, second: Labels, axis: str) -> list[str]:
    for name in set(first.names) & set(second.names):
        raise InvalidArgument(f"the {axis} already have a dimension {name!r}; use rename_dimension")
    return first.names + second.names
