"""Multi-head attention."""

from __future__ import annotations

from collections.abc import Sequence

import mlx.core as mx

from lucid._core import GENERAL, Op, apply, apply_many
from lucid._core.api.decorators import op
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape
from lucid._ops.shapes.join import cat
from lucid._tensor import Tensor
from lucid.nn import functional as F, init
from lucid.nn._layer import Layer
from lucid.nn._linear import Linear
from lucid.nn._parameter import Parameter, new_parameter
from lucid.nn.functional._arguments import as_fraction, check_shape_of, present
from lucid.nn.functional._attention import additive_mask, attend, causal_mask


class MultiheadAttention(Layer):
    """Project queries, keys and values, attend in `num_heads` heads, and project the result.

    Args:
        embed_dim: The features of a query and of the result, shared out among the heads.
        num_heads: The number of heads.
        dropout: The share of attention weights to drop in training.
        bias: Give the projections a bias.
        add_bias_kv: Append a trained key and value to every sequence.
        add_zero_attn: Append a key and a value of zeros.
        kdim: The features of a key, by default `embed_dim`.
        vdim: The features of a value, by default `embed_dim`.
        batch_first: Take `(batch, length, features)` instead of `(length, batch, features)`.
        device: Where to make the parameters.
        dtype: Their dtype.
    """

    in_proj_weight: Parameter | None  # all three projections, if they have one shape
    in_proj_bias: Parameter | None
    bias_k: Parameter | None
    bias_v: Parameter | None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        if embed_dim < 1 or num_heads < 1 or embed_dim % num_heads:
            raise InvalidArgument(
                f"embed_dim ({embed_dim}) must be a positive multiple of num_heads ({num_heads})"
            )
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = (embed_dim if size is None else size for size in (kdim, vdim))
        self.dropout = as_fraction(dropout, "dropout")
        self.add_zero_attn, self.batch_first = add_zero_attn, batch_first
        packed = self.kdim == self.vdim == embed_dim
        for name, shape, wanted in (
            ("in_proj_weight", (3 * embed_dim, embed_dim), packed),
            ("q_proj_weight", (embed_dim, embed_dim), not packed),
            ("k_proj_weight", (embed_dim, self.kdim), not packed),
            ("v_proj_weight", (embed_dim, self.vdim), not packed),
            ("in_proj_bias", (3 * embed_dim,), bias),
            ("bias_k", (1, 1, embed_dim), add_bias_kv),
            ("bias_v", (1, 1, embed_dim), add_bias_kv),
        ):
            self.register_parameter(name, new_parameter(shape, device, dtype) if wanted else None)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        for weight in present(self.in_proj_weight, *self._separate_weights()):
            init.xavier_uniform_(weight)
        for shift in present(self.in_proj_bias, self.out_proj.bias):
            init.zeros_(shift)
        for extra in present(self.bias_k, self.bias_v):
            init.xavier_normal_(extra)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Return the result, shaped like `query`, and the attention weights or None.

        In a bool mask, True *hides* a key. A floating mask is added to the scores.

        Args:
            query: A batch of sequences, or one of shape `(length, features)`.
            key: What the queries are compared with.
            value: What is averaged, one for each key.
            key_padding_mask: Of shape `(batch, keys)`.
            need_weights: Return the weights, of shape `(batch, queries, keys)`.
            attn_mask: Of shape `(queries, keys)` or `(batch * num_heads, queries, keys)`.
            average_attn_weights: If False, the weights keep the heads as their dimension 1.
            is_causal: Without an `attn_mask`, hide from each query the keys that follow it.
        """
        self._check_shapes(query, key, value)
        q, k, v = self._project(query, key, value)
        is_causal = is_causal and attn_mask is None
        if is_causal and (self.bias_k is not None or self.add_zero_attn):  # all see the added keys
            attn_mask, is_causal = causal_mask(q, k), False
        mask = self._merged_mask(q, k, attn_mask, key_padding_mask, batched=query.ndim == 3)
        k, v = self._extended(k, self.bias_k), self._extended(v, self.bias_v)
        if mask is not None and mask.shape[-1] < k.shape[2]:
            mask = F.pad(mask, (0, k.shape[2] - mask.shape[-1]))
        dropout = self.dropout if self.training else 0.0
        order = (0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3)
        merged, *weights = _attend_and_merge(
            q, k, v, mask, dropout, need_weights, is_causal, order, query.shape
        )
        if not weights:
            return self.out_proj(merged), None
        shown = weights[0].mean(1) if average_attn_weights else weights[0]
        return self.out_proj(merged), shown if query.ndim == 3 else shown.squeeze(0)

    def _separate_weights(self) -> list[Tensor]:
        return [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]

    def _check_shapes(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        batch = 0 if self.batch_first else 1
        if (
            query.ndim not in (2, 3)
            or not query.ndim == key.ndim == value.ndim
            or (query.shape[-1], key.shape[-1]) != (self.embed_dim, self.kdim)
            or value.shape != (*key.shape[:-1], self.vdim)
            or (query.ndim == 3 and query.shape[batch] != key.shape[batch])
        ):
            layout = "batch, length" if self.batch_first else "length, batch"
            raise InvalidArgument(
                f"MultiheadAttention: expected query, key and value of shape ({layout}, features) "
                f"with {self.embed_dim}, {self.kdim} and {self.vdim} features, one batch size and "
                f"a value for each key; got {query.shape}, {key.shape} and {value.shape}"
            )

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> Sequence[Tensor]:
        """Return the heads of the queries, keys and values."""
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if packed is not None and query is key is value:
            return self._into_heads(F.linear(query, packed, bias))
        weights = self._separate_weights() if packed is None else packed.chunk(3)
        biases = [None] * 3 if bias is None else bias.chunk(3)
        projected = map(F.linear, (query, key, value), weights, biases)
        return [self._into_heads(each)[0] for each in projected]

    def _into_heads(self, x: Tensor) -> Sequence[Tensor]:
        """Give each run of `embed_dim` features the shape `(batch, heads, length, head_dim)`."""
        if x.ndim == 2:
            x = x.unsqueeze(0 if self.batch_first else 1)
        runs = x.shape[2] // self.embed_dim
        shape = (*x.shape[:2], runs * self.num_heads, self.head_dim)
        order = (0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3)
        return _split_heads(x, shape, runs, order)

    def _extended(self, heads: Tensor, extra: Tensor | None) -> Tensor:
        if extra is not None:
            heads = cat([heads, self._into_heads(extra)[0].expand(len(heads), -1, -1, -1)], 2)
        return F.pad(heads, (0, 0, 0, 1)) if self.add_zero_attn else heads

    def _merged_mask(
        self, q: Tensor, k: Tensor, pairs: Tensor | None, padding: Tensor | None, batched: bool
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
