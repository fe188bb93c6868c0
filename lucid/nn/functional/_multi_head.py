"""Attention in several heads, from the projections of the inputs to the heads side by side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import mlx.core as mx

from lucid._core import GENERAL, Op, Tensor, apply, apply_many
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape
from lucid._ops.shapes.join import cat
from lucid.nn.functional._arguments import check_shape_of, present
from lucid.nn.functional._attention import additive_mask, attend, causal_mask
from lucid.nn.functional._linear import linear
from lucid.nn.functional._padding import pad


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """Do what `MultiheadAttention` does, with the given weights.

    Args:
        query: Of shape `(queries, batch, features)`. The batch may be left out.
        key: Of shape `(keys, batch, key_features)`.
        value: Of shape `(keys, batch, value_features)`.
        embed_dim_to_check: The features that a query must have.
        num_heads: The number of heads that they are shared out among.
        in_proj_weight: The projections of queries, keys and values, one above the other.
        in_proj_bias: Their biases, one after the other.
        bias_k: A key of shape `(1, 1, features)` to append to every sequence.
        bias_v: Its value.
        add_zero_attn: Append a key and a value of zeros.
        dropout_p: The share of attention weights to drop.
        out_proj_weight: The projection of the result.
        out_proj_bias: Its bias.
        training: If False, nothing is dropped.
        key_padding_mask: Of shape `(batch, keys)`. True hides a key; numbers are added to scores.
        need_weights: Return the attention weights.
        attn_mask: Such a mask, of shape `(queries, keys)` or `(batch * num_heads, queries, keys)`.
        use_separate_proj_weight: Use the next three in place of `in_proj_weight`.
        q_proj_weight: The projection of queries.
        k_proj_weight: That of keys.
        v_proj_weight: That of values.
        static_k: Keys to use as they are, of shape `(batch * num_heads, keys, head_features)`.
        static_v: Values to use as they are, of that shape.
        average_attn_weights: If False, the weights keep the heads as their dimension 1.
        is_causal: Without an `attn_mask`, hide from each query the keys that follow it.

    Returns:
        The result, and None or the weights of shape `(batch, queries, keys)`.

    Example:
        >>> x, w = lucid.ones(5, 1, 4), lucid.ones(12, 4)
        >>> attend = lucid.nn.functional.multi_head_attention_forward
        >>> result, weights = attend(x, x, x, 4, 2, w, None, None, None, False, 0, w[:4], None)
        >>> result.shape, weights.shape
        ((5, 1, 4), (1, 5, 5))
    """
    features = embed_dim_to_check
    heads = Heads(num_heads, head_size(features, num_heads), False)
    separate = [q_proj_weight, k_proj_weight, v_proj_weight]
    matrices = present(*separate) if use_separate_proj_weight else present(in_proj_weight)
    rows = [features] * 3 if use_separate_proj_weight else [3 * features]
    if [each.shape[:-1] for each in matrices] != [(count,) for count in rows]:
        raise InvalidArgument(
            f"expected an in_proj_weight of {3 * features} rows, or with use_separate_proj_weight "
            f"three matrices of {features} rows; got shapes {[each.shape for each in matrices]}"
        )
    check_shape_of("bias_k", bias_k, (1, 1, features))
    check_shape_of("bias_v", bias_v, (1, 1, features))
    if (extras := present(bias_k, bias_v)) and (len(extras) == 1 or present(static_k, static_v)):
        raise InvalidArgument("bias_k and bias_v go together, and not with static_k or static_v")
    widths = [each.shape[1] for each in matrices[1:] or matrices * 2]
    heads.check_shapes(query, key, value, *widths)
    q, k, v = heads.project(query, key, value, matrices, in_proj_bias)
    k, v = _static("static_k", static_k, k), _static("static_v", static_v, v)
    masks = attn_mask, key_padding_mask, is_causal
    dropout, wanted = dropout_p if training else 0.0, (need_weights, average_attn_weights)
    merged, weights = heads.attend(
        q, k, v, query.shape, *masks, bias_k, bias_v, add_zero_attn, dropout, *wanted
    )
    return linear(merged, out_proj_weight, out_proj_bias), weights


def head_size(embed_dim: int, num_heads: int) -> int:
    """Return the features of each head."""
    if embed_dim < 1 or num_heads < 1 or embed_dim % num_heads:
        raise InvalidArgument(
            f"embed_dim ({embed_dim}) must be a positive multiple of num_heads ({num_heads})"
        )
    return embed_dim // num_heads


class Heads(NamedTuple):
    """How sequences are split into heads, of shape `(batch, number, length, size)`."""

    number: int
    size: int
    batch_first: bool

    def check_shapes(self, query: Tensor, key: Tensor, value: Tensor, kdim: int, vdim: int) -> None:
        """Raise unless the sequences fit each other and have these features."""
        batch, features = 0 if self.batch_first else 1, self.number * self.size
        if (
            query.ndim not in (2, 3)
            or not query.ndim == key.ndim == value.ndim
            or (query.shape[-1], key.shape[-1]) != (features, kdim)
            or value.shape != (*key.shape[:-1], vdim)
            or (query.ndim == 3 and query.shape[batch] != key.shape[batch])
        ):
            layout = "batch, length" if self.batch_first else "length, batch"
            raise InvalidArgument(
                f"MultiheadAttention: expected query, key and value of shape ({layout}, features) "
                f"with {features}, {kdim} and {vdim} features, one batch size and "
                f"a value for each key; got {query.shape}, {key.shape} and {value.shape}"
            )

    def project(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        matrices: Sequence[Tensor],
        bias: Tensor | None,
    ) -> Sequence[Tensor]:
        """Return the heads of the queries, keys and values, by three matrices or a packed one."""
        if len(matrices) == 1:
            if query is key is value:
                return self._split(linear(query, matrices[0], bias))
            matrices = matrices[0].chunk(3)
        biases = [None] * 3 if bias is None else bias.chunk(3)
        return [self._split(each)[0] for each in map(linear, (query, key, value), matrices, biases)]

    def attend(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        shape: Shape,
        attn_mask: Tensor | None,
        key_padding_mask: Tensor | None,
        is_causal: bool,
        bias_k: Tensor | None,
        bias_v: Tensor | None,
        add_zero_attn: bool,
        dropout: float,
        need_weights: bool,
        average: bool,
    ) -> tuple[Tensor, Tensor | None]:
        """Return the heads' results side by side, in the query's `shape`, and any weights."""
        is_causal, batched = is_causal and attn_mask is None, len(shape) == 3
        if is_causal and (bias_k is not None or add_zero_attn):  # all see the added keys
            attn_mask, is_causal = causal_mask(q, k), False
        mask = _merged_mask(q, k, attn_mask, key_padding_mask, batched)
        k, v = self._extended(k, bias_k, add_zero_attn), self._extended(v, bias_v, add_zero_attn)
        if mask is not None and mask.shape[-1] < k.shape[2]:
            mask = pad(mask, (0, k.shape[2] - mask.shape[-1]))
        order = (0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3)
        merged, *weights = _attend_and_merge(
            q, k, v, mask, dropout, need_weights, is_causal, order, shape
        )
        if not weights:
            return merged, None
        shown = weights[0].mean(1) if average else weights[0]
        return merged, shown if batched else shown.squeeze(0)

    def _split(self, x: Tensor) -> Sequence[Tensor]:
        """Return the heads of each run of `number * size` features."""
        if x.ndim == 2:
            x = x.unsqueeze(0 if self.batch_first else 1)
        runs = x.shape[2] // (self.number * self.size)
        shape = (*x.shape[:2], runs * self.number, self.size)
        order = (0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3)
        return _split_heads(x, shape, runs, order)

    def _extended(self, heads: Tensor, extra: Tensor | None, add_zero: bool) -> Tensor:
        if extra is not None:
            heads = cat([heads, self._split(extra)[0].expand(len(heads), -1, -1, -1)], 2)
        return pad(heads, (0, 0, 0, 1)) if add_zero else heads


def _static(name: str, given: Tensor | None, heads: Tensor) -> Tensor:
    if given is None:
        return heads
    batch, number, _, size = heads.shape
    check_shape_of(name, given, (batch * number, *given.shape[1:2], size))
    return given.unflatten(0, (batch, number))


def _merged_mask(
    q: Tensor, k: Tensor, pairs: Tensor | None, padding: Tensor | None, batched: bool
) -> Tensor | None:
    """Return the sum of both masks, ready to broadcast against the scores."""
    (batch, heads, queries, _), keys = q.shape, k.shape[2]
    if pairs is not None:
        per_head = pairs.ndim == 3
        check_shape_of("attn_mask", pairs, (batch * heads,) * per_head + (queries, keys))
        pairs = additive_mask(pairs, q, hides=True)
        pairs = pairs.unflatten(0, (batch, heads)) if per_head else pairs
    if padding is None:
        return pairs
    check_shape_of("key_padding_mask", padding, (batch, keys) if batched else (keys,))
    padding = additive_mask(padding, q, hides=True).reshape(batch, 1, 1, keys)
    return padding if pairs is None else pairs + padding


@op(name="MultiheadAttention")
def _split_heads(x: Tensor, shape: Shape, runs: int, order: Shape) -> tuple[Tensor, ...]:
    def kernel(array: mx.array) -> list[mx.array]:  # one backward step, where views take nine
        heads = array.reshape(*array.shape[:2], *shape[2:])
        return [each.transpose(order) for each in mx.split(heads, runs, 2)]

    axes = (1, 2) if order[0] == 0 else None
    return apply_many(Op(GENERAL, kernel, linear=True, axes=axes), x)


@op(name="MultiheadAttention")
def _attend_and_merge(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout: float,
    need_weights: bool,
    is_causal: bool,
    order: Shape,
    shape: Shape,
) -> list[Tensor]:
    """Return the heads' results side by side, and then their weights if those are needed."""
    heads, weights = attend(q, k, v, mask, dropout, None, need_weights, is_causal)
    merging = Op(GENERAL, lambda array: array.transpose(order).reshape(shape), linear=True)
    if order[0] == 0 and len(shape) == 3:  # the batch stays in front, and may have any size
        merging.kernel, merging.axes = lambda array: array.transpose(order).flatten(2), (1, 2, 3)
    return present(apply(merging, heads), weights)
