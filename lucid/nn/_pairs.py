"""Layers that take pairs of vectors."""

from __future__ import annotations

import math

from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._tensor import Tensor
from lucid.nn import functional as F, init
from lucid.nn._layer import Affine, Layer


class Bilinear(Affine):
    """Compute `input1 @ weight[k] @ input2 + bias[k]` for each output feature `k`.

    Args:
        in1_features: The size of the first input's last dimension.
        in2_features: That of the second input, whose other dimensions are the same.
        out_features: That of the result.
        bias: Add a trained bias.
        device: Where to make the parameters.
        dtype: Their dtype.

    Example:
        >>> lucid.nn.Bilinear(2, 3, 4)(lucid.ones(5, 2), lucid.ones(5, 3)).shape
        (5, 4)
    """

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__((out_features, in1_features, in2_features), bias, device, dtype)
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly from within `1 / sqrt(in1_features)` of zero."""
        bound = 1 / math.sqrt(self.in1_features or 1)
        for parameter in self.parameters(recurse=False):
            init.uniform_(parameter, -bound, bound)

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias)


class CosineSimilarity(Layer):
    """Give the cosine of the angle between the vectors of two tensors, which broadcast together.

    Args:
        dim: The dimension that the vectors lie along.
        eps: The least norm to divide by.

    Example:
        >>> lucid.nn.CosineSimilarity()(lucid.eye(2), lucid.tensor([[3.0, 0.0]])).tolist()
        [1.0, 0.0]
    """

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self.dim, self.eps = dim, eps

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.cosine_similarity(x1, x2, self.dim, self.eps)


class PairwiseDistance(Layer):
    """Give the norm of `x1 - x2 + eps` along the last dimension.

    Args:
        p: The order of the norm, which the layer keeps as `norm`.
        eps: Is added to each difference.
        keepdim: Keep the last dimension, with size 1.

    Example:
        >>> lucid.nn.PairwiseDistance(eps=0)(lucid.tensor([[3.0, 4.0]]), lucid.zeros(2)).tolist()
        [5.0]
    """

    def __init__(self, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> None:
        super().__init__()
        self.norm, self.eps, self.keepdim = p, eps, keepdim

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.pairwise_distance(x1, x2, self.norm, self.eps, self.keepdim)
