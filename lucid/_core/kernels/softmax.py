"""Softmax and its logarithms on MLX arrays, along axes that are not negative.

On the CPU, MLX's fused kernels add a lane's exponentials one by one, so long lanes use the accurate
sum. Metal's share the last axis among up to 1,024 threads, and add in float32 whatever the dtype.
"""

from __future__ import annotations

import mlx.core as mx

from lucid._core.base.limits import Shape
from lucid._core.kernels import metal_math
from lucid._core.kernels.summation import SHORT, accurate_sum, finite_or_zero

Axes = tuple[int, ...]

_GPU_LANE = 2**18  # each thread then adds no more terms than a short sum has


def fuses_on_gpu(shape: Shape, axes: Axes) -> bool:
    """Tell whether Metal has an accurate fused kernel for these lanes."""
    return axes == (len(shape) - 1,) and 0 not in shape and shape[-1] <= _GPU_LANE


def softmax(axes: Axes, array: mx.array) -> mx.array:
    """Exponentiate and normalise an array of float32 or float64."""
    if not axes or not array.size:
        return array - array + 1
    shares = mx.softmax(array, axes)
    return shares if _is_short(array, axes) else shares / accurate_sum(shares, axes, keepdims=True)


def fused_softmax(array: mx.array) -> mx.array:
    """Do `softmax` in any floating dtype, where it `fuses_on_gpu`."""
    return mx.softmax(array, -1, precise=True)


def log_softmax(axes: Axes, array: mx.array, fuses: bool = False) -> mx.array:
    """Return the logarithm of `softmax`. `fuses` says that MLX's own sum is accurate."""
    if not array.size:
        return array
    # Subtracting the peak first keeps the digits that `x - logsumexp(x)` loses for large x.
    shifted = array - mx.max(array, axes, keepdims=True)
    if fuses or _is_short(array, axes):
        return shifted - mx.logsumexp(shifted, axes, keepdims=True)
    return shifted - _log_sum_exp(shifted, axes)


def logsumexp(axes: Axes, array: mx.array) -> mx.array:
    """Return `log(sum(exp(array)))` for an array that is not empty, keeping the axes."""
    if _is_short(array, axes) and array.dtype != mx.complex64:
        return mx.logsumexp(array, axes, keepdims=True)
    peak = finite_or_zero(mx.max(array.real, axes, keepdims=True))
    return _log_sum_exp(array - peak, axes) + peak


def _is_short(array: mx.array, axes: Axes) -> bool:
    return len(axes) == 1 and array.shape[axes[0]] <= SHORT


def _log_sum_exp(shifted: mx.array, axes: Axes) -> mx.array:
    return metal_math.log(accurate_sum(mx.exp(shifted), axes, keepdims=True))
