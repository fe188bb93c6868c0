"""Transposed convolutions: each input element adds a scaled copy of the filters to the result."""

from __future__ import annotations

from lucid._core import Tensor, cast
from lucid._core.api.arguments import Size
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._ops.linalg.matmul import check_same_dtype
from lucid.nn.functional._arguments import (
    check_shape_of,
    on_gpu,
    per_axis,
    present,
    spatial_axes,
    wide,
)
from lucid.nn.functional._convolution import apply_filters, check_groups, check_results
from lucid.nn.functional._convolution_kernels import Convolution


@op
def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """Like `conv_transpose2d`, for an input of shape `(batch, channels, length)`."""
    return _spread(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


@op
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """Apply the transpose of `conv2d` with the same settings, which enlarges images by `stride`.

    Args:
        input: Of shape `(batch, channels, height, width)`. The batch may be left out.
        weight: Of shape `(channels, out_channels / groups, height, width)`.
        bias: One number for each output channel.
        stride: The step between the copies of a filter.
        padding: How much to cut from each side of the result.
        output_padding: How much to add to its far side. It is less than the stride or dilation.
        groups: The number of independent runs of channels.
        dilation: The step between a filter's elements.

    Example:
        >>> image, window = lucid.tensor([[[1.0, 2.0]]]), lucid.ones(1, 1, 1, 2)
        >>> lucid.nn.functional.conv_transpose2d(image, window, stride=2).tolist()
        [[[1.0, 1.0, 2.0, 2.0]]]
    """
    return _spread(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


@op
def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """Like `conv_transpose2d`, for an input of shape `(batch, channels, depth, height, width)`."""
    return _spread(3, input, weight, bias, stride, padding, output_padding, groups, dilation)


def transposed_size(size: int, window: int, step: int, margin: int, gap: int) -> int:
    """Return the size of the result along one dimension, without `output_padding`."""
    return (size - 1) * step + (window - 1) * gap + 1 - 2 * margin


def _spread(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Size,
    padding: Size,
    output_padding: Size,
    groups: int,
    dilation: Size,
) -> Tensor:
    batched = spatial_axes(input, rank).start == 2
    check_same_dtype(input, weight, *present(bias))
    x = wide(input if batched else input.unsqueeze(0))
    channels, *sizes = x.shape[1:]
    if weight.ndim != rank + 2 or 0 in weight.shape or weight.shape[0] != channels:
        raise InvalidArgument(
            f"an input of shape {input.shape} needs a non-empty weight with {rank + 2} "
            f"dimensions, the first of size {channels}, got shape {weight.shape}"
        )
    filters, window = weight.shape[1] * groups, weight.shape[2:]
    check_groups(groups, channels, filters)
    check_shape_of("bias", bias, (filters,))
    steps, gaps = per_axis(stride, rank, "stride", 1), per_axis(dilation, rank, "dilation", 1)
    margins = per_axis(padding, rank, "padding", 0)
    extras = per_axis(output_padding, rank, "output_padding", 0)
    if any(extra >= max(each) for extra, *each in zip(extras, steps, gaps, strict=True)):
        raise InvalidArgument(
            f"output_padding must be less than the stride {steps} or the dilation {gaps}, "
            f"got {extras}"
        )
    least = map(transposed_size, sizes, window, steps, margins, gaps)
    lengths = [size + extra for size, extra in zip(least, extras, strict=True)]
    if min(*sizes, *lengths) < 1:
        raise InvalidArgument(f"shape {input.shape} with padding {margins} leaves no result")
    check_results(x, (filters, *lengths))
    pairs = tuple([(margin, margin) for margin in margins])
    geometry = Convolution(
        tuple(lengths), tuple(sizes), window, steps, gaps, pairs, int(groups), on_gpu(x)
    )
    result = apply_filters(geometry, x, weight, bias, transposed=True)
    return cast(result if batched else result.squeeze(0), input.dtype)
