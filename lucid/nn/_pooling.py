"""Pooling layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lucid._core.api.arguments import Size
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._layer import Layer


class _Pool(Layer):
    def __init__(self, kernel_size: Size, stride: Size | None, padding: Size) -> None:
        super().__init__()
        self.kernel_size, self.padding = kernel_size, padding
        self.stride = kernel_size if stride is None else stride

    def _windows(self) -> tuple[Size, Size, Size]:
        return self.kernel_size, self.stride, self.padding


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.dilation, self.return_indices, self.ceil_mode = dilation, return_indices, ceil_mode


class MaxPool1d(_MaxPool):
    """Like `MaxPool2d`, along the last dimension."""

    def forward(self, input: Tensor) -> Any:
        settings = (self.dilation, self.ceil_mode, self.return_indices)
        return F.max_pool1d(input, *self._windows(), *settings)


class MaxPool2d(_MaxPool):
    """Keep the largest element of each window over the last two dimensions.

    Args:
        kernel_size: The size of a window.
        stride: The step between windows, by default their size.
        padding: How far windows may reach past each side, at most half their size.
        dilation: The step between a window's elements.
        return_indices: Also return where each result lies in its flattened image.
        ceil_mode: Keep a last window that is cut short.

    Example:
        >>> lucid.nn.MaxPool2d((1, 2))(lucid.tensor([[[1.0, 3, 7, 5]]])).tolist()
        [[[3.0, 7.0]]]
    """

    def forward(self, input: Tensor) -> Any:
        settings = (self.dilation, self.ceil_mode, self.return_indices)
        return F.max_pool2d(input, *self._windows(), *settings)


class MaxPool3d(_MaxPool):
    """Like `MaxPool2d`, with its arguments, over the last three dimensions."""

    def forward(self, input: Tensor) -> Any:
        settings = (self.dilation, self.ceil_mode, self.return_indices)
        return F.max_pool3d(input, *self._windows(), *settings)


class _MaxUnpool(_Pool):
    def __init__(self, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> None:
        super().__init__(kernel_size, stride, padding)


class MaxUnpool1d(_MaxUnpool):
    """Like `MaxUnpool2d`, for the results of `MaxPool1d`."""

    def forward(self, input: Tensor, indices: Tensor, output_size: Size | None = None) -> Tensor:
        return F.max_unpool1d(input, indices, *self._windows(), output_size)


class MaxUnpool2d(_MaxUnpool):
    """Give images of zeros, with each result of `MaxPool2d` back in its place.

    A call takes those results, their indices, and perhaps the `output_size` before pooling.

    Args:
        kernel_size: That of the pooling.
        stride: That of the pooling, by default `kernel_size`.
        padding: That of the pooling.

    Example:
        >>> lucid.nn.MaxUnpool2d(2)(lucid.tensor([[[4.0]]]), lucid.tensor([[[1]]])).tolist()
        [[[0.0, 4.0], [0.0, 0.0]]]
    """

    def forward(self, input: Tensor, indices: Tensor, output_size: Size | None = None) -> Tensor:
        return F.max_unpool2d(input, indices, *self._windows(), output_size)


class MaxUnpool3d(_MaxUnpool):
    """Like `MaxUnpool2d`, for the results of `MaxPool3d`."""

    def forward(self, input: Tensor, indices: Tensor, output_size: Size | None = None) -> Tensor:
        return F.max_unpool3d(input, indices, *self._windows(), output_size)


class AvgPool1d(_Pool):
    """Like `AvgPool2d`, along the last dimension."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad

    def forward(self, input: Tensor) -> Tensor:
        return F.avg_pool1d(input, *self._windows(), self.ceil_mode, self.count_include_pad)


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad
        self.divisor_override = divisor_override


class AvgPool2d(_AvgPool):
    """Average each window over the last two dimensions.

    Args:
        kernel_size: The size of a window.
        stride: The step between windows, by default their size.
        padding: How far windows may reach past each side, at most half their size.
        ceil_mode: Keep a last window that is cut short.
        count_include_pad: Count the padding as zeros, and not as absent.
        divisor_override: Divide each sum by this instead of the count.

    Example:
        >>> lucid.nn.AvgPool2d((1, 2))(lucid.tensor([[[1.0, 3, 7, 5]]])).tolist()
        [[[2.0, 6.0]]]
    """

    def forward(self, input: Tensor) -> Tensor:
        settings = (self.ceil_mode, self.count_include_pad, self.divisor_override)
        return F.avg_pool2d(input, *self._windows(), *settings)


class AvgPool3d(_AvgPool):
    """Like `AvgPool2d`, with its arguments, over the last three dimensions."""

    def forward(self, input: Tensor) -> Tensor:
        settings = (self.ceil_mode, self.count_include_pad, self.divisor_override)
        return F.avg_pool3d(input, *self._windows(), *settings)


class _LPPool(Layer):
    def __init__(
        self,
        norm_type: float,
        kernel_size: Size,
        stride: Size | None = None,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size = norm_type, kernel_size
        self.stride, self.ceil_mode = stride, ceil_mode


class LPPool1d(_LPPool):
    """Like `LPPool2d`, with its arguments, along the last dimension."""

    def forward(self, input: Tensor) -> Tensor:
        return F.lp_pool1d(input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class LPPool2d(_LPPool):
    """Give `sum(x ** p) ** (1 / p)` for each window over the last two dimensions.

    Args:
        norm_type: The power `p`, which is not 0. Infinity gives the largest magnitude.
        kernel_size: The size of a window.
        stride: The step between windows, by default their size.
        ceil_mode: Keep a last window that is cut short.

    Example:
        >>> lucid.nn.LPPool2d(2, (1, 2))(lucid.tensor([[[3.0, 4.0]]])).item()
        5.0
    """

    def forward(self, input: Tensor) -> Tensor:
        return F.lp_pool2d(input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class LPPool3d(_LPPool):
    """Like `LPPool2d`, with its arguments, over the last three dimensions."""

    def forward(self, input: Tensor) -> Tensor:
        return F.lp_pool3d(input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class _AdaptivePool(Layer):
    def __init__(self, output_size: int | Sequence[int | None] | None) -> None:
        super().__init__()
        self.output_size = output_size


class AdaptiveAvgPool1d(_AdaptivePool):
    """Average the last dimension to `output_size`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """Average the last two dimensions to `output_size`.

    Args:
        output_size: The new height and width, or one size for both. None keeps a size.

    Example:
        >>> lucid.nn.AdaptiveAvgPool2d(1)(lucid.ones(2, 8, 5, 7)).shape
        (2, 8, 1, 1)
    """

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(_AdaptivePool):
    """Like `AdaptiveAvgPool2d`, over the last three dimensions."""

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool3d(input, self.output_size)


class _AdaptiveMaxPool(_AdaptivePool):
    def __init__(
        self, output_size: int | Sequence[int | None] | None, return_indices: bool = False
    ) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """Max-pool the last dimension to `output_size`."""

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool1d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """Max-pool the last two dimensions to `output_size`.

    Args:
        output_size: The new height and width, or one size for both. None keeps a size.
        return_indices: Also return where each result lies in its flattened image.

    Example:
        >>> lucid.nn.AdaptiveMaxPool2d((2, None))(lucid.ones(8, 5, 7)).shape
        (8, 2, 7)
    """

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool2d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """Like `AdaptiveMaxPool2d`, over the last three dimensions."""

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool3d(input, self.output_size, self.return_indices)
