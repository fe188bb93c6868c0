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
    """Keep the largest element of each window along the last dimension."""

    def forward(self, input: Tensor) -> Any:
        settings = (self.dilation, self.ceil_mode, self.return_indices)
        return F.max_pool1d(input, *self._windows(), *settings)


class MaxPool2d(_MaxPool):
    """Keep the largest element of each window over the last two dimensions."""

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
    """Like `MaxUnpool2d`, for the results of `MaxPool2d`."""

    def forward(self, input: Tensor, indices: Tensor, output_size: Size | None = None) -> Tensor:
        return F.max_unpool2d(input, indices, *self._windows(), output_size)


class MaxUnpool3d(_MaxUnpool):
    """Like `MaxUnpool2d`, for the results of `MaxPool3d`."""

    def forward(self, input: Tensor, indices: Tensor, output_size: Size | None = None) -> Tensor:
        return F.max_unpool3d(input, indices, *self._windows(), output_size)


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
    """Average each window over the last two dimensions."""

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
    """Like `LPPool2d`, with its arguments, ."""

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
    """Average the last two dimensions to `output_size`."""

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
    """Max-pool the last two dimensions to `output_size`."""

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool2d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """Like `AdaptiveMaxPool2d`, over the last three dimensions."""

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool3d(input, self.output_size, self.return_indices)
