"""Keeping some of the samples or properties of blocks and maps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from lucid._core import Tensor
from lucid._core.base.errors import InvalidArgument, InvalidIndex, InvalidType, LucidWarning, warn
from lucid.labeled._arguments import AXES, Axis, as_host_array, check_choice, describe, operation
from lucid.labeled._block import TensorBlock
from lucid.labeled._labels import Labels, checked_position
from lucid.labeled._map import TensorMap
from lucid.labeled._rearranging import take_properties, take_samples
from lucid.labeled._rows import Positions, inverse

Selection = Labels | list[int] | range | npt.NDArray[Any] | Tensor
Slicer = Callable[[TensorBlock], TensorBlock]

_KEYS_SHOWN = 3


class EmptyBlockWarning(LucidWarning):
    """Slicing left a block without samples or without properties."""


@operation
def slice(
    tensor: TensorMap,
    axis: Axis,
    labels: Selection | None = None,
    *,
    selection: Selection | None = None,
) -> TensorMap:
    """Keep the selected samples or properties of every block.

    The selection applies to each block on its own. Samples that are selected by position, or by all
    their names in order, come in the order given; all else keeps its order.

    Args:
        tensor: The map to slice.
        axis: `"samples"` or `"properties"`.
        labels: What to keep. `Labels` have some or all of the names of that axis, and keep each
            entry that matches one of theirs; they may list entries that do not occur. A list,
            range, array or tensor holds positions, or is a bool mask.
        selection: Another name for `labels`.

    Returns:
        A new map with all the keys of `tensor`. A block that loses everything stays, and keeps the
        sizes of its other axes: `(52, 1, 5)` becomes `(0, 1, 5)`. `drop_empty_blocks` removes it.

    Raises:
        InvalidArgument: If `labels` has a name that the axis lacks, or a sample's position repeats.
        InvalidIndex: If a position is out of range, or a mask has the wrong length.

    Warns:
        EmptyBlockWarning: Once for the call, if it empties any block.

    Note:
        Labels are matched on the host, and the blocks' values are not evaluated. `backward` reaches
        the values that were kept. Stored gradients are sliced too: their rows follow their samples.

    Example:
        >>> from lucid.labeled import Labels, TensorBlock, TensorMap
        >>> samples = Labels(["system", "atom"], [[0, 0], [0, 1], [1, 0]])
        >>> block = TensorBlock(lucid.arange(6).reshape(3, 2), samples, [], Labels.range("n", 2))
        >>> tensor = TensorMap(Labels.single(), [block])
        >>> lucid.slice(tensor, "samples", Labels("atom", [[0]]))[0].values.tolist()
        [[0, 1], [4, 5]]
        >>> lucid.slice(tensor, "properties", Labels("n", [[1], [7]]))[0].values.tolist()
        [[1], [3], [5]]

        Positions select and reorder:

        >>> lucid.slice(tensor, "samples", [2, 0])[0].samples.values.tolist()
        [[1, 0], [0, 0]]
    """
    result = tensor._map(_slicer(axis, _either(labels, selection)))
    pairs = enumerate(zip(tensor, result, strict=True))
    if emptied := [i for i, (old, new) in pairs if _was_emptied(old, new, axis)]:
        keys = ", ".join(tensor.keys[i].print() for i in emptied[:_KEYS_SHOWN])
        warn(
            f"slice: no {axis} are left in {len(emptied)} of {len(tensor)} blocks, which are now "
            f"empty: {keys}{', ...' if len(emptied) > _KEYS_SHOWN else ''}",
            EmptyBlockWarning,
        )
    return result


@operation
def slice_block(
    block: TensorBlock,
    axis: Axis,
    labels: Selection | None = None,
    *,
    selection: Selection | None = None,
) -> TensorBlock:
    """Keep the selected samples or properties of one block, as `slice` does for a map.

    Samples that are selected by position, or by all their names in order, come in the order given;
    all else keeps its order.

    Args:
        block: The block to slice.
        axis: `"samples"` or `"properties"`.
        labels: What to keep. `Labels` have some or all of the names of that axis, and keep each
            entry that matches one of theirs; they may list entries that do not occur. A list,
            range, array or tensor holds positions, or is a bool mask.
        selection: Another name for `labels`.

    Returns:
        A new block. If nothing matches, it is empty along `axis` and keeps its other sizes.

    Raises:
        InvalidArgument: If `labels` has a name that the axis lacks, or a sample's position repeats.
        InvalidIndex: If a position is out of range, or a mask has the wrong length.

    Warns:
        EmptyBlockWarning: If the call empties the block.

    Note:
        The values are not evaluated. `backward` reaches those that were kept. Stored gradients are
        sliced too: their rows follow their samples.

    Example:
        >>> from lucid.labeled import Labels, TensorBlock
        >>> samples = Labels(["system", "atom"], [[0, 0], [0, 1], [1, 0]])
        >>> block = TensorBlock(lucid.arange(6).reshape(3, 2), samples, [], Labels.range("n", 2))
        >>> first = lucid.slice_block(block, "samples", Labels("system", [[0]]))
        >>> first.samples.values.tolist(), first.values.tolist()
        ([[0, 0], [0, 1]], [[0, 1], [2, 3]])
        >>> lucid.slice_block(block, "properties", [False, True]).values.tolist()
        [[1], [3], [5]]
    """
    result = _slicer(axis, _either(labels, selection))(block)
    if _was_emptied(block, result, axis):
        warn(
            f"slice_block: no {axis} are left, so the block is empty, with shape {result.shape}",
            EmptyBlockWarning,
        )
    return result


@operation
def split(tensor: TensorMap, axis: Axis, selections: Sequence[Selection]) -> list[TensorMap]:
    """Return one `slice` for each selection. Emptied blocks are expected, so none warns.

    Args:
        tensor: The map to split.
        axis: `"samples"` or `"properties"`.
        selections: A list of what `slice` takes. They may overlap, and need not cover everything.

    Returns:
        One map for each selection, each with all the keys of `tensor`.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> train, test = labeled.split(tensor, "samples", [[1], [0]])
        >>> train[0].values.tolist(), test[0].values.tolist()
        ([[3.0, 6.0]], [[1.0, 2.0]])
    """
    return [tensor._map(slicer) for slicer in _slicers(axis, selections)]


@operation
def split_block(
    block: TensorBlock, axis: Axis, selections: Sequence[Selection]
) -> list[TensorBlock]:
    """Like `split`, for one block.

    Args:
        block: The block to split.
        axis: `"samples"` or `"properties"`.
        selections: A list of what `slice_block` takes. They may overlap.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> left, right = labeled.split_block(block, "properties", [[0], [1]])
        >>> right.values.tolist()
        [[2.0], [6.0]]
    """
    return [slicer(block) for slicer in _slicers(axis, selections)]


def _either(labels: Selection | None, selection: Selection | None) -> Selection | None:
    if (labels is None) == (selection is None):
        raise InvalidType("give what to keep once, as `labels` or as `selection`")
    return selection if labels is None else labels


def _was_emptied(old: TensorBlock, new: TensorBlock, axis: Axis) -> bool:
    dim = 0 if axis == "samples" else -1
    return new.shape[dim] == 0 < old.shape[dim]


def _slicers(axis: Axis, selections: Sequence[Selection]) -> list[Slicer]:
    check_choice(axis, AXES, "axis")
    if not isinstance(selections, list | tuple):
        raise InvalidType(f"selections must be a list of selections, got {describe(selections)}")
    return [_slicer(axis, selection) for selection in selections]


def _slicer(axis: Axis, selection: Selection | None) -> Slicer:
    check_choice(axis, AXES, "axis")
    chosen = selection if isinstance(selection, Labels) else _as_positions_or_mask(selection)
    if axis == "samples":
        return lambda block: take_samples(block, _positions(block.samples, chosen, axis))
    return lambda block: take_properties(
        block, np.unique(_positions(block.properties, chosen, axis))
    )


def _as_positions_or_mask(selection: object) -> npt.NDArray[Any]:
    if not isinstance(selection, list | range | np.ndarray | Tensor):
        raise InvalidType(
            f"a selection is Labels, or a list, array or tensor of positions, "
            f"got {describe(selection)}"
        )
    array = as_host_array(selection, "a selection")
    if array.ndim != 1:
        raise InvalidArgument(
            f"positions must be 1-D, got shape {array.shape}; to select by entries, pass Labels"
        )
    if array.size and array.dtype.kind not in "iub":
        raise InvalidType(f"positions must be 64-bit integers or a bool mask, got {array.dtype}")
    return array


def _positions(labels: Labels, chosen: Labels | npt.NDArray[Any], axis: Axis) -> Positions:
    if isinstance(chosen, Labels):
        return labels._select(chosen)
    count = len(labels)
    if chosen.dtype == bool:
        if len(chosen) != count:
            raise InvalidIndex(f"a mask of length {len(chosen)} does not fit {count} {axis}")
        return np.flatnonzero(chosen)
    for extreme in (chosen.min(), chosen.max()) if chosen.size else ():
        checked_position(extreme, count, axis)
    positions = chosen.astype(np.int64)
    positions[positions < 0] += count
    if axis == "samples":
        repeats = inverse(positions, count)[positions] != np.arange(len(positions))
        for position in positions[repeats][:1]:
            raise InvalidArgument(
                f"position {position} is selected twice, but samples must stay distinct; "
                "to repeat rows, index block.values"
            )
    return positions
