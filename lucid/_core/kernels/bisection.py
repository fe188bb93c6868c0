"""Binary search. MLX's own takes a single sequence, and cannot be given a batch of them."""

from __future__ import annotations

import mlx.core as mx


def bisect(lanes: mx.array, wanted: mx.array, right: bool = False) -> mx.array:
    """Return where values belong in one sorted lane, or in the lane of their own row."""
    rows = wanted.reshape(*lanes.shape[:-1], -1)
    passed, remaining = mx.zeros(rows.shape, mx.int32), lanes.shape[-1] + 1
    while step := remaining // 2:
        probe = mx.take_along_axis(lanes, passed + (step - 1), -1)
        beyond = ~_sorts_before(rows, probe) if right else _sorts_before(probe, rows)
        passed, remaining = mx.where(beyond, passed + step, passed), remaining - step
    return passed.reshape(wanted.shape)


def bisect_one(lane: mx.array, wanted: mx.array, right: bool = False) -> mx.array:
    """Like `bisect` and faster, for one lane outside `vmap`."""
    return mx.searchsorted(lane, wanted, "right" if right else "left")


def _sorts_before(first: mx.array, second: mx.array) -> mx.array:
    # Under vmap, MLX's `&` and `|` read out of bounds when only one operand is batched.
    return mx.logical_or(first < second, mx.logical_and(mx.isnan(second), ~mx.isnan(first)))
