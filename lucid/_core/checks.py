"""Checks that have to look at values, and the knowledge that lets most indices skip them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import mlx.core as mx

from lucid._core import dtypes
from lucid._core.devices import CPU, device
from lucid._core.dispatch import apply, mixed_devices_error, read, rearrange, run
from lucid._core.dtypes import Kind
from lucid._core.errors import InvalidIndex, InvalidType, LucidError
from lucid._core.evaluation import evaluate, to_host
from lucid._core.tensor import Tensor, wrap


def require(
    find_fault: Callable[..., Sequence[mx.array]],
    *tensors: Tensor,
    error: Callable[..., LucidError],
) -> None:
    """Raise `error(*details)` if the kernel `find_fault` gives `(True, *details)`, all 0-d.

    This evaluates the tensors. Under `compile` and `vmap` the raise comes after the whole
    function has run, so the ops that follow must survive the fault without a crash or a hang.
    """
    values = [read(tensor) for tensor in tensors]
    device = next((value.device for value in values if value.device is not CPU), CPU)
    found = run(find_fault, values, device, None, None)
    evaluate([*values, *found])
    faulty, *details = (to_host(value).item() for value in found)
    if faulty:
        raise error(*details)


def require_range(
    tensor: Tensor, low: int, high: int, error: Callable[[float], LucidError]
) -> Tensor:
    """Return the tensor once no element is outside `low..high`, else raise `error(element)`.

    Nothing is evaluated if the range that is known of the tensor settles it.
    """
    known = tensor._storage.value.bounds or tensor.dtype._limits
    if 0 in tensor.shape or (known and low <= known[0] and known[1] <= high):
        return tensor
    value = read(tensor)
    data = to_host(value).real
    smallest, largest = data.min().item(), data.max().item()
    for extreme in (smallest, largest):
        if not low - 1 < extreme < high + 1:  # a fraction is cut off; NaN fails
            raise error(extreme)
    if value.dtype._kind is Kind.INTEGER:
        value.bounds = (smallest, largest)
    return wrap(value)


def as_index(index: Tensor, device: device) -> Tensor:
    """Return an integer tensor ready for MLX to index with on `device`. Its range is unchecked."""
    if index.dtype._kind is not Kind.INTEGER or index.dtype is dtypes.int4:
        raise InvalidType(f"an index must have an integer dtype such as int64, got {index.dtype}")
    if index.device is not device:
        if index.device is not CPU:
            raise mixed_devices_error(device, index.device)
        index = rearrange(lambda array: array, index, device=device)
    if index.dtype in (dtypes.int32, dtypes.int64):
        return index
    bounds = index._storage.value.bounds or index.dtype._limits
    if index.dtype is dtypes.uint64:  # the upper half must not turn into valid negative indices
        return apply(lambda a: mx.minimum(a, 2**63 - 1).astype(mx.int64), index, bounds=bounds)
    return apply(lambda array: array.astype(mx.int64), index, bounds=bounds)


def checked_index(
    index: Tensor, size: int, dim: int, device: device, *, negative: bool = True
) -> Tensor:
    """Return `as_index(index)` once it is sure to be valid for a dimension of `size`."""
    low = -size if negative else 0
    return require_range(
        as_index(index, device), low, size - 1, lambda found: index_error(found, size, dim, low)
    )


def index_error(found: float, size: int, dim: int, low: int) -> InvalidIndex:
    """Return the error for an index outside `low..size - 1`."""
    allowed = f"valid indices are {low} to {size - 1}" if size else "no index is valid"
    return InvalidIndex(
        f"index {found} is out of range for dimension {dim} of size {size}; {allowed}"
    )


def bounded(tensor: Tensor, low: int, high: int) -> Tensor:
    """Declare that a new integer result lies in `low..high` whatever its inputs were."""
    tensor._storage.value.bounds = (low, high)
    return tensor
