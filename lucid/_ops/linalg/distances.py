"""Distances between every pair of points from two sets."""

from __future__ import annotations

import math
from functools import partial

import mlx.core as mx

from lucid._core import Tensor, apply, cast, check_result
from lucid._core.api.arguments import as_real, broadcast_shapes
from lucid._core.api.decorators import op
from lucid._core.api.promotion import widened
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.kernels.matmul import matrix_product
from lucid._core.kernels.summation import accurate_sum
from lucid._ops.linalg.matmul import check_same_dtype, product_op
from lucid._ops.linalg.norms import norm_kernel, norm_slope

# For each mode, the most points in a set for which Euclidean distances come from differences.
_MODES = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": 0,
    "donot_use_mm_for_euclid_dist": math.inf,
}
_DIFFERENCES_AT_ONCE = 2**20
_CENTRE_SAMPLE = 31


@op
def cdist(
    x1: Tensor, x2: Tensor, p: float = 2, compute_mode: str = "use_mm_for_euclid_dist_if_necessary"
) -> Tensor:
    """Return the `p`-norm distance between each row of `x1` and each row of `x2`.

    With `p=2` and more than 25 rows, a matrix product does the work. That is much faster, but in
    float32 it blurs distances below about a thousandth of the points' spread; `compute_mode` can
    be `"donot_use_mm_for_euclid_dist"` to avoid it, or `"use_mm_for_euclid_dist"` to insist.
    A distance of zero has a gradient of zero.

    Args:
        x1: Floating points, of shape `(..., n, features)`.
        x2: Points of the same dtype, of shape `(..., m, features)`. The batches broadcast.
        p: The order of the norm, from 0 to `inf`.
        compute_mode: When to use the matrix product.

    Returns:
        The distances, of shape `(..., n, m)`.

    Example:
        >>> lucid.cdist(lucid.zeros(1, 2), lucid.tensor([[3.0, 4.0], [0.0, 1.0]]))
        tensor([[5., 1.]])
    """
    check_same_dtype(x1, x2)
    order = as_real(p, "p")
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise InvalidArgument(
            f"expected matrices with equally many columns, got shapes {x1.shape} and {x2.shape}"
        )
    if not x1.dtype.is_floating_point:
        raise InvalidType(f"expected a floating dtype, got {x1.dtype}; cast with .float()")
    if not order >= 0:
        raise InvalidArgument(f"p must not be negative, got {order}")
    if compute_mode not in _MODES:
        raise InvalidArgument(f"compute_mode must be one of {list(_MODES)}, got {compute_mode!r}")
    batch, counts = broadcast_shapes(x1.shape[:-2], x2.shape[:-2]), (x1.shape[-2], x2.shape[-2])
    working = widened(x1.dtype)
    check_result((*batch, *counts), working.itemsize, x1)
    first, second = (cast(x, working).expand(*batch, -1, -1) for x in (x1, x2))
    if 0 in first.shape or 0 in second.shape:
        distances = first @ second.mT
    elif order == 2 and max(counts) > _MODES[compute_mode]:
        product = product_op(_by_product, first.shape, second.shape, _by_product_vjp)
        distances = apply(product, first, second)
    else:
        kernel, vjp = partial(_by_differences, order), partial(_by_differences_vjp, order)
        distances = apply(product_op(kernel, first.shape, second.shape, vjp), first, second)
    return cast(distances, x1.dtype)


def _by_product(a: mx.array, b: mx.array) -> mx.array:
    a, b, scale = _normalised(a, b)
    own, other = (accurate_sum(mx.square(x), [x.ndim - 1], keepdims=True) for x in (a, b))
    squares = own + other.swapaxes(-1, -2) - matrix_product(2 * a, b.swapaxes(-1, -2))
    return mx.sqrt(mx.maximum(squares, 0)) * scale


def _by_product_vjp(grad: mx.array, result: mx.array, a: mx.array, b: mx.array) -> list[mx.array]:
    a, b, scale = _normalised(a, b)
    weights = grad / mx.where(result == 0, mx.inf, result / scale)
    return [
        x * accurate_sum(w, [w.ndim - 1], keepdims=True) - matrix_product(w, y)
        for x, y, w in ((a, b, weights), (b, a, weights.swapaxes(-1, -2)))
    ]


def _normalised(a: mx.array, b: mx.array) -> tuple[mx.array, mx.array, mx.array]:
    """Centre and scale the points, so that their squares neither cancel nor leave the range.

    Medians of a few points decide both, since an outlier must not spoil the other distances.
    """
    sample = mx.concatenate([a[..., :_CENTRE_SAMPLE, :], b[..., :_CENTRE_SAMPLE, :]], -2)
    sample = mx.stop_gradient(mx.where(mx.isfinite(sample), sample, 0))
    centre = _middle_row(sample)
    spread = _middle_row(mx.abs(sample - centre).max(-1, keepdims=True))
    scale = mx.where(spread > 0, mx.power(2, mx.floor(mx.log2(spread))), 1)
    return (a - centre) / scale, (b - centre) / scale, scale


def _middle_row(array: mx.array) -> mx.array:
    middle = array.shape[-2] // 2
    return mx.sort(array, -2)[..., middle : middle + 1, :]


def _by_differences(order: float, a: mx.array, b: mx.array) -> mx.array:
    parts: list[mx.array] = []
    for rows in _blocks(a, b):
        gaps = _differences(a[..., rows, :], b, after=parts[-1:])
        parts.append(norm_kernel(order, (a.ndim,), gaps))
    return mx.concatenate(parts, -3).squeeze(-1)


def _by_differences_vjp(
    order: float, grad: mx.array, result: mx.array, a: mx.array, b: mx.array
) -> list[mx.array]:
    grads_a: list[mx.array] = []
    grad_b = mx.zeros_like(b)
    for rows in _blocks(a, b):
        gaps = _differences(a[..., rows, :], b, after=[grads_a[-1], grad_b] if grads_a else [])
        slopes = norm_slope(order, (a.ndim,), gaps, result[..., rows, :, None])
        pulls = grad[..., rows, :, None] * slopes
        grads_a.append(accurate_sum(pulls, [a.ndim - 1]))
        grad_b = grad_b - accurate_sum(pulls, [a.ndim - 2])
    return [mx.concatenate(grads_a, -2), grad_b]


def _blocks(a: mx.array, b: mx.array) -> list[slice]:
    """Split the rows of `a` so that a few at a time are compared with every row of `b`."""
    step = max(_DIFFERENCES_AT_ONCE // b.size, 1)
    return [slice(start, start + step) for start in range(0, a.shape[-2], step)]


def _differences(a: mx.array, b: mx.array, after: list[mx.array]) -> mx.array:
    """Return each row of `a` less each of `b`, but not before the arrays in `after` are computed.

    MLX would otherwise start on all the blocks, and hold them together. `mx.depends` says the same
    more plainly, but cannot be batched.
    """
    for earlier in after:
        a = mx.where(False, mx.stop_gradient(earlier).reshape(-1)[:1], a)
    return a[..., None, :] - b[..., None, :, :]
