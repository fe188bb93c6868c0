"""Checkpointing: the tape forgets what a function's steps saved, and backward makes it again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from lucid._core.base.context import context, forgo_plan
from lucid._core.base.dtypes import Kind
from lucid._core.dispatch.journal import Journal, held_back
from lucid._core.dispatch.running import read
from lucid._core.dispatch.steps import KernelNode
from lucid._core.lazy.values import Value
from lucid._core.tensor.base import Tensor, wrap
from lucid._core.tensor.history import edge_of
from lucid._core.tensor.tape import CustomNode, Edge, Node, ancestry, now
from lucid._core.tensor.trace_hooks import local

Outcome = TypeVar("Outcome")


class _Region(Journal):
    """One call of a checkpointed function."""

    def __init__(self) -> None:
        super().__init__()
        self.start = now()
        self.wanted: set[int] = set()
        self.inner: list[_Region] = []  # the calls inside this one, at any depth

    def forget(self, results: Sequence[Tensor]) -> None:
        """Take what can be made again from the nodes behind the results, and close."""
        for result in map(local, results):  # whatever comes next is likely to keep these
            if result._spec.nbytes == result._storage.value.spec.nbytes:
                self.keep(result._storage.value)
        edges = filter(None, map(edge_of, results))
        for node in ancestry([node for node, _ in edges], since=self.start):
            if isinstance(node, KernelNode) and node.saved is not None:
                node.saved = [*map(self._forgotten, node.saved)]
                node.results = [*map(self._forgotten, node.results)]
            elif isinstance(node, CustomNode) and node.saved is not None:
                node.saved = [(self._forgotten(value), at) for value, at in node.saved]
            node.has_forgotten = any(type(value) is Forgotten for value in _saved_by(node))
        for region in self.inner:
            region.roots = {number: self._forgotten(x) for number, x in region.roots.items()}
        if isinstance(self.outer, _Region):
            self.outer.inner += self, *self.inner
        self.inner = []
        self.close(self.wanted)

    def _forgotten(self, value: Value) -> Value:
        number = self.number_if_made(value)
        # An index has been checked, and a GPU that sums in another order might give a new one.
        if number is None or value.spec.dtype._kind is Kind.INTEGER:
            self.keep(value)
            return value
        self.wanted.add(number)
        return Forgotten(self, number)


class Forgotten(Value):
    """What the tape holds in place of a value that will be made again. It has no array."""

    __slots__ = ("number", "region")

    def __init__(self, region: _Region, number: int) -> None:
        self.region, self.number = region, number


def checkpointed(
    function: Callable[[], Outcome], tensors_of: Callable[[Outcome], Sequence[Tensor]]
) -> Outcome:
    """Return `function()`, with a history that keeps only what the function was given."""
    if not context.grad_enabled:
        return function()
    forgo_plan()
    region = _Region()
    try:
        context.journal = region
        outcome = function()
    finally:
        context.journal = region.outer
    region.forget(tensors_of(outcome))
    return outcome


class Recall:
    """Makes forgotten values again for one backward pass, a region at a time.

    A region's part of the pass waits for every gradient that came before it. MLX would otherwise
    leave the gradients of the weights to the very end, and hold what they read until then.
    """

    def __init__(self, totals: Mapping[Edge, Tensor]) -> None:
        self.has_begun = False
        self._totals = totals
        self._made: dict[_Region, dict[int, Value]] = {}
        self._changed: dict[Edge | None, None] = {}  # the totals added to since the last replay

    def __getitem__(self, value: Value) -> Value:
        return self._made[value.region][value.number] if isinstance(value, Forgotten) else value

    def prepare(self, node: Node, grads: list[Tensor | None]) -> list[Tensor | None]:
        """Make what a node has forgotten, and return the gradients to pull back through it."""
        for region in [each for each in self._made if each.start > node.time]:
            del self._made[region]
        if node.has_forgotten:
            grads = self._make(_saved_by(node), grads)
        self._changed.update(dict.fromkeys(node.edges))
        return grads

    def _make(self, values: Iterable[Value], grads: list[Tensor | None]) -> list[Tensor | None]:
        for value in values:
            if isinstance(value, Forgotten) and value.region not in self._made:
                grads = self._replay(value.region, self._make(value.region.roots.values(), grads))
        return grads

    def _replay(self, region: _Region, grads: list[Tensor | None]) -> list[Tensor | None]:
        roots = [self[root] for root in region.roots.values()]
        if region.scope == context.scope:
            edges = self._changed if self.has_begun else self._totals
            earlier = [read(self._totals[edge]) for edge in edges if edge and edge in self._totals]
            own = [read(grad) for grad in grads if grad is not None]
            held = iter(held_back([*own, *roots], earlier))
            grads = [None if grad is None else wrap(next(held), edge_of(grad)) for grad in grads]
            roots = list(held)
        self._made[region] = region.replay(roots, region.wanted)
        self.has_begun, self._changed = True, {}
        return grads


def _saved_by(node: Node) -> list[Value]:
    if isinstance(node, KernelNode):
        return [*(node.saved or ()), *node.results]
    return [value for value, _ in node.saved or ()] if isinstance(node, CustomNode) else []
