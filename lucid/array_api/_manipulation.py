"""The standard's manipulation functions."""

from __future__ import annotations

from collections.abc import Sequence

from lucid._core import Tensor, layout_of
from lucid._core.api import arguments
from lucid._core.api.arguments import Dims, Size, as_ints, as_tensors, existing_dim, resolve_dims
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape
from lucid._ops.basics.conversion import clone
from lucid._ops.selection import repeat as repeat_ops
from lucid._ops.shapes import flip_roll, join, split, views as shape_ops


@op
def broadcast_arrays(*arrays: Tensor) -> tuple[Tensor, ...]:
    """Return views of the tensors in the shape that they broadcast to.

    Args:
        *arrays: The tensors to view.

    Example:
        >>> import lucid.array_api as xp
        >>> [x.shape for x in xp.broadcast_arrays(xp.ones((2, 1)), xp.ones(3))]
        [(2, 3), (2, 3)]
    """
    return shape_ops.broadcast_tensors(*arrays) if arrays else ()


@op
def broadcast_shapes(*shapes: Shape) -> Shape:
    """Return the shape that all the given shapes broadcast to.

    Args:
        *shapes: Shapes, aligned at their last axis. A size of 1 stretches to fit the others.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.broadcast_shapes((2, 1), (3,))
        (2, 3)
    """
    return arguments.broadcast_shapes(*shapes)


@op
def broadcast_to(x: Tensor, /, shape: Size) -> Tensor:
    """Return a view of `x` in a shape that it broadcasts to."""
    return shape_ops.broadcast_to(x, shape)


@op
def concat(arrays: Sequence[Tensor], /, *, axis: int | None = 0) -> Tensor:
    """Join tensors along an existing axis, or flatten and join them if `axis` is None.

    Args:
        arrays: One or more tensors, whose shapes differ only along `axis`.
        axis: The axis to join along.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.concat([xp.arange(2), xp.arange(2)]).tolist()
        [0, 1, 0, 1]
    """
    if axis is None:
        return join.cat([shape_ops.reshape(each, -1) for each in as_tensors(arrays)])
    return join.cat(arrays, axis)


@op
def expand_dims(x: Tensor, /, axis: Dims = 0) -> Tensor:
    """Return a view with an axis of size 1 at each given position of the result.

    Args:
        x: The tensor to view.
        axis: One position or several.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.expand_dims(xp.ones(3), axis=(0, -1)).shape
        (1, 3, 1)
    """
    positions = as_ints(axis, "axis")
    for position in sorted(resolve_dims(positions, x.ndim + len(positions))):
        x = shape_ops.unsqueeze(x, position)
    return x


@op
def flip(x: Tensor, /, *, axis: Dims | None = None) -> Tensor:
    """Reverse the order of the elements along the given axes, by default along all.

    Args:
        x: The tensor to reverse. The result is a copy.
        axis: One axis or several.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.flip(xp.arange(3))
        tensor([2, 1, 0])
    """
    return flip_roll.flip(x, dims=range(x.ndim) if axis is None else axis)


@op
def moveaxis(x: Tensor, source: Dims, destination: Dims, /) -> Tensor:
    """Return a view with some axes in new positions and the rest in their old order.

    Args:
        x: The tensor to view.
        source: One axis or several.
        destination: Where each of them is in the result.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.moveaxis(xp.ones((2, 3, 4)), 0, -1).shape
        (3, 4, 2)
    """
    return shape_ops.movedim(x, source, destination)


@op
def permute_dims(x: Tensor, /, axes: Sequence[int]) -> Tensor:
    """Return a view with the axes in the given order."""
    return shape_ops.permute(x, dims=axes)


@op
def repeat(x: Tensor, repeats: int | Tensor, /, *, axis: int | None = None) -> Tensor:
    """Repeat each slice along `axis` in place, or each element of the flattened tensor.

    Args:
        x: The tensor to repeat.
        repeats: One count for all slices, or a tensor of counts, which is evaluated.
        axis: The axis to repeat along. If None, `x` is flattened.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.repeat(xp.asarray([7, 8]), 2)
        tensor([7, 7, 8, 8])
    """
    return repeat_ops.repeat_interleave(x, repeats, axis)


@op
def reshape(x: Tensor, /, shape: Size, *, copy: bool | None = None) -> Tensor:
    """Return the elements in a new shape: as a view where possible, unless `copy` says which.

    Args:
        x: The tensor to reshape. Its elements keep their row-major order.
        shape: The new shape, in which one size may be -1.
        copy: True always copies, and False raises where the result could not be a view.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.reshape(xp.arange(4), (2, -1)).tolist()
        [[0, 1], [2, 3]]
    """
    result = shape_ops.reshape(clone(x) if copy else x, shape=shape)
    if copy is not None and not copy and layout_of(x).reshape(result.shape) is None:
        raise InvalidArgument(
            f"the strides of this tensor of shape {x.shape} cannot show it as {result.shape} "
            "without a copy; pass copy=None"
        )
    return result


@op
def roll(x: Tensor, /, shift: Size, *, axis: Dims | None = None) -> Tensor:
    """Shift elements cyclically. A single `shift` applies to each of the axes.

    Args:
        x: The tensor to shift.
        shift: How far to move. A negative shift moves towards the start.
        axis: One axis or several. If None, `x` is rolled as if it were flat.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.roll(xp.arange(4), 1)
        tensor([3, 0, 1, 2])
    """
    if axis is None:
        return flip_roll.roll(x, shift)
    shifts, axes = as_ints(shift, "shift"), as_ints(axis, "axis")
    if len(shifts) == 1:
        shifts *= len(axes)
    return flip_roll.roll(x, shifts, axes) if shifts or axes else clone(x)


@op
def squeeze(x: Tensor, /, axis: Dims) -> Tensor:
    """Return a view without the given axes, each of which must have size 1."""
    axes = [existing_dim(x, each) for each in resolve_dims(axis, x.ndim)]
    if any(x.shape[each] != 1 for each in axes):
        raise InvalidArgument(f"only axes of size 1 can go, got axis {axis} of shape {x.shape}")
    return shape_ops.view(x, [size for each, size in enumerate(x.shape) if each not in axes])


@op
def stack(arrays: Sequence[Tensor], /, *, axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis.

    Args:
        arrays: One or more tensors.
        axis: Where the new axis goes in the result.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.stack([xp.arange(2), xp.arange(2)]).tolist()
        [[0, 1], [0, 1]]
    """
    return join.stack(arrays, axis)


@op
def tile(x: Tensor, repetitions: Sequence[int], /) -> Tensor:
    """Lay copies of `x` side by side, so many along each of the last axes."""
    return repeat_ops.tile(x, dims=repetitions)


@op
def unstack(x: Tensor, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """Return a view of each slice along `axis`.

    Args:
        x: A tensor with at least one axis.
        axis: The axis to remove.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.unstack(xp.asarray([[1, 2], [3, 4]]), axis=1)
        (tensor([1, 3]), tensor([2, 4]))
    """
    return tuple(split.unbind(x, axis))
