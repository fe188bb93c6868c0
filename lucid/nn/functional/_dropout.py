"""Dropout."""

from __future__ import annotations

import mlx.core as mx

from lucid._core import POINTWISE, Op, Tensor, apply, cast
from lucid._core.api.decorators import op, store
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape
from lucid._ops.random import rand
from lucid.nn.functional._arguments import as_fraction, wide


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
    x, scale = wide(input), 1 / (1 - p) if p < 1 else 0.0

    def thinned(array: mx.array, kept: mx.array) -> mx.array:
        return array * kept * scale

    kept = rand(draws, dtype=dtypes.float32, device=x.device) >= p
    result = apply(Op(POINTWISE, thinned, vjp=thinned, linear=True), x, kept)
    return store(input, result) if inplace else cast(result, input.dtype)
