"""A tensor's place on the tape: recording a step, and keeping views up with their base."""

from __future__ import annotations

from collections.abc import Sequence

import mlx.core as mx

from lucid._core.base import dtypes
from lucid._core.base.context import context
from lucid._core.lazy.values import Value
from lucid._core.tensor.base import Part, Tensor, View, base_of
from lucid._core.tensor.tape import Edge, Kernel, KernelNode, Rule, ViewNode, spec_of


def edge_of(tensor: Tensor) -> Edge | None:
    """Return a tensor's place on the tape, or None if it needs no gradient."""
    if context.trace is not None:
        tensor = context.trace.local(tensor)
    view = tensor._view
    if view is not None and view.tracked and base_of(tensor, view)._edge is not view.base_edge:
        view.base_edge = view.base._edge
        stale, tensor._edge = tensor._edge, _edge_from_base(view)
        hand_over_grad(stale, tensor)
    return tensor._edge


def record(
    kernel: Kernel,
    rule: Rule | None,
    linear: bool,
    tensors: Sequence[Tensor],
    values: Sequence[Value],
    results: Sequence[Value],
) -> KernelNode | None:
    """Put a kernel that has run on the tape, unless no gradient can flow through it."""
    if not context.grad_enabled:
        return None
    edges = [
        edge_of(tensor) if value.dtype._differentiable else None
        for tensor, value in zip(tensors, values, strict=True)
    ]
    if not any(edges) or not any(result.dtype._differentiable for result in results):
        return None
    outputs = [spec_of(result) for result in results]
    if linear:
        inputs = [spec_of(value) if value.dtype._differentiable else value for value in values]
        return KernelNode(edges, outputs, kernel, rule, inputs, ())
    return KernelNode(edges, outputs, kernel, rule, values, results if rule else ())


def hand_over_grad(old: Edge | None, tensor: Tensor) -> None:
    """Keep `retain_grad` in force for a tensor that has moved on from the edge `old`."""
    keepers = old and old[0].keepers
    if old and keepers and tensor._edge and old[1] in keepers and keepers[old[1]]() is tensor:
        node, index = tensor._edge
        node.keepers = {**(node.keepers or {}), index: keepers.pop(old[1])}


def part_edge(edge: Edge, part: Part) -> Edge:
    """Return the edge of the real or imaginary part of a complex tensor."""
    shape, _, device = whole = edge[0].outputs[edge[1]]
    kernel = mx.real if part == "real" else mx.imag
    unit = 1 + 0j if part == "real" else 1j
    output = (shape, dtypes.float32, device)
    return KernelNode([edge], [output], kernel, lambda grad: grad * unit, [whole], ()), 0


def _edge_from_base(view: View) -> Edge | None:
    if view.base._edge is None:
        return None
    spec = (view.layout.shape, view.base.dtype, view.base.device)
    edge: Edge = (ViewNode(view.base._edge, spec, view.layout, view.shift), 0)
    return part_edge(edge, view.part) if view.part else edge
