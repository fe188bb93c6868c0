"""Convolution layers. `functional.conv2d` and `conv_transpose2d` explain the arguments."""

from __future__ import annotations

from typing import ClassVar

from lucid._core.api.arguments import Size, as_ints
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidArgument
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._layer import Affine
from lucid.nn.functional._arguments import check_choice, per_axis, spatial_axes
from lucid.nn.functional._convolution import check_groups, padding_amounts
from lucid.nn.functional._padding import EDGE_MODES
from lucid.nn.functional._transposed import transposed_size


class _Conv(Affine):
    _rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        rank = self._rank
        check_groups(groups, in_channels, out_channels)
        check_choice("padding_mode", padding_mode, ("zeros", *EDGE_MODES))
        window = per_axis(kernel_size, rank, "kernel_size", 1)
        super().__init__((out_channels, in_channels // groups, *window), bias, device, dtype)
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, window
        self.stride = per_axis(stride, rank, "stride", 1)
        self.padding = (
            padding if isinstance(padding, str) else per_axis(padding, rank, "padding", 0)
        )
        self.dilation = per_axis(dilation, rank, "dilation", 1)
        self.groups, self.padding_mode = groups, padding_mode
        self._padding_amounts()  # raises for a padding that cannot work
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Convolve with this layer's settings. Subclasses call or override it, as in PyTorch."""
        padding: Size | str = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._padding_amounts(), self.padding_mode), 0
        conv = F.conv1d if self._rank == 1 else F.conv2d
        return conv(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def _padding_amounts(self) -> list[int]:
        return padding_amounts(self.padding, self.kernel_size, self.stride, self.dilation)


class Conv1d(_Conv):
    """Slide filters along an input of shape `(batch, in_channels, length)`."""

    _rank = 1


class Conv2d(_Conv):
    """Slide filters over an input of shape `(batch, in_channels, height, width)`."""

    _rank = 2


class _ConvTranspose(Affine):
    _rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        rank = self._rank
        check_groups(groups, in_channels, out_channels)
        check_choice("padding_mode", padding_mode, ("zeros",))
        window = per_axis(kernel_size, rank, "kernel_size", 1)
        shape = (in_channels, out_channels // groups, *window)
        super().__init__(shape, bias, device, dtype, out_channels)
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, window
        self.stride = per_axis(stride, rank, "stride", 1)
        self.padding = per_axis(padding, rank, "padding", 0)
        self.output_padding = per_axis(output_padding, rank, "output_padding", 0)
        self.dilation = per_axis(dilation, rank, "dilation", 1)
        self.groups, self.padding_mode = groups, padding_mode
        self.reset_parameters()

    def forward(self, input: Tensor, output_size: Size | None = None) -> Tensor:
        extra = self.output_padding if output_size is None else self._extra(input, output_size)
        conv = F.conv_transpose1d if self._rank == 1 else F.conv_transpose2d
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        return conv(input, self.weight, self.bias, *settings)

    def _extra(self, input: Tensor, output_size: Size) -> tuple[int, ...]:
        """Return the `output_padding` that gives this size."""
        sizes = [input.shape[axis] for axis in spatial_axes(input, self._rank)]
        settings = self.kernel_size, self.stride, self.padding, self.dilation
        least = tuple(map(transposed_size, sizes, *settings))
        wanted = as_ints(output_size, "output_size")
        if len(wanted) in (self._rank, input.ndim):
            extra = tuple(a - b for a, b in zip(wanted[-self._rank :], least, strict=True))
            if all(0 <= each < step for each, step in zip(extra, self.stride, strict=True)):
                return extra
        raise InvalidArgument(
            f"{type(self).__name__}: output_size must be {least}, or more by less than the "
            f"stride {self.stride}, got {wanted}"
        )


class ConvTranspose1d(_ConvTranspose):
    """Like `ConvTranspose2d`, for an input of shape `(batch, in_channels, length)`."""

    _rank = 1


class ConvTranspose2d(_ConvTranspose):
    """Enlarge images by the transpose of a convolution. A call may choose the `output_size`."""

    _rank = 2
