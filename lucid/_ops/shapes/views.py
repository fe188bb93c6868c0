"""Ops that show the same elements in another shape or order. Nearly all return views."""

from __future__ import annotations

import math
from typing import Any, overload

from lucid._core import (
    Relay,
    Tensor,
    check_broadcast,
    check_result,
    layout_of,
    make_dtype_view,
    make_part_view,
    make_view,
    rearrange,
)
from lucid._core.api.arguments import (
    Dims,
    Size,
    as_int,
    as_ints,
    broadcast_shapes,
    existing_dim,
    resolve_dim,
    resolve_dims,
)
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.dtypes import DTypeLike, as_dtype
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.layout import Layout, contiguous as plain_layout
from lucid._core.base.limits import Shape
from lucid._ops.basics.conversion import clone


@overload
def size(input: Tensor, dim: None = None) -> Shape: ...
@overload
def size(input: Tensor, dim: int) -> int: ...
@op(planned=False)
def size(input: Tensor, dim: int | None = None) -> Shape | int:
    """Return the shape, or the size of one dimension.

    Args:
        input: Any tensor. It is not evaluated.
        dim: The dimension to measure. If None, all of them.

    Example:
        >>> lucid.zeros(2, 3).size(), lucid.zeros(2, 3).size(-1)
        ((2, 3), 3)
    """
    return input.shape if dim is None else input.shape[existing_dim(input, dim)]


@op(planned=False)
def dim(input: Tensor) -> int:
    """Return the number of dimensions."""
    return input.ndim


ndimension = dim


@op(planned=False)
def stride(input: Tensor, dim: int | None = None) -> Any:
    """Return how many elements of the base one step along each dimension, or along one, skips.

    Args:
        input: Any tensor. Its base counts as laid out in row-major order.
        dim: The dimension to ask about. If None, all of them.

    Example:
        >>> lucid.zeros(2, 3).stride(), lucid.zeros(2, 3).T.stride()
        ((3, 1), (1, 3))
    """
    strides = layout_of(input).strides
    return strides if dim is None else strides[existing_dim(input, dim)]


@op(planned=False)
def numel(input: Tensor) -> int:
    """Return the number of elements."""
    return math.prod(input.shape)


nelement = numel


@op(planned=False)
def element_size(input: Tensor) -> int:
    """Return the bytes that one element occupies."""
    return input.dtype.itemsize


@op(planned=False)
def is_contiguous(input: Tensor) -> bool:
    """Tell whether the elements are consecutive in their base, in row-major order."""
    return layout_of(input).is_contiguous()


@op
def contiguous(input: Tensor) -> Tensor:
    """Return the tensor itself if it is contiguous, else a copy that is.

    Example:
        >>> x = lucid.zeros(2, 3)
        >>> x.contiguous() is x, x.T.contiguous().stride()
        (True, (2, 1))
    """
    return input if is_contiguous(input) else clone(input)


@op
def reshape(input: Tensor, *sizes: Size, shape: Size | None = None) -> Tensor:
    """Return the elements in a new shape, in which one size may be -1.

    The result is a view where the strides allow it, and otherwise a copy.

    Args:
        input: The tensor to reshape. Its elements keep their row-major order.
        *sizes: The new shape, as in `(2, 3)` or `2, 3`. A -1 stands for whatever size is left.
        shape: The new shape, given by keyword.

    Raises:
        InvalidArgument: If the shape holds another number of elements.

    Example:
        >>> lucid.arange(6).reshape(2, -1).tolist()
        [[0, 1, 2], [3, 4, 5]]
    """
    new_shape = _infer_shape(as_ints(sizes if shape is None else shape, "shape"), input)
    if layout_of(input).reshape(new_shape) is None:
        old_shape = input.shape
        return rearrange(
            lambda array: array.reshape(new_shape),
            input,
            vjp=lambda grad: grad.reshape(old_shape),
            across=Relay(lambda: [plain_layout(new_shape)]),
        )
    return make_view(input, lambda layout: layout.reshape(new_shape) or layout)


@op
def view(
    input: Tensor,
    *sizes: Size | dtypes.dtype,
    size: Size | None = None,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Like `reshape`, but raise where the result could not be a view.

    Given a dtype in place of a shape, return a view of the same bytes as that dtype, which takes no
    part in gradients. If its elements have another size, the last dimension grows or shrinks, and
    must have stride 1.

    Args:
        input: The tensor to view.
        *sizes: The new shape, as in `(2, 3)` or `2, 3`, or a dtype.
        size: The new shape, given by keyword.
        dtype: The dtype, given by keyword.

    Example:
        >>> import lucid
        >>> x = lucid.tensor([1.0])
        >>> x.view(lucid.uint8).tolist()
        [0, 0, 128, 63]
        >>> x.view(lucid.int32).add_(2**23).view(lucid.float32), x
        (tensor([2.]), tensor([2.]))
    """
    if dtype is None and len(sizes) == 1 and isinstance(sizes[0], dtypes.dtype):
        dtype, sizes = sizes[0], ()
    if dtype is not None:
        if sizes or size is not None:
            raise InvalidType("expected a shape or a dtype, not both; call view once for each")
        result = make_dtype_view(input, as_dtype(dtype))
        check_result(result.shape, 0, input)
        return result
    shape = _infer_shape(as_ints(sizes if size is None else size, "shape"), input)
    if layout_of(input).reshape(shape) is None:
        raise InvalidArgument(
            f"the strides of this tensor of shape {input.shape} cannot show it as {shape}; "
            "use reshape, which copies when it must"
        )
    return reshape(input, shape)


@op
def view_as(input: Tensor, other: Tensor) -> Tensor:
    """Return `view` in the shape of `other`."""
    return view(input, other.shape)


@op
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """Return `reshape` in the shape of `other`."""
    return reshape(input, other.shape)


@op
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim` into one.

    Args:
        input: The tensor to reshape. The result is a view where the strides allow it.
        start_dim: The first dimension to merge.
        end_dim: The last one, which is included.

    Example:
        >>> x = lucid.zeros(2, 3, 4)
        >>> x.flatten().shape, x.flatten(1).shape
        ((24,), (2, 12))
    """
    shape = input.shape
    first, last = resolve_dim(start_dim, len(shape)), resolve_dim(end_dim, len(shape))
    if first > last:
        raise InvalidArgument(f"start_dim {start_dim} comes after end_dim {end_dim}")
    if first == last and shape:
        return input
    return reshape(input, (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))


@op
def unflatten(input: Tensor, dim: int, sizes: Size) -> Tensor:
    """Split one dimension into several, of which one size may be -1.

    Args:
        input: The tensor to view.
        dim: The dimension to split.
        sizes: The sizes that take its place. Their product is its size.

    Example:
        >>> lucid.zeros(2, 12).unflatten(1, (3, -1)).shape
        (2, 3, 4)
    """
    shape, dim, given = input.shape, existing_dim(input, dim), as_ints(sizes, "sizes")
    if not given:
        raise InvalidArgument("sizes must not be empty")
    return reshape(input, (*shape[:dim], *_infer_shape(given, input, dim), *shape[dim + 1 :]))


@op
def ravel(input: Tensor) -> Tensor:
    """Return the elements as one contiguous dimension."""
    return reshape(contiguous(input), -1)


@op
def squeeze(input: Tensor, dim: Dims | None = None, *more_dims: int) -> Tensor:
    """Drop the dimensions of size 1: all of them, or those among `dim`.

    Args:
        input: The tensor to view.
        dim: One dimension or several. Any of them that has another size stays.
        *more_dims: Further dimensions, as in `squeeze(0, 2)`.

    Example:
        >>> x = lucid.zeros(1, 3, 1)
        >>> x.squeeze().shape, x.squeeze(0).shape
        ((3,), (3, 1))
    """
    chosen = tuple(range(input.ndim))
    if dim is not None:
        chosen = resolve_dims((*as_ints(dim, "dim"), *more_dims), input.ndim)
    kept = [each for each, size in enumerate(input.shape) if size != 1 or each not in chosen]
    return make_view(input, lambda layout: layout.permute(kept))


@op
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Return a view with a new dimension of size 1, which is dimension `dim` of the result.

    Example:
        >>> x = lucid.zeros(3)
        >>> x.unsqueeze(0).shape, x.unsqueeze(-1).shape
        ((1, 3), (3, 1))
    """
    position = resolve_dim(dim, input.ndim + 1)
    return make_view(input, lambda layout: layout.unsqueeze(position))


@op
def permute(input: Tensor, *order: Dims, dims: Dims | None = None) -> Tensor:
    """Put the dimensions in the given order.

    Args:
        input: The tensor to view.
        *order: For each dimension of the result, the dimension of `input` that it is.
        dims: The order, given by keyword.

    Example:
        >>> lucid.zeros(2, 3, 4).permute(2, 0, 1).shape
        (4, 2, 3)
    """
    given = as_ints(order if dims is None else dims, "dims")
    if len(given) != input.ndim:
        raise InvalidArgument(f"expected an order of {input.ndim} dimensions, got {given}")
    resolved = resolve_dims(given, input.ndim)
    return make_view(input, lambda layout: layout.permute(resolved))


@op
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dimensions.

    Args:
        input: The tensor to view.
        dim0: One dimension.
        dim1: The dimension that it changes places with.

    Example:
        >>> lucid.zeros(2, 3, 4).transpose(0, -1).shape
        (4, 3, 2)
    """
    first, second = resolve_dim(dim0, input.ndim), resolve_dim(dim1, input.ndim)
    swapped = {first: second, second: first}
    order = [swapped.get(each, each) for each in range(input.ndim)]
    return make_view(input, lambda layout: layout.permute(order))


swapdims = transpose


@op
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """Swap two dimensions: `transpose` under NumPy's name.

    Args:
        input: The tensor to view.
        axis0: One dimension.
        axis1: The dimension that it changes places with.

    Example:
        >>> lucid.zeros(2, 3, 4).swapaxes(0, -1).shape
        (4, 3, 2)
    """
    return transpose(input, axis0, axis1)


@op
def t(input: Tensor) -> Tensor:
    """Transpose a matrix. A vector or a 0-d tensor stays as it is."""
    if input.ndim > 2:
        raise InvalidArgument(f"expected at most 2 dimensions, got {input.ndim}; use transpose")
    return transpose(input, 0, -1)


@op
def movedim(input: Tensor, source: Dims, destination: Dims) -> Tensor:
    """Move dimensions to new positions. The others keep their order.

    Args:
        input: The tensor to view.
        source: One dimension or several.
        destination: Where each of them is in the result.

    Example:
        >>> lucid.zeros(2, 3, 4).movedim(0, -1).shape
        (3, 4, 2)
    """
    sources, targets = resolve_dims(source, input.ndim), resolve_dims(destination, input.ndim)
    if len(sources) != len(targets):
        raise InvalidArgument(f"source {source} and destination {destination} differ in length")
    placed = dict(zip(targets, sources, strict=True))
    others = (each for each in range(input.ndim) if each not in sources)
    return permute(input, [placed[i] if i in placed else next(others) for i in range(input.ndim)])


moveaxis = movedim


@op
def expand(input: Tensor, *sizes: Size, size: Size | None = None) -> Tensor:
    """Broadcast to a larger shape without copying. A size of -1 keeps that dimension.

    The result is a view in which elements repeat, so a write to all of it raises.

    Args:
        input: The tensor to view. Only its dimensions of size 1 can grow.
        *sizes: The new shape, as in `(2, 3)` or `2, 3`. Extra sizes at the front add dimensions.
        size: The new shape, given by keyword.

    Example:
        >>> lucid.tensor([[1], [2]]).expand(-1, 3).tolist()
        [[1, 1, 1], [2, 2, 2]]
    """
    given = as_ints(sizes if size is None else size, "size")
    current = (-1,) * (len(given) - input.ndim) + input.shape
    shape = tuple([old if new == -1 else new for old, new in zip(current, given, strict=False)])
    check_result(shape, 0, input)
    check_broadcast(input.shape, shape)
    return make_view(input, lambda layout: layout.expand(shape))


@op
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """Return `expand` to the shape of `other`."""
    return expand(input, other.shape)


@op
def broadcast_to(input: Tensor, size: Size) -> Tensor:
    """Broadcast to a larger shape without copying.

    The result is a view, as from `expand`. `size` is the new shape, in which -1 keeps a dimension.

    Example:
        >>> lucid.tensor([1, 2]).broadcast_to((2, 2)).tolist()
        [[1, 2], [1, 2]]
    """
    return expand(input, size)


@op
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Expand every tensor to the shape that they all broadcast to.

    Args:
        *tensors: The tensors to view.

    Example:
        >>> [x.shape for x in lucid.broadcast_tensors(lucid.zeros(2, 1), lucid.zeros(3))]
        [(2, 3), (2, 3)]
    """
    shape = broadcast_shapes(*[each.shape for each in tensors])
    return tuple([expand(each, shape) for each in tensors])


@op
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """Return a view of a diagonal of two dimensions, as the last dimension.

    Args:
        input: A tensor with at least two dimensions.
        offset: Which diagonal: 0 is the main one, and a positive one is above it.
        dim1: The dimension of the rows.
        dim2: The dimension of the columns.

    Example:
        >>> x = lucid.arange(9).reshape(3, 3)
        >>> x.diagonal(), x.diagonal(1)
        (tensor([0, 4, 8]), tensor([1, 5]))
    """
    rows, columns = resolve_dims((dim1, dim2), input.ndim)
    top, left = max(-as_int(offset, "offset"), 0), max(as_int(offset, "offset"), 0)
    length = max(min(input.shape[rows] - top, input.shape[columns] - left), 0)
    others = [each for each in range(input.ndim) if each not in (rows, columns)]

    def transform(layout: Layout) -> Layout:
        shape, strides, start = layout.permute(others)
        down, right = layout.strides[rows], layout.strides[columns]
        return Layout((*shape, length), (*strides, down + right), start + top * down + left * right)

    return make_view(input, transform)


@op
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Return a view of the windows of `size` that start every `step`, as a new last dimension.

    Args:
        input: The tensor to view. Nothing is copied, however much the windows overlap.
        dimension: The dimension to slide along. In the result it counts the windows.
        size: The length of a window. Elements after the last whole one are left out.
        step: The distance from the start of one window to the next.

    Example:
        >>> lucid.arange(6).unfold(0, 3, 2).tolist()
        [[0, 1, 2], [2, 3, 4]]
    """
    axis = resolve_dim(dimension, input.ndim)
    width, hop, length = as_int(size, "size"), as_int(step, "step"), (input.shape or (1,))[axis]
    if not 0 <= width <= length or hop <= 0:
        raise InvalidArgument(
            f"expected a size from 0 to {length} and a positive step, got {width} and {hop}"
        )

    def transform(layout: Layout) -> Layout:
        if not layout.shape:
            return Layout((width,), (1,), layout.offset)
        shape, strides, start = layout.narrow(axis, 0, (length - width) // hop + 1, hop)
        return Layout((*shape, width), (*strides, layout.strides[axis]), start)

    return make_view(input, transform)


@op
def real(input: Tensor) -> Tensor:
    """Return a view of the real part. A real tensor is returned as it is."""
    return make_part_view(input, "real") if input.dtype.is_complex else input


@op
def imag(input: Tensor) -> Tensor:
    """Return a view of the imaginary part of a complex tensor."""
    if not input.dtype.is_complex:
        raise InvalidType(f"expected a complex tensor, got {input.dtype}")
    return make_part_view(input, "imag")


def _infer_shape(sizes: tuple[int, ...], input: Tensor, dim: int | None = None) -> Shape:
    """Return the shape for all the elements of a tensor, or for one of its dimensions."""
    shape, count = sizes, math.prod(input.shape) if dim is None else input.shape[dim]
    if sizes.count(-1) == 1 and (known := -math.prod(sizes)) > 0 and count % known == 0:
        shape = tuple([count // known if size == -1 else size for size in sizes])
    if min(shape, default=0) < 0 or math.prod(shape) != count:
        raise InvalidArgument(f"shape {sizes} does not determine a shape for {count} elements")
    check_result(shape, 0, input)
    return shape
