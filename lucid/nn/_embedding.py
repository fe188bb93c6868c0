"""The embedding layer."""

from __future__ import annotations

from typing import Self

from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidArgument
from lucid._tensor import Tensor
from lucid.nn import functional as F, init
from lucid.nn._layer import Layer
from lucid.nn._parameter import Parameter, new_parameter
from lucid.nn.functional._arguments import check_shape_of
from lucid.nn.functional._embedding import padding_row


class Embedding(Layer):
    """A table with one trained row per id. `functional.embedding` explains the arguments."""

    weight: Parameter

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_row(padding_idx, num_embeddings)
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        if _weight is None:
            self.weight = new_parameter((num_embeddings, embedding_dim), device, dtype)
            self.reset_parameters()
        else:
            check_shape_of("_weight", _weight, (num_embeddings, embedding_dim))
            self.weight = Parameter(_weight)
        self.weight.requires_grad = not _freeze

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """Return a layer around an existing matrix, which by default is not trained."""
        if embeddings.ndim != 2:
            raise InvalidArgument(f"embeddings must be a matrix, got shape {embeddings.shape}")
        rows, columns = embeddings.shape
        settings = (padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)
        return cls(rows, columns, *settings, embeddings, freeze)

    def reset_parameters(self) -> None:
        """Draw standard normal rows. The padding row is zero."""
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:  # PyTorch's name, which subclasses call
        if self.padding_idx is not None:
            init.zeros_(self.weight.detach()[self.padding_idx])

    def forward(self, input: Tensor) -> Tensor:
        settings = (self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse)
        return F.embedding(input, self.weight, self.padding_idx, *settings)
