"""Reading a view straight from its base, for an op that puts its result in memory of its own."""

from __future__ import annotations

from lucid._core.base.layout import Layout
from lucid._core.base.limits import Shape
from lucid._core.dispatch.calls import apply_recurring
from lucid._core.dispatch.drafts import every_call
from lucid._core.dispatch.ops import Op, selection
from lucid._core.dispatch.running import read
from lucid._core.kernels import strided
from lucid._core.lazy.values import DEFERRED
from lucid._core.tensor.base import Tensor, wrap
from lucid._core.tensor.history import needs_grad
from lucid._core.tensor.trace_hooks import local


def sources_of(tensor: Tensor) -> tuple[Layout, list[Tensor]] | None:
    """Return a view's layout, with its base and any pending offset, which have no history.

    Anything else gives None, as do a part of complex numbers, a view as another dtype and a view of
    a deferred tensor. This is for `every_call` code.
    """
    tensor = local(tensor)
    view = tensor._view
    if view is None or view.part or view.window.seen_as or tensor._storage.value.depth == DEFERRED:
        return None
    base = wrap(tensor._storage.value)
    return view.window.layout, [base] if view.shift is None else [base, view.shift]


@every_call
def borrowed(tensor: Tensor) -> Tensor:
    """Return a tensor's values for one op to read, without copying a small part of a large base.

    The result may keep all of the base alive, so nothing may keep the result.
    """
    if local(tensor)._storage.value.depth == DEFERRED and not needs_grad(tensor):
        return wrap(read(tensor))
    found = None if needs_grad(tensor) else sources_of(tensor)
    if found is None:
        return tensor
    layout, (base, *shift) = found
    return apply_recurring(_reading, (base.shape, layout, bool(shift)), base, *shift)[0]


def _reading(base_shape: Shape, layout: Layout, is_shifted: bool) -> Op:
    return selection(strided.readers(base_shape, 0, layout, is_shifted)[0])
