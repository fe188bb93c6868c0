"""Checks that have to look at values, and the knowledge that lets most indices skip them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import mlx.core as mx
import numpy as np

from lucid._core.base import dtypes
from lucid._core.base.context import context
from lucid._core.base.devices import CPU, META, device
from lucid._core.base.dtypes import Kind
from lucid._core.base.errors import InvalidIndex, InvalidType, LucidError, mixed_devices_error
from lucid._core.dispatch.across import Fold, merging_by
from lucid._core.dispatch.calls import apply
from lucid._core.dispatch.drafts import as_action, every_call
from lucid._core.dispatch.ops import GENERAL, MOVE, POINTWISE, REDUCTION, Kernel, Op, same_bounds
from lucid._core.dispatch.running import perform, read
from lucid._core.dispatch.steps import Step
from lucid._core.lazy.evaluation import evaluate, to_host
from lucid._core.lazy.ledger import LARGE_BYTES
from lucid._core.lazy.values import DEFERRED, Bounds, Value
from lucid._core.tensor.base import Tensor, wrap
from lucid._core.tensor.trace_hooks import local

_WIDENED_INDEX = Op(POINTWISE, lambda array: array.astype(mx.int64), bounds=same_bounds)
_CAPPED_INDEX = Op(
    POINTWISE, lambda array: mx.minimum(array, 2**63 - 1).astype(mx.int64), bounds=same_bounds
)


def require(
    find_fault: Callable[..., Sequence[mx.array]],
    *tensors: Tensor,
    error: Callable[..., LucidError],
) -> None:
    """Raise `error(*details)` if the kernel `find_fault` gives `(True, *details)`, all 0-d.

    This evaluates the tensors. Under `compile` and `vmap` the raise comes after the whole
    function has run, so the ops that follow must survive the fault without a crash or a hang.
    On "meta" there is nothing to check.
    """
    if all(tensor.device is not META for tensor in tensors):
        _require(*tensors, find_fault=find_fault, error=error)


@every_call
def _require(*tensors: Tensor, find_fault: Kernel, error: Callable[..., LucidError]) -> None:
    values = [read(tensor) for tensor in tensors]
    specs = [value.spec for value in values]
    device = next((spec.device for spec in specs if spec.device is not CPU), CPU)
    results = perform(Step(Op(GENERAL, find_fault), specs, device), [*map(wrap, values)])
    found = [read(result) for result in results]
    if context.trace is None:
        evaluate([*values, *found])
    raise_if_faulty(found, error)


def raise_if_faulty(found: Sequence[Value], error: Callable[..., LucidError]) -> None:
    """Do the second half of `require`. Under `vmap` there is one finding per sample."""
    if context.trace is not None:
        context.trace.defer(found, None, error)
        return
    evaluate(found)
    faulty, *details = np.broadcast_arrays(*[to_host(value) for value in found])
    if faulty.any():
        raise error(*[each.flat[faulty.argmax()].item() for each in details])


def require_range(
    tensor: Tensor, low: int, high: int, error: Callable[[float], LucidError]
) -> Tensor:
    """Return the tensor once no element is outside `low..high`, else raise `error(element)`.

    Nothing is evaluated if the range that is known of the tensor settles it.
    """
    if 0 in tensor.shape or tensor.device is META or within(tensor.dtype._limits, low, high):
        return tensor
    if context.trace is not None:
        value = read(tensor)
        if value.depth and not within(value.bounds, low, high):
            context.trace.defer([value], (low, high), error)
            return _clipped(tensor, low, high)
    as_action(_check_range, (low, high, error), (local(tensor),))
    return tensor


def _check_range(
    allowed: tuple[int, int, Callable[[float], LucidError]], tensors: Sequence[Tensor]
) -> Sequence[Tensor]:
    (low, high, error), (tensor,) = allowed, tensors
    known, view = tensor._storage.value.bounds, tensor._view
    if known and low <= known[0] and known[1] <= high and not (view and view.window.seen_as):
        return ()
    value = read(tensor)
    if not within(value.bounds, low, high):
        is_long = value.depth == DEFERRED and value.spec.nbytes > LARGE_BYTES
        data = to_host(_streamed_ends(value) if is_long else value).real
        smallest, largest = data.min().item(), data.max().item()
        for extreme in (smallest, largest):
            if not low - 1 < extreme < high + 1:  # a fraction is cut off; NaN fails
                raise error(extreme)
        if value.spec.dtype._kind is Kind.INTEGER:
            value.bounds = (smallest, largest)
    return ()


def _streamed_ends(value: Value) -> Value:
    def ends(array: mx.array) -> mx.array:
        return mx.stack([array.real.min(), array.real.max()])

    fold = Fold(merging_by(lambda earlier, later: ends(mx.stack([earlier, later]))))
    op = Op(REDUCTION, ends, axes=tuple(range(len(value.spec.shape))), across=fold)
    return read(perform(Step(op, [value.spec]), [wrap(value)])[0])


def within(known: Bounds | None, low: int, high: int) -> bool:
    """Tell whether a known range proves that every element lies in `low..high`."""
    return known is not None and low <= known[0] and known[1] <= high


def as_index(index: Tensor, device: device) -> Tensor:
    """Return an integer tensor ready for MLX to index with on `device`. Its range is unchecked."""
    if index.dtype._kind is not Kind.INTEGER or index.dtype is dtypes.int4:
        raise InvalidType(f"an index must have an integer dtype such as int64, got {index.dtype}")
    if index.device is not device:
        if index.device is not CPU:
            raise mixed_devices_error(device, index.device)
        index = apply(MOVE, index, device=device)
    if index.dtype in (dtypes.int32, dtypes.int64):
        return index
    if index.dtype is dtypes.uint64:  # the upper half must not turn into valid negative indices
        return apply(_CAPPED_INDEX, index)
    return apply(_WIDENED_INDEX, index)


def checked_index(
    index: Tensor, size: int, dim: int, device: device, *, negative: bool = True
) -> Tensor:
    """Return `as_index(index)` once it is sure to be valid for a dimension of `size`."""
    low = -size if negative else 0
    if not size and 0 not in index.shape:  # no clipping could make this safe to defer
        raise index_error(0, size, dim, low)
    return require_range(
        as_index(index, device), low, size - 1, lambda found: index_error(found, size, dim, low)
    )


def index_error(found: float, size: int, dim: int, low: int) -> InvalidIndex:
    """Return the error for an index outside `low..size - 1`."""
    if not size:
        return InvalidIndex(f"dimension {dim} has size 0, so no index is valid")
    return InvalidIndex(
        f"index {found} is out of range for dimension {dim} of size {size}; "
        f"valid indices are {low} to {size - 1}"
    )


def _clipped(tensor: Tensor, low: int, high: int) -> Tensor:
    """Keep the ops after a deferred check from reading or writing out of bounds."""
    smallest, largest = dtypes.integer_range(tensor.dtype)
    low, high = max(low, smallest), min(high, largest)
    bounds = (low, high) if tensor.dtype._kind is Kind.INTEGER else None
    return apply(Op(POINTWISE, lambda array: mx.clip(array, low, high), bounds=bounds), tensor)
