"""Reading the key of `x[key]`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lucid._core import Tensor, checked_index, is_evaluated, make_view
from lucid._core.api.arguments import as_int, describe
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU
from lucid._core.base.errors import InvalidArgument, InvalidIndex, mixed_devices_error
from lucid._core.base.layout import Layout
from lucid._ops.selection.gather import index_tensor
from lucid._ops.shapes.split import resolve_position, select
from lucid._ops.shapes.views import reshape

_PLAIN_BOUNDS = frozenset({int, type(None)})


@dataclass(slots=True)
class Selection:
    """A view, and the index tensors and masks that are still to be applied to it."""

    view: Tensor
    # By first dimension of the view; each with its dimension in the input, for error messages.
    indices: dict[int, tuple[Tensor, int]]


def parse_key(input: Tensor, key: Any) -> Selection:
    """Apply the ints, slices, `None` and `...` of a key, and set aside the rest of it."""
    shape, parts, used, ellipses = input.shape, [], 0, 0
    for part in key if isinstance(key, tuple) else (key,):
        if type(part) is slice or type(part) is int:
            used += 1
        elif part is Ellipsis:
            ellipses += 1
        elif part is not None:
            part = _classify(part)
            used += _dims_used(part)
        parts.append(part)
    if used > len(shape):
        raise InvalidIndex(f"{used} indices are too many for a tensor of shape {shape}")
    if ellipses > 1:
        raise InvalidIndex("an index can hold only one '...'")

    selection = Selection(input, {})
    steps: list[tuple[Callable[..., Layout], tuple[int, ...]]] = []
    pending: list[tuple[int, Tensor]] = []  # 0-d indices that are not evaluated yet
    dim = original = 0  # the next dimension of the view, and of the input
    for part in parts:
        size = shape[original] if original < len(shape) else 1
        consumed = produced = 1
        if type(part) is slice:
            if part.start is not None or part.stop is not None or part.step is not None:
                span = _span(part, size)
                steps.append((Layout.narrow, (dim, span.start, len(span), span.step)))
        elif type(part) is int:
            steps.append((Layout.select, (dim, resolve_position(part, size, original))))
            produced = 0
        elif part is Ellipsis:
            consumed = produced = len(shape) - used
        else:
            consumed = produced = 0 if part is None else _dims_used(part)
            if not consumed:  # a 0-d mask selects from a new dimension, as None makes one
                steps.append((Layout.unsqueeze, (dim,)))
                produced = 1
        if isinstance(part, Tensor):
            _check_device(part, input)
            if part.dtype is dtypes.bool_:
                _check_mask(part, input, original)
                selection.indices[dim - len(pending)] = (_at_least_1d(part), original)
            elif part.shape:
                selection.indices[dim - len(pending)] = (part, original)
            else:
                pending.append((dim, checked_index(part, size, original, input.device)))
        dim, original = dim + produced, original + consumed

    def transform(layout: Layout) -> Layout:
        for step, arguments in steps:
            layout = step(layout, *arguments)
        return layout

    if steps or not selection.indices:
        selection.view = make_view(input, transform)
    for dim, position in reversed(pending):
        selection.view = select(selection.view, dim, position)
    return selection


def _classify(part: Any) -> Any:
    """Return a part of a key that is no slice, None or `...` as an int or a tensor."""
    if isinstance(part, bool | np.bool_ | list | tuple | range | np.ndarray | Tensor) or (
        hasattr(part, "__array__") and not isinstance(part, np.generic)
    ):
        index = index_tensor(part)
        if index.dtype._differentiable:
            raise InvalidIndex(f"an index must hold integers or bools, got {index.dtype}")
        if isinstance(part, Tensor) and index.dtype is dtypes.uint8:
            raise InvalidIndex(
                "a uint8 index is a mask to PyTorch and positions to NumPy; "
                "say which with .bool() or .long()"
            )
        if index.shape or index.dtype is dtypes.bool_ or not is_evaluated(index):
            return index
        part = index
    if not hasattr(part, "__index__"):
        raise InvalidIndex(
            f"an index is an int, a slice, None, ..., a list, an array or a tensor, "
            f"got {describe(part)}"
        )
    return as_int(part, "an index")


def _at_least_1d(mask: Tensor) -> Tensor:
    if mask.shape:
        return mask
    # A view of a known flag would hide its value from a trace.
    return index_tensor([bool(mask)]) if is_evaluated(mask) else reshape(mask, 1)


def _dims_used(part: Any) -> int:
    return part.ndim if isinstance(part, Tensor) and part.dtype is dtypes.bool_ else 1


def _span(part: slice, size: int) -> range:
    start, stop, step = part.start, part.stop, part.step
    if not _PLAIN_BOUNDS.issuperset((type(start), type(stop), type(step))):
        start, stop, step = [
            x if x is None else as_int(x, "a slice bound") for x in (start, stop, step)
        ]
    if step == 0:
        raise InvalidArgument("a slice step cannot be 0; use a positive or negative step")
    span = range(size)[start:stop:step]
    return span if len(span) > 1 else range(span.start, span.start + 1) if span else range(0)


def _check_device(index: Tensor, input: Tensor) -> None:
    if index.device is not CPU and index.device is not input.device:
        raise mixed_devices_error(input.device, index.device)


def _check_mask(mask: Tensor, input: Tensor, dim: int) -> None:
    expected = input.shape[dim : dim + mask.ndim]
    if mask.shape != expected:
        raise InvalidIndex(
            f"a mask of shape {mask.shape} does not match {expected}, "
            f"the sizes from dimension {dim} of a tensor of shape {input.shape}"
        )
