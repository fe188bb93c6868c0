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
    """Add a last dimension to the keys, samples or properties: one integer, or one per entry."""
    return _relabel(tensor, axis, lambda labels: labels.append(name, values))


@operation
def insert_dimension(
    tensor: TensorMap, axis: LabelAxis, index: int, name: str, values: Any
) -> TensorMap:
    """Like `append_dimension`, but put the dimension before `index`."""
    return _relabel(tensor, axis, lambda labels: labels.insert(index, name, values))


@operation
def remove_dimension(tensor: TensorMap, axis: LabelAxis, name: str) -> TensorMap:
    """Remove a dimension of the keys, samples or properties. The entries must stay distinct."""
    return _relabel(tensor, axis, lambda labels: labels.remove(name))


@operation
def permute_dimensions(
    tensor: TensorMap, axis: LabelAxis, dimensions_indexes: Sequence[int]
) -> TensorMap:
    """Reorder the dimensions of the keys, samples or properties."""
    return _relabel(tensor, axis, lambda labels: labels.permute(dimensions_indexes))


@operation
def rename_dimension(
    tensor: TensorMap, axis: LabelAxis | Literal["components"], old: str, new: str
) -> TensorMap:
    """Rename a dimension of the keys or of an axis, in the gradients too."""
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
