"""Attention on MLX arrays, by Metal's fused kernels or by two products and a softmax.

Where MLX has no fused kernel it quietly computes the scores in the inputs' dtype, in which they
lose most of their digits or overflow. So half precision is never left to that fallback.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import mlx.core as mx

from lucid._core.base.limits import Shape, check_allocation
from lucid._core.kernels.fusing import pending_primitives, widen
from lucid._core.kernels.matmul import matrix_product
from lucid._core.kernels.softmax import softmax

# Up to either size, Metal's fused kernels keep the scores of half precision in float32.
_NATIVE_FEATURES, _NATIVE_QUERIES = 128, 8
_LOWEST_MASK = mx.finfo(mx.float32).min / 2
_LARGE_CACHE = 2**22  # elements, beyond which keys and values are widened a block at a time
_CACHE_BLOCK = 2**17
_COMPOSED_KEYS = 2**10  # on the CPU, MLX's own attention keeps one running sum over the keys


def grouped_product(left: mx.array, right: mx.array) -> mx.array:
    """Multiply matrices, where each head (dimension -3) of `right` serves a run of `left`'s."""
    *batch, heads, rows, length = left.shape
    groups = right.shape[-3]
    product = matrix_product(left.reshape(*batch, groups, heads // groups * rows, length), right)
    return product.reshape(*product.shape[:-3], heads, rows, right.shape[-1])


def composes(query: Shape, key: Shape, dtype: mx.Dtype) -> bool:
    """Tell whether `composed_by_mlx` is accurate on the CPU, and may have its inputs widened."""
    fits = dtype == mx.float32 or (dtype.size == 2 and math.prod(key) <= _LARGE_CACHE)
    if not fits or len(query) != 4 or key[2] > _COMPOSED_KEYS:
        return False
    return query[1] == key[1] or query[2] == 1


class Attention(NamedTuple):
    """The kernels for queries, keys and values of one rank up to 4, and any additive mask.

    Keys and values may have fewer heads. The mask must leave each query a key.
    """

    scale: float
    is_causal: bool  # for as many queries as keys, and no mask

    def portable(self, *arrays: mx.array) -> mx.array:
        """Attend in float32 at least, holding all the scores."""
        q, k, v, *mask = map(_with_rank_4, arrays)
        q = widen(q) * self.scale
        check_allocation((*q.shape[:3], k.shape[2]), q.itemsize)
        keys, values = _in_blocks(k, q), _in_blocks(v, q)
        parts = [grouped_product(q, widen(block).swapaxes(2, 3)) for block in keys]
        scores = mx.concatenate(parts, 3) + mask[0] if mask else mx.concatenate(parts, 3)
        if self.is_causal:
            positions = mx.arange(k.shape[2])
            scores = mx.where(positions <= positions[:, None], scores, -math.inf)
        weights, start, parts = softmax((3,), scores), 0, []
        for block in values:
            parts.append(
                grouped_product(weights[..., start : start + block.shape[2]], widen(block))
            )
            start += block.shape[2]
        return _like(mx.stack(parts).sum(0) if parts[1:] else parts[0], arrays[0])

    def composed_by_mlx(
        self, q: mx.array, k: mx.array, v: mx.array, mask: mx.array | None = None
    ) -> mx.array:
        """Do `portable` in one call, for float32 arrays that it `composes`."""
        (batch, heads, _, features), groups = q.shape, k.shape[1]
        if heads == groups:
            hidden = "causal" if self.is_causal else mask
            return mx.fast.scaled_dot_product_attention(q, k, v, scale=self.scale, mask=hidden)
        # The lone queries of a group's heads go as the rows of one product.
        q = q.reshape(batch, groups, heads // groups, features)
        if mask is not None and mask.ndim > 2 and mask.shape[-3] > 1:
            mask = mask.reshape(*mask.shape[:-3], *q.shape[1:3], mask.shape[-1])
        result = mx.fast.scaled_dot_product_attention(q, k, v, scale=self.scale, mask=mask)
        return result.reshape(batch, heads, 1, v.shape[3])

    def portable_vjp(self, grad: mx.array, _: mx.array, *arrays: mx.array) -> list[mx.array]:
        """Differentiate `portable`, which computes the weights again."""
        return _vjp(self.portable, grad, arrays)[1]

    def fused(self, *arrays: mx.array) -> mx.array:
        """Attend in one kernel, if Metal has one for these shapes."""
        q, _, v, *_ = arrays
        is_native = q.shape[-2] <= _NATIVE_QUERIES or v.shape[-1] <= _NATIVE_FEATURES
        is_native = is_native and arrays[-1].dtype == q.dtype  # a wider mask keeps its digits
        try:
            result = self._by_mlx(*(arrays if is_native else map(widen, arrays)), force_fused=True)
        except ValueError:
            return self.portable(*arrays)
        return result.astype(q.dtype)

    def fused_vjp(self, grad: mx.array, result: mx.array, *arrays: mx.array) -> list[mx.array]:
        """Differentiate with the fused kernels, in float32, if Metal has them for these shapes."""
        if _trains_fused(self, *[each.shape for each in arrays]):
            return _vjp(self._by_mlx, grad, arrays)[1]
        return self.portable_vjp(grad, result, *arrays)

    def before_fused_vjp(self, *arrays: mx.array) -> mx.array:
        """Attend with the very kernel that `fused_vjp` repeats, so that `compile` runs it once."""
        q, _, v, *_ = arrays
        if not _trains_fused(self, *[each.shape for each in arrays]):
            return self.fused(*arrays)
        return _vjp(self._by_mlx, mx.zeros((*q.shape[:-1], v.shape[-1])), arrays)[0].astype(q.dtype)

    def _by_mlx(self, *arrays: mx.array, **options: Any) -> mx.array:
        q, k, v, *masks = map(_with_rank_4, arrays)
        mask: Any = _within_range(masks[0]) if masks else "causal" if self.is_causal else None
        result = mx.fast.scaled_dot_product_attention(
            q, k, v, scale=self.scale, mask=mask, **options
        )
        return _like(result, arrays[0])


@lru_cache(maxsize=256)
def _trains_fused(attention: Attention, *shapes: Shape) -> bool:
    arrays = [mx.zeros(shape) for shape in shapes]
    grad = mx.zeros((*shapes[0][:-1], shapes[2][-1]))
    made = pending_primitives(*_vjp(attention._by_mlx, grad, arrays)[1][:3])
    return {"ScaledDotProductAttention", "ScaledDotProductAttentionVJP"} <= made


def _vjp(
    kernel: Any, grad: mx.array, arrays: Sequence[mx.array]
) -> tuple[mx.array, list[mx.array]]:
    """Return a kernel's result and gradients in float32 at least. The mask is a constant."""
    (result,), grads = mx.vjp(
        lambda q, k, v, *mask: kernel(q, k, v, *map(mx.stop_gradient, mask)),
        [widen(each) for each in arrays],
        [widen(grad)],
    )
    return result, grads


def _within_range(mask: mx.array) -> mx.array:
    """Metal multiplies a mask by log2(e), which would turn the lowest finite number into -inf."""
    if mask.dtype == mx.float16:
        return mask
    return mx.where(mask == -math.inf, mask, mx.maximum(mask, _LOWEST_MASK))


def _in_blocks(cache: mx.array, q: mx.array) -> list[mx.array]:
    """Split a long half-precision cache, whose float32 copy would dwarf a few queries' scores."""
    length = cache.shape[2]
    if cache.dtype == q.dtype or cache.size <= _LARGE_CACHE or q.shape[2] > _NATIVE_QUERIES:
        return [cache]
    block = max(_CACHE_BLOCK * length // cache.size, q.shape[3], length // 256)
    return [cache[:, :, start : start + block] for start in range(0, length, block)]


def _with_rank_4(array: mx.array) -> mx.array:
    return array if array.ndim == 4 else array.reshape((1,) * (4 - array.ndim) + array.shape)


def _like(result: mx.array, query: mx.array) -> mx.array:
    return result.astype(query.dtype).reshape(*query.shape[:-1], result.shape[-1])
