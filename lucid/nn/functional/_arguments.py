"""Checks that the functions share."""

from __future__ import annotations

from collections.abc import Collection

from lucid._core import dtypes
from lucid._core.args import as_real, describe
from lucid._core.casting import cast
from lucid._core.errors import InvalidArgument, InvalidType
from lucid._core.limits import Shape
from lucid._core.promotion import widened
from lucid._core.tensor import Tensor
from lucid._ops.axes import fractional


def wide(input: Tensor) -> Tensor:
    """Return a real floating tensor in the dtype to calculate in."""
    if input.dtype is dtypes.float32:
        return input
    return cast(input, widened(fractional(input.dtype, or_complex=False)))


def check_shape_of(name: str, given: Tensor | None, shape: Shape) -> None:
    """Raise unless an optional tensor has exactly this shape."""
    if given is not None and (not isinstance(given, Tensor) or given.shape != shape):
        error = InvalidArgument if isinstance(given, Tensor) else InvalidType
        raise error(f"{name} must be a Tensor of shape {shape}, got {describe(given)}")


def check_choice(name: str, given: str, choices: Collection[str]) -> None:
    """Raise unless a string argument is one of its choices."""
    if not isinstance(given, str) or given not in choices:
        listed = ", ".join(map(repr, choices))
        raise InvalidArgument(f"{name} must be one of {listed}; got {given!r}")


def as_fraction(value: float, name: str) -> float:
    """Return a number from 0 to 1."""
    if not 0 <= (number := as_real(value, name)) <= 1:
        raise InvalidArgument(f"{name} must be from 0 to 1, got {number}")
    return number


def present(*tensors: Tensor | None) -> list[Tensor]:
    """Return the optional arguments that were given."""
    return [tensor for tensor in tensors if tensor is not None]
