"""Views that regroup the storage of a tensor, and so need more history than a layout of it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lucid._core.autograd.derivatives import Patch, accumulate, zeros
from lucid._core.base import dtypes
from lucid._core.base.context import context
from lucid._core.base.errors import AutogradError, InvalidArgument
from lucid._core.base.layout import Layout, contiguous
from lucid._core.base.specs import spec_for
from lucid._core.dispatch.dtype_views import make_dtype_view
from lucid._core.dispatch.views import layout_of, make_view, shares_with_traced_input
from lucid._core.tensor.base import Tensor, View, Window, base_of, new_tensor
from lucid._core.tensor.history import edge_of
from lucid._core.tensor.tape import CustomNode, Edge, ViewNode
from lucid._core.tensor.trace_hooks import local, refuse_under_trace


def offset_of(input: Tensor) -> int:
    """Return where a tensor starts in its storage, and evaluate any index that this depends on."""
    if shares_with_traced_input(input):
        refuse_under_trace(
            "{} does not know how a tensor from outside the function lies in its storage; "
            "use a clone() of it"
        )
    view = input._view
    if view is None:
        return 0
    if view.part is not None:
        raise InvalidArgument(
            "the real or imaginary part of a complex tensor has no positions of its own in "
            "storage; use a clone(), or view_as_real of the whole"
        )
    return view.layout.offset + (0 if view.shift is None else int(view.shift))


def make_storage_view(input: Tensor, layout: Layout) -> Tensor:
    """Return the view of a layout of the storage behind `input`, whose gradient goes there."""
    input = local(input)
    own = layout_of(input)._replace(offset=offset_of(input))
    capacity = input._storage.value.spec.nbytes // input.dtype.itemsize
    if _end(layout) > capacity:
        raise InvalidArgument(
            f"size {layout.shape}, stride {layout.strides} and offset {layout.offset} need a "
            f"storage of {_end(layout)} elements, but this tensor's has {capacity}"
        )
    parent = input._view
    if parent is None:
        return make_view(input, lambda _: layout)
    spec = spec_for(layout.shape, input.dtype, input.device)
    view = View(input, Window(layout, spec, parent.window.seen_as), None, None, True)
    result = new_tensor(spec, input._storage, view, None)
    if edge := _follow(view, input):
        if not _is_within(layout, own):
            raise AutogradError(
                "the view would show elements that are not in this tensor, and their gradient "
                "would be lost; call it on the base, or on a detach()"
            )
        span = spec_for((max(_end(layout), _end(own)),), input.dtype, input.device)
        stored = CustomNode([edge], [span], partial(_share_of, own), ())
        result._edge = ViewNode((stored, 0), spec, layout, None), 0
    return result


def make_paired_view(input: Tensor) -> Tensor:
    """Return complex numbers as a last dimension of two floats, or the reverse."""
    input = local(input)
    if input.dtype.is_complex:
        column = make_view(input, lambda layout: layout.unsqueeze(input.ndim))
        result = make_dtype_view(column, dtypes.float32)
    else:
        column = make_dtype_view(input, dtypes.complex64)
        result = make_view(column, lambda layout: layout.select(input.ndim - 1, 0))
    assert result._view is not None
    if edge := _follow(result._view, input):
        result._edge = ViewNode(edge, result._spec, contiguous(result.shape), None), 0
    return result


def _follow(view: View, input: Tensor) -> Edge | None:
    """Give a view the base of `input`, and return the edge that its history is to start from."""
    edge, parent = edge_of(input), input._view
    view.base = input if parent is None else base_of(input, parent)
    view.base_edge = view.base._edge
    view.tracked = context.grad_enabled and (parent is None or parent.tracked)
    return edge if context.grad_enabled and input.dtype._differentiable else None


def _end(layout: Layout) -> int:
    """Return the position after the last one that a layout shows."""
    steps = zip(layout.shape, layout.strides, strict=True)
    reach = sum([(size - 1) * stride for size, stride in steps if stride > 0])
    return 0 if 0 in layout.shape else layout.offset + reach + 1


def _is_within(inner: Layout, outer: Layout) -> bool:
    if 0 in inner.shape:
        return True
    by_stride = sorted(range(len(outer.shape)), key=lambda dim: -outer.strides[dim])
    if outer.permute(by_stride).is_contiguous():
        return outer.offset <= inner.offset and _end(inner) <= _end(outer)
    is_shown = np.zeros(max(_end(inner), _end(outer)), np.bool_)
    as_strided(is_shown[outer.offset :], outer.shape, outer.strides)[...] = True
    return bool(as_strided(is_shown[inner.offset :], inner.shape, inner.strides).all())


def _share_of(layout: Layout, grads: Sequence[Tensor]) -> list[Tensor]:
    """Return the gradient of a view from that of its storage. Repeated elements share theirs."""
    (stored,) = grads
    grad = make_view(stored, lambda _: layout)
    if not layout.overlaps():
        return [grad]
    uses = accumulate(None, Patch(stored._spec, layout, None, zeros(grad._spec) + 1))
    return [grad / make_view(uses, lambda _: layout)]
