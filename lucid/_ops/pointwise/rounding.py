"""Rounding to whole numbers and to decimal places."""

from __future__ import annotations

from functools import partial

import mlx.core as mx

from lucid._core import ArrayKernel, Tensor, constant, identity
from lucid._core.api.arguments import as_int
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.dtypes import Kind
from lucid._core.base.errors import InvalidArgument
from lucid._core.kernels.float_math import is_inexact, keep_zeros
from lucid._ops.pointwise.elementwise import FLOATING, REAL, REAL_COMPOUND, elementwise, stepwise


@op
def floor(input: Tensor) -> Tensor:
    """Round down."""
    return _to_whole(mx.floor, input)


@op
def ceil(input: Tensor) -> Tensor:
    """Round up."""
    return _to_whole(mx.ceil, input)


@op
def trunc(input: Tensor) -> Tensor:
    """Round towards zero."""
    return _to_whole(mx.trunc, input)


@op
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Round to `decimals` places, or to tens, hundreds and so on if negative. Ties go to even.

    Args:
        input: A real tensor. The result has its dtype.
        decimals: How many digits to keep after the point.

    Example:
        >>> lucid.tensor([0.5, 1.5, 2.5]).round(), lucid.tensor([1234]).round(decimals=-2)
        (tensor([0., 2., 2.]), tensor([1200]))
    """
    decimals = as_int(decimals, "decimals")
    is_integer = input.dtype._kind is Kind.INTEGER
    if decimals == 0 or (is_integer and decimals > 0):
        return _to_whole(mx.round, input)
    if not is_integer:
        return stepwise(REAL_COMPOUND, partial(_round_float, decimals), input)
    if -decimals >= len(str(dtypes.integer_range(input.dtype)[1])):
        raise InvalidArgument(f"decimals={decimals} asks for more digits than {input.dtype} has")
    return stepwise(REAL, _nearest_multiple, input, constant(10**-decimals, input.dtype))


@op
def frac(input: Tensor) -> Tensor:
    """Return `input - trunc(input)`."""
    return elementwise(FLOATING, lambda x: x - mx.trunc(x), input, vjp=identity, linear=True)


fix = trunc


def _to_whole(kernel: ArrayKernel, input: Tensor) -> Tensor:
    return stepwise(REAL, lambda x: kernel(x) if is_inexact(x) else x, input, bounds=lambda b: b)


def _round_float(decimals: int, x: mx.array) -> mx.array:
    scale = float(f"1e{abs(decimals)}")  # infinite, where `10.0 ** n` would raise
    if decimals < 0:
        steps = mx.round(x / scale)
        return mx.where(mx.isinf(x), x, keep_zeros(steps, steps * scale))
    # A number that is whole once scaled has no digits to lose, and scaling back could change it.
    scaled = x * scale
    return mx.where(mx.abs(scaled) < 2 / mx.finfo(x.dtype).eps, mx.round(scaled) / scale, x)


def _nearest_multiple(x: mx.array, step: mx.array) -> mx.array:
    count, rest, half = x // step, x % step, step // 2
    return (count + ((rest > half) | ((rest == half) & (count % 2 == 1)))) * step
