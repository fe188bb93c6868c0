"""Views that show the bytes of their base as another dtype.

The layout of such a view counts elements of its own dtype. If those are no smaller than the base's,
it is a layout of the base too, and only the elements that it shows are converted. Otherwise it is a
layout of the base's elements split into pieces.
"""

from __future__ import annotations

import mlx.core as mx

from lucid._core.base import dtypes
from lucid._core.base.layout import Layout
from lucid._core.dispatch.ops import POINTWISE, REDUCTION, Op
from lucid._core.kernels.batches import Batchwise
from lucid._core.kernels.reinterpretation import join_elements, reinterpreted, split_elements


def carrier(dtype: dtypes.dtype) -> dtypes.dtype:
    """Return the dtype, or for bool one that holds any byte."""
    return dtypes.uint8 if dtype is dtypes.bool_ else dtype


def in_pieces(layout: Layout, count: int) -> Layout:
    """Return a layout for elements that are `count` times smaller, with a dimension for those."""
    shape, strides, offset = layout
    if count == 1:
        return layout
    return Layout((*shape, count), (*[stride * count for stride in strides], 1), offset * count)


def reinterpreting(old: dtypes.dtype, new: dtypes.dtype, ndim: int) -> Op:
    """Return the op that changes dtype. Smaller elements have a last dimension more."""
    if new.itemsize > old.itemsize:
        return Op(REDUCTION, Batchwise(join_elements, new._mlx), axes=(ndim - 1,))
    kernel = split_elements if new.itemsize < old.itemsize else reinterpreted
    return Op(POINTWISE, Batchwise(kernel, new._mlx))


def rescaling(factor: int, offset: int = 0, divisor: int = 1) -> Op:
    """Return the op that counts a pending offset in other elements."""
    return Op(POINTWISE, lambda shift: (shift * factor + mx.array(offset, mx.int64)) // divisor)


def taking_part(part: str) -> Op:
    """Return the op that gives the real or the imaginary part."""
    return Op(POINTWISE, lambda array: getattr(array, part))
