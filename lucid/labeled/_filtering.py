"""Leaving out blocks, stored gradients or autograd history. The values are shared, not copied."""

from __future__ import annotations

import numpy as np

from lucid.labeled._arguments import Names, as_names, operation
from lucid.labeled._block import TensorBlock
from lucid.labeled._labels import Labels
from lucid.labeled._map import TensorMap


@operation
def filter_blocks(tensor: TensorMap, keys: Labels, copy: bool = False) -> TensorMap:
    """Keep the blocks that `keys` selects, in the order that `Labels.select` gives."""
    return tensor._take(tensor.keys.select(keys)).copy(deep=copy)


@operation
def drop_blocks(tensor: TensorMap, keys: Labels, copy: bool = False) -> TensorMap:
    """Leave out the blocks that `keys` selects. It may have only some of the key names."""
    kept = np.setdiff1d(np.arange(len(tensor)), tensor.keys.select(keys))
    return tensor._take(kept).copy(deep=copy)


@operation
def drop_empty_blocks(tensor: TensorMap, copy: bool = False) -> TensorMap:
    """Leave out the blocks that have no samples or no properties."""
    return tensor._take(np.flatnonzero([0 not in block.shape for block in tensor])).copy(deep=copy)


@operation
def remove_gradients(tensor: TensorMap, remove: Names | None = None) -> TensorMap:
    """Leave out the named stored gradients, or all of them. A name that is absent is ignored."""
    return tensor._map(lambda block: remove_gradients_block(block, remove))


@operation
def remove_gradients_block(block: TensorBlock, remove: Names | None = None) -> TensorBlock:
    """Like `remove_gradients`, for one block."""
    dropped = block.gradients_list() if remove is None else as_names(remove, "remove")
    return block._replace(
        gradients={name: g for name, g in block.gradients() if name not in dropped}
    )


@operation
def detach(tensor: TensorMap) -> TensorMap:
    """Return a map whose values and stored gradients take no part in `backward`."""
    return tensor._map(detach_block)


@operation
def detach_block(block: TensorBlock) -> TensorBlock:
    """Like `detach`, for one block."""
    return block._transform(lambda values: values.detach())
