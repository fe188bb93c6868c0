"""Layers that move the elements of images about."""

from __future__ import annotations

from lucid._core.api.arguments import Size
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._layer import Layer


class PixelShuffle(Layer):
    """Enlarge images by spreading each run of `r * r` channels over a square of pixels.

    Args:
        upscale_factor: The side `r` of a square.

    Example:
        >>> lucid.nn.PixelShuffle(2)(lucid.ones(1, 12, 2, 3)).shape
        (1, 3, 4, 6)
    """

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Layer):
    """Undo `PixelShuffle`: turn each square of pixels into a run of channels.

    Args:
        downscale_factor: The side of a square, which divides the height and the width.

    Example:
        >>> lucid.nn.PixelUnshuffle(2)(lucid.ones(1, 3, 4, 6)).shape
        (1, 12, 2, 3)
    """

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_unshuffle(input, self.downscale_factor)


class ChannelShuffle(Layer):
    """Interleave runs of channels: the first of each run, then the second of each, and so on.

    Args:
        groups: The number of runs, which divides the channels (dimension 1).

    Example:
        >>> lucid.nn.ChannelShuffle(2)(lucid.arange(4).view(1, 4, 1)).flatten().tolist()
        [0, 2, 1, 3]
    """

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, input: Tensor) -> Tensor:
        return F.channel_shuffle(input, self.groups)


class Unfold(Layer):
    """Copy out the windows of images, as `(batch, channels * elements of a window, windows)`.

    Args:
        kernel_size: The size of a window.
        dilation: The step between a window's elements.
        padding: The zeros on each side.
        stride: The step between windows.

    Example:
        >>> lucid.nn.Unfold(2, stride=2)(lucid.ones(1, 3, 4, 6)).shape
        (1, 12, 6)
    """

    def __init__(
        self, kernel_size: Size, dilation: Size = 1, padding: Size = 0, stride: Size = 1
    ) -> None:
        super().__init__()
        self.kernel_size, self.dilation = kernel_size, dilation
        self.padding, self.stride = padding, stride

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(Layer):
    """Add windows into the places that `Unfold` takes them from. Where they overlap, they sum.

    Args:
        output_size: The height and width of an image.
        kernel_size: The size of a window.
        dilation: The step between a window's elements.
        padding: How far windows reach past each side. What falls there is dropped.
        stride: The step between windows.

    Example:
        >>> lucid.nn.Fold((4, 6), 2, stride=2)(lucid.ones(1, 12, 6)).shape
        (1, 3, 4, 6)
    """

    def __init__(
        self,
        output_size: Size,
        kernel_size: Size,
        dilation: Size = 1,
        padding: Size = 0,
        stride: Size = 1,
    ) -> None:
        super().__init__()
        self.output_size, self.kernel_size, self.dilation = output_size, kernel_size, dilation
        self.padding, self.stride = padding, stride

    def forward(self, input: Tensor) -> Tensor:
        settings = self.kernel_size, self.dilation, self.padding, self.stride
        return F.fold(input, self.output_size, *settings)
