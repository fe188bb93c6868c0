"""The records that autograd keeps of a forward pass. `backward.py` walks them."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from lucid._core.base.context import context
from lucid._core.base.layout import Layout
from lucid._core.base.specs import Spec
from lucid._core.lazy.values import Value

if TYPE_CHECKING:
    from lucid._core.tensor.base import Tensor

Edge = tuple["Node", int]  # a node, and which of its outputs
Hook = Callable[["Tensor"], "Tensor | None"]

AFTER_ACCUMULATION = -1  # in a leaf's `hooks`, the key of those that run once `.grad` is updated

_clock = itertools.count()


class Node:
    """One recorded step. Its `edges` lead to the steps that made its inputs."""

    __slots__ = ("edges", "has_forgotten", "hooks", "keepers", "outputs", "scope", "time")

    def __init__(self, edges: Sequence[Edge | None], outputs: Sequence[Spec]) -> None:
        self.edges = edges
        self.outputs = outputs
        self.scope = context.scope
        self.time = next(_clock)  # a node is younger than its inputs, which orders the tape
        self.has_forgotten = False  # a checkpoint took values from it, which must be made again
        self.hooks: dict[int, dict[object, Hook]] | None = None
        # The tensors whose `.grad` receives the gradient of each output.
        self.keepers: dict[int, weakref.ref[Tensor]] | None = None

    def release(self) -> None:
        """Let go of what was saved for the backward pass."""

    def is_released(self) -> bool:
        """Tell whether a backward pass through this node is no longer possible."""
        return False

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Leaf(Node):
    """Where a gradient ends up: a tensor that asked for one."""

    __slots__ = ()


class ViewNode(Node):
    """A view of its one input."""

    __slots__ = ("layout", "shift")

    def __init__(self, edge: Edge, output: Spec, layout: Layout, shift: Tensor | None) -> None:
        Node.__init__(self, (edge,), (output,))
        self.layout = layout
        self.shift = shift


class PartNode(Node):
    """The real or the imaginary part of its one input."""

    __slots__ = ("part",)

    def __init__(self, edge: Edge, output: Spec, part: str) -> None:
        super().__init__((edge,), (output,))
        self.part = part


class CustomNode(Node):
    """A step whose derivative is written with tensors: `backward(grads, *saved)`."""

    __slots__ = ("backward", "saved")

    def __init__(
        self,
        edges: Sequence[Edge | None],
        outputs: Sequence[Spec],
        backward: Callable[..., Sequence[Tensor | None]],
        saved: Sequence[tuple[Value, Edge | int | None]],
    ) -> None:
        super().__init__(edges, outputs)
        self.backward = backward
        # An int stands for one of this node's own outputs, since an edge would be a cycle.
        self.saved: Sequence[tuple[Value, Edge | int | None]] | None = saved

    def release(self) -> None:
        if self.saved:
            self.saved = None

    def is_released(self) -> bool:
        return self.saved is None


def now() -> int:
    """Return a time after that of every node so far, and before that of any to come."""
    return next(_clock)


def ancestry(roots: Iterable[Node], since: int = 0) -> set[Node]:
    """Return the nodes, and every node that they lead to, less any from before a time."""
    reached = {node for node in roots if node.time >= since}
    stack = list(reached)
    while stack:
        for edge in stack.pop().edges:
            if edge is not None and edge[0] not in reached and edge[0].time >= since:
                reached.add(edge[0])
                stack.append(edge[0])
    return reached
