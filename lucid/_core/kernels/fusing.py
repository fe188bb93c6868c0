"""One GPU kernel in place of several: making one, and asking whether MLX has one."""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from functools import cache, partial
from weakref import WeakKeyDictionary

import mlx.core as mx

Kernel = Callable[..., mx.array]

# The arrays in the trace of each live compiled function. They hold no data, and tell its sizes.
traced_arrays: WeakKeyDictionary[object, list[mx.array]] = WeakKeyDictionary()


def in_float32(function: Kernel, *arrays: mx.array) -> mx.array:
    """Call a function with half precision widened, and round to the first array's dtype once."""
    return function(*map(widen, arrays)).astype(arrays[0].dtype)


def widen(array: mx.array) -> mx.array:
    """Return half precision as float32, and any other array as it is."""
    return array.astype(mx.float32) if array.dtype in (mx.float16, mx.bfloat16) else array


def fused_in_float32(function: Kernel, *arrays: mx.array) -> mx.array:
    """Do `in_float32` for an elementwise function as one kernel, which stores no float32 copy.

    This is for an eager route on the GPU. Each function is compiled once and kept, so it must be
    defined at module level. It must take no logarithm or power: Metal approximates those here.
    """
    return _compiled(function)(*arrays) if arrays[0].size else in_float32(function, *arrays)


@cache
def _compiled(function: Kernel) -> Kernel:
    return mx.compile(partial(in_float32, function), shapeless=True)


def pending_primitives(*arrays: mx.array) -> set[str]:
    """Name the primitives that evaluating these arrays would run. This walks their whole graph."""
    graph = io.StringIO()
    mx.export_to_dot(graph, *arrays)
    return set(re.findall(r'label ="(\w+)', graph.getvalue()))
