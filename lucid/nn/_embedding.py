"""Layers that look up rows by id."""

from __future__ import annotations

from typing import Self

from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidArgument
from lucid._tensor import Tensor
from lucid.nn import functional as F, init
from lucid.nn._layer import Layer
from lucid.nn._parameter import Parameter, new_parameter
from lucid.nn.functional._arguments import check_choice, check_shape_of
from lucid.nn.functional._bags import BAG_MODES
from lucid.nn.functional._embedding import padding_row


class _Table(Layer):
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

    def reset_parameters(self) -> None:
        """Draw standard normal rows. The padding row is zero."""
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:  # PyTorch's name, which subclasses call
        if self.padding_idx is not None:
            init.zeros_(self.weight.detach()[self.padding_idx])


class Embedding(_Table):
    """A table with one trained row per id. A call adds a last dimension to a tensor of ids.

    Args:
        num_embeddings: The number of ids. One out of range raises `InvalidIndex`.
        embedding_dim: The length of a row.
        padding_idx: A row that starts as zeros and gets no gradient.
        max_norm: First shrink the rows that a call uses to this norm, in place, if they exceed it.
        norm_type: The order of that norm.
        scale_grad_by_freq: Divide each row's gradient by the number of its uses in the call.
        sparse: Must be False, since gradients are dense.
        _weight: The table to use, in place of standard normal draws.
        _freeze: Do not train the table.
        device: Where to make it.
        dtype: Its dtype.

    Example:
        >>> lucid.nn.Embedding(10, 3)(lucid.tensor([[1, 9]])).shape
        (1, 2, 3)
    """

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
        rows, columns = _rows_and_columns(embeddings)
        settings = (padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)
        return cls(rows, columns, *settings, embeddings, freeze)

    def forward(self, input: Tensor) -> Tensor:
        settings = (self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse)
        return F.embedding(input, self.weight, self.padding_idx, *settings)


class EmbeddingBag(_Table):
    """Like `Embedding`, but pool each bag of ids into one row. An empty bag gives zeros.

    Args:
        num_embeddings: The number of ids.
        embedding_dim: The length of a row.
        max_norm: First shrink the rows that a call uses to this norm, in place, if they exceed it.
        norm_type: The order of that norm.
        scale_grad_by_freq: Must be False.
        mode: `"sum"`, `"mean"` or `"max"`.
        sparse: Must be False, since gradients are dense.
        _weight: The table to use, in place of standard normal draws.
        include_last_offset: A call's `offsets` has one more entry, which is the number of ids.
        padding_idx: An id that counts as absent.
        device: Where to make the table.
        dtype: Its dtype.

    Example:
        >>> lucid.nn.EmbeddingBag(10, 3)(lucid.tensor([1, 2, 4, 5, 9]), lucid.tensor([0, 2])).shape
        (2, 3)
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_choice("mode", mode, BAG_MODES)
        settings = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__(num_embeddings, embedding_dim, *settings, _weight, False, device, dtype)
        self.mode, self.include_last_offset = mode, include_last_offset

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """Return a layer around an existing matrix, which by default is not trained."""
        rows, columns = _rows_and_columns(embeddings)
        settings = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        layer = cls(rows, columns, *settings, embeddings, include_last_offset, padding_idx)
        layer.weight.requires_grad = not freeze
        return layer

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """Return one row for each bag.

        Args:
            input: A matrix with one bag in each row, or a vector with the bags one after another.
            offsets: For a vector, where each bag starts, rising from 0.
            per_sample_weights: For the mode `"sum"`, a factor for each id.
        """
        settings = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        rest = per_sample_weights, self.include_last_offset, self.padding_idx
        return F.embedding_bag(input, self.weight, offsets, *settings, *rest)


def _rows_and_columns(embeddings: Tensor) -> tuple[int, ...]:
    if embeddings.ndim != 2:
        raise InvalidArgument(f"embeddings must be a matrix, got shape {embeddings.shape}")
    return embeddings.shape
