"""A tensor's place on the tape: which for a view has to keep up with its base."""

from __future__ import annotations

from lucid._core.base import dtypes
from lucid._core.base.context import context, forgo_plan
from lucid._core.base.specs import spec_for
from lucid._core.tensor.base import Part, Tensor, View, base_of
from lucid._core.tensor.tape import Edge, Leaf, PartNode, ViewNode


def edge_of(tensor: Tensor) -> Edge | None:
    """Return a tensor's place on the tape, or None if it needs no gradient."""
    trace = context.trace
    if trace is not None:
        tensor = trace.local(tensor)
    if tensor._view is not None and tensor._view.tracked:
        catch_up(tensor, tensor._view)
    return tensor._edge


def catch_up(tensor: Tensor, view: View) -> None:
    """Derive a tracked view's edge again if its base has moved on, as after a recorded write."""
    base = view.base
    if base._storage is not tensor._storage or base._view is not None:
        base = base_of(tensor, view)
    if base._edge is not view.base_edge:
        view.base_edge = base._edge
        stale, tensor._edge = tensor._edge, _edge_from_base(view)
        hand_over_grad(stale, tensor)


def needs_grad(*tensors: Tensor) -> bool:
    """Tell whether an op on these tensors would be recorded."""
    return context.grad_enabled and any(map(edge_of, tensors))


def is_leaf(tensor: Tensor) -> bool:
    """Tell whether a tensor is not the result of a recorded operation."""
    forgo_plan()
    edge = edge_of(tensor)
    return edge is None or isinstance(edge[0], Leaf)


def hand_over_grad(old: Edge | None, tensor: Tensor) -> None:
    """Keep `retain_grad` in force for a tensor that has moved on from the edge `old`."""
    keepers = old and old[0].keepers
    if old and keepers and tensor._edge and old[1] in keepers and keepers[old[1]]() is tensor:
        node, index = tensor._edge
        node.keepers = {**(node.keepers or {}), index: keepers.pop(old[1])}


def part_edge(edge: Edge, part: Part) -> Edge:
    """Return the edge of the real or imaginary part of a complex tensor."""
    whole = edge[0].outputs[edge[1]]
    return PartNode(edge, spec_for(whole.shape, dtypes.float32, whole.device), part), 0


def _edge_from_base(view: View) -> Edge | None:
    if view.base._edge is None:
        return None
    spec = spec_for(view.layout.shape, view.window.seen_as or view.base.dtype, view.base.device)
    edge: Edge = (ViewNode(view.base._edge, spec, view.layout, view.shift), 0)
    return part_edge(edge, view.part) if view.part else edge
