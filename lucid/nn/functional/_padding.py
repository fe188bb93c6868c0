"""Adding and removing elements at the edges."""

from __future__ import annotations

from collections.abc import Sequence

import mlx.core as mx
import numpy as np

from lucid._core import Tensor, check_result, constant_table, rearrange
from lucid._core.api.arguments import as_ints
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import check_allocation
from lucid._ops.selection.fill_where import fill_value
from lucid._ops.selection.gather import take_slices
from lucid.nn.functional._arguments import check_choice

Widths = list[tuple[int, int]]

EDGE_MODES = ("reflect", "replicate", "circular")


@op
def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Extend the last dimensions, or crop them where an amount is negative.

    Args:
        input: The tensor to pad.
        pad: The amounts before and after the last dimension, then the one before it, and so on.
        mode: `"constant"` adds `value`, `"reflect"` mirrors about the edge element,
            `"replicate"` repeats it, and `"circular"` wraps around.
        value: The constant, by default zero.

    Example:
        >>> lucid.nn.functional.pad(lucid.tensor([1, 2, 3]), (2, 1), "reflect").tolist()
        [3, 2, 1, 2, 3, 2]
    """
    check_choice("mode", mode, ("constant", *EDGE_MODES))
    amounts = as_ints(pad, "pad")
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        raise InvalidArgument(
            f"pad must hold two amounts for each of up to {input.ndim} dimensions, got {amounts}"
        )
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    widths = [(0, 0)] * (input.ndim - len(pairs)) + pairs[::-1]
    sized = list(zip(input.shape, widths, strict=True))
    crops_first = mode in ("constant", "circular")
    if any(size + sum(min(n, 0) if crops_first else n for n in pair) < 0 for size, pair in sized):
        raise InvalidArgument(f"pad {amounts} crops more than shape {input.shape} has")
    check_result(tuple([size + sum(pair) for size, pair in sized]), input.dtype.itemsize, input)
    if mode == "constant":
        return _with_constant(input, widths, fill_value(value or 0, input))
    if value:
        raise InvalidArgument(f"value is for mode 'constant', got mode {mode!r}")
    result = input
    for axis, (size, (before, after)) in enumerate(sized):
        if before or after:
            check_allocation((size + before + after,), 32)  # the positions are made on the host
            positions = constant_table(
                _sources(size, before, after, mode), dtypes.int64, input.device
            )
            result = take_slices(result, axis, positions)
    return input.clone() if result is input else result


def _with_constant(input: Tensor, widths: Widths, filler: Tensor) -> Tensor:
    undone = [(-before, -after) for before, after in widths]
    return rearrange(
        lambda array, value: _resized(array, widths, value),
        input,
        filler.detach(),
        vjp=lambda grad: (_resized(grad, undone, mx.zeros((), grad.dtype)), None),
        axes=tuple([axis for axis, pair in enumerate(widths) if any(pair)]),
    )


def _resized(array: mx.array, widths: Widths, value: mx.array) -> mx.array:
    for axis, (before, after) in enumerate(widths):
        if before < 0 or after < 0:
            kept = slice(max(-before, 0), array.shape[axis] + min(after, 0))
            array = array[(slice(None),) * axis + (kept,)]
        if before > 0 or after > 0:
            first, last = (
                mx.broadcast_to(value, (*array.shape[:axis], max(n, 0), *array.shape[axis + 1 :]))
                for n in (before, after)
            )
            array = mx.concatenate([first, array, last], axis)
    return array


def _sources(size: int, before: int, after: int, mode: str) -> np.ndarray:
    """Return the position that each element of the padded axis is copied from."""
    start = max(-before, 0) if mode == "circular" else 0
    length = size - start + min(after, 0) if mode == "circular" else size
    widest = {"reflect": length - 1, "circular": length}.get(mode, max(before, after))
    if not length or max(before, after) > widest:
        raise InvalidArgument(
            f"mode {mode!r} cannot add {max(before, after)} elements to a dimension of {length}"
        )
    positions = np.arange(-before, size + after)
    if mode == "reflect":
        return size - 1 - abs(size - 1 - abs(positions))
    return (
        positions.clip(0, size - 1) if mode == "replicate" else (positions - start) % length + start
    )
