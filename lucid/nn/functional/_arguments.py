"""Checks that the functions share."""

from __future__ import annotations

from collections.abc import Collection

import mlx.core as mx

from lucid._core import POINTWISE, Op, Tensor, apply, cast, identity
from lucid._core.api.arguments import Size, as_ints, as_real, describe
from lucid._core.api.promotion import widened
from lucid._core.base import dtypes
from lucid._core.base.devices import is_gpu
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.limits import MAX_DIMENSION, Shape
from lucid._ops.reductions.axes import fractional


def working_dtype(input: Tensor) -> dtypes.dtype:
    """Return the dtype to calculate in, for a real floating tensor."""
    return widened(fractional(input.dtype, or_complex=False))


def wide(input: Tensor) -> Tensor:
    """Return a real floating tensor in the dtype to calculate in."""
    return input if input.dtype is dtypes.float32 else cast(input, working_dtype(input))


def at_least(divisor: Tensor, eps: float) -> Tensor:
    """Raise a divisor to `eps`. As in PyTorch, its gradient passes as if it were unchanged."""
    return apply(Op(POINTWISE, lambda x: mx.maximum(x, eps), identity, linear=True), divisor)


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


def per_axis(value: Size, rank: int, name: str, least: int) -> tuple[int, ...]:
    """Return a setting such as a stride, given once or for each spatial dimension."""
    sizes = as_ints(value, name)
    if len(sizes) not in (1, rank) or not all(least <= size <= MAX_DIMENSION for size in sizes):
        counts = "an integer" if rank == 1 else f"one integer or {rank}"
        raise InvalidArgument(f"{name} must be {counts} from {least} to 2**31 - 1, got {value}")
    return sizes * (rank // len(sizes))


def spatial_axes(input: Tensor, rank: int) -> range:
    """Return the last `rank` axes of an input with channels and perhaps a batch before them."""
    if input.ndim - rank not in (1, 2):
        names = ("length", "height, width", "depth, height, width")[rank - 1]
        raise InvalidArgument(
            f"expected shape (batch, channels, {names}) or (channels, {names}), got {input.shape}"
        )
    return range(input.ndim - rank, input.ndim)


def on_gpu(input: Tensor) -> bool:
    """Tell whether a GPU computes this tensor. Its fused kernels keep long sums accurate."""
    return is_gpu(input.device)
