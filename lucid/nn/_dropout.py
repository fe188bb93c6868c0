"""Dropout layers."""

from __future__ import annotations

from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._layer import Layer
from lucid.nn.functional._arguments import as_fraction


class _Dropout(Layer):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        self.p, self.inplace = as_fraction(p, "p"), inplace


class Dropout(_Dropout):
    """In training, zero each element with probability `p` and divide the rest by `1 - p`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)


class Dropout2d(_Dropout):
    """Like `Dropout`, but zero whole channels of shape `(batch, channels, height, width)`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.inplace)
