"""Moving elements between the channels and the pixels, or among the channels."""

from __future__ import annotations

from lucid._core import Tensor
from lucid._core.api.arguments import as_int
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape


@op
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Enlarge images by spreading each run of `r * r` channels over a square of pixels.

    Args:
        input: Of shape `(..., channels * r * r, height, width)`.
        upscale_factor: The side `r` of a square.

    Returns:
        Shape `(..., channels, height * r, width * r)`.

    Example:
        >>> lucid.nn.functional.pixel_shuffle(lucid.arange(4).view(4, 1, 1), 2).tolist()
        [[[0, 1], [2, 3]]]
    """
    side = as_int(upscale_factor, "upscale_factor")
    if input.ndim < 3 or side < 1 or input.shape[-3] % side**2:
        raise InvalidArgument(
            "expected shape (..., channels, height, width), and a positive upscale_factor whose "
            f"square divides the channels; got {input.shape} and {side}"
        )
    channels, height, width = input.shape[-3] // side**2, *input.shape[-2:]
    split, joined = (channels, side, side, height, width), (channels, height * side, width * side)
    return _reordered(input, split, (0, 3, 1, 4, 2), joined)


@op
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Undo `pixel_shuffle`: turn each square of pixels into a run of channels.

    Args:
        input: Of shape `(..., channels, height * r, width * r)`.
        downscale_factor: The side `r` of a square.

    Returns:
        Shape `(..., channels * r * r, height, width)`.

    Example:
        >>> lucid.nn.functional.pixel_unshuffle(lucid.ones(3, 4, 6), 2).shape
        (12, 2, 3)
    """
    side = as_int(downscale_factor, "downscale_factor")
    if input.ndim < 3 or side < 1 or input.shape[-2] % side or input.shape[-1] % side:
        raise InvalidArgument(
            "expected shape (..., channels, height, width), and a positive downscale_factor that "
            f"divides the height and the width; got {input.shape} and {side}"
        )
    channels, height, width = input.shape[-3], input.shape[-2] // side, input.shape[-1] // side
    split, joined = (channels, height, side, width, side), (channels * side**2, height, width)
    return _reordered(input, split, (0, 2, 4, 1, 3), joined)


@op
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleave runs of channels: the first of each run, then the second of each, and so on.

    Args:
        input: Of shape `(batch, channels, ...)`, with at least one more dimension.
        groups: The number of runs, which divides the channels.

    Example:
        >>> lucid.nn.functional.channel_shuffle(lucid.arange(6).view(1, 6, 1), 2).flatten().tolist()
        [0, 3, 1, 4, 2, 5]
    """
    count = as_int(groups, "groups")
    if input.ndim < 3 or count < 1 or input.shape[1] % count:
        raise InvalidArgument(
            "expected shape (batch, channels, length, ...), and positive groups that divide the "
            f"channels; got {input.shape} and {count}"
        )
    runs = input.unflatten(1, (count, input.shape[1] // count))
    return runs.transpose(1, 2).clone().reshape(input.shape)


def _reordered(images: Tensor, split: Shape, order: Shape, joined: Shape) -> Tensor:
    """Return a copy, with the last three dimensions split, permuted and joined again."""
    batch = images.shape[:-3]
    axes = (*range(len(batch)), *[len(batch) + axis for axis in order])
    return images.reshape(*batch, *split).permute(axes).clone().reshape(*batch, *joined)
