"""Layers whose weight is quantised. Their state has MLX's keys and packing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

from lucid._core import read_only
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike, dtype as DType
from lucid._core.base.errors import InvalidArgument
from lucid._core.kernels.quantization import Scheme
from lucid._ops.basics.creation import empty
from lucid._ops.linalg.quantized import dequantize, quantize, quantized_matmul, scheme_for
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._embedding import Embedding
from lucid.nn._layer import Layer
from lucid.nn._linear import Linear
from lucid.nn._parameter import Parameter

_NOT_WRITABLE = "the weight of a quantised layer cannot be written; change it before nn.quantize"


class Quantized(Layer):
    """A layer with a packed matrix, whose parts are buffers and so are not trained."""

    weight: Tensor
    scales: Tensor
    biases: Tensor | None
    _dtype: DType  # of the matrix, in the modes whose scales do not tell

    @classmethod
    def _for_layer(cls, layer: Linear | Embedding, parts: Sequence[Tensor], scheme: Scheme) -> Self:
        """Return the counterpart of a layer whose weight is packed already."""
        twin = cls.__new__(cls)
        twin._set_up(layer, parts, scheme)
        return twin

    def _set_up(self, layer: Linear | Embedding, parts: Sequence[Tensor], scheme: Scheme) -> None:
        self._hold(parts, scheme, layer.weight.dtype)

    def _hold(self, parts: Sequence[Tensor], scheme: Scheme, dtype: DType) -> None:
        super().__init__()
        self.bits, self.group_size, self.mode = scheme
        self._dtype = dtype
        for name, part in zip(("weight", "scales", "biases"), (*parts, None), strict=False):
            self._buffers[name] = part

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        dtype = fn(empty(0, dtype=self._dtype, device=self.scales.device)).dtype
        super()._apply(fn, recurse)
        self._dtype = dtype
        return self

    def _parts(self) -> list[Tensor]:
        parts = map(self._buffers.get, ("weight", "scales", "biases"))
        return [part for part in parts if part is not None]

    def _unpacked(self, parts: Sequence[Tensor]) -> Tensor:
        dtype = self._dtype if len(parts) == 2 else None
        return dequantize(
            *parts, bits=self.bits, group_size=self.group_size, mode=self.mode, dtype=dtype
        )

    def _times_matrix(self, input: Tensor) -> Tensor:
        own = self._buffers  # a decoder does this hundreds of times for each token
        return quantized_matmul(
            input,
            own["weight"],  # type: ignore[arg-type]
            own["scales"],  # type: ignore[arg-type]
            own["biases"],
            bits=self.bits,
            group_size=self.group_size,
            mode=self.mode,
        )


class UnpackedWeight(Tensor):
    """The matrix of a quantised layer, for code that reads it as a weight. It is lazy."""

    def __init__(self, layer: Quantized) -> None:
        super().__init__()
        vars(Tensor)["data"].fset(self, read_only(layer._unpacked(layer._parts()), _NOT_WRITABLE))

    def _refuse(self, data: object) -> NoReturn:
        raise InvalidArgument(_NOT_WRITABLE)

    data: Any = property(Tensor.detach, _refuse)


class PackedWeight(Quantized):
    """Stands for the parameter `name` of a layer with its own code, as its child `name_packed`."""

    def __init__(self, parts: Sequence[Tensor], scheme: Scheme, dtype: DType) -> None:
        self._hold(parts, scheme, dtype)

    def _unpacked_weight(self) -> Tensor:
        return UnpackedWeight(self)

    def extra_repr(self) -> str:
        """Return the settings that printing the module shows."""
        return f"bits={self.bits}, group_size={self.group_size}"


class QuantizedLinear(Quantized):
    """A `Linear` whose weight has a few bits per element. Gradients reach its input and `bias`.

    `nn.quantize` makes one from a `Linear`; this constructor draws a weight as `Linear` does, and
    packs it. `lucid.quantize` explains the buffers `weight`, `scales` and `biases`.

    Args:
        in_features: The size of the input's last dimension, which `group_size` must divide.
        out_features: The size of the result's last dimension.
        bias: Whether to add a trained bias, which is not quantised.
        bits: Per element; by default 4. `lucid.quantize` lists the choices.
        group_size: How many elements share a scale; by default 64 in mode `"affine"`.
        mode: How values are coded, as in `lucid.quantize`.
        device: Where the tensors are.
        dtype: The floating dtype that it computes in.

    Example:
        >>> layer = lucid.nn.QuantizedLinear(128, 10, bits=4)
        >>> layer(lucid.randn(2, 128)).shape, list(layer.state_dict())
        ((2, 10), ['bias', 'weight', 'scales', 'biases'])
    """

    bias: Parameter | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        bits: int | None = None,
        group_size: int | None = None,
        mode: str = "affine",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        scheme = scheme_for(bits, group_size, mode)
        layer = Linear(in_features, out_features, bias, device, dtype)
        self._set_up(layer, quantize(layer.weight, *scheme), scheme)

    def _set_up(self, layer: Linear | Embedding, parts: Sequence[Tensor], scheme: Scheme) -> None:
        super()._set_up(layer, parts, scheme)
        self.out_features, self.in_features = layer.weight.shape
        self.register_parameter("bias", layer.bias)

    def forward(self, input: Tensor) -> Tensor:
        """Return `input @ matrix.T + bias`."""
        product, bias = self._times_matrix(input), self._parameters["bias"]
        return product if bias is None else product + bias.to(product.dtype)


class QuantizedEmbedding(Quantized):
    """An `Embedding` whose table has a few bits per element. An id out of range raises.

    `nn.quantize` makes one from an `Embedding`; this constructor draws a table as `Embedding` does,
    and packs it. `lucid.quantize` explains the buffers `weight`, `scales` and `biases`.

    Args:
        num_embeddings: The number of rows.
        embedding_dim: The size of a row, which `group_size` must divide.
        bits: Per element; by default 4. `lucid.quantize` lists the choices.
        group_size: How many elements share a scale; by default 64 in mode `"affine"`.
        mode: How values are coded, as in `lucid.quantize`.
        device: Where the tensors are.
        dtype: The floating dtype that it computes in.

    Example:
        >>> table = lucid.nn.QuantizedEmbedding(1000, 64)
        >>> vectors = table(lucid.tensor([3, 7]))
        >>> vectors.shape, table.as_linear(vectors).shape
        ((2, 64), (2, 1000))
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        bits: int | None = None,
        group_size: int | None = None,
        mode: str = "affine",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        scheme = scheme_for(bits, group_size, mode)
        layer = Embedding(num_embeddings, embedding_dim, device=device, dtype=dtype)
        self._set_up(layer, quantize(layer.weight, *scheme), scheme)

    def _set_up(self, layer: Linear | Embedding, parts: Sequence[Tensor], scheme: Scheme) -> None:
        super()._set_up(layer, parts, scheme)
        self.num_embeddings, self.embedding_dim = layer.weight.shape

    def forward(self, input: Tensor) -> Tensor:
        """Return the rows for some ids."""
        return self._unpacked([F.embedding(input, part) for part in self._parts()])

    def as_linear(self, input: Tensor) -> Tensor:
        """Return `input @ table.T`, for a model that ties its output layer to this one."""
        return self._times_matrix(input)
