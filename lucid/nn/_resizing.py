"""Layers that resample."""

from __future__ import annotations

from collections.abc import Sequence

from lucid._core.api.arguments import Size
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._layer import Layer


class Upsample(Layer):
    """Resize the one to three dimensions that follow the batch and the channels.

    Args:
        size: Their new sizes.
        scale_factor: Instead of `size`, what to multiply the sizes by before rounding down.
        mode: `"nearest"`, `"nearest-exact"` or `"area"`; or `"linear"`, `"bilinear"`, `"bicubic"`
            or `"trilinear"`, by the rank.
        align_corners: Match the centres of the outermost elements, not their outer edges.
        recompute_scale_factor: Sample by the ratio of the rounded sizes, not by `scale_factor`.

    Example:
        >>> lucid.nn.Upsample(scale_factor=2)(lucid.tensor([[[1.0, 2.0]]])).tolist()
        [[[1.0, 1.0, 2.0, 2.0]]]
    """

    def __init__(
        self,
        size: Size | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.name = type(self).__name__
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: Tensor) -> Tensor:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return F.interpolate(input, self.size, self.scale_factor, *options)


class UpsamplingNearest2d(Upsample):
    """`Upsample` with the mode `"nearest"`, to a `size` or by a `scale_factor`."""

    def __init__(
        self, size: Size | None = None, scale_factor: float | Sequence[float] | None = None
    ) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    """Bilinear `Upsample` with aligned corners, to a `size` or by a `scale_factor`."""

    def __init__(
        self, size: Size | None = None, scale_factor: float | Sequence[float] | None = None
    ) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)
