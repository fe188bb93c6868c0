"""Dropout."""

from __future__ import annotations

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
from lucid.nn.functional._arguments import as_fraction, working_dtype


@op
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p` and divide the rest by `1 - p`."""
    return _drop(input, input.shape, p, training, inplace)


@op
def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Like `dropout`, but zero whole channels of shape `(batch, channels, ...)`."""
    if input.ndim < 2:
        raise InvalidArgument(f"expected shape (batch, channels, ...), got {input.shape}")
    return _drop(input, input.shape[:2] + (1,) * (input.ndim - 2), p, training, inplace)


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
