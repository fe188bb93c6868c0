"""New blocks, maps and tensors from arrays, from labels or from the metadata of others."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lucid._core import Tensor
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape, check_allocation
from lucid._ops.basics.creation import arange
from lucid._ops.basics.from_data import as_tensor, tensor as to_tensor
from lucid.labeled._arguments import Names, as_names, operation
from lucid.labeled._block import TensorBlock
from lucid.labeled._labels import Labels
from lucid.labeled._map import TensorMap


@operation
def block_from_array(
    array: Any,
    sample_names: Names | None = None,
    component_names: Names | None = None,
    property_names: Names | None = None,
) -> TensorBlock:
    """Label an array by position, with one name per axis.

    Args:
        array: A tensor, which is shared, or data to copy into one.
        sample_names: Names for the leading axes, which are merged into the samples. If None,
            `sample`.
        component_names: Names for the middle axes. If None, `component_1` and so on.
        property_names: Names for the last axes, which are merged into the properties. If None,
            `property`.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array(lucid.zeros(2, 3, 4), ["system", "atom"])
        >>> block.shape, block.samples[4]
        ((6, 4), LabelsEntry(system=1, atom=1))
    """
    values = as_tensor(array)
    first = as_names("sample" if sample_names is None else sample_names, "sample_names")
    last = as_names("property" if property_names is None else property_names, "property_names")
    start, stop = len(first), values.ndim - len(last)
    numbered = [f"component_{i + 1}" for i in range(stop - start)]
    middle = as_names(numbered if component_names is None else component_names, "component_names")
    if len(middle) != stop - start:
        raise InvalidArgument(
            f"an array of shape {values.shape} needs one name per axis, got {first + middle + last}"
        )
    samples, properties = _grid(first, values.shape[:start]), _grid(last, values.shape[stop:])
    components = list(map(Labels.range, middle, values.shape[start:stop]))
    shape = (len(samples), *values.shape[start:stop], len(properties))
    return TensorBlock(
        values if values.shape == shape else values.reshape(shape), samples, components, properties
    )


@operation
def zeros_like(
    tensor: TensorMap, gradients: Names | None = None, requires_grad: bool = False
) -> TensorMap:
    """Return zeros with the metadata of `tensor`, and with the named gradients or all of them.

    Args:
        tensor: The map to take after.
        gradients: The names of the stored gradients to make too. If None, all of them.
        requires_grad: Whether to record operations on the new values for `backward`.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.zeros_like(tensor)[0].values.tolist()
        [[0.0, 0.0], [0.0, 0.0]]
    """
    return tensor._map(lambda block: _filled(block, 0, gradients, requires_grad))


@operation
def zeros_like_block(
    block: TensorBlock, gradients: Names | None = None, requires_grad: bool = False
) -> TensorBlock:
    """Like `zeros_like`, for one block.

    Args:
        block: The block to take after.
        gradients: The names of the stored gradients to make too. If None, all of them.
        requires_grad: Whether to record operations on the new values for `backward`.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> labeled.zeros_like_block(block).values.tolist()
        [[0.0, 0.0], [0.0, 0.0]]
    """
    return _filled(block, 0, gradients, requires_grad)


@operation
def ones_like(
    tensor: TensorMap, gradients: Names | None = None, requires_grad: bool = False
) -> TensorMap:
    """Like `zeros_like`, with ones in the values and in the gradients.

    Args:
        tensor: The map to take after.
        gradients: The names of the stored gradients to make too. If None, all of them.
        requires_grad: Whether to record operations on the new values for `backward`.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.ones_like(tensor)[0].values.tolist()
        [[1.0, 1.0], [1.0, 1.0]]
    """
    return tensor._map(lambda block: _filled(block, 1, gradients, requires_grad))


@operation
def ones_like_block(
    block: TensorBlock, gradients: Names | None = None, requires_grad: bool = False
) -> TensorBlock:
    """Like `ones_like`, for one block.

    Args:
        block: The block to take after.
        gradients: The names of the stored gradients to make too. If None, all of them.
        requires_grad: Whether to record operations on the new values for `backward`.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> labeled.ones_like_block(block).values.tolist()
        [[1.0, 1.0], [1.0, 1.0]]
    """
    return _filled(block, 1, gradients, requires_grad)


@operation
def requires_grad(tensor: TensorMap, requires_grad: bool = True) -> TensorMap:
    """Return a map with the same values, as new leaves that collect a `.grad` or do not.

    Args:
        tensor: The map whose values and stored gradients are taken, without their history.
        requires_grad: Whether to record operations on them for `backward`.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.requires_grad(tensor)[0].values.requires_grad
        True
    """
    return tensor._map(lambda block: requires_grad_block(block, requires_grad))


@operation
def requires_grad_block(block: TensorBlock, requires_grad: bool = True) -> TensorBlock:
    """Like `requires_grad`, for one block.

    Args:
        block: The block whose values and stored gradients are taken, without their history.
        requires_grad: Whether to record operations on them for `backward`.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> labeled.requires_grad_block(block).values.requires_grad
        True
    """
    return block._transform(lambda values: values.detach().requires_grad_(requires_grad))


@operation
def one_hot(labels: Labels, dimension: Labels) -> Tensor:
    """Return an int32 matrix with a row per entry of `labels` and a column per possible value.

    `dimension` has one name, and lists every value that `labels` takes under that name.

    Example:
        >>> from lucid.labeled import Labels, one_hot
        >>> atoms = Labels(["atom", "type"], [[0, 8], [1, 1], [2, 1]])
        >>> one_hot(atoms, Labels("type", [[1], [8]])).tolist()
        [[0, 1], [1, 0], [1, 0]]
    """
    if len(dimension.names) != 1:
        raise InvalidArgument(f"dimension must have exactly one name, got {dimension.names}")
    rows = labels._columns(dimension.names)
    columns = dimension._index.find(rows)
    for missing in rows[columns < 0][:1, 0]:
        raise InvalidArgument(
            f"{dimension.names[0]}={missing} is in the labels, but dimension has only {dimension}"
        )
    return (to_tensor(columns[:, None]) == arange(len(dimension))).to(dtypes.int32)


def _grid(names: list[str], shape: Shape) -> Labels:
    count = math.prod(shape)
    check_allocation((count, len(shape)), 4)
    rows = np.indices(shape, np.int32).reshape(len(shape), count).T
    return Labels(names, rows, assume_unique=True)


def _filled(
    block: TensorBlock, fill: int, gradients: Names | None, requires_grad: bool
) -> TensorBlock:
    names = block.gradients_list() if gradients is None else as_names(gradients, "gradients")
    block = block._replace(gradients={name: block.gradient(name) for name in names})
    return block._transform(lambda old: old.new_full(old.shape, fill).requires_grad_(requires_grad))
