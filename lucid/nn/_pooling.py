"""Pooling layers. The functions of `lucid.nn.functional` explain the arguments."""

from __future__ import annotations

from typing import Any

from lucid._core.api.arguments import Size
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._layer import Layer
from lucid.nn.functional._pooling import OutputSize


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
    """Keep the largest element of each window along the last dimension."""

    def forward(self, input: Tensor) -> Any:
        settings = (self.dilation, self.ceil_mode, self.return_indices)
        return F.max_pool1d(input, *self._windows(), *settings)


class MaxPool2d(_MaxPool):
    """Keep the largest element of each window over the last two dimensions."""

    def forward(self, input: Tensor) -> Any:
        settings = (self.dilation, self.ceil_mode, self.return_indices)
        return F.max_pool2d(input, *self._windows(), *settings)


class AvgPool1d(_Pool):
    """Average each window along the last dimension."""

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


class AvgPool2d(_Pool):
    """Average each window over the last two dimensions."""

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

    def forward(self, input: Tensor) -> Tensor:
        settings = (self.ceil_mode, self.count_include_pad, self.divisor_override)
        return F.avg_pool2d(input, *self._windows(), *settings)


class _AdaptivePool(Layer):
    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size


class AdaptiveAvgPool1d(_AdaptivePool):
    """Average the last dimension to `output_size`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """Average the last two dimensions to `output_size`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(input, self.output_size)


class _AdaptiveMaxPool(_AdaptivePool):
    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """Max-pool the last dimension to `output_size`."""

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool1d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """Max-pool the last two dimensions to `output_size`."""

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool2d(input, self.output_size, self.return_indices)
