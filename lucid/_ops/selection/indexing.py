"""`x[key]` and `x[key] = value`.

A key is applied in two steps, as in PyTorch. Its ints, slices, `None` and `...` make a view. Its
lists, arrays and masks then gather from that view, or scatter into it.
"""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import mlx.core as mx
import numpy as np

from lucid._core import (
    GENERAL,
    POINTWISE,
    Op,
    Pick,
    Tensor,
    apply,
    as_index,
    cast_and_move,
    check_broadcast,
    checked_index,
    constant,
    from_host,
    host,
    joined,
    move,
    pieces,
    rearrange,
    selection,
    settled_source,
    write,
)
from lucid._core.api.arguments import broadcast_shapes
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU
from lucid._core.base.dtypes import Number
from lucid._core.base.errors import InvalidArgument, InvalidIndex, InvalidType, mixed_devices_error
from lucid._core.base.limits import Shape
from lucid._core.base.streams import lock, on_cpu, scatter_stream
from lucid._core.kernels import strided
from lucid._ops.basics.from_data import tensor
from lucid._ops.selection.gather import take_slices
from lucid._ops.selection.keys import Selection, parse_key
from lucid._ops.selection.sparse_picks import is_sparse, pick_sparse, slices_at
from lucid._ops.shapes.views import reshape

_METAL_MAX_INDICES = 20
_CHOICE = Op(
    POINTWISE,
    lambda a, b, at: mx.where(at, a, b),
    vjp=lambda grad, at: (mx.where(at, grad, 0), mx.where(at, 0, grad), None),
    linear=True,
    sources=2,
)
_INTEGER_CHOICE = replace(_CHOICE, bounds=joined)  # this is how labels are marked as ignored


@dataclass
class _Picks:
    """The dimensions of a view that index tensors pick from, and the shape that they select."""

    dims: list[int]
    index_shape: Shape
    position: int  # where the index dimensions go in the result
    shape: Shape

    def are_adjacent(self) -> bool:
        """Tell whether no other dimension lies between the indexed ones."""
        return self.dims[-1] - self.dims[0] == len(self.dims) - 1

    def leading(self, array: mx.array) -> mx.array:
        """Move the indexed dimensions to the front."""
        return array.transpose(self._order(array.ndim))

    def restored(self, array: mx.array) -> mx.array:
        """Undo `leading`."""
        return array.transpose(np.argsort(self._order(array.ndim)).tolist())

    def result_order(self) -> list[int]:
        """Return the order that takes the index dimensions from the front to their position."""
        count = len(self.index_shape)
        before = range(count, count + self.position)
        return [*before, *range(count), *range(count + self.position, len(self.shape))]

    def _order(self, ndim: int) -> list[int]:
        return [*self.dims, *[dim for dim in range(ndim) if dim not in self.dims]]


@op(name="indexing")
def getitem(input: Tensor, key: Any) -> Tensor:
    """Return `input[key]`: a view, unless the key holds a list, an array or a mask.

    A key is one of these parts, or a tuple of them for the dimensions from the left:

    - An int, or a 0-d integer tensor, picks one position and removes the dimension.
    - A slice keeps a range. It stops at the ends, and its step may be negative.
    - `None` adds a dimension of size 1, and `...` stands for all those that are not named.
    - A list, array or tensor of integers picks those positions. Several of them broadcast together,
      and pick one element for each set of coordinates.
    - A bool mask covers as many dimensions as it has, and picks where it is true.

    Negative positions count from the end. The broadcast shape of the integer indices takes the
    place of their dimensions, or comes first if those are not neighbours. Ints apply before them,
    as in PyTorch and unlike NumPy: `x[0, :, index]` is `x[0][:, index]`.

    Args:
        input: The tensor to read from.
        key: What to select. Its tensors are on the CPU or on the device of `input`.

    Returns:
        A view that shares writes with `input`, if the key has only ints, slices, `None` and `...`.
        Otherwise a new tensor.

    Raises:
        InvalidIndex: If a position is out of range, there are too many parts, a mask has the wrong
            shape, indices do not broadcast, or an index is floating or a uint8 tensor.
        InvalidArgument: If a slice has a step of 0.

    Note:
        `input` is not evaluated. A mask is, since it decides the shape of the result. An index
        tensor is evaluated to check it, unless its range is known, as that of host data, `arange`,
        `randperm` or `argsort` is. An element that is picked several times gets the sum of their
        gradients.

    Example:
        >>> x = lucid.arange(12).reshape(3, 4)
        >>> x[1], x[-1, 2]
        (tensor([4, 5, 6, 7]), tensor(10))
        >>> x[::-1, 1:3].tolist()
        [[9, 10], [5, 6], [1, 2]]
        >>> x[..., None].shape
        (3, 4, 1)

        Lists pick rows, or single elements by their coordinates, and masks filter:

        >>> x[[2, 0]].tolist()
        [[8, 9, 10, 11], [0, 1, 2, 3]]
        >>> x[[0, 2], [1, 3]]
        tensor([ 1, 11])
        >>> x[x % 5 == 0]
        tensor([ 0,  5, 10])
    """
    parsed = parse_key(input, key)
    view = parsed.view
    if not parsed.indices:
        return view
    picks, indices = _resolve(parsed)
    if len(picks.dims) == 1:
        return take_slices(view, picks.dims[0], indices[0])
    axes = tuple(picks.dims) if picks.are_adjacent() else None
    across = Pick(tuple(picks.dims), picks.shape, picks.position, range(len(picks.index_shape)))
    taking = selection(partial(_gather, picks), axes=axes, across=across)
    if not is_sparse(view, picks.shape):
        return apply(taking, view, *indices)
    coordinates = slices_at(view.shape, picks.dims, picks.position)
    return pick_sparse(view, *indices, op=taking, coordinates=coordinates, shape=picks.shape)


@op(name="index assignment")
def setitem(input: Tensor, key: Any, value: Any) -> None:
    """Do `input[key] = value`. The value is cast, and broadcast to the selected shape.

    The write reaches the base of `input` and all of its views. Results that were computed from the
    old elements, and arrays from `numpy()`, keep their values. If the key names an element twice,
    either value may end up there, and `x[index] += 1` adds once; `index_add` counts each.

    Args:
        input: The tensor to write into.
        key: The elements to replace: any key that `input[key]` takes.
        value: A number, a tensor, a NumPy array or a nested list.

    Raises:
        InvalidIndex: If the key does not fit `input`.
        InvalidArgument: If the value does not broadcast or is on another device, or if elements of
            the target overlap, as after `expand`.
        AutogradError: If `input` is a leaf that requires a gradient, outside `no_grad`.

    Note:
        Indices are checked as they are for reading. One mask with one number evaluates nothing.
        Gradients flow to `value`, and to the elements that were not replaced.

    Example:
        >>> x = lucid.zeros(2, 3, dtype=lucid.int64)
        >>> x[0] = lucid.tensor([1, 2, 3])
        >>> x[:, -1] = 9
        >>> x.tolist()
        [[1, 2, 9], [0, 0, 9]]
        >>> x[x == 0] = -1
        >>> x[[0, 1], [1, 0]] = [20, 30]
        >>> x.tolist()
        [[1, 20, 9], [30, -1, 9]]
    """
    put(input, key, value, accumulate=False)


def put(input: Tensor, key: Any, value: Any, accumulate: bool) -> None:
    """Set `input[key]` to `value`, or add `value` to it, once for each time an index occurs."""
    selection, source = parse_key(input, key), _as_source(value, input)
    view = selection.view
    if not selection.indices:
        source = _without_leading_ones(source, view.shape)
        write(view, view + source if accumulate else source)
        return
    source = cast_and_move(source, input.dtype, input.device)
    (dim, (first, _)), *others = selection.indices.items()
    if first.dtype is dtypes.bool_ and not others and not accumulate and not source.shape:
        mask = reshape(
            move(first, view.device), first.shape + (1,) * (view.ndim - dim - first.ndim)
        )
        with lock:
            write(view, choose(mask, source, view))
        return
    picks, indices = _resolve(selection)
    source = _without_leading_ones(source, picks.shape)
    check_broadcast(source.shape, picks.shape)
    with lock:
        source = settled_source(view, source)
        kernel = partial(_scatter, picks, accumulate)
        if accumulate:
            write(view, apply(Op(GENERAL, kernel, linear=True), view, source, *indices))
        else:
            write(view, rearrange(kernel, view, source, by=indices))


def choose(mask: Tensor, chosen: Tensor, rest: Tensor) -> Tensor:
    """Do `where` for one dtype. MLX's own rule would leak a NaN into the unchosen gradient."""
    if mask.dtype is not dtypes.bool_:
        raise InvalidType(f"expected a bool mask, got {mask.dtype}; compare, or cast with .bool()")
    return apply(_INTEGER_CHOICE if chosen.dtype is dtypes.int64 else _CHOICE, chosen, rest, mask)


def mask_positions(mask: Tensor) -> list[Tensor]:
    """Evaluate a mask and return the positions of its true elements, one tensor per dimension."""
    found, start = [], 0
    for piece in pieces(mask):
        rows, *others = np.nonzero(host(piece))
        found.append((rows + start if start else rows, *others))
        start += piece.shape[0]
    by_dim = found[0] if len(found) == 1 else map(np.concatenate, zip(*found, strict=True))
    return [from_host(each, dtypes.int64, mask.device) for each in by_dim]


def _resolve(selection: Selection) -> tuple[_Picks, list[Tensor]]:
    view, by_dim = selection.view, {}
    for dim, (index, original) in selection.indices.items():
        expanded = mask_positions(index) if index.dtype is dtypes.bool_ else [index]
        by_dim.update({dim + k: (each, original + k) for k, each in enumerate(expanded)})
    try:
        index_shape = broadcast_shapes(*[index.shape for index, _ in by_dim.values()])
    except InvalidArgument as error:
        raise InvalidIndex(f"index {error.args[0]}") from None
    indices = [
        as_index(index, view.device)
        if 0 in index_shape
        else checked_index(index, view.shape[dim], original, view.device)
        for dim, (index, original) in by_dim.items()
    ]
    dims = list(by_dim)
    position = dims[0] if dims[-1] - dims[0] == len(dims) - 1 else 0
    rest = [size for dim, size in enumerate(view.shape) if dim not in by_dim]
    shape = (*rest[:position], *index_shape, *rest[position:])
    return _Picks(dims, index_shape, position, shape), indices


def _gather(picks: _Picks, array: mx.array, *indices: mx.array) -> mx.array:
    if 0 in picks.shape:
        return mx.zeros(picks.shape, array.dtype)
    with on_cpu() if len(indices) > _METAL_MAX_INDICES else nullcontext():
        return picks.leading(array)[indices].transpose(picks.result_order())


def _scatter(
    picks: _Picks, accumulate: bool, array: mx.array, update: mx.array, *indices: mx.array
) -> mx.array:
    if 0 in picks.shape:
        return array
    update = mx.broadcast_to(update, picks.shape).transpose(
        np.argsort(picks.result_order()).tolist()
    )
    target = strided.own_handle(picks.leading(array))
    with on_cpu() if len(indices) > _METAL_MAX_INDICES else scatter_stream(array.dtype):
        if accumulate:
            target = target.at[indices].add(update)
        else:
            target[indices] = update
    return picks.restored(target)


def _as_source(value: Any, input: Tensor) -> Tensor:
    if not isinstance(value, Tensor):
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, Number):
            return constant(value, input.dtype)
        return tensor(value, input.dtype, input.device)
    if value.device is not input.device and (value.shape or value.device is not CPU):
        raise mixed_devices_error(input.device, value.device)
    if value.dtype.is_complex and not input.dtype.is_complex:
        raise InvalidType(f"complex values do not fit {input.dtype}; take their real part first")
    return value


def _without_leading_ones(source: Tensor, shape: Shape) -> Tensor:
    extra = source.ndim - len(shape)
    if extra > 0 and all(size == 1 for size in source.shape[:extra]):
        return reshape(source, source.shape[extra:])
    return source
