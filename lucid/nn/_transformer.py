"""Transformer layers, and stacks of them."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, ClassVar

from lucid._core import needs_grad
from lucid._core.api.arguments import as_int
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidArgument
from lucid._ops.basics.creation import full
from lucid._tensor import Tensor
from lucid.nn import functional as F, init
from lucid.nn._activations import GELU, ReLU
from lucid.nn._attention import MultiheadAttention
from lucid.nn._containers import ModuleList
from lucid.nn._dropout import Dropout
from lucid.nn._linear import Linear
from lucid.nn._module import Module
from lucid.nn._normalisation import LayerNorm
from lucid.nn.functional._arguments import check_choice, check_shape_of


class _Block(Module):
    _attentions: ClassVar[tuple[str, ...]]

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
        for name in self._attentions:
            attention = MultiheadAttention(
                d_model, nhead, dropout, bias, batch_first=batch_first, device=device, dtype=dtype
            )
            self.add_module(name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, bias, device, dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, device, dtype)
        self.norm_first = norm_first
        numbers = range(1, len(self._attentions) + 2)
        for number in numbers:
            norm = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
            self.add_module(f"norm{number}", norm)
        for number in numbers:
            self.add_module(f"dropout{number}", Dropout(dropout))
        if not callable(activation):
            check_choice("activation", activation, ("relu", "gelu"))
        self.activation = activation if callable(activation) else getattr(F, activation)

    # The blocks have PyTorch's names and arguments, since subclasses call and override them.
    def _sa_block(
        self,
        x: Tensor,
        attn_mask: Tensor | None,
        key_padding_mask: Tensor | None,
        is_causal: bool = False,
    ) -> Any:
        return self.dropout1(_attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal))

    def _ff_block(self, x: Tensor) -> Any:
        last = self.dropout2 if len(self._attentions) == 1 else self.dropout3
        return last(self.linear2(self.dropout(self.activation(self.linear1(x)))))

    def _residuals(self, x: Tensor, *attentions: Callable[[Tensor], Tensor]) -> Tensor:
        """Add each attention's result in turn, and then the two-layer network's."""
        for number, block in enumerate((*attentions, self._ff_block), 1):
            norm = getattr(self, f"norm{number}")
            x = x + block(norm(x)) if self.norm_first else norm(x + block(x))
        return x


def _attend(
    attention: Module,
    x: Tensor,
    keys: Tensor,
    mask: Tensor | None,
    padding: Tensor | None,
    is_causal: bool,
) -> Any:
    masks = {"attn_mask": mask, "key_padding_mask": padding}
    return attention(x, keys, keys, need_weights=False, is_causal=is_causal, **masks)[0]


class TransformerEncoderLayer(_Block):
    """Self-attention and then a two-layer network, each with a residual connection and a norm.

    Args:
        d_model: The features of a position.
        nhead: The number of attention heads, which divides them.
        dim_feedforward: The hidden features of the two-layer network.
        dropout: The share of attention weights, hidden features and block results to drop.
        activation: `"relu"`, `"gelu"` or a function.
        layer_norm_eps: The `eps` of the norms.
        batch_first: Take `(batch, length, features)` instead of `(length, batch, features)`.
        norm_first: Put each norm before its block, instead of after the residual sum.
        bias: Give the linear maps and the norms a bias.
        device: Where to make the parameters.
        dtype: Their dtype.

    Example:
        >>> lucid.nn.TransformerEncoderLayer(8, 2, 16)(lucid.ones(5, 1, 8)).shape
        (5, 1, 8)
    """

    _attentions = ("self_attn",)

    @property
    def activation_relu_or_gelu(self) -> int:
        """1 if the activation is ReLU, 2 if it is GELU, and otherwise 0."""
        if self.activation is F.relu or isinstance(self.activation, ReLU):
            return 1
        return 2 if self.activation is F.gelu or isinstance(self.activation, GELU) else 0

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """Return a tensor shaped like `src`. The masks are those of `MultiheadAttention`."""
        masks = src_mask, src_key_padding_mask, is_causal
        return self._residuals(src, lambda x: self._sa_block(x, *masks))


class TransformerDecoderLayer(_Block):
    """Like `TransformerEncoderLayer`, with attention to an encoder's result as a middle block.

    Example:
        >>> lucid.nn.TransformerDecoderLayer(8, 2, 16)(lucid.ones(3, 8), lucid.ones(5, 8)).shape
        (3, 8)
    """

    _attentions = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        """Return a tensor shaped like `tgt`. The masks are those of `MultiheadAttention`."""
        own = tgt_mask, tgt_key_padding_mask, tgt_is_causal
        other = memory_mask, memory_key_padding_mask, memory_is_causal
        return self._residuals(
            tgt, lambda x: self._sa_block(x, *own), lambda x: self._mha_block(x, memory, *other)
        )

    def _mha_block(
        self,
        x: Tensor,
        mem: Tensor,
        attn_mask: Tensor | None,
        key_padding_mask: Tensor | None,
        is_causal: bool = False,
    ) -> Any:
        masks = attn_mask, key_padding_mask, is_causal
        return self.dropout2(_attend(self.multihead_attn, x, mem, *masks))


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        if as_int(num_layers, "num_layers") < 0:
            raise InvalidArgument(f"num_layers must not be negative, got {num_layers}")
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm


class TransformerEncoder(_Stack):
    """Run copies of a layer one after another.

    Args:
        encoder_layer: The layer to copy, with its weights.
        num_layers: The number of copies.
        norm: A module to apply at the end.
        enable_nested_tensor: Has no effect: padded positions are computed like any others. Only
            after `lucid.torch.install()` does it give zeros there, wherever PyTorch's does.
        mask_check: Has no effect.

    Example:
        >>> layer = lucid.nn.TransformerEncoderLayer(8, 2, 16)
        >>> lucid.nn.TransformerEncoder(layer, 2)(lucid.ones(5, 1, 8)).shape
        (5, 1, 8)
    """

    use_nested_tensor = False  # for a stack from an older pickle
    _may_skip_padding = False  # `lucid.torch` switches it on

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check
        self.use_nested_tensor = enable_nested_tensor and _is_standard(encoder_layer)

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        """Return a tensor shaped like `src`. Every layer gets the masks."""
        x, padding, skipped = src, src_key_padding_mask, None
        if padding is not None and mask is None and self._skips_padding(src):
            check_shape_of("src_key_padding_mask", padding, src.shape[:2])
            skipped = _trailing(padding != 0)
            if padding.is_floating_point():
                padding = padding.masked_fill(skipped, -math.inf)
        for layer in self.layers:
            x = layer(x, src_mask=mask, src_key_padding_mask=padding, is_causal=bool(is_causal))
        x = x if skipped is None else x.masked_fill(skipped.unsqueeze(2), 0)
        return x if self.norm is None else self.norm(x)

    def _skips_padding(self, src: Tensor) -> bool:
        """Tell whether PyTorch would leave out the padded positions, and give zeros for them."""
        if not (
            self._may_skip_padding and self.use_nested_tensor and src.ndim == 3 and self.layers
        ):
            return False
        return not self.layers[0].training and not needs_grad(src, *self.layers[0].parameters())


def _is_standard(layer: Module) -> bool:
    """Tell whether a layer is of the kind for which PyTorch can leave out padding."""
    if not isinstance(layer, TransformerEncoderLayer) or layer.norm_first:
        return False
    attention = layer.self_attn  # a subclass may have put in other kinds of attention and norm
    return bool(
        getattr(attention, "_qkv_same_embed_dim", False)
        and attention.batch_first
        and attention.in_proj_bias is not None
        and attention.num_heads % 2 == 0
        and layer.activation_relu_or_gelu
        and getattr(layer.norm1, "eps", None) == getattr(layer.norm2, "eps", None)
    )


def _trailing(padding: Tensor) -> Tensor:
    """Return a mask as it is if it marks only the ends of sequences, and otherwise all False."""
    return padding & ~(padding[:, :-1] & ~padding[:, 1:]).any()


class TransformerDecoder(_Stack):
    """Like `TransformerEncoder`, for a `TransformerDecoderLayer`.

    Args:
        decoder_layer: The layer to copy, with its weights.
        num_layers: The number of copies.
        norm: A module to apply at the end.

    Example:
        >>> layer = lucid.nn.TransformerDecoderLayer(8, 2, 16)
        >>> lucid.nn.TransformerDecoder(layer, 2)(lucid.ones(3, 8), lucid.ones(5, 8)).shape
        (3, 8)
    """

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        """Return a tensor shaped like `tgt`. Every layer gets the memory and the masks."""
        x = tgt
        for layer in self.layers:
            x = layer(
                x,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=bool(tgt_is_causal),
                memory_is_causal=memory_is_causal,
            )
        return x if self.norm is None else self.norm(x)


class Transformer(Module):
    """An encoder and a decoder that attends to it. Matrices start from `init.xavier_uniform_`.

    Args:
        d_model: The features of a position.
        nhead: The number of attention heads, which divides them.
        num_encoder_layers: The depth of the encoder.
        num_decoder_layers: The depth of the decoder.
        dim_feedforward: The hidden features of the two-layer network.
        dropout: The share of attention weights, hidden features and block results to drop.
        activation: `"relu"`, `"gelu"` or a function.
        custom_encoder: A module to use as the encoder.
        custom_decoder: A module to use as the decoder.
        layer_norm_eps: The `eps` of the norms.
        batch_first: Take `(batch, length, features)` instead of `(length, batch, features)`.
        norm_first: Put each norm before its block, instead of after the residual sum.
        bias: Give the linear maps and the norms a bias.
        device: Where to make the parameters.
        dtype: Their dtype.

    Example:
        >>> lucid.nn.Transformer(8, 2, 1, 1, 16)(lucid.ones(5, 1, 8), lucid.ones(3, 1, 8)).shape
        (3, 1, 8)
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = F.relu,
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()

        def built(stack: type[_Stack], block: type[_Block], depth: int) -> Module:
            settings = dropout, activation, layer_norm_eps, batch_first, norm_first, bias
            layer = block(d_model, nhead, dim_feedforward, *settings, device, dtype)
            return stack(
                layer, depth, LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
            )

        if custom_encoder is None:
            custom_encoder = built(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = built(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        """Encode `src`, and return the decoding of `tgt`, which has its shape."""
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: DeviceLike | None = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Return the floating mask that hides from each of `sz` positions those that follow it."""
        return full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)
