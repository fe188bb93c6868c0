"""Taking off the tape what a derivative will not read, such as the input of a frozen layer.

MLX frees those by itself if both passes are evaluated together, but a long forward pass is
evaluated on the way, and the tape would then keep them.
"""

from __future__ import annotations

import io
from collections.abc import Sequence

import mlx.core as mx

from lucid._core.autograd.derivatives import derivative_of
from lucid._core.base.specs import Spec
from lucid._core.base.streams import lock, on_stream
from lucid._core.dispatch.steps import KernelNode, Step, situation_on
from lucid._core.lazy.values import Value


def trim(node: KernelNode) -> None:
    """Put blanks in place of a node's unread values. Finding them waits for a step's second use."""
    known, varies = node.step.blanks, tuple(map(bool, node.edges))
    if varies not in known:
        known[varies] = None
        return
    if (blanks := known[varies]) is None:
        blanks = known[varies] = _blanks_for_unread(node.step, varies)
    if any(blanks):
        assert node.saved is not None
        values, count = [*node.results, *node.saved], len(node.results)
        kept = [blank or value for blank, value in zip(blanks[-len(values) :], values, strict=True)]
        node.results, node.saved = kept[:count], kept[count:]


def _blanks_for_unread(step: Step, varies: tuple[bool, ...]) -> Sequence[Value | None]:
    """Build every route of the derivative on blanks, and see which of those its graph has."""
    derivative, situation = derivative_of(step, varies, varies), situation_on(step.device)
    routes = derivative.op.routes or {}
    kernels = [derivative.op.kernel, *[routes[needs] for needs in routes if needs <= situation]]
    graph = io.StringIO()
    with lock, on_stream(step.stream):
        blanks = {f"operand{place}": _blank(spec) for place, spec in enumerate(derivative.inputs)}
        arrays = [each.array for each in blanks.values()]
        try:
            grads = [mx.stop_gradient(grad) for kernel in kernels for grad in kernel(*arrays)]
        except Exception:  # a backward pass will raise it, if there ever is one
            return ()
        mx.export_to_dot(graph, *grads, **dict(zip(blanks, arrays, strict=True)))
    edges = graph.getvalue()
    if '"operand0" ->' not in edges:  # the incoming gradient, so the drawing is not as expected
        return ()
    return [None if f'"{name}" ->' in edges else blank for name, blank in blanks.items()]


def _blank(spec: Spec) -> Value:
    # It has to be pending: MLX may copy an evaluated array without leaving an edge in the graph.
    return Value(mx.broadcast_to(mx.zeros((), spec.dtype._mlx), spec.shape), spec, 0, None)


KernelNode.trim = trim
