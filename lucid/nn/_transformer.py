"""The transformer layer."""

from __future__ import annotations

from collections.abc import Callable

from lucid._core.devices import DeviceLike
from lucid._core.dtypes import DTypeLike
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._attention import MultiheadAttention
from lucid.nn._dropout import Dropout
from lucid.nn._linear import Linear
from lucid.nn._module import Module
from lucid.nn._normalisation import LayerNorm
from lucid.nn.functional._arguments import check_choice


class TransformerEncoderLayer(Module):
    """Self-attention and then a two-layer network, each with a residual connection and a norm.

    `activation` is `"relu"`, `"gelu"` or a function. With `norm_first`, each norm comes before
    its block instead of after the residual sum.
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.self_attn = MultiheadAttention(
            d_model, nhead, dropout, bias, batch_first=batch_first, device=device, dtype=dtype
        )
        self.linear1 = Linear(d_model, dim_feedforward, bias, device, dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, device, dtype)
        self.norm_first = norm_first
        self.norm1 = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)
        if not callable(activation):
            check_choice("activation", activation, ("relu", "gelu"))
        self.activation = activation if callable(activation) else getattr(F, activation)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """Return a tensor shaped like `src`. The masks are those of `MultiheadAttention`."""

        def attention(x: Tensor) -> Tensor:
            masks = {"attn_mask": src_mask, "key_padding_mask": src_key_padding_mask}
            attended, _ = self.self_attn(x, x, x, need_weights=False, is_causal=is_causal, **masks)
            return self.dropout1(attended)  # type: ignore[no-any-return]

        x = src
        for block, norm in ((attention, self.norm1), (self._feed_forward, self.norm2)):
            x = x + block(norm(x)) if self.norm_first else norm(x + block(x))
        return x

    def _feed_forward(self, x: Tensor) -> Tensor:
        hidden = self.dropout(self.activation(self.linear1(x)))
        return self.dropout2(self.linear2(hidden))  # type: ignore[no-any-return]
