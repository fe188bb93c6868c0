"""Adding, removing, renaming and reordering the dimensions of labels. The values are shared."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from lucid.labeled._arguments import AXES, BLOCK_AXES, check_choice, operation
from lucid.labeled._block import TensorBlock
from lucid.labeled._labels import Labels, column_of
from lucid.labeled._map import TensorMap

LabelAxis = Literal["keys", "samples", "properties"]


@operation
def append_dimension(tensor: TensorMap, axis: LabelAxis, name: str, values: Any) -> TensorMap:
    """Add a last dimension to the keys, samples or properties: one integer, or one per entry.

    Args:
        tensor: The map to relabel. The result shares its values.
        axis: `"keys"`, `"samples"` or `"properties"`.
        name: The name of the new dimension.
        values: One integer for all entries, or one for each.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.append_dimension(tensor, "samples", "run", 7)[0].samples[1]
        LabelsEntry(sample=1, run=7)
    """
    return _relabel(tensor, axis, lambda labels: labels.append(name, values))


@operation
def insert_dimension(
    tensor: TensorMap, axis: LabelAxis, index: int, name: str, values: Any
) -> TensorMap:
    """Like `append_dimension`, but put the dimension before `index`.

    Args:
        tensor: The map to relabel. The result shares its values.
        axis: `"keys"`, `"samples"` or `"properties"`.
        index: The position of the new dimension.
        name: Its name.
        values: One integer for all entries, or one for each.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.insert_dimension(tensor, "samples", 0, "run", 7)[0].samples[1]
        LabelsEntry(run=7, sample=1)
    """
    return _relabel(tensor, axis, lambda labels: labels.insert(index, name, values))


@operation
def remove_dimension(tensor: TensorMap, axis: LabelAxis, name: str) -> TensorMap:
    """Remove a dimension of the keys, samples or properties. The entries must stay distinct.

    Args:
        tensor: The map to relabel. The result shares its values.
        axis: `"keys"`, `"samples"` or `"properties"`.
        name: The dimension to remove.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array(lucid.zeros(1, 3, 2), ["system", "atom"])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.remove_dimension(tensor, "samples", "system").sample_names
        ['atom']
    """
    return _relabel(tensor, axis, lambda labels: labels.remove(name))


@operation
def permute_dimensions(
    tensor: TensorMap, axis: LabelAxis, dimensions_indexes: Sequence[int]
) -> TensorMap:
    """Reorder the dimensions of the keys, samples or properties.

    Args:
        tensor: The map to relabel. The result shares its values.
        axis: `"keys"`, `"samples"` or `"properties"`.
        dimensions_indexes: For each dimension of the result, the position that it has now.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array(lucid.zeros(2, 3, 2), ["system", "atom"])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.permute_dimensions(tensor, "samples", [1, 0]).sample_names
        ['atom', 'system']
    """
    return _relabel(tensor, axis, lambda labels: labels.permute(dimensions_indexes))


@operation
def rename_dimension(
    tensor: TensorMap, axis: LabelAxis | Literal["components"], old: str, new: str
) -> TensorMap:
    """Rename a dimension of the keys or of an axis, in the gradients too.

    Args:
        tensor: The map to relabel. The result shares its values.
        axis: `"keys"`, `"samples"`, `"components"` or `"properties"`.
        old: The name that the dimension has.
        new: The name that it gets.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.rename_dimension(tensor, "samples", "sample", "atom").sample_names
        ['atom']
    """
    check_choice(axis, ["keys", *BLOCK_AXES], "axis")
    if axis == "components":
        return tensor._map(lambda block: _rename_component(block, old, new))
    if axis == "samples":
        return tensor._map(
            lambda block: _rename_samples(block, block.samples.rename(old, new), old, new)
        )
    return _relabel(tensor, axis, lambda labels: labels.rename(old, new))


def _relabel(tensor: TensorMap, axis: str, change: Callable[[Labels], Labels]) -> TensorMap:
    check_choice(axis, ["keys", *AXES], "axis")
    if axis == "keys":
        return tensor._replace(tensor, change(tensor.keys))
    if axis == "samples":
        return tensor._map(lambda block: block._replace(samples=change(block.samples)))
    return tensor._map(lambda block: block._transform(lambda same: same, change(block.properties)))


def _rename_samples(block: TensorBlock, samples: Labels, old: str, new: str) -> TensorBlock:
    def renamed(gradient: TensorBlock) -> TensorBlock:
        own = gradient.samples  # whose first dimension, `sample`, must keep its name
        return _rename_samples(
            gradient, own.rename(old, new) if old in own.names[1:] else own, old, new
        )

    return block._replace(samples=samples, gradients=block._each_gradient(renamed))


def _rename_component(block: TensorBlock, old: str, new: str) -> TensorBlock:
    components, position = block.components, column_of(block._component_names, old)
    components[position] = components[position].rename(old, new)
    renamed = TensorBlock(block.values, block.samples, components, block.properties)
    return renamed._replace(
        gradients=block._each_gradient(lambda g: _rename_component(g, old, new))
    )
