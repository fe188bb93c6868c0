"""The matrix product on MLX arrays, for the cases where `mx.matmul` refuses or loses accuracy."""

from __future__ import annotations

import math
from collections.abc import Callable

import mlx.core as mx

from lucid._core.base.limits import Shape, check_allocation
from lucid._core.base.streams import on_cpu
from lucid._core.kernels.summation import SHORT, accurate_sum

LONG = 2**15  # contractions up to this length, which covers a network's layers, are one MLX op
_GPU_HALF_LONG = 2**17  # Metal adds in float32, whose drift half precision hides up to here
_SHARING = 2  # how many times the job a repeated operand may weigh
_LIMB_BITS = 16
_EXACT_TERMS = 2 ** (53 - 2 * _LIMB_BITS)  # float64 adds this many products of limbs exactly


def product_for(left: Shape, right: Shape, dtype: mx.Dtype) -> Callable[..., mx.array]:
    """Return `mx.matmul` if that is all that `matrix_product` would do for these shapes."""
    is_dot = len(right) < 2 or right[-1] == 1
    is_plain = left[-1] <= (SHORT if is_dot else LONG) and 0 not in left and 0 not in right
    is_plain = is_plain and not _shares_much(left, right)
    return mx.matmul if is_plain and mx.issubdtype(dtype, mx.inexact) else matrix_product


def is_plain_on_gpu(left: Shape, right: Shape, dtype: mx.Dtype) -> bool:
    """Tell whether `mx.matmul` serves on Metal for a contraction that is long for the CPU."""
    is_half = dtype in (mx.float16, mx.bfloat16)
    fits = SHORT < left[-1] <= _GPU_HALF_LONG and 0 not in left and 0 not in right
    return is_half and fits and not _shares_much(left, right)


def matrix_product(left: mx.array, right: mx.array) -> mx.array:
    """Like `mx.matmul`, for two arrays of any one dtype and a contraction of any length."""
    if right.ndim == 1:
        return matrix_product(left, right[:, None]).squeeze(-1)
    if left.ndim == 1:
        return matrix_product(left[None], right).squeeze(-2)
    dtype, (rows, length), columns = left.dtype, left.shape[-2:], right.shape[-1]
    if not (left.size and right.size):
        # For an empty result, which a gradient has too, MLX frees a strided operand's copy while
        # another thread is still making it.
        return (left[..., None] * right[..., None, :, :]).sum(-2).astype(dtype)
    if mx.issubdtype(dtype, mx.inexact):
        if _shares_much(left.shape, right.shape):
            return _without_broadcast(left, right)
        if length <= (SHORT if rows == columns == 1 else LONG):
            return left @ right
        wide = mx.float32 if dtype.size == 2 else dtype
        for each in (left, right):
            check_allocation(each.shape, wide.size)
        return _product_in_blocks(left.astype(wide), right.astype(wide)).astype(dtype)
    batch = mx.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    for shape in ((*batch, rows, columns), left.shape, right.shape):
        check_allocation(shape, (mx.float32 if dtype == mx.bool_ else mx.float64).size)
    if dtype == mx.bool_:
        return left.astype(mx.float32) @ right.astype(mx.float32) > 0
    with on_cpu():
        total = mx.zeros((*batch, rows, columns), mx.uint64)
        for start in range(0, length, _EXACT_TERMS):
            terms = slice(start, min(start + _EXACT_TERMS, length))
            total = total + _integer_product(left[..., terms], right[..., terms, :])
        return total.astype(dtype)


def _shares_much(left: Shape, right: Shape) -> bool:
    """Tell whether an operand, repeated for each sample that shares it, would outweigh the job.

    MLX's derivative builds just that, and sums it afterwards.
    """
    if len(right) <= 2 or len(left) < 2 or left[:-2] == right[:-2]:
        return False
    samples = math.prod(mx.broadcast_shapes(left[:-2], right[:-2]))
    (rows, length), columns = left[-2:], right[-1]
    job = math.prod(left) + math.prod(right) + samples * rows * columns
    return samples * length * max(rows, columns) > _SHARING * job


def _without_broadcast(left: mx.array, right: mx.array) -> mx.array:
    """Make rows of the batch dimensions that only `left` has, and columns of `right`'s own."""
    rank = max(left.ndim, right.ndim)
    left, right = (each.reshape((1,) * (rank - each.ndim) + each.shape) for each in (left, right))
    shared = [axis for axis in range(rank - 2) if left.shape[axis] == right.shape[axis]]
    ours = [axis for axis in range(rank - 2) if left.shape[axis] > right.shape[axis]]
    theirs = [axis for axis in range(rank - 2) if left.shape[axis] < right.shape[axis]]
    batch, length = [left.shape[axis] for axis in shared], left.shape[-1]
    down, across = rank - 2, rank - 1
    product = matrix_product(
        left.transpose(*shared, *theirs, *ours, down, across).reshape(*batch, -1, length),
        right.transpose(*shared, *ours, *theirs, across, down).reshape(*batch, -1, length).mT,
    )
    order = [*shared, *ours, down, *theirs, across]
    sizes = [(right if axis in (*theirs, across) else left).shape[axis] for axis in order]
    return product.reshape(sizes).transpose([order.index(axis) for axis in range(rank)])


def _product_in_blocks(left: mx.array, right: mx.array) -> mx.array:
    """Contract a block at a time, because BLAS may keep one running sum, which drifts."""
    (rows, length), columns = left.shape[-2:], right.shape[-1]
    # Wide results take longer blocks, so that the partial products stay far below the inputs.
    block = max(SHORT, min(rows, columns), min(16 * min(rows, columns), LONG // 2))
    count = length // block
    if count < 2:
        return left @ right
    end = count * block
    parts = mx.unflatten(left[..., :end], -1, (count, block)).swapaxes(-2, -3) @ mx.unflatten(
        right[..., :end, :], -2, (count, block)
    )
    total = accurate_sum(parts, [parts.ndim - 3])
    return total if end == length else total + left[..., end:] @ right[..., end:, :]


def _integer_product(left: mx.array, right: mx.array) -> mx.array:
    """Multiply by long multiplication, keeping the bits that the dtype has room for."""
    lefts, rights = _limbs(left), _limbs(right)
    terms: list[mx.array] = [
        (first @ second).astype(mx.uint64) * 2 ** (_LIMB_BITS * (i + j))
        for i, first in enumerate(lefts)
        for j, second in enumerate(rights[: len(rights) - i])
    ]
    total: mx.array = sum(terms[1:], terms[0])
    return total


def _limbs(array: mx.array) -> list[mx.array]:
    # No shifts, here or above: MLX cannot batch a bitwise op with a constant.
    if array.itemsize == 1:
        array = array.astype(mx.uint16)
    limbs = array[..., None].view(mx.uint16)
    return [limbs[..., place].astype(mx.float64) for place in range(limbs.shape[-1])]
