"""A faster `mx.argsort` for many random 64-bit keys on the CPU. The result is the same.

MLX's CPU argsort runs on one thread and looks up a key for each comparison. Sorting values takes
half as long, and can be cut in two.
"""

from __future__ import annotations

import mlx.core as mx

from lucid._core.base.streams import streams

MANY = 2**14


def argsort_keys(keys: mx.array, *, on_two_threads: bool) -> mx.array:
    """Return the stable order of uniformly random uint64 keys."""
    if keys.size < MANY:
        return mx.argsort(keys)
    # Each key carries its position in place of its lowest bits.
    count, width = keys.size, (keys.size - 1).bit_length()
    packed = (keys >> width << width) | mx.arange(count, dtype=mx.uint64)
    if on_two_threads:
        low, high = mx.split(mx.partition(packed, count // 2), [count // 2])
        packed = mx.concatenate([mx.sort(low, stream=streams["cpu-helper"]), mx.sort(high)])
    else:
        packed = mx.sort(packed)
    order = packed & (2**width - 1)
    # Only keys that differ in those bits alone can still be out of order, so this sort is quick.
    return mx.take_along_axis(order, mx.argsort(mx.take_along_axis(keys, order, 0)), 0)
