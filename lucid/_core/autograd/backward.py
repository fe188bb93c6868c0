"""The backward pass: walks the tape from results to leaves, without recursion."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Sequence

from lucid._core.autograd.derivatives import Patch, accumulate, conform, pull_back, unshared
from lucid._core.autograd.recomputing import Recall
from lucid._core.base.context import GradMode, context, forgo_plan
from lucid._core.base.errors import AutogradError
from lucid._core.base.streams import lock
from lucid._core.dispatch.casting import snapshot
from lucid._core.dispatch.writes import write
from lucid._core.tensor.base import Tensor, spec_of
from lucid._core.tensor.tape import Edge, Node, ancestry
from lucid._core.tensor.trace_hooks import assign_grad, grad_of, note_backward


def backpropagate(
    seeds: Sequence[tuple[Edge, Tensor]],
    wanted: Collection[Edge] | None,
    retain_graph: bool,
    create_graph: bool,
) -> dict[Edge, Tensor]:
    """Return the gradients at the `wanted` edges, or else at every edge that has a keeper."""
    autocast = context.autocast
    try:
        context.autocast = None  # a derivative works in the dtypes of its step
        return _walk(seeds, wanted, retain_graph, create_graph)
    finally:
        context.autocast = autocast


def _walk(
    seeds: Sequence[tuple[Edge, Tensor]],
    wanted: Collection[Edge] | None,
    retain_graph: bool,
    create_graph: bool,
) -> dict[Edge, Tensor]:
    totals: dict[Edge, Tensor] = {}
    found: dict[Edge, Tensor] = {}
    roots = [node for (node, _), _ in seeds]
    forgo_plan()
    note_backward(roots, wanted)
    nodes = _nodes_to_visit(roots, wanted)
    recall = Recall(ChainMap(totals, found))
    with GradMode(create_graph):
        for edge, seed in seeds:
            totals[edge] = accumulate(totals.get(edge), seed)
        for node in sorted(nodes, key=lambda node: -node.time):
            grads = [totals.pop((node, index), None) for index in range(len(node.outputs))]
            if node.hooks:
                grads = [_run_hooks((node, index), grad) for index, grad in enumerate(grads)]
            for index, grad in enumerate(grads):
                kept = index in (node.keepers or ()) if wanted is None else (node, index) in wanted
                if kept and grad is not None:
                    found[node, index] = unshared(grad) if create_graph else snapshot(grad)
            needed = tuple([edge is not None and edge[0] in nodes for edge in node.edges])
            if not any(needed) or all(grad is None for grad in grads):
                continue
            if node.has_forgotten or recall.has_begun:
                grads = recall.prepare(node, grads)
            pulled: Sequence[Tensor | Patch | None] = pull_back(node, grads, needed, recall)
            for parent, is_needed, part in zip(node.edges, needed, pulled, strict=True):
                if parent and is_needed and part is not None:
                    totals[parent] = accumulate(totals.get(parent), part)
            if not retain_graph and node.scope == context.scope:
                node.release()
    return found


def deposit(tensor: Tensor, grad: Tensor, create_graph: bool) -> None:
    """Add a gradient to `tensor.grad`."""
    with lock, GradMode(create_graph):  # threads may share a leaf
        earlier = grad_of(tensor)
        total = accumulate(earlier, conform(grad, spec_of(tensor)))
        if earlier is None or create_graph:
            assign_grad(tensor, total)
        else:
            write(earlier, total)


def _nodes_to_visit(roots: list[Node], wanted: Collection[Edge] | None) -> set[Node]:
    reached = ancestry(roots)
    if wanted is None:
        return reached
    useful = {node for node, _ in wanted} & reached
    for node in sorted(reached, key=lambda node: node.time):
        if any(edge is not None and edge[0] in useful for edge in node.edges):
            useful.add(node)
    return useful


def _run_hooks(edge: Edge, grad: Tensor | None) -> Tensor | None:
    node, index = edge
    if grad is None or not node.hooks:
        return grad
    for hook in list(node.hooks.get(index, {}).values()):
        own = unshared(grad)
        replacement = hook(own)
        grad = own if replacement is None else replacement
        if not isinstance(grad, Tensor) or spec_of(grad) != node.outputs[index]:
            raise AutogradError(
                "a hook must return None or a tensor with the shape, dtype and device of its "
                f"gradient, {node.outputs[index]}"
            )
    return grad
