"""Attention. A query that may attend to no key gives zeros, where MLX would average the values."""

from __future__ import annotations

import math
from functools import partial

import mlx.core as mx

from lucid._core import (
    LANEWISE,
    Kernel,
    Op,
    RoutedRule,
    Tensor,
    apply,
    borrowed,
    cast,
    check_broadcast,
    check_result,
    constant,
    needs_grad,
)
from lucid._core.api.arguments import as_real, broadcast_shapes
from lucid._core.api.decorators import op
from lucid._core.api.promotion import widened
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.limits import Shape
from lucid._core.base.situations import EAGER, MAY_COMPACT, ON_GPU, Situation
from lucid._core.kernels.attention import Attention, composes, grouped_product
from lucid._core.kernels.fusing import in_float32
from lucid._core.kernels.matmul import matrix_product
from lucid._ops.basics.creation import full
from lucid._ops.linalg.matmul import check_same_dtype, product_op
from lucid._ops.reductions.axes import fractional
from lucid._ops.selection.fill_where import where
from lucid.nn.functional._arguments import on_gpu, present, wide
from lucid.nn.functional._dropout import dropout

# Copying so few elements out of a larger cache costs less than avoiding it.
_SMALL_CACHE, _SMALL_GPU_CACHE = 2**15, 2**12
_LARGEST_GROUP = 16  # a fused backward pass may hold the gradient of a key head for each query head
_FUSING = ON_GPU | MAY_COMPACT  # MLX cannot batch or export the fused kernels and their derivative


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

    Returns:
        Shape `(..., queries, value_features)`. A query that may attend to no key gives zeros.

    Example:
        >>> q, v = lucid.zeros(2, 4), lucid.tensor([[1.0], [3.0]])
        >>> lucid.nn.functional.scaled_dot_product_attention(q, q, v, is_causal=True).tolist()
        [[1.0], [2.0]]
    """
    fractional(query.dtype, or_complex=False)
    if enable_gqa:
        _check_heads(key, query)
        _check_heads(value, query)
    mask = None if attn_mask is None else additive_mask(attn_mask, query, hides=False)
    return attend(query, key, value, mask, dropout_p, scale, False, is_causal, enable_gqa)[0]


def attend_to_past(
    q: Tensor, k: Tensor, v: Tensor, past: Tensor | None, mask: Tensor | None, scale: float | None
) -> Tensor:
    """Attend with grouped heads. The additive mask `past` leaves every query a key."""
    fractional(q.dtype, or_complex=False)
    _check_heads(k, q)
    if mask is not None:
        mask = additive_mask(mask, q, hides=False)
        mask = mask if past is None else where(past == 0, mask, past)  # even over a NaN
    elif _is_one_op(q, k, v, past):
        check_same_dtype(q, k, v)
        _scores_shape(q, k, v, grouped=True)
        return _as_one_op(Attention(_factor(q, scale), False), q, k, v, past)
    return attend(q, k, v, past if mask is None else mask, 0.0, scale, False, grouped=True)[0]


def causal_mask(query: Tensor, key: Tensor) -> Tensor:
    """Return the additive mask that hides from query `i` the keys after key `i`."""
    shape = (query.shape[-2], key.shape[-2])
    return full(shape, -math.inf, dtype=query.dtype, device=query.device).triu(1)


def additive_mask(mask: Tensor, query: Tensor, hides: bool) -> Tensor:
    """Return a mask as numbers to add to the scores. `hides` is what True means in a bool one."""
    dtype = query.dtype
    if mask.dtype.is_floating_point:
        return mask if mask.dtype is dtype else cast(mask, widened(dtype))
    if mask.dtype is not dtypes.bool_:
        raise InvalidType(f"a mask must be bool or floating, got {mask.dtype}; cast with .bool()")
    hidden, shown = constant(-math.inf, dtype), constant(0.0, dtype)
    return where(mask, hidden, shown) if hides else where(mask, shown, hidden)


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    scale: float | None,
    need_weights: bool,
    is_causal: bool = False,
    grouped: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """Return the result of attention under an additive mask, and the weights if they are needed."""
    check_same_dtype(q, k, v)
    shape = _scores_shape(q, k, v, grouped)
    factor = _factor(q, scale)
    is_one_op = not (need_weights or dropout_p) and _is_one_op(q, k, v, mask)
    if not is_one_op:
        check_result(shape, widened(q.dtype).itemsize, q)
    attends = None
    if mask is not None:
        check_broadcast(mask.shape, shape)
        mask = mask + causal_mask(q, k) if is_causal else mask
        attends = (mask != -math.inf).any(-1, keepdim=True)
        mask = where(attends, mask, 0.0)
    elif is_causal and not (is_one_op and shape[-2] <= shape[-1]):
        mask = causal_mask(q, k)  # which leaves every query the first key
    elif is_causal and shape[-2] < shape[-1]:  # MLX would align the last query with the last key
        k, v = k.narrow(-2, 0, shape[-2]), v.narrow(-2, 0, shape[-2])
    if is_one_op:
        is_long = math.prod(k.shape) > (_SMALL_GPU_CACHE if on_gpu(q) else _SMALL_CACHE)
        if is_long and not needs_grad(q, k, v):
            k, v = borrowed(k), borrowed(v)
        result = _as_one_op(Attention(factor, is_causal and mask is None), q, k, v, mask)
        return result if attends is None else result * attends, None

    product = grouped_product if grouped else matrix_product

    def scoring(q: mx.array, k: mx.array) -> mx.array:
        return product(q * factor, k.swapaxes(-1, -2))

    scores = apply(product_op(scoring, q.shape, k.shape), wide(q), wide(k))
    weights = (scores if mask is None else scores + mask).softmax(-1)
    weights = dropout(weights if attends is None else weights * attends, dropout_p)
    if grouped:
        result = apply(product_op(product, weights.shape, v.shape), weights, wide(v))
    else:
        result = weights @ wide(v)
    return cast(result, q.dtype), cast(weights, q.dtype) if need_weights else None


def _factor(q: Tensor, scale: float | None) -> float:
    return 1 / math.sqrt(q.shape[-1] or 1) if scale is None else as_real(scale, "scale")


def _scores_shape(q: Tensor, k: Tensor, v: Tensor, grouped: bool) -> Shape:
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise InvalidArgument(
            "expected shapes (..., queries, features), (..., keys, features) and "
            f"(..., keys, value_features), got {q.shape}, {k.shape} and {v.shape}"
        )
    batch, keys, values = q.shape[:-2], k.shape[:-2], v.shape[:-2]
    if grouped:
        keys, values = (*keys[:-1], 1), (*values[:-1], 1)
    if not batch == keys == values:
        batch = broadcast_shapes(batch, keys)
        broadcast_shapes(batch, values)
    return (*batch, q.shape[-2], k.shape[-2])


def _is_one_op(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> bool:
    """Tell whether `Attention` fits. It keeps no weights, which the CPU's backward pass wants."""
    trains = needs_grad(*present(q, k, v, mask))
    if trains and (not on_gpu(q) or needs_grad(*present(mask))):
        return False
    if 0 in (*q.shape, *v.shape) or not q.ndim == k.ndim == v.ndim <= 4:
        return False
    if q.shape[:-3] != k.shape[:-3] or k.shape[:-2] != v.shape[:-2]:
        return False
    group = q.shape[-3] // k.shape[-3] if q.ndim > 2 else 1
    return group >= 1 and (group <= _LARGEST_GROUP or not trains)


def _as_one_op(
    attention: Attention, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None
) -> Tensor:
    routes: dict[Situation, Kernel] = {_FUSING | EAGER: attention.fused, _FUSING: attention.fused}
    kernel: Kernel = attention.portable
    if needs_grad(q, k, v):
        routes[_FUSING] = attention.before_fused_vjp
    if composes(q.shape, k.shape, q.dtype._mlx) and not on_gpu(q):
        check_result((*q.shape[:3], k.shape[2]), dtypes.float32.itemsize, q)
        kernel = attention.composed_by_mlx
        if q.dtype is not dtypes.float32:
            kernel = partial(in_float32, kernel)
    vjp = RoutedRule(attention.portable_vjp, {_FUSING: attention.fused_vjp})
    # Grouping, or a mask whose first dimension is the heads', ties each head to its position.
    tied = q.shape[:-2] != k.shape[:-2] or (mask is not None and 2 < mask.ndim < q.ndim)
    axes = tuple(range(q.ndim - 2 - tied, q.ndim))
    return apply(Op(LANEWISE, kernel, vjp, axes=axes, routes=routes), q, k, v, *present(mask))


def _check_heads(heads: Tensor, query: Tensor) -> None:
    if min(heads.ndim, query.ndim) < 3 or not heads.shape[-3] or query.shape[-3] % heads.shape[-3]:
        raise InvalidArgument(
            f"the heads (dimension -3) of shape {heads.shape} must divide the query's, "
            f"of shape {query.shape}"
        )
