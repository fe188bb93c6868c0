"""Making views and aliases, and giving a tensor another's identity."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence

import mlx.core as mx

from lucid._core.base import dtypes
from lucid._core.base.context import context, forgo_plan
from lucid._core.base.layout import Layout, contiguous
from lucid._core.base.specs import spec_for
from lucid._core.dispatch.calls import apply
from lucid._core.dispatch.constants import constant
from lucid._core.dispatch.drafts import as_action, every_call
from lucid._core.dispatch.ops import POINTWISE, Op
from lucid._core.dispatch.running import KEPT_RESULTS, SMALL_BYTES
from lucid._core.tensor import base as tensor_base
from lucid._core.tensor.base import Part, Tensor, View, Window, new_tensor, whole
from lucid._core.tensor.history import catch_up, edge_of, part_edge
from lucid._core.tensor.tape import Leaf, ViewNode
from lucid._core.tensor.trace_hooks import local

Transform = Callable[[Layout], Sequence[Layout]]

_blank, _new_tuple = object.__new__, tuple.__new__


def layout_of(tensor: Tensor) -> Layout:
    """Return where a tensor's elements lie in its base. The offset is no part of a signature."""
    view = tensor._view
    return contiguous(tensor._spec.shape) if view is None else view.window.layout


def is_view(tensor: Tensor) -> bool:
    """Tell whether a tensor shows a part of another's storage."""
    return tensor._view is not None


def shares_with_traced_input(tensor: Tensor) -> bool:
    """Tell whether a tensor shows a stand-in, whose storage may be unlike that of the real one."""
    inputs = getattr(context.trace, "inputs", ())
    return any(each.storage is local(tensor)._storage for each in inputs)


def make_view(input: Tensor, transform: Callable[[Layout], Layout]) -> Tensor:
    """Return the view of `input` whose layout is `transform(layout_of(input))`."""
    input = local(input)
    return as_action(_views, _Geometry(input, lambda layout: (transform(layout),)), (input,))[0]


def make_views(input: Tensor, transform: Transform) -> list[Tensor]:
    """Like `make_view`, for several views at once."""
    input = local(input)
    return list(as_action(_views, _Geometry(input, transform), (input,)))


class _Geometry:
    """The views that a transform makes of any tensor with one spec and one set of strides."""

    __slots__ = ("_within_input", "offset", "transform", "windows")

    def __init__(self, input: Tensor, transform: Transform) -> None:
        outer, spec = layout_of(input), input._spec
        self.transform, self.offset = transform, outer.offset
        layouts = transform(outer)
        self._within_input = layouts if input._view is None else None
        self.windows = []
        for layout in layouts:
            if layout.shape != spec.shape:
                spec = spec_for(layout.shape, spec.dtype, spec.device)
            self.windows.append(Window(layout, spec))
        parent = input._view
        if (
            parent is not None
            and input._spec.nbytes <= SMALL_BYTES
            and len(layouts) <= KEPT_RESULTS
        ):
            for window, layout in zip(self.windows, self.within_input(input), strict=True):
                # A transpose would then reach BLAS in another order, and round differently.
                if list(layout.strides) == sorted(layout.strides, reverse=True):
                    window.within = parent.window, Window(layout, window.spec)

    def within_input(self, input: Tensor) -> Sequence[Layout]:
        """Return the layouts as they would be if the input were no view."""
        if self._within_input is None:
            self._within_input = self.transform(contiguous(input._spec.shape))
        return self._within_input


def _views(geometry: _Geometry, tensors: Sequence[Tensor]) -> list[Tensor]:
    (input,) = tensors
    parent, windows, tracked = input._view, geometry.windows, context.grad_enabled
    base, shift, part, recording = input, None, None, tracked
    if parent is not None:
        if parent.tracked:
            catch_up(input, parent)
        base, shift, part = parent.base, parent.shift, parent.part
        tracked = tracked and parent.tracked
        outer = parent.window
        moved = outer.layout[2] - geometry.offset
        if moved or shift is not None or part or outer.seen_as:  # a window serves one kind of view
            windows = _moved(windows, moved, outer.seen_as)
    views = []
    for window in windows:  # the constructors are written out, since calls would double the cost
        view = _blank(View)
        view.base = base
        view.base_edge = base._edge
        view.window = window
        view.shift = shift
        view.part = part
        view.tracked = tracked
        tensor = _blank(tensor_base.result_type)
        tensor._spec = window.spec
        tensor._storage = input._storage
        tensor._view = view
        tensor._edge = tensor._grad = None
        views.append(tensor)
    edge = input._edge
    if edge is not None and recording and input._spec.dtype._differentiable:
        # The gradient goes to `input` itself, which may have hooks, and not straight to the base.
        for each, layout in zip(views, geometry.within_input(input), strict=True):
            each._edge = (ViewNode(edge, each._spec, layout, None), 0)
    return views


def _moved(windows: list[Window], distance: int, seen_as: dtypes.dtype | None) -> list[Window]:
    moved = []
    for window in windows:
        shape, strides, offset = window.layout
        layout = _new_tuple(Layout, (shape, strides, offset + distance))
        moved.append(Window(layout, window.spec, seen_as))
    return moved


def make_view_at(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Return the view of one position along `dim`, without evaluating that checked 0-d index."""
    forgo_plan()
    input = local(input)
    result = make_view(input, lambda layout: layout.select(dim, 0))
    assert result._view is not None
    result._view.shift = _shift(layout_of(input), dim, index, result._view.shift)
    if result._edge is not None and isinstance(node := result._edge[0], ViewNode):
        node.shift = _shift(contiguous(input.shape), dim, index, None)
    return result


def _shift(layout: Layout, dim: int, index: Tensor, earlier: Tensor | None) -> Tensor:
    size, stride = layout.shape[dim], layout.strides[dim]
    return apply(
        Op(POINTWISE, lambda position, start: start + position.astype(mx.int64) % size * stride),
        index,
        constant(0, dtypes.int64) if earlier is None else earlier,
    )


@every_call
def make_part_view(input: Tensor, part: Part) -> Tensor:
    """Return the real or imaginary part of a complex tensor, as a view."""
    result = make_view(input, lambda layout: layout)
    assert result._view is not None
    result._view.part = part
    result._spec = spec_for(input.shape, dtypes.float32, input.device)
    result._view.window = Window(result._view.layout, result._spec, result._view.window.seen_as)
    result._edge = result._edge and part_edge(result._edge, part)
    return result


@every_call
def make_alias(input: Tensor) -> Tensor:
    """Return a tensor that shares the values of `input` and nothing of its history."""
    input = local(input)
    base, view = whole(input._storage), input._view
    if view is None:
        return base
    own = View(base, view.window, view.shift, view.part, True)
    return new_tensor(input._spec, input._storage, own, None)


def retire(tensor: Tensor) -> Tensor:
    """Return a successor with the same values, history and views, before `rebind` of `tensor`."""
    tensor = local(tensor)
    heir = new_tensor(tensor._spec, tensor._storage, tensor._view, edge_of(tensor))
    if tensor._view is None:
        tensor._heir = heir
    return heir


def rebind(target: Tensor, source: Tensor) -> None:
    """Make `target` another name for `source`. Earlier views keep the old storage."""
    forgo_plan()
    target, source = local(target), local(source)
    target._spec, target._storage, target._view = source._spec, source._storage, source._view
    target._edge = edge_of(source)


def make_leaf(tensor: Tensor, requires_grad: bool) -> None:
    """Cut a tensor loose from its history, and let it collect a gradient or not."""
    forgo_plan()
    tensor = local(tensor)
    if tensor._view is not None:
        rebind(tensor, make_alias(tensor))
    tensor._edge = None
    if requires_grad:
        leaf = Leaf((), (tensor._spec,))
        leaf.keepers = {0: weakref.ref(tensor)}
        leaf.hooks = tensor._leaf.hooks if hasattr(tensor, "_leaf") else None
        tensor._leaf, tensor._edge = leaf, (leaf, 0)
    if tensor._view is not None:  # the new, hidden base tells later writes that this is a leaf
        tensor._view.base._edge = tensor._view.base_edge = tensor._edge


def replace_data(tensor: Tensor, data: Tensor) -> None:
    """Make a tensor share the values of `data`. With the same spec, its history stays."""
    tensor = local(tensor)
    edge, unchanged = edge_of(tensor), data._spec is tensor._spec
    rebind(tensor, make_alias(data))
    make_leaf(tensor, edge is not None)
    if edge is not None and unchanged:  # graphs that were recorded earlier still lead here
        tensor._edge = edge
        if isinstance(edge[0], Leaf):
            tensor._leaf = edge[0]
