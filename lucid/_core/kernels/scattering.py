"""Adding values into slots, by the fastest of MLX's scatters.

On the CPU, `array.at[slots].add` pays about 40 ns for each index and 6 ns for each element. The
scatter along an axis pays 2 ns for each element, but is reachable only as the gradient of a gather.
"""

from __future__ import annotations

import mlx.core as mx

# Elements to add. Fewer do not earn back the extra ops, and more would need large temporaries.
_FEWEST, _MOST = 2**12, 2**24


def slot_sums(count: int, slots: mx.array, values: mx.array) -> mx.array:
    """Return, for each of `count` slots, the sum of the values that go there. All three are 1-D."""
    zeros = mx.zeros(count, values.dtype)
    return mx.vjp(lambda array: mx.take_along_axis(array, slots, 0), [zeros], [values])[1][0]


def add_rows_on_cpu(array: mx.array, slots: mx.array, rows: mx.array) -> mx.array:
    """Return `array.at[slots].add(rows)`, with the terms of each sum in the same order."""
    if not max(array.size, _FEWEST) <= rows.size <= _MOST:
        return array.at[slots].add(rows)
    count, width = array.shape[0], array.size // array.shape[0]
    slots = mx.concatenate([mx.arange(count, dtype=mx.uint32), slots.astype(mx.uint32)])
    places = mx.stop_gradient((slots * width)[:, None] + mx.arange(width, dtype=mx.uint32))
    terms = mx.concatenate([array, rows])
    return slot_sums(array.size, places.reshape(-1), terms.reshape(-1)).reshape(array.shape)
