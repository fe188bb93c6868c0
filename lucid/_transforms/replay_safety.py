"""Whether stand-ins can speak for the real tensors.

Stand-ins are contiguous, share nothing, and have no history. Most functions cannot tell. For one
that could, `compile` runs the function itself and `vmap` raises.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import combinations
from operator import attrgetter

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lucid._core.dispatch.views import layout_of
from lucid._core.tensor.base import Tensor, is_reinterpreted
from lucid._core.tensor.history import edge_of
from lucid._core.tensor.tape import Leaf, ancestry
from lucid._transforms.python_state.hazards import Obstacle
from lucid._transforms.trace import Input, Trace

_DO_IT_OUTSIDE = "do that outside the function"
_FEW = 8  # views of one tensor, which are quicker to compare in pairs
_view_of, _storage_of = attrgetter("_view"), attrgetter("_storage")


def obstacle_in_tensors(
    trace: Trace, results: Sequence[Tensor], name_of: Callable[[Input], str]
) -> Obstacle | None:
    """Return what the function left besides new values, gradients and plain history."""
    inputs = [input for input in trace.inputs if input.outside is not None]
    for input in inputs:
        if input.stand_in._edge is not input.edge and not input.was_written():
            return Obstacle(f"switches `requires_grad` of {name_of(input)}", _DO_IT_OUTSIDE)
        if input.edge and input.edge[0].hooks and any(input.edge[0].hooks.values()):
            return Obstacle(f"adds a hook to {name_of(input)}", _DO_IT_OUTSIDE)
    edges = [edge_of(result) for result in results] + [input.edge for input in inputs]
    history = ancestry(edge[0] for edge in edges if edge)
    if not any(node.is_released() for node in history):  # else no later pass can happen
        for node in history:
            if node.hooks or (node.keepers and not isinstance(node, Leaf)):
                return Obstacle(
                    "leaves a hook or `retain_grad` for a later backward pass",
                    "call backward inside the function",
                )
    by_storage = {id(input.storage): input for input in inputs}
    sharing: dict[int, list[Tensor]] = {}
    for result in results:
        if id(result._storage) in by_storage and trace.input_of(result) is None:
            viewed = name_of(by_storage[id(result._storage)])
            return Obstacle(f"returns a view of {viewed}", "return a clone() of it")
        sharing.setdefault(id(result._storage), []).append(result)
    if any(_overlap(group) for group in sharing.values() if len(group) > 1):
        return Obstacle("returns views that overlap", "return a clone() of each")
    return None


def obstacle_in_stand_ins(trace: Trace, name_of: Callable[[Input], str]) -> Obstacle | None:
    """Return where stand-ins misled the function, so that not even its errors can be believed."""
    for input in trace.inputs:
        stand_in = input.stand_in
        if input.outside is not None and (stand_in._view or stand_in._spec != input.signature.spec):
            return Obstacle(
                f"changes the shape, layout or dtype of {name_of(input)}", _DO_IT_OUTSIDE
            )
    for input in trace.differentiated:
        if not input.signature.is_leaf or input.signature.has_hooks:
            return Obstacle(
                f"differentiates into the history or the hooks of {name_of(input)}",
                "compute that tensor inside the function, or call backward outside",
            )
    return None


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
    targets = [*map(bindings.__getitem__, written)]
    if not all(view.layout.is_contiguous() for view in filter(None, map(_view_of, targets))):
        return False
    storages = [*map(_storage_of, bindings.values())]
    if len(set(storages)) == len(storages):
        return True
    sharers = Counter(storages)
    return all(sharers[each._storage] == 1 for each in targets)


def _overlap(views: Sequence[Tensor]) -> bool:
    """Tell whether any two views of one storage have an element in common."""
    if any(each._view and each._view.shift is not None for each in views):
        return True  # where it lies is not known yet
    if any(map(is_reinterpreted, views)):
        return True  # their layouts count different elements
    layouts = [layout_of(each) for each in views if 0 not in each.shape]
    if len(layouts) <= _FEW:
        return any(one.intersects(other) for one, other in combinations(layouts, 2))
    taken = np.zeros(math.prod(views[0]._storage.value.spec.shape), bool)
    for layout in layouts:
        own = as_strided(taken[layout.offset :], layout.shape, layout.strides)
        if own.any():
            return True
        own[...] = True
    return False
