"""Multi-head attention."""

from __future__ import annotations

from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._tensor import Tensor
from lucid.nn import init
from lucid.nn._layer import Layer
from lucid.nn._linear import Linear
from lucid.nn._parameter import Parameter, new_parameter
from lucid.nn.functional._arguments import as_fraction, present
from lucid.nn.functional._multi_head import Heads, head_size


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

    Example:
        >>> x = lucid.ones(1, 5, 8)
        >>> result, weights = lucid.nn.MultiheadAttention(8, 2, batch_first=True)(x, x, x)
        >>> result.shape, weights.shape
        ((1, 5, 8), (1, 5, 5))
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
        self.embed_dim, self.num_heads = embed_dim, num_heads
        self.head_dim = head_size(embed_dim, num_heads)
        self.kdim, self.vdim = (embed_dim if size is None else size for size in (kdim, vdim))
        self.dropout = as_fraction(dropout, "dropout")
        self.add_zero_attn, self.batch_first = add_zero_attn, batch_first
        packed = self._qkv_same_embed_dim = self.kdim == self.vdim == embed_dim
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
        self._reset_parameters()

    def _reset_parameters(self) -> None:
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
        heads, packed = Heads(self.num_heads, self.head_dim, self.batch_first), self.in_proj_weight
        heads.check_shapes(query, key, value, self.kdim, self.vdim)
        matrices = self._separate_weights() if packed is None else [packed]
        q, k, v = heads.project(query, key, value, matrices, self.in_proj_bias)
        masks = attn_mask, key_padding_mask, is_causal
        extras = self.bias_k, self.bias_v, self.add_zero_attn
        dropout = self.dropout if self.training else 0.0
        merged, weights = heads.attend(
            q, k, v, query.shape, *masks, *extras, dropout, need_weights, average_attn_weights
        )
        return self._project_result(merged), weights

    def _project_result(self, merged: Tensor) -> Tensor:
        result: Tensor = self.out_proj(merged)
        return result

    def _separate_weights(self) -> list[Tensor]:
        return [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
