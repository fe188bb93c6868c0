"""Leaving out blocks, stored gradients or autograd history. The values are shared, not copied."""

from __future__ import annotations

import numpy as np

from lucid.labeled._arguments import Names, as_names, operation
from lucid.labeled._block import TensorBlock
from lucid.labeled._labels import Labels
from lucid.labeled._map import TensorMap


@operation
def filter_blocks(tensor: TensorMap, keys: Labels, copy: bool = False) -> TensorMap:
    """Keep the blocks that `keys` selects, in the order that `Labels.select` gives.

    Args:
        tensor: The map to take blocks from.
        keys: Entries with some or all of the names of its keys.
        copy: Give the result values of its own, instead of sharing them.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.range("type", 3), [block] * 3)
        >>> labeled.filter_blocks(tensor, labeled.Labels("type", [[1]])).keys.values.tolist()
        [[1]]
    """
    return tensor._take(tensor.keys.select(keys)).copy(deep=copy)


@operation
def drop_blocks(tensor: TensorMap, keys: Labels, copy: bool = False) -> TensorMap:
    """Leave out the blocks that `keys` selects. It may have only some of the key names.

    Args:
        tensor: The map to take blocks from.
        keys: Entries with some or all of the names of its keys.
        copy: Give the result values of its own, instead of sharing them.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.range("type", 3), [block] * 3)
        >>> labeled.drop_blocks(tensor, labeled.Labels("type", [[1]])).keys.values.tolist()
        [[0], [2]]
    """
    kept = np.setdiff1d(np.arange(len(tensor)), tensor.keys.select(keys))
    return tensor._take(kept).copy(deep=copy)


@operation
def drop_empty_blocks(tensor: TensorMap, copy: bool = False) -> TensorMap:
    """Leave out the blocks that have no samples or no properties.

    Args:
        tensor: The map to take blocks from.
        copy: Give the result values of its own, instead of sharing them.

    Example:
        >>> from lucid import labeled
        >>> blocks = [labeled.block_from_array(lucid.zeros(rows, 2)) for rows in (0, 3)]
        >>> tensor = labeled.TensorMap(labeled.Labels.range("type", 2), blocks)
        >>> labeled.drop_empty_blocks(tensor).keys.values.tolist()
        [[1]]
    """
    return tensor._take(np.flatnonzero([0 not in block.shape for block in tensor])).copy(deep=copy)


@operation
def remove_gradients(tensor: TensorMap, remove: Names | None = None) -> TensorMap:
    """Leave out the named stored gradients, or all of them. A name that is absent is ignored.

    Args:
        tensor: The map to start from. The result shares its values.
        remove: One name or several. If None, all of them.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> block.add_gradient("strain", block.copy())
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.remove_gradients(tensor)[0].gradients_list()
        []
    """
    return tensor._map(lambda block: remove_gradients_block(block, remove))


@operation
def remove_gradients_block(block: TensorBlock, remove: Names | None = None) -> TensorBlock:
    """Like `remove_gradients`, for one block.

    Args:
        block: The block to start from. The result shares its values.
        remove: One name or several. If None, all of them.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> block.add_gradient("strain", block.copy())
        >>> block.gradients_list()
        ['strain']
        >>> labeled.remove_gradients_block(block).gradients_list()
        []
    """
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
