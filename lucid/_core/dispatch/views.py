"""Making views, and writing into tensors so that every alias sees it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import partial

import mlx.core as mx

from lucid._core.base import dtypes
from lucid._core.base.context import context
from lucid._core.base.errors import AutogradError, InvalidArgument
from lucid._core.base.layout import Layout, contiguous
from lucid._core.base.limits import Shape
from lucid._core.base.streams import lock
from lucid._core.dispatch.calls import apply, read, rearrange
from lucid._core.dispatch.casting import cast_and_move, constant, make_complex
from lucid._core.kernels import strided
from lucid._core.lazy.evaluation import evaluate, ledger
from lucid._core.tensor.base import Part, Tensor, View, base_of, new_tensor
from lucid._core.tensor.history import edge_of, hand_over_grad, part_edge
from lucid._core.tensor.tape import Leaf, ViewNode, spec_of
from lucid._core.tensor.trace_hooks import local

# A base this large that has been written in parts this often is being filled by a loop.
LOOP_BASE_BYTES = 2**16
LOOP_WRITES = 8


def layout_of(tensor: Tensor) -> Layout:
    """Return where a tensor's elements lie in its base."""
    view = tensor._view
    return contiguous(tensor._storage.value.shape) if view is None else view.layout


def make_view(
    input: Tensor, transform: Callable[[Layout], Layout], at: tuple[int, Tensor] | None = None
) -> Tensor:
    """Return the view of `input` whose layout is `transform(layout_of(input))`.

    `at` is a dimension of `input` and a checked 0-d index: the view is moved that many steps
    along that dimension, without the index being evaluated.
    """
    return make_views(input, lambda layout: (transform(layout),), at)[0]


def make_views(
    input: Tensor,
    transform: Callable[[Layout], Sequence[Layout]],
    at: tuple[int, Tensor] | None = None,
) -> list[Tensor]:
    """Like `make_view`, for several views at once."""
    input = local(input)
    parent, outer, storage = input._view, layout_of(input), input._storage
    layouts, recording = transform(outer), context.grad_enabled
    base, shift, part, tracked = input, None, None, recording
    if parent is not None:
        base, shift, part = parent.base, parent.shift, parent.part
        tracked = recording and parent.tracked
    if at:
        shift = _shift(outer, *at, shift)
    views = [new_tensor(storage, View(base, each, shift, part, tracked), None) for each in layouts]
    if recording and (edge := edge_of(input)) and input.dtype._differentiable:
        # The gradient goes to `input` itself, which may have hooks, and not straight to the base.
        own, dtype, device = contiguous(outer.shape), input.dtype, input.device
        own_shift = at and _shift(own, *at, None)
        for view, layout in zip(views, layouts if parent is None else transform(own), strict=True):
            view._edge = (ViewNode(edge, (layout.shape, dtype, device), layout, own_shift), 0)
    return views


def _shift(layout: Layout, dim: int, index: Tensor, earlier: Tensor | None) -> Tensor:
    size, stride = layout.shape[dim], layout.strides[dim]
    return apply(
        lambda position, start: start + position.astype(mx.int64) % size * stride,
        index,
        constant(0, dtypes.int64) if earlier is None else earlier,
    )


def make_part_view(input: Tensor, part: Part) -> Tensor:
    """Return the real or imaginary part of a complex tensor, as a view."""
    result = make_view(input, lambda layout: layout)
    assert result._view is not None
    result._view.part = part
    result._edge = result._edge and part_edge(result._edge, part)
    return result


def make_alias(input: Tensor) -> Tensor:
    """Return a tensor that shares the values of `input` and nothing of its history."""
    input = local(input)
    base, view = new_tensor(input._storage, None, None), input._view
    if view is None:
        return base
    return new_tensor(input._storage, View(base, view.layout, view.shift, view.part, True), None)


def retire(tensor: Tensor) -> Tensor:
    """Return a successor with the same values, history and views, before `rebind` of `tensor`."""
    tensor = local(tensor)
    heir = new_tensor(tensor._storage, tensor._view, edge_of(tensor))
    if tensor._view is None:
        tensor._heir = heir
    return heir


def rebind(target: Tensor, source: Tensor) -> None:
    """Make `target` another name for `source`. Earlier views keep the old storage."""
    target, source = local(target), local(source)
    target._storage, target._view = source._storage, source._view
    target._edge = edge_of(source)


def make_leaf(tensor: Tensor, requires_grad: bool) -> None:
    """Cut a tensor loose from its history, and let it collect a gradient or not."""
    tensor = local(tensor)
    if tensor._view is not None:
        rebind(tensor, make_alias(tensor))
    tensor._edge = None
    if requires_grad:
        leaf = Leaf((), (spec_of(tensor),))
        leaf.keepers = {0: weakref.ref(tensor)}
        leaf.hooks = tensor._leaf.hooks if hasattr(tensor, "_leaf") else None
        tensor._leaf, tensor._edge = leaf, (leaf, 0)
    if tensor._view is not None:  # the new, hidden base tells later writes that this is a leaf
        tensor._view.base._edge = tensor._view.base_edge = tensor._edge


def write(target: Tensor, source: Tensor) -> Tensor:
    """Set the elements of `target` to `source`, cast and broadcast, and return `target`."""
    if _is_plain_swap(target, source):
        with lock:
            target._storage.value = source._storage.value
        return target
    written, target, source = target, local(target), local(source)
    if _is_same_view(target, source):  # the last step of `x[i] += v`
        return written
    check_broadcast(source.shape, target.shape)
    view = target._view
    base = target if view is None else base_of(target, view)
    source = cast_and_move(source, target.dtype, target.device)
    with lock:  # two threads that write different rows must not lose each other's update
        recorded = _check_writable(target, base, source)
        if view is not None:
            result = _written_through(view, base, settled_source(target, source))
        elif recorded or source.shape != base.shape:
            result = _overwrite(base, source, recorded)
        else:
            result = source
        base._storage.value = read(result)
        if recorded:
            old, base._edge = base._edge, result._edge
            hand_over_grad(old, base)
    return written


def check_broadcast(shape: Shape, target: Shape) -> None:
    """Raise unless `shape` broadcasts to `target` without changing it."""
    if shape == target:
        return
    pairs = zip(reversed(shape), reversed(target), strict=False)
    if len(shape) > len(target) or any(size not in (1, wanted) for size, wanted in pairs):
        raise InvalidArgument(f"shape {shape} cannot be broadcast to shape {target}")


def _is_plain_swap(target: Tensor, source: Tensor) -> bool:
    """Tell whether a write is one with nothing to check, convert or record, as an optimiser's."""
    if target._view or source._view or context.trace is not None:
        return False
    if (target._edge or source._edge) and context.grad_enabled:
        return False
    return spec_of(target._storage.value) == spec_of(source._storage.value)


def _is_same_view(first: Tensor, second: Tensor) -> bool:
    one, other = first._view, second._view
    if one is None or other is None:
        return first is second
    return (
        first._storage is second._storage
        and one.base is other.base
        and one.shift is other.shift
        and (one.layout, one.part, one.tracked) == (other.layout, other.part, other.tracked)
    )


def _check_writable(target: Tensor, base: Tensor, source: Tensor) -> bool:
    """Raise if the write is not allowed, else tell whether autograd must record it."""
    view = target._view
    if view is not None and view.layout.overlaps():
        raise InvalidArgument(
            "several elements of the written tensor are one element in memory, as after "
            "expand(); write to a clone() instead"
        )
    if not context.grad_enabled or not base.dtype._differentiable:
        return False
    if base._edge is None and edge_of(source) is None:
        return False
    if base._edge is not None and isinstance(base._edge[0], Leaf):
        raise AutogradError(
            "a leaf tensor that requires grad, or a view of one, cannot be changed in place "
            "while gradients are recorded; do it under lucid.no_grad(), or change a clone()"
        )
    if view is not None and not view.tracked:
        raise AutogradError(
            "this view was made under no_grad, so a write to it cannot be recorded; "
            "make the view again, or write under lucid.no_grad()"
        )
    return True


def _overwrite(base: Tensor, source: Tensor, recorded: bool) -> Tensor:
    shape = base.shape
    if not recorded:
        return rearrange(lambda new: mx.broadcast_to(new, shape), source)
    # The old value stays an input so that its history gets a zero gradient, as in PyTorch.
    return rearrange(
        lambda old, new: mx.broadcast_to(new, shape), base, source, vjp=lambda grad: (None, grad)
    )


def _written_through(view: View, base: Tensor, source: Tensor) -> Tensor:
    kernel = partial(strided.write, view.layout)
    shift = () if view.shift is None else (view.shift,)
    if view.part is None:
        return rearrange(kernel, base, source, by=shift)
    parts = {part: make_part_view(base, part) for part in ("real", "imag")}
    parts[view.part] = rearrange(kernel, parts[view.part], source, by=shift)
    return apply(make_complex, *parts.values(), vjp=lambda g: (g.real, g.imag), linear=True)


def settled_source(target: Tensor, source: Tensor) -> Tensor:
    """Return the source for a write to part of `target`, evaluated if a loop is filling that.

    MLX updates a large array in place only if no pending graph reads it and no slice shares it.
    """
    if context.trace is not None:
        return source
    storage = target._storage
    storage.partial_writes += 1
    nbytes = storage.value.nbytes
    if storage.partial_writes <= LOOP_WRITES or nbytes <= LOOP_BASE_BYTES:
        return source
    if source._storage is storage:
        source = rearrange(mx.contiguous, source)
    evaluate([source._storage.value])
    ledger.settle(nbytes / 4)
    return source
