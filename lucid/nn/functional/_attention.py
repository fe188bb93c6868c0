"""Attention. A query that may attend to no key gives zeros, where MLX would average the values."""

from __future__ import annotations

import math

import mlx.core as mx

from lucid._core import LANEWISE, Op, Tensor, apply, cast, check_broadcast, constant, needs_grad
from lucid._core.api.arguments import as_real, broadcast_shapes
from lucid._core.api.decorators import op
from lucid._core.api.promotion import widened
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.limits import check_allocation
from lucid._core.kernels.matmul import matrix_product
from lucid._ops.basics.creation import full
from lucid._ops.linalg.matmul import check_same_dtype, product_op
from lucid._ops.reductions.axes import fractional
from lucid._ops.selection.fill_where import where
from lucid.nn.functional._arguments import on_gpu, present, wide
from lucid.nn.functional._dropout import dropout

_FUSED_KEYS = 2**10  # on the CPU, MLX's own attention keeps one running sum over the keys


@op
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Return `softmax(query @ key.mT * scale + mask) @ value`.

    Args:
        query: Of shape `(..., queries, features)`.
        key: Of shape `(..., keys, features)`.
        value: Of shape `(..., keys, value_features)`.
        attn_mask: True where a query may attend to a key, or numbers to add to the scores.
        dropout_p: The share of weights to drop. This applies outside training too.
        is_causal: Let query `i` attend to keys 0 to `i` only.
        scale: By default `1 / sqrt(features)`.
        enable_gqa: Let each head of keys and values (dimension -3) serve a run of query heads.
    """
    fractional(query.dtype, or_complex=False)
    if enable_gqa:
        key, value = _shared_heads(key, query), _shared_heads(value, query)
    mask = None if attn_mask is None else additive_mask(attn_mask, query, hides=False)
    if is_causal:
        _scores_shape(query, key, value)
        mask = causal_mask(query, key) if mask is None else mask + causal_mask(query, key)
    # A causal mask alone leaves every query the first key.
    may_hide_all = attn_mask is not None
    return attend(query, key, value, mask, dropout_p, scale, False, may_hide_all)[0]


def causal_mask(query: Tensor, key: Tensor) -> Tensor:
    """Return the additive mask that hides from query `i` the keys after key `i`."""
    shape = (query.shape[-2], key.shape[-2])
    return full(shape, -math.inf, dtype=widened(query.dtype), device=query.device).triu(1)


def additive_mask(mask: Tensor, query: Tensor, hides: bool) -> Tensor:
    """Return a mask as numbers to add to the scores. `hides` is what True means in a bool one."""
    dtype = widened(query.dtype)
    if mask.dtype.is_floating_point:
        return cast(mask, dtype)
    if mask.dtype is not dtypes.bool_:
        raise InvalidType(f"a mask must be bool or floating, got {mask.dtype}; cast with .bool()")
    hidden, shown = constant(-math.inf, dtype), constant(0.0, dtype)
    return where(mask, hidden, shown) if hides else where(mask, shown, hidden)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    scale: float | None,
    need_weights: bool,
    may_hide_all: bool = True,
) -> tuple[Tensor, Tensor | None]:
    """Return the result of attention under an additive mask, and the weights if they are needed."""
    check_same_dtype(query, key, value)
    q, k, v = wide(query), wide(key), wide(value)
    shape = _scores_shape(q, k, v)
    factor = 1 / math.sqrt(q.shape[-1] or 1) if scale is None else as_real(scale, "scale")
    attends = None
    if mask is not None:
        check_broadcast(mask.shape, shape)
    if mask is not None and may_hide_all:
        attends = (mask != -math.inf).any(-1, keepdim=True)
        mask = where(attends, mask, 0.0)
    if not (need_weights or dropout_p) and _fuses(q, k, v, mask):

        def kernel(q: mx.array, k: mx.array, v: mx.array, mask: mx.array | None = None) -> mx.array:
            return mx.fast.scaled_dot_product_attention(q, k, v, scale=factor, mask=mask)

        # A mask of three dimensions ties each head to its position.
        axes = (1, 2, 3) if mask is not None and mask.ndim == 3 else (2, 3)
        result = apply(Op(LANEWISE, kernel, axes=axes), q, k, v, *present(mask))
        return cast(result if attends is None else result * attends, query.dtype), None

    def scoring(q: mx.array, k: mx.array) -> mx.array:
        return matrix_product(q * factor, k.swapaxes(-1, -2))

    scores = apply(product_op(scoring, q.shape, k.shape), q, k)
    weights = (scores if mask is None else scores + mask).softmax(-1)
    weights = dropout(weights if attends is None else weights * attends, dropout_p)
    return cast(weights @ v, query.dtype), cast(weights, query.dtype) if need_weights else None


def _scores_shape(q: Tensor, k: Tensor, v: Tensor) -> tuple[int, ...]:
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise InvalidArgument(
            "expected shapes (..., queries, features), (..., keys, features) and "
            f"(..., keys, value_features), got {q.shape}, {k.shape} and {v.shape}"
        )
    batch = q.shape[:-2]
    if batch != k.shape[:-2]:
        batch = broadcast_shapes(batch, k.shape[:-2])
    shape = (*batch, q.shape[-2], k.shape[-2])
    if not on_gpu(q):  # a GPU's fused kernel never holds all the scores
        check_allocation(shape, q.dtype.itemsize)
    return shape


def _fuses(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> bool:
    """Tell whether `mx.fast` fits. Its backward would compute the weights a second time."""
    if needs_grad(*present(q, k, v, mask)):
        return False
    if q.dtype is not dtypes.float32 or 0 in (*q.shape, *v.shape):
        return False
    alike = q.ndim == k.ndim == v.ndim == 4 and q.shape[:2] == k.shape[:2] == v.shape[:2]
    return alike and (k.shape[-2] <= _FUSED_KEYS or on_gpu(q))


def _shared_heads(heads: Tensor, query: Tensor) -> Tensor:
    if min(heads.ndim, query.ndim) < 3 or not heads.shape[-3] or query.shape[-3] % heads.shape[-3]:
        raise InvalidArgument(
            f"the heads (dimension -3) of shape {heads.shape} must divide the query's, "
            f"of shape {query.shape}"
        )
    return heads.repeat_interleave(query.shape[-3] // heads.shape[-3], -3)
