"""Views that lay out the storage of a tensor anew."""

from __future__ import annotations

from collections.abc import Sequence

from lucid._core.api.arguments import as_int, as_ints, as_shape, describe
from lucid._core.api.decorators import op
from lucid._core.autograd.aliasing import make_paired_view, make_storage_view, offset_of
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.layout import Layout
from lucid._core.base.limits import Shape
from lucid._core.dispatch.drafts import every_call
from lucid._core.tensor.base import Tensor

_paired = every_call(make_paired_view)


@op(planned=False)
def storage_offset(input: Tensor) -> int:
    """Return the position of this tensor's first element in the storage that it shares."""
    return offset_of(input)


@op
def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """Return a view of the storage behind `input`, with any size, strides and offset.

    Element `i` of the view is element `storage_offset + dot(i, stride)` of the storage. Every
    result that is not a view is stored in row-major order, where PyTorch may keep the order of an
    input. So compute `stride` from `input.stride()`, or call `contiguous()` first.

    Args:
        input: The tensor whose storage is shown.
        size: The shape of the view.
        stride: For each dimension, how many elements of the storage one step skips.
        storage_offset: The position of the first element. Defaults to that of `input`.

    Returns:
        A view. If it shows an element more than once, it can be read but not written.

    Raises:
        InvalidArgument: If a stride or the offset is negative, the view reaches past the end of
            the storage, or `input` is the real or imaginary part of a complex tensor.
        AutogradError: If `input` requires grad, and the view shows an element outside it.
        TraceError: Under `compile` or `vmap`, if `input` is an argument or a view of one.

    Example:
        >>> lucid.arange(5).as_strided((3, 3), (1, 1)).tolist()
        [[0, 1, 2], [1, 2, 3], [2, 3, 4]]
    """
    shape, strides = as_shape(size), as_ints(stride, "stride")
    offset = None if storage_offset is None else as_int(storage_offset, "storage_offset")
    if len(strides) != len(shape):
        raise InvalidArgument(f"expected a stride for each dimension of {shape}, got {strides}")
    if min((*strides, offset or 0)) < 0:
        raise InvalidArgument(
            f"strides and the offset cannot be negative, got {strides} and {offset}; use flip"
        )
    return _strided(input, shape, strides, offset)


@every_call
def _strided(input: Tensor, shape: Shape, strides: tuple[int, ...], offset: int | None) -> Tensor:
    start = offset_of(input) if offset is None else offset
    return make_storage_view(input, Layout(shape, strides, start))


@op
def view_as_real(input: Tensor) -> Tensor:
    """Return a view of complex numbers as pairs of floats, in a new last dimension.

    Args:
        input: A complex tensor.

    Returns:
        A float32 view with the real part at position 0 and the imaginary part at 1. Gradients pass
        through it, and so do writes, but a write that autograd would have to record raises.

    Example:
        >>> lucid.view_as_real(lucid.tensor([1 + 2j, 3j])).tolist()
        [[1.0, 2.0], [0.0, 3.0]]
    """
    if not input.dtype.is_complex:
        raise InvalidType(f"expected a complex tensor, got {input.dtype}")
    return _paired(input)


@op
def view_as_complex(input: Tensor) -> Tensor:
    """Return a view of pairs of floats as complex numbers, which undoes `view_as_real`.

    Args:
        input: A float32 tensor whose last dimension has size 2 and stride 1.

    Returns:
        A complex64 view without the last dimension.

    Raises:
        InvalidType: If `input` is not float32.
        InvalidArgument: If the pairs do not lie side by side at even positions of the storage.

    Example:
        >>> lucid.view_as_complex(lucid.tensor([[1.0, 2.0]])).tolist()
        [(1+2j)]
    """
    if input.dtype is not dtypes.float32:
        raise InvalidType(
            f"the only complex dtype is complex64, made of float32, got {input.dtype}; "
            "cast first with .float()"
        )
    if input.shape[-1:] != (2,):
        raise InvalidArgument(f"expected a last dimension of size 2, got {describe(input)}")
    return _paired(input)
