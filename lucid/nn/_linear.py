"""The fully connected layer, and the layers that only change a shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._layer import Affine, Layer


class Linear(Affine):
    """Compute `input @ weight.T + bias` along the last dimension.

    The weight and the bias start uniformly within `1 / sqrt(in_features)` of zero.

    Args:
        in_features: The size of the input's last dimension.
        out_features: The size of the result's last dimension.
        bias: Whether to add a trained bias.
        device: Where the parameters are.
        dtype: Their dtype.

    Attributes:
        weight: Of shape `(out_features, in_features)`.
        bias: Of shape `(out_features,)`, or None.

    Example:
        >>> lucid.nn.Linear(4, 3)(lucid.ones(2, 5, 4)).shape
        (2, 5, 3)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__((out_features, in_features), bias, device, dtype)
        self.in_features, self.out_features = in_features, out_features
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class Identity(Layer):
    """Return the input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input


class Flatten(Layer):
    """Merge a range of dimensions: by default, all but the batch.

    Args:
        start_dim: The first dimension to merge.
        end_dim: The last, which is included.

    Example:
        >>> lucid.nn.Flatten()(lucid.ones(2, 3, 4)).shape
        (2, 12)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)


class Unflatten(Layer):
    """Split one dimension into several.

    Args:
        dim: The dimension to split.
        unflattened_size: The new sizes, whose product is its size. One may be -1.

    Example:
        >>> lucid.nn.Unflatten(1, (3, -1))(lucid.ones(2, 12)).shape
        (2, 3, 4)
    """

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)
