"""Reading the arguments that many ops share: integers, dimensions, shapes and numbers."""

from __future__ import annotations

import operator
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

import numpy as np

from lucid._core.base.dtypes import Number, bool_
from lucid._core.base.errors import InvalidArgument, InvalidDimension, InvalidType, LucidError
from lucid._core.base.limits import Shape, check_shape
from lucid._core.tensor.base import Tensor

Dims = int | Sequence[int]
Size = int | Sequence[int]

_INTS = frozenset({int})
# A bool under one of these names is a flag that slipped into the wrong place, as in `x.sort(True)`.
_DIMENSION_NAMES = ("dim", "dims", "axis", "axes")


def describe(value: object) -> str:
    """Name a wrong argument for an error message, without evaluating or printing a tensor."""
    if isinstance(value, Tensor | np.ndarray):
        return f"{type(value).__name__} of shape {value.shape} and dtype {value.dtype}"
    return f"{type(value).__name__} {reprlib.repr(value)}"


def as_int(value: SupportsIndex, name: str) -> int:
    """Return an integer argument, which may be a NumPy integer or a one-element tensor.

    A bool counts as 0 or 1, unless `name` ends in a word for a dimension.
    """
    if type(value) is int:
        return value
    is_flag = type(value) is bool or (isinstance(value, Tensor) and value.dtype is bool_)
    if is_flag and name.endswith(_DIMENSION_NAMES):
        raise InvalidType(
            f"{name} must be an integer, got {describe(value)}; give a flag by its keyword"
        )
    try:
        return operator.index(value)
    except TypeError as error:
        if isinstance(error, LucidError) and not isinstance(error, InvalidType):
            raise
        raise InvalidType(f"{name} must be an integer, got {describe(value)}") from None


def as_ints(values: Any, name: str) -> tuple[int, ...]:
    """Return one integer, or a sequence of them, as a tuple. `(f(2, 3), f((2, 3)))` agree."""
    if isinstance(values, tuple) and len(values) == 1:
        values = values[0]
    if type(values) is int:
        return (values,)
    if type(values) in (tuple, list) and _INTS.issuperset(map(type, values)):
        return tuple(values)
    if isinstance(values, Tensor | np.ndarray):
        values = values.tolist()
    if not isinstance(values, Iterable):
        return (as_int(values, name),)
    return tuple([as_int(value, f"each entry of {name}") for value in values])


def as_shape(size: Any) -> Shape:
    """Return the shape of a new tensor."""
    return check_shape(as_ints(size, "size"))


def as_number(value: object, name: str) -> Number:
    """Return a Python number, given one, a NumPy scalar or a 0-d tensor (which is evaluated)."""
    if type(value) is float or type(value) is int:
        return value
    if isinstance(value, Tensor | np.generic | np.ndarray) and not value.shape:
        value = value.item()
    if not isinstance(value, int | float | complex):
        raise InvalidType(f"{name} must be a number, got {describe(value)}")
    return value


def as_real(value: object, name: str) -> float:
    """Like `as_number`, for an argument that cannot be complex. An int stays an int."""
    number = as_number(value, name)
    if isinstance(number, complex):
        raise InvalidType(f"{name} must be a real number, got {number}")
    return number


def as_tensors(tensors: Iterable[Tensor]) -> list[Tensor]:
    """Return a sequence argument as a list of at least one tensor."""
    if type(tensors) is not list and (
        isinstance(tensors, Tensor) or not isinstance(tensors, Iterable)
    ):
        raise InvalidType(f"expected a sequence of tensors, got {describe(tensors)}")
    listed = list(tensors)
    if not listed:
        raise InvalidArgument("expected at least one tensor, got an empty sequence")
    for position, each in enumerate(listed):
        if not isinstance(each, Tensor):
            raise InvalidType(f"entry {position} must be a Tensor, got {describe(each)}")
    return listed


def resolve_dim(dim: int, ndim: int) -> int:
    """Return a dimension counted from the front. A 0-d tensor accepts 0 and -1, as in PyTorch."""
    dim, count = dim if type(dim) is int else as_int(dim, "dim"), ndim or 1
    if not -count <= dim < count:
        raise InvalidDimension(f"dim {dim} is out of range; expected {-count} to {count - 1}")
    return dim % count


def resolve_dims(dims: Dims, ndim: int) -> tuple[int, ...]:
    """Return distinct dimensions counted from the front, in the order given."""
    given = as_ints(dims, "dim")
    resolved = tuple([resolve_dim(dim, ndim) for dim in given])
    if len(set(resolved)) < len(resolved):
        raise InvalidArgument(f"dims {given} name a dimension twice")
    return resolved


def existing_dim(input: Tensor, dim: int) -> int:
    """Like `resolve_dim`, for ops that cannot work on a 0-d tensor."""
    if not input.shape:
        raise InvalidDimension("expected a tensor with at least one dimension, got a 0-d tensor")
    return resolve_dim(dim, input.ndim)


def broadcast_shapes(*shapes: Size) -> Shape:
    """Return the shape that all the given shapes broadcast to.

    Args:
        *shapes: Shapes, aligned at their last dimension. A size of 1 stretches to fit the others.

    Raises:
        InvalidArgument: If two sizes of one dimension differ, and neither is 1.

    Example:
        >>> lucid.broadcast_shapes((4, 1, 3), (2, 1))
        (4, 2, 3)
    """
    given = [as_ints(shape, "size") for shape in shapes]  # a deferred tensor's may be very long
    for shape in given:
        if min(shape, default=0) < 0:
            check_shape(shape)
    result = [1] * max(map(len, given), default=0)
    for shape in given:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if size != 1 and result[dim] not in (1, size):
                raise InvalidArgument(f"shapes {', '.join(map(str, given))} cannot be broadcast")
            result[dim] = result[dim] if size == 1 else size
    return tuple(result)
