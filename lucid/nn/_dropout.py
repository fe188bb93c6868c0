"""The dropout layer."""

from __future__ import annotations

from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._layer import Layer
from lucid.nn.functional._arguments import as_fraction


class Dropout(Layer):
    """In training, zero each element with probability `p` and divide the rest by `1 - p`."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        self.p, self.inplace = as_fraction(p, "p"), inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)
