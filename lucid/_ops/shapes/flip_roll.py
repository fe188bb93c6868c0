"""Reversing, rolling and rotating. Each result is a copy."""

from __future__ import annotations

from functools import partial

import mlx.core as mx

from lucid._core import Relay, Tensor, rearrange
from lucid._core.api.arguments import Dims, Size, as_int, as_ints, existing_dim, resolve_dims
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.layout import Layout, contiguous
from lucid._core.base.limits import Shape
from lucid._core.base.situations import MAY_COMPACT
from lucid._ops.basics.conversion import clone
from lucid._ops.shapes.views import reshape, transpose


@op
def flip(input: Tensor, *which: Dims, dims: Dims | None = None) -> Tensor:
    """Return a copy with the order of the elements reversed along the given dimensions.

    Args:
        input: The tensor to reverse. A slice with a step of -1 gives a view instead.
        *which: The dimensions, as in `(0, 1)` or `0, 1`.
        dims: The dimensions, given by keyword.

    Example:
        >>> lucid.tensor([[1, 2], [3, 4]]).flip(1).tolist()
        [[2, 1], [4, 3]]
    """
    if bool(which) == (dims is not None):
        raise InvalidArgument("expected the dimensions to reverse, once, as in flip(x, (0, 1))")
    chosen = resolve_dims(as_ints(which or dims, "dims"), input.ndim)
    axes = tuple([dim for dim, size in enumerate(input.shape) if dim in chosen and size > 1])
    if not axes or 0 in input.shape:
        return clone(input)

    def kernel(array: mx.array) -> mx.array:
        return mx.flip(array, axes)

    # Without a copy, the negative strides would slow every later kernel.
    routes = {MAY_COMPACT: lambda array: mx.contiguous(kernel(array))}
    layout = contiguous(input.shape)
    for axis in axes:
        layout = layout.narrow(axis, layout.shape[axis] - 1, layout.shape[axis], -1)
    across = Relay(lambda: [layout])
    return rearrange(kernel, input, vjp=kernel, axes=axes, routes=routes, across=across)


@op
def fliplr(input: Tensor) -> Tensor:
    """Return a copy with the columns, dimension 1, in reverse order."""
    return flip(input, existing_dim(input, 1))


@op
def flipud(input: Tensor) -> Tensor:
    """Return a copy with the rows, dimension 0, in reverse order."""
    return flip(input, existing_dim(input, 0))


@op
def roll(input: Tensor, shifts: Size, dims: Dims | None = None) -> Tensor:
    """Shift the elements along `dims`; those that fall off the end come back at the start.

    Without `dims`, the tensor is rolled as if it were flat.

    Args:
        input: The tensor to shift. The result is a copy.
        shifts: How far to move along each of `dims`. A negative shift moves towards the start.
        dims: One dimension for each shift.

    Example:
        >>> lucid.arange(5).roll(2)
        tensor([3, 4, 0, 1, 2])
    """
    steps, axes = as_ints(shifts, "shifts"), () if dims is None else as_ints(dims, "dims")
    if not steps or len(steps) != (len(axes) or 1):
        raise InvalidArgument(f"expected one shift per dimension, got {steps} for dims {axes}")
    if not axes:
        return reshape(roll(reshape(input, -1), steps, 0), input.shape)
    axes = tuple([existing_dim(input, axis) for axis in axes])
    if 0 in input.shape:
        return clone(input)

    def rolled(direction: int, array: mx.array) -> mx.array:
        for step, axis in zip(steps, axes, strict=True):
            array = mx.roll(array, direction * step % array.shape[axis], axis)
        return array

    across = Relay(partial(_rolled_layouts, input.shape, steps, axes))
    return rearrange(partial(rolled, 1), input, vjp=partial(rolled, -1), axes=axes, across=across)


def _rolled_layouts(shape: Shape, steps: Shape, axes: Shape) -> list[Layout]:
    """A roll is a window on two copies laid end to end."""
    layouts = []
    for step, axis in zip(steps, axes, strict=True):
        before, size, after = shape[:axis], shape[axis], shape[axis + 1 :]
        layouts.append(contiguous((*before, 1, size, *after)).expand((*before, 2, size, *after)))
        layouts.append(contiguous((*before, 2 * size, *after)).narrow(axis, -step % size, size))
    return layouts


@op
def rot90(input: Tensor, k: int = 1, dims: Dims = (0, 1)) -> Tensor:
    """Rotate by `k` quarter turns, from the first of `dims` towards the second.

    Args:
        input: A tensor with at least two dimensions. The result is a copy.
        k: The number of turns. A matrix, as it prints, turns anticlockwise for a positive one.
        dims: The two dimensions of the plane.

    Example:
        >>> lucid.tensor([[1, 2], [3, 4]]).rot90().tolist()
        [[2, 4], [1, 3]]
    """
    plane = resolve_dims(dims, input.ndim)
    if len(plane) != 2:
        raise InvalidArgument(f"expected the two dimensions of a plane, got {dims}")
    turns = as_int(k, "k") % 4
    reversed_dims = ((), plane[:1], plane, plane[1:])[turns]
    return flip(transpose(input, *plane) if turns % 2 else input, reversed_dims)
