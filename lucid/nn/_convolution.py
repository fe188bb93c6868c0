"""Convolution layers. Their private members have PyTorch's names, which subclasses use."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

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


class _ConvNd(Affine):
    """The settings and parameters of any convolution, transposed or not."""

    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: Size,
        padding: Size | str,
        dilation: Size,
        transposed: bool,
        output_padding: Size,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_groups(groups, in_channels, out_channels)
        check_choice("padding_mode", padding_mode, ("zeros", *EDGE_MODES))
        first, second = (in_channels, out_channels) if transposed else (out_channels, in_channels)
        shape, rank = (first, second // groups, *kernel_size), len(kernel_size)
        super().__init__(shape, bias, device, dtype, out_channels)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.stride = kernel_size, per_axis(stride, rank, "stride", 1)
        self.padding: Any = (
            padding if isinstance(padding, str) else per_axis(padding, rank, "padding", 0)
        )
        self.dilation = per_axis(dilation, rank, "dilation", 1)
        self.output_padding = per_axis(output_padding, rank, "output_padding", 0)
        self.transposed, self.groups, self.padding_mode = transposed, groups, padding_mode
        self._reversed_padding_repeated_twice = self._padding_amounts()
        self.reset_parameters()

    def _padding_amounts(self) -> list[int]:
        return padding_amounts(self.padding, self.kernel_size, self.stride, self.dilation)

    # A layer from an older pickle lacks the attribute.
    _reversed_padding_repeated_twice = cached_property(_padding_amounts)


class _Conv(_ConvNd):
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
        settings = stride, padding, dilation, False, 0, groups, bias, padding_mode
        window = per_axis(kernel_size, self._rank, "kernel_size", 1)
        super().__init__(in_channels, out_channels, window, *settings, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Convolve with this layer's settings. Subclasses call or override it, as in PyTorch."""
        padding: Size | str = self.padding
        if self.padding_mode != "zeros":
            amounts = self._reversed_padding_repeated_twice
            input, padding = F.pad(input, amounts, self.padding_mode), 0
        conv = (F.conv1d, F.conv2d, F.conv3d)[self._rank - 1]
        return conv(input, weight, bias, self.stride, padding, self.dilation, self.groups)


class Conv1d(_Conv):
    """Like `Conv2d`, with its arguments, for an input of shape `(batch, in_channels, length)`.

    Example:
        >>> lucid.nn.Conv1d(3, 8, 3)(lucid.ones(1, 3, 10)).shape
        (1, 8, 8)
    """

    _rank = 1


class Conv2d(_Conv):
    """Slide filters over an input of shape `(batch, in_channels, height, width)`.

    The batch may be left out. Each size below is one integer, or one for each dimension.
    Along each dimension, the result has `(size + 2 * padding - span) // stride + 1` elements, where
    `span = dilation * (kernel_size - 1) + 1`.

    Args:
        in_channels: The channels of the input.
        out_channels: The channels of the result.
        kernel_size: The size of a filter. `weight` has shape `(out_channels, in_channels / groups,
            *kernel_size)`.
        stride: The step between windows.
        padding: How much to add on each side, or `"valid"` for none, or `"same"` to keep the size,
            which needs a stride of 1.
        dilation: The step between a window's elements.
        groups: The number of independent runs of channels. It divides both counts.
        bias: Add a trained number to each output channel.
        padding_mode: What is added: `"zeros"`, `"reflect"`, `"replicate"` or `"circular"`.
        device: Where to make the parameters.
        dtype: Their dtype.

    Example:
        >>> lucid.nn.Conv2d(3, 8, 3, stride=2, padding=1)(lucid.ones(1, 3, 6, 6)).shape
        (1, 8, 3, 3)
    """

    _rank = 2


class Conv3d(_Conv):
    """Like `Conv2d`, with its arguments, for shape `(batch, in_channels, depth, height, width)`.

    Example:
        >>> lucid.nn.Conv3d(3, 8, (1, 2, 2), (1, 2, 2))(lucid.ones(1, 3, 5, 4, 4)).shape
        (1, 8, 5, 2, 2)
    """

    _rank = 3


class _ConvTranspose(_ConvNd):
    _rank: ClassVar[int]
    transposed = True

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
        check_choice("padding_mode", padding_mode, ("zeros",))
        margins = per_axis(padding, self._rank, "padding", 0)
        settings = stride, margins, dilation, True, output_padding, groups, bias, padding_mode
        window = per_axis(kernel_size, self._rank, "kernel_size", 1)
        super().__init__(in_channels, out_channels, window, *settings, device, dtype)

    def forward(self, input: Tensor, output_size: Size | None = None) -> Tensor:
        """Return the result, whose `output_size` may be chosen in place of `output_padding`."""
        geometry = self.stride, self.padding, self.kernel_size, self._rank, self.dilation
        extra = self._output_padding(input, output_size, *geometry)
        conv = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[self._rank - 1]
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        return conv(input, self.weight, self.bias, *settings)

    def _output_padding(
        self,
        input: Tensor,
        output_size: Size | None,
        stride: Sequence[int],
        padding: Sequence[int],
        kernel_size: Sequence[int],
        num_spatial_dims: int,
        dilation: Sequence[int] | None = None,
    ) -> tuple[int, ...]:
        """Return the `output_padding` that gives this size, or without a size the layer's own."""
        if output_size is None:
            return self.output_padding
        rank = num_spatial_dims
        sizes = [input.shape[axis] for axis in spatial_axes(input, rank)]
        settings = kernel_size, stride, padding, dilation or (1,) * rank
        least, wanted = (
            tuple(map(transposed_size, sizes, *settings)),
            as_ints(output_size, "output_size"),
        )
        if len(wanted) in (rank, input.ndim):
            extra = tuple(a - b for a, b in zip(wanted[-rank:], least, strict=True))
            if all(0 <= each < step for each, step in zip(extra, stride, strict=True)):
                return extra
        raise InvalidArgument(
            f"{type(self).__name__}: output_size must be {least}, or more by less than the "
            f"stride {stride}, got {wanted}"
        )


class ConvTranspose1d(_ConvTranspose):
    """Like `ConvTranspose2d`, for an input of shape `(batch, in_channels, length)`.

    Example:
        >>> lucid.nn.ConvTranspose1d(4, 1, 2, stride=2)(lucid.ones(1, 4, 3)).shape
        (1, 1, 6)
    """

    _rank = 1


class ConvTranspose2d(_ConvTranspose):
    """Enlarge images by the transpose of `Conv2d`: each element adds a scaled copy of the filters.

    Along each dimension, the result has `(size - 1) * stride + span - 2 * padding + output_padding`
    elements, where `span = dilation * (kernel_size - 1) + 1`.

    Args:
        in_channels: The channels of the input.
        out_channels: The channels of the result.
        kernel_size: The size of a filter. `weight` has shape `(in_channels, out_channels / groups,
            *kernel_size)`.
        stride: The step between the copies of a filter.
        padding: How much to cut from each side of the result.
        output_padding: How much to add to its far side. It is less than the stride or dilation.
        groups: The number of independent runs of channels. It divides both counts.
        bias: Add a trained number to each output channel.
        dilation: The step between a filter's elements.
        padding_mode: Must be `"zeros"`.
        device: Where to make the parameters.
        dtype: Their dtype.

    Example:
        >>> lucid.nn.ConvTranspose2d(8, 3, 4, stride=2, padding=1)(lucid.ones(1, 8, 3, 3)).shape
        (1, 3, 6, 6)
    """

    _rank = 2


class ConvTranspose3d(_ConvTranspose):
    """Like `ConvTranspose2d`, for shape `(batch, in_channels, depth, height, width)`.

    Example:
        >>> lucid.nn.ConvTranspose3d(4, 1, 2, stride=2)(lucid.ones(1, 4, 1, 2, 3)).shape
        (1, 1, 2, 4, 6)
    """

    _rank = 3
