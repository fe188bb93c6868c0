"""Kernels that turn a key into uniform numbers.

MLX's own samplers go through float32, which loses the low bits of a large integer and can reach
the upper end of a range. These use its raw bits only.
"""

from __future__ import annotations

import math

import mlx.core as mx

from lucid._core.base import dtypes
from lucid._core.base.limits import Shape, check_shape


def words32(key: mx.array, shape: Shape) -> mx.array:
    """Return uniform uint32 numbers."""
    (count,) = check_shape((math.prod(shape),))
    pairs = mx.random.split(key, (count + 1) // 2)
    return (pairs.reshape(-1)[:count] if count % 2 else pairs).reshape(shape)


def words64(key: mx.array, shape: Shape) -> mx.array:
    """Return uniform uint64 numbers."""
    (count,) = check_shape((math.prod(shape),))
    return mx.random.split(key, count).view(mx.uint64).reshape(shape)


def unit_interval(
    key: mx.array, shape: Shape, dtype: dtypes.dtype, *, batchable: bool = False
) -> mx.array:
    """Return numbers in [0, 1), on the finest even grid that a real floating dtype holds.

    MLX cannot batch a shift by a constant, so `batchable` divides instead, which is slower.
    """
    bits, is_double = dtypes.SIGNIFICAND_BITS[dtype], dtype is dtypes.float64
    words, spare = (
        (words64(key, shape), 64 - bits) if is_double else (words32(key, shape), 32 - bits)
    )
    steps = words // 2**spare if batchable else words >> spare
    return (steps.astype(mx.float64 if is_double else mx.float32) * 2.0**-bits).astype(dtype._mlx)


def fine_unit_interval(key: mx.array, shape: Shape) -> mx.array:
    """Return float32 numbers in (0, 1) that resolve odds down to 2**-64, not just 2**-24."""
    return mx.clip(words64(key, shape).astype(mx.float32) * 2.0**-64, 2.0**-65, 1 - 2.0**-24)


def standard_normal(key: mx.array, shape: Shape, dtype: dtypes.dtype) -> mx.array:
    """Return normal numbers of a real floating dtype."""
    if dtype is not dtypes.float64:
        return mx.random.normal(shape, key=key).astype(dtype._mlx)
    radius, angle = (unit_interval(each, shape, dtype) for each in mx.random.split(key))
    return mx.sqrt(-2 * mx.log1p(-radius)) * mx.cos(angle * mx.array(math.tau, mx.float64))


def standard_exponential(key: mx.array, shape: Shape, dtype: mx.Dtype) -> mx.array:
    """Return positive float32 or float64 numbers of mean 1, finely resolved at both ends."""
    words = words64(key, shape)
    # A distance in (0, 1/2] from one end of the unit interval. The last bit picks the end.
    from_end = ((words >> 1).astype(dtype) + 0.5) * 2.0**-64
    return -mx.where((words & 1).astype(mx.bool_), mx.log(from_end), mx.log1p(-from_end))


def below(key: mx.array, shape: Shape, limit: mx.array) -> mx.array:
    """Return uint64 numbers below `limit`, each within 2**-64 of its fair share.

    This is the whole part of `limit` times a fraction of 128 random bits.
    """
    high, low = (words64(each, shape) for each in mx.random.split(key))
    middle = high * limit
    carry = middle + _upper_half(low, limit) < middle
    return _upper_half(high, limit) + carry.astype(mx.uint64)


def unsigned(number: int) -> mx.array:
    """Return an integer modulo 2**64 as uint64. MLX takes no Python int from 2**63 up."""
    return mx.array((number + 2**63) % 2**64 - 2**63, mx.int64).astype(mx.uint64)


def _upper_half(first: mx.array, second: mx.array) -> mx.array:
    """Return the upper 64 bits of a 128-bit product."""
    mask = unsigned(2**32 - 1)
    a, b, c, d = first >> 32, first & mask, second >> 32, second & mask
    cross = a * d + (b * d >> 32)
    return a * c + (cross >> 32) + ((cross & mask) + b * c >> 32)
