"""Whether stand-ins can speak for the real tensors.

Stand-ins are contiguous, share nothing, and have no history. Most functions cannot tell. For one
that could, `compile` runs the function itself and `vmap` raises.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from operator import attrgetter

from lucid._core.dispatch.views import layout_of
from lucid._core.tensor.base import Tensor
from lucid._core.tensor.history import edge_of
from lucid._core.tensor.tape import Leaf, ancestry
from lucid._transforms.trace import Input, Trace


def leaves_only_values(trace: Trace, results: Sequence[Tensor]) -> bool:
    """Tell whether new values, gradients and plain history are all that the function left."""
    inputs = [input for input in trace.inputs if input.outside is not None]
    for input in inputs:
        switched_requires_grad = input.stand_in._edge is not input.edge and not input.was_written()
        if switched_requires_grad or input.stand_in._view is not None:
            return False
    edges = [edge_of(result) for result in results] + [input.edge for input in inputs]
    history = ancestry(edge[0] for edge in edges if edge)
    if not any(node.is_released() for node in history):  # else no later pass can happen
        for node in history:
            if node.hooks or (node.keepers and not isinstance(node, Leaf)):
                return False
    return not _alias(trace, results, {id(input.storage) for input in inputs})


def differentiates_outside(trace: Trace) -> bool:
    """Tell whether a backward pass would have gone on into an input's history or hooks."""
    return any(
        not input.signature.is_leaf or input.signature.has_hooks for input in trace.differentiated
    )


def are_independent(
    bindings: Mapping[Input, Tensor], written: Collection[Input], differentiated: Collection[Input]
) -> bool:
    """Tell whether these tensors take writes and gradients as their stand-ins did."""
    if len({id(bindings[input]) for input in differentiated}) < len(differentiated):
        return False
    if not written:
        return True
    sharers = Counter(map(attrgetter("_storage"), bindings.values()))
    for tensor in map(bindings.__getitem__, written):
        view = tensor._view
        if sharers[tensor._storage] > 1 or (view is not None and not view.layout.is_contiguous()):
            return False
    return True


def _alias(trace: Trace, results: Sequence[Tensor], input_storages: Collection[int]) -> bool:
    """Tell whether a result is a view of an input, or overlaps another result."""
    sharing: dict[int, list[Tensor]] = {}
    for result in results:
        if id(result._storage) in input_storages and trace.input_of(result) is None:
            return True
        sharing.setdefault(id(result._storage), []).append(result)
    pairs = (pair for group in sharing.values() for pair in combinations(group, 2))
    return any(layout_of(one).intersects(layout_of(other)) for one, other in pairs)
