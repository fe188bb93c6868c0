"""Picking, padding and joining along the axes of blocks, with their gradients kept in step.

Labels are on the host, so every position is known and valid before a tensor is touched, and
nothing here evaluates.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lucid._core import Tensor, from_host
from lucid._core.base import dtypes
from lucid._core.base.dtypes import Number
from lucid._ops.selection.gather import take_slices
from lucid._ops.shapes.join import cat
from lucid.labeled._block import TensorBlock
from lucid.labeled._labels import Labels
from lucid.labeled._rows import Positions, Rows, group_rows, inverse, sort_order


def take(values: Tensor, dim: int, positions: Positions) -> Tensor:
    """Return the slices at valid host positions."""
    return take_slices(values, dim % values.ndim, from_host(positions, dtypes.int32, values.device))


def spread(values: Tensor, dim: int, targets: Positions, size: int, fill: Number) -> Tensor:
    """Return `size` slices along `dim`: those of `values` at `targets`, and `fill` elsewhere."""
    sources = inverse(targets, size)
    if len(targets) < size:
        shape = list(values.shape)
        shape[dim] = 1
        values = cat([values, values.new_full(shape, fill)], dim)
        sources[sources < 0] = len(targets)
    return take(values, dim, sources)


def renumbered(gradient: TensorBlock, new_rows: Positions) -> Rows:
    """Return a gradient's sample table once row `i` of its parent has moved to `new_rows[i]`."""
    rows = gradient.samples.values.copy()
    rows[:, 0] = new_rows[gradient._parent_rows]
    return rows


def take_samples(block: TensorBlock, positions: Positions, rows: Rows | None = None) -> TensorBlock:
    """Keep distinct samples in the given order. `rows` stands in for the block's sample table."""
    gradients = {}
    if block._gradients:
        new_rows = inverse(positions, len(block))
        for name, gradient in block._gradients.items():
            table = renumbered(gradient, new_rows)
            gradients[name] = take_samples(gradient, np.flatnonzero(table[:, 0] >= 0), table)
    kept = (block.samples.values if rows is None else rows).take(positions, axis=0)
    samples = block.samples._with_rows(kept)
    return block._replace(take(block.values, 0, positions), samples=samples, gradients=gradients)


def take_properties(block: TensorBlock, positions: Positions) -> TensorBlock:
    """Keep distinct properties in the given order."""
    properties = block.properties._take(positions)
    return block._transform(lambda values: take(values, -1, positions), properties)


def entry_order(labels: Labels, descending: bool = False) -> Positions:
    """Return the positions of the entries in lexicographic order."""
    return sort_order(labels.values)[:: -1 if descending else 1]


def with_sorted_samples(block: TensorBlock, descending: bool = False) -> TensorBlock:
    """Sort the samples of a block, and then those of its gradients."""
    block = take_samples(block, entry_order(block.samples, descending))
    return block._replace(
        gradients=block._each_gradient(lambda g: with_sorted_samples(g, descending))
    )


def stack_samples(blocks: Sequence[TensorBlock], samples: Labels) -> TensorBlock:
    """Put blocks with the same components and properties one below the other."""
    starts = np.cumsum([0, *map(len, blocks)])
    gradients = {}
    for name, first in blocks[0]._gradients.items():
        parts = [block._gradients[name] for block in blocks]
        rows = np.concatenate([part.samples.values for part in parts])
        rows[:, 0] += np.repeat(starts[:-1], [len(part) for part in parts])
        gradients[name] = stack_samples(parts, first.samples._with_rows(rows))
    values = cat([block.values for block in blocks])
    return blocks[0]._replace(values, samples=samples, gradients=gradients)


def merge_tables(tables: Sequence[Rows], *, sort: bool) -> tuple[Rows, list[Positions]]:
    """Return the distinct rows of several tables, and where each table's rows are among them."""
    rows, groups = group_rows(np.concatenate(tables), sort=sort)
    return rows, np.split(groups, np.cumsum([len(table) for table in tables[:-1]], dtype=int))


def stack_properties(
    blocks: Sequence[TensorBlock],
    targets: Sequence[Positions],
    samples: Labels,
    properties: Labels,
    fill: Number,
    *,
    sort_gradients: bool,
) -> TensorBlock:
    """Put blocks side by side, the rows of each at its `targets` among `samples`."""
    gradients = {}
    for name, first in blocks[0]._gradients.items():
        parts = [block._gradients[name] for block in blocks]
        rows, places = merge_tables(list(map(renumbered, parts, targets)), sort=sort_gradients)
        merged = first.samples._with_rows(rows)
        gradients[name] = stack_properties(
            parts, places, merged, properties, fill, sort_gradients=sort_gradients
        )
    pairs = zip(blocks, targets, strict=True)
    values = cat([spread(block.values, 0, rows, len(samples), fill) for block, rows in pairs], -1)
    return blocks[0]._replace(values, samples=samples, properties=properties, gradients=gradients)
