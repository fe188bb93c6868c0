"""Dropout."""

from __future__ import annotations

import math
from functools import partial

import mlx.core as mx

from lucid._core import POINTWISE, Op, RoutedRule, Tensor, apply
from lucid._core.api.decorators import op, store
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape
from lucid._core.base.situations import EAGER, ON_GPU
from lucid._core.kernels.fusing import fused_in_float32, in_float32
from lucid._ops.random import rand
from lucid.nn.functional._activations import SELU_ALPHA, SELU_SCALE, delivered
from lucid.nn.functional._arguments import as_fraction, spatial_axes, wide, working_dtype


@op
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p` and divide the rest by `1 - p`.

    Args:
        input: A floating tensor.
        p: From 0 to 1.
        training: If False, return the input.
        inplace: Write the result into `input`.

    Example:
        >>> lucid.nn.functional.dropout(lucid.ones(100), 0.75).unique().tolist()
        [0.0, 4.0]
    """
    return _drop(input, input.shape, p, training, inplace)


@op
def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Like `dropout`, but zero whole channels of shape `(batch, channels, length)`, or no batch."""
    return _drop(input, _channels(input, spatial_axes(input, 1).start), p, training, inplace)


@op
def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Like `dropout`, but zero whole channels of shape `(batch, channels, ...)`."""
    return _drop(input, _channels(input, 2), p, training, inplace)


@op
def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Like `dropout`, but zero whole channels of a volume, or of a batch of volumes."""
    return _drop(input, _channels(input, spatial_axes(input, 3).start), p, training, inplace)


@op
def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Drop elements in the way that suits `selu`: an input keeps mean 0 and variance 1.

    A dropped element becomes the lowest value of `selu`. All are then scaled and shifted.

    Args:
        input: A floating tensor.
        p: The probability that an element is dropped.
        training: If False, return the input.
        inplace: Write the result into `input`.

    Example:
        >>> x = lucid.nn.functional.alpha_dropout(lucid.randn(10_000), 0.2, training=True)
        >>> round(x.std().item())
        1
    """
    return _saturate(input, input.shape, p, training, inplace)


@op
def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Like `alpha_dropout`, but drop whole channels of shape `(batch, channels, ...)`."""
    return _saturate(input, _channels(input, 2), p, training, inplace)


def _channels(input: Tensor, leading: int) -> Shape:
    """Return the shape with one draw for each position in the leading dimensions."""
    if input.ndim < leading:
        raise InvalidArgument(f"expected shape (batch, channels, ...), got {input.shape}")
    return input.shape[:leading] + (1,) * (input.ndim - leading)


def _saturate(input: Tensor, draws: Shape, p: float, training: bool, inplace: bool) -> Tensor:
    if as_fraction(p, "p") in (0, 1) or not training:
        return _drop(input, draws, p, training, inplace)
    depth = SELU_ALPHA * SELU_SCALE
    dropped = rand(draws, dtype=dtypes.float32, device=input.device) < p
    spread = math.sqrt((1 - p) * (1 + p * depth**2))
    result = (wide(input).masked_fill(dropped, -depth) + p * depth) / spread
    return delivered(input, result, inplace)


def _drop(input: Tensor, draws: Shape, p: float, training: bool, inplace: bool) -> Tensor:
    if not as_fraction(p, "p") or not training:
        return input
    is_half, scale = working_dtype(input) is not input.dtype, 1 / (1 - p) if p < 1 else 0.0

    def thinned(array: mx.array, kept: mx.array) -> mx.array:
        return array * kept * scale

    def fused(array: mx.array, kept: mx.array) -> mx.array:
        return fused_in_float32(_product, array, kept, mx.array(float(scale)))

    kernel = partial(in_float32, thinned) if is_half else thinned
    routes = {ON_GPU | EAGER: fused}
    thinning = Op(POINTWISE, kernel, RoutedRule(kernel, routes), linear=True, routes=routes)
    result = apply(thinning, input, rand(draws, dtype=dtypes.float32, device=input.device) >= p)
    return store(input, result) if inplace else result


def _product(array: mx.array, kept: mx.array, scale: mx.array) -> mx.array:
    return array * kept * scale
