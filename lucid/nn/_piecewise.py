"""Layers for the activation functions that are pieced together from straight lines."""

from __future__ import annotations

from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._activations import _InPlace
from lucid.nn._layer import Layer
from lucid.nn._parameter import new_parameter
from lucid.nn.functional._piecewise import as_limits
from lucid.nn.init import constant_


class Hardtanh(_InPlace):
    """Clamp to a range. The gradient at both ends is zero.

    Args:
        min_val: The lower limit.
        max_val: The upper limit.
        inplace: Write the result into the input.
        min_value: An old name for `min_val`.
        max_value: An old name for `max_val`.

    Example:
        >>> lucid.nn.Hardtanh(0, 2)(lucid.tensor([-1.0, 1.0, 3.0])).tolist()
        [0.0, 1.0, 2.0]
    """

    def __init__(
        self,
        min_val: float = -1.0,
        max_val: float = 1.0,
        inplace: bool = False,
        min_value: float | None = None,
        max_value: float | None = None,
    ) -> None:
        super().__init__(inplace)
        low = min_val if min_value is None else min_value
        high = max_val if max_value is None else max_value
        self.min_val, self.max_val = as_limits(low, high, "min_val", "max_val")

    def forward(self, input: Tensor) -> Tensor:
        return F.hardtanh(input, self.min_val, self.max_val, self.inplace)


class Hardsigmoid(_InPlace):
    """Apply `clamp(x / 6 + 1 / 2, 0, 1)`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.hardsigmoid(input, self.inplace)


class Hardswish(_InPlace):
    """Apply `x * clamp(x / 6 + 1 / 2, 0, 1)`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.hardswish(input, self.inplace)


class _Shrink(Layer):
    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd


class Hardshrink(_Shrink):
    """Replace by zero the elements that lie within `lambd` of it."""

    def forward(self, input: Tensor) -> Tensor:
        return F.hardshrink(input, self.lambd)


class Softshrink(_Shrink):
    """Move each element towards zero by `lambd`, but not past it."""

    def forward(self, input: Tensor) -> Tensor:
        return F.softshrink(input, self.lambd)


class Threshold(_InPlace):
    """Replace by `value` the elements that do not exceed `threshold`."""

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.threshold, self.value = threshold, value

    def forward(self, input: Tensor) -> Tensor:
        return F.threshold(input, self.threshold, self.value, self.inplace)


class PReLU(Layer):
    """Scale negative elements by trained slopes, which are the layer's `weight`.

    Args:
        num_parameters: 1 for a shared slope, or the number of channels (dimension 1).
        init: What the slopes start from.
        device: Where to make them.
        dtype: Their dtype.

    Example:
        >>> lucid.nn.PReLU()(lucid.tensor([-4.0, 4.0])).tolist()
        [-1.0, 4.0]
    """

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = new_parameter(num_parameters, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set every slope to `init`."""
        constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)


class RReLU(_InPlace):
    """Scale each negative element by a random slope, or after `eval()` by the mean slope.

    Args:
        lower: The least slope.
        upper: The greatest slope. They are drawn uniformly.
        inplace: Write the result into the input.

    Example:
        >>> lucid.nn.RReLU(0.25, 0.75).eval()(lucid.tensor([-4.0, 4.0])).tolist()
        [-2.0, 4.0]
    """

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.lower, self.upper = lower, upper

    def forward(self, input: Tensor) -> Tensor:
        return F.rrelu(input, self.lower, self.upper, self.training, self.inplace)
