"""Comparing calls that follow a plan with calls that run the body of their op."""

import contextlib
import sys
import warnings
from unittest import mock

import numpy as np

import lucid
from lucid._core import known_bounds, memory_of
from lucid._core.dispatch import plans
from tests.support.table import flat


def without_plans():
    """Return a context in which no call has a signature, so that each runs its op's body."""
    return mock.patch.object(plans, "describe_all", lambda *_: False)


@contextlib.contextmanager
def python_calls():
    """Give a list that gains the code of each Python function that is called."""
    calls, earlier = [], sys.getprofile()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    try:
        yield calls
    finally:
        sys.setprofile(earlier)


def contents(tensor):
    """Return a tensor's shape, dtype, device and bits. MLX leaves the sign of a NaN open."""
    data = (tensor.detach().float() if tensor.dtype is lucid.bfloat16 else tensor).numpy()
    if data.dtype.kind in "fc":
        data = data.copy()
        data[np.isnan(data)] = np.nan
    return tensor.shape, tensor.dtype, str(tensor.device), data.tobytes()


def outcome(call, tensors):
    """Return what `call()` gave, and all that can be seen of that and of these tensors after it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", lucid.LucidWarning)
        try:
            returned = call()
            seen = {"type": type(returned).__name__}
        except (lucid.LucidError, TypeError) as error:
            returned, seen = [], {"error": (type(error), str(error))}
    results = [each for each in flat(returned) if isinstance(each, lucid.Tensor)]
    everything = [*tensors, *results]
    identities, memories = [*map(id, everything)], [*map(memory_of, everything)]
    seen["warnings"] = [str(each.message) for each in caught if each.category is not RuntimeWarning]
    seen["identities"] = [*map(identities.index, identities)]
    seen["memories"] = [*map(memories.index, memories)]
    seen["ranges"] = [*map(known_bounds, results)]
    seen["strides"] = [each.stride() for each in everything]
    seen["histories"] = [(each.requires_grad, each.is_leaf) for each in everything]
    lucid.eval(everything)  # at once, since each evaluation waits for another thread
    seen["contents"] = [*map(contents, everything)]
    return results, seen
