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
    """In training, zero each element with probability `p` and divide the rest by `1 - p`.

    Args:
        p: From 0 to 1. After `eval()`, nothing is dropped.
        inplace: Write the result into the input.

    Example:
        >>> lucid.nn.Dropout(0.75)(lucid.ones(100)).unique().tolist()
        [0.0, 4.0]
    """

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_Dropout):
    """Like `Dropout`, but zero whole channels of shape `(batch, channels, length)`, or no batch."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_Dropout):
    """Like `Dropout`, but zero whole channels of shape `(batch, channels, height, width)`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.inplace)


class Dropout3d(_Dropout):
    """Like `Dropout`, but zero whole channels of a volume, or of a batch of volumes."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout3d(input, self.p, self.training, self.inplace)


class AlphaDropout(_Dropout):
    """Like `Dropout`, for use after `SELU`: an input keeps mean 0 and variance 1."""

    def forward(self, input: Tensor) -> Tensor:
        return F.alpha_dropout(input, self.p, self.training, self.inplace)


class FeatureAlphaDropout(_Dropout):
    """Like `AlphaDropout`, but drop whole channels of shape `(batch, channels, ...)`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.feature_alpha_dropout(input, self.p, self.training, self.inplace)
