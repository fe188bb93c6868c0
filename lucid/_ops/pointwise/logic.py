"""Logical ops, for which anything but zero is true, and ops on the bits of integers."""

from __future__ import annotations

import mlx.core as mx

from lucid._core import ArrayKernel, Tensor, cast
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.kernels.float_math import UNSIGNED_OF_SIZE
from lucid._ops.pointwise import bounds as bounds_rules
from lucid._ops.pointwise.elementwise import (
    ANY,
    BITWISE,
    INTEGRAL,
    Operand,
    as_operand,
    elementwise,
)


@op
def logical_not(input: Tensor) -> Tensor:
    """Tell which elements are zero."""
    return elementwise(ANY, lambda x: x == 0, input)


@op
def logical_and(input: Operand, other: Operand) -> Tensor:
    """Tell where both elements are nonzero."""
    return _on_truths(mx.logical_and, input, other)


@op
def logical_or(input: Operand, other: Operand) -> Tensor:
    """Tell where either element is nonzero."""
    return _on_truths(mx.logical_or, input, other)


@op
def logical_xor(input: Operand, other: Operand) -> Tensor:
    """Tell where exactly one of the elements is nonzero."""
    return _on_truths(mx.not_equal, input, other)


@op
def bitwise_not(input: Tensor) -> Tensor:
    """Return `~input`, for bools and integers."""
    return elementwise(BITWISE, _inverted, input)


@op
def bitwise_and(input: Operand, other: Operand) -> Tensor:
    """Return `input & other`, for bools and integers."""
    return elementwise(BITWISE, mx.bitwise_and, input, other, bounds=bounds_rules.of_bitwise_and)


@op
def bitwise_or(input: Operand, other: Operand) -> Tensor:
    """Return `input | other`, for bools and integers."""
    return elementwise(BITWISE, mx.bitwise_or, input, other)


@op
def bitwise_xor(input: Operand, other: Operand) -> Tensor:
    """Return `input ^ other`, for bools and integers."""
    return elementwise(BITWISE, mx.bitwise_xor, input, other)


@op
def bitwise_left_shift(input: Operand, other: Operand) -> Tensor:
    """Return `input << other`. A negative or too large count shifts every bit out."""
    return elementwise(INTEGRAL, _shift_left, input, other)


@op
def bitwise_right_shift(input: Operand, other: Operand) -> Tensor:
    """Return `input >> other`, keeping the sign. A negative or too large count leaves 0 or -1."""
    return elementwise(INTEGRAL, _shift_right, input, other)


def _on_truths(kernel: ArrayKernel, *operands: Operand) -> Tensor:
    # Each is judged in its own dtype: promotion could round a tiny number to zero.
    given = [as_operand(each, operands) for each in operands]
    truths = [cast(x, dtypes.bool_) if isinstance(x, Tensor) else bool(x) for x in given]
    return elementwise(BITWISE, kernel, *truths)


def _inverted(x: mx.array) -> mx.array:
    # MLX cannot export its `~` for integers.
    return ~x if x.dtype == mx.bool_ else x ^ mx.array(-1).astype(x.dtype)


def _usable_count(count: mx.array) -> tuple[mx.array, mx.array]:
    """Return counts that the processor can shift by, and where those are the given ones."""
    most = 8 * count.dtype.size - 1
    valid = (count >= 0) & (count <= most)
    return mx.where(valid, count, most), valid


def _shift_left(x: mx.array, count: mx.array) -> mx.array:
    count, valid = _usable_count(count)
    unsigned = UNSIGNED_OF_SIZE[x.dtype.size]  # shifting into a sign bit is undefined
    return (x.astype(unsigned) << count.astype(unsigned)).astype(x.dtype) * valid


def _shift_right(x: mx.array, count: mx.array) -> mx.array:
    count, valid = _usable_count(count)
    return (x >> count) * valid if mx.issubdtype(x.dtype, mx.unsignedinteger) else x >> count
