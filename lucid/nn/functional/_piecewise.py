"""Activation functions that are pieced together from straight lines, or from a parabola too."""

from __future__ import annotations

import mlx.core as mx

from lucid._core import Tensor, cast
from lucid._core.api.arguments import as_real
from lucid._core.api.decorators import in_place, op
from lucid._core.base.errors import InvalidArgument
from lucid._ops.linalg.matmul import check_same_dtype
from lucid._ops.random import rand
from lucid._ops.selection.fill_where import where
from lucid.nn.functional._activations import activation, delivered, leaky_relu
from lucid.nn.functional._arguments import wide


@op
def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """Clamp to a range. The gradient at both ends is zero.

    Args:
        input: A real tensor. For integers, the fractions of the limits are cut off.
        min_val: The lower limit.
        max_val: The upper limit, which must not be below it.
        inplace: Write the result into `input`.

    Example:
        >>> lucid.nn.functional.hardtanh(lucid.tensor([-3.0, 0.5, 3.0])).tolist()
        [-1.0, 0.5, 1.0]
    """
    low, high = as_limits(min_val, max_val, "min_val", "max_val")
    if not input.dtype._differentiable:
        return delivered(input, input.clamp(int(low), int(high)), inplace)
    return delivered(input, activation(_clipped, _clipped_vjp, input, low, high), inplace)


@op
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `clamp(x / 6 + 1 / 2, 0, 1)`."""
    return delivered(input, activation(_hardsigmoid, _hardsigmoid_vjp, input), inplace)


@op
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `x * hardsigmoid(x)`."""
    return delivered(input, activation(_hardswish, _hardswish_vjp, input), inplace)


@op
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Replace by zero the elements that lie within `lambd` of it."""
    return activation(_hardshrink, _shrink_vjp, input, as_real(lambd, "lambd"))


@op
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Move each element towards zero by `lambd`, but not past it."""
    if not (distance := as_real(lambd, "lambd")) >= 0:
        raise InvalidArgument(f"lambd must not be negative, got {lambd}")
    return activation(_softshrink, _shrink_vjp, input, distance)


@op
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """Replace the elements that do not exceed a threshold.

    Args:
        input: A real tensor.
        threshold: Elements above this stay.
        value: What the others become.
        inplace: Write the result into `input`.

    Example:
        >>> lucid.nn.functional.threshold(lucid.tensor([1.0, 2.0, 3.0]), 2, -9).tolist()
        [-9.0, -9.0, 3.0]
    """
    is_low = input <= as_real(threshold, "threshold")
    return delivered(input, input.masked_fill(is_low, as_real(value, "value")), inplace)


@op
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """Scale negative elements by slopes that can be trained.

    Args:
        input: A floating tensor, with any channels along dimension 1.
        weight: One slope for all elements, or a vector with one for each channel.

    Example:
        >>> lucid.nn.functional.prelu(lucid.tensor([[-4.0, -4.0]]), lucid.tensor([0.5, 2])).tolist()
        [[-2.0, -8.0]]
    """
    check_same_dtype(input, weight)
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.shape not in ((), (1,), (channels,)):
        raise InvalidArgument(
            f"an input of shape {input.shape} needs one slope, or one for each of its {channels} "
            f"channels, got a weight of shape {weight.shape}"
        )
    x, upright = wide(input), (weight.numel(),) + (1,) * (input.ndim - 2) if input.shape else ()
    return cast(x * where(x > 0, 1.0, wide(weight).reshape(upright)), input.dtype)


@op
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """Scale each negative element by a random slope.

    Args:
        input: A floating tensor.
        lower: The least slope.
        upper: The greatest slope.
        training: Draw the slopes uniformly. Otherwise all are the middle of the range.
        inplace: Write the result into `input`.

    Example:
        >>> lucid.nn.functional.rrelu(lucid.tensor([-4.0, 4.0]), 0.25, 0.75).tolist()
        [-2.0, 4.0]
    """
    low, high = as_limits(lower, upper, "lower", "upper")
    if not training:
        return leaky_relu(input, (low + high) / 2, inplace)
    x = wide(input)
    slopes = rand(x.shape, dtype=x.dtype, device=x.device) * (high - low) + low
    return delivered(input, cast(x * where(x > 0, 1.0, slopes), input.dtype), inplace)


hardtanh_, threshold_, rrelu_ = in_place(hardtanh), in_place(threshold), in_place(rrelu)


def as_limits(low: float, high: float, low_name: str, high_name: str) -> tuple[float, float]:
    """Return the ends of a range, which must be in order."""
    limits = as_real(low, low_name), as_real(high, high_name)
    if not limits[0] <= limits[1]:
        raise InvalidArgument(f"{low_name} ({low}) must not exceed {high_name} ({high})")
    return limits


def _clipped(x: mx.array, low: float, high: float) -> mx.array:
    return mx.clip(x, low, high)


def _clipped_vjp(grad: mx.array, x: mx.array, low: float, high: float) -> mx.array:
    return mx.where((x <= low) | (x >= high), 0, grad)


def _hardsigmoid(x: mx.array) -> mx.array:
    return mx.clip(x + 3, 0, 6) / 6


def _hardsigmoid_vjp(grad: mx.array, x: mx.array) -> mx.array:
    return mx.where(mx.abs(x) < 3, grad / 6, 0)


def _hardswish(x: mx.array) -> mx.array:
    return x * _hardsigmoid(x)


def _hardswish_vjp(grad: mx.array, x: mx.array) -> mx.array:
    return mx.where(x <= -3, 0, mx.where(x >= 3, grad, grad * (x / 3 + 0.5)))


def _hardshrink(x: mx.array, distance: float) -> mx.array:
    return mx.where(mx.abs(x) <= distance, 0, x)


def _softshrink(x: mx.array, distance: float) -> mx.array:
    return x - mx.clip(x, -distance, distance)


def _shrink_vjp(grad: mx.array, x: mx.array, distance: float) -> mx.array:
    return mx.where(mx.abs(x) <= distance, 0, grad)
