"""Scaling by powers of two."""

from __future__ import annotations

import math

import mlx.core as mx

from lucid._core import Tensor
from lucid._core.api.decorators import op
from lucid._core.kernels.metal_math import power
from lucid._ops.pointwise.elementwise import REAL_ANALYTIC, elementwise

_LONGEST_SHIFT = {4: 300, 8: 2200}  # by itemsize: past this, every result is 0 or infinite


@op
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """Return `input * 2**other` for real tensors, even where the power alone would overflow."""
    return elementwise(REAL_ANALYTIC, _ldexp, input, other, vjp=_ldexp_vjp)


def _ldexp(x: mx.array, exponent: mx.array) -> mx.array:
    limit, two = _LONGEST_SHIFT[x.itemsize], mx.array(2, x.dtype)
    exponent = mx.where(mx.isinf(exponent), exponent, mx.clip(exponent, -limit, limit))
    third = mx.stop_gradient(mx.clip(exponent, -limit, limit) / 3).astype(mx.int32).astype(x.dtype)
    step = power(two, third)
    return x * step * step * power(two, exponent - 2 * third)


def _ldexp_vjp(grad: mx.array, result: mx.array, x: mx.array, exponent: mx.array) -> list[mx.array]:
    return [_ldexp(grad, exponent), grad * result * math.log(2)]
