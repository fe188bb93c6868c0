"""Laying out the windows of images as columns, and adding them back together."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

from lucid._core import GENERAL, Op, RoutedRule, Tensor, apply, cast
from lucid._core.api.arguments import Size
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.situations import UNBATCHED
from lucid._core.kernels.fusing import in_float32
from lucid._ops.reductions.axes import fractional
from lucid.nn.functional._arguments import per_axis, spatial_axes, wide
from lucid.nn.functional._convolution import check_results, geometry_of


@op
def unfold(
    input: Tensor, kernel_size: Size, dilation: Size = 1, padding: Size = 0, stride: Size = 1
) -> Tensor:
    """Copy out the windows that `conv2d` would multiply with its filters.

    Args:
        input: Floating, of shape `(batch, channels, height, width)`. The batch may be left out.
        kernel_size: The size of a window.
        dilation: The step between a window's elements.
        padding: The zeros on each side.
        stride: The step between windows.

    Returns:
        Shape `(batch, channels * window height * window width, windows)`, in reading order.

    Example:
        >>> lucid.nn.functional.unfold(lucid.arange(6.0).view(1, 2, 3), 2).tolist()
        [[0.0, 1.0], [1.0, 2.0], [3.0, 4.0], [4.0, 5.0]]
    """
    fractional(input.dtype, or_complex=False)
    batched = spatial_axes(input, 2).start == 2
    x, window = input if batched else input.unsqueeze(0), per_axis(kernel_size, 2, "kernel_size", 1)
    if 0 in x.shape[1:]:
        raise InvalidArgument(f"only the batch may be empty, got shape {input.shape}")
    geometry = geometry_of(
        x, x.shape[2:], window, stride, per_axis(padding, 2, "padding", 0), dilation
    )
    check_results(x, (x.shape[1] * math.prod(window), math.prod(geometry.places)))
    routes = {UNBATCHED: replace(geometry, unbatched=True).unfold}
    vjp = partial(in_float32, geometry.fold)
    result = apply(Op(GENERAL, geometry.unfold, vjp, linear=True, axes=(1, 2, 3), routes=routes), x)
    return result if batched else result.squeeze(0)


@op
def fold(
    input: Tensor,
    output_size: Size,
    kernel_size: Size,
    dilation: Size = 1,
    padding: Size = 0,
    stride: Size = 1,
) -> Tensor:
    """Add windows into the places that `unfold` takes them from. Where they overlap, they sum.

    Args:
        input: Floating, and shaped like a result of `unfold`. The batch may be left out.
        output_size: The height and width of an image.
        kernel_size: The size of a window.
        dilation: The step between a window's elements.
        padding: How far windows reach past each side. What falls there is dropped.
        stride: The step between windows.

    Returns:
        Shape `(batch, channels, height, width)`.

    Example:
        >>> lucid.nn.functional.fold(lucid.ones(4, 2), (2, 3), 2).tolist()
        [[[1.0, 2.0, 1.0], [1.0, 2.0, 1.0]]]
    """
    sizes = per_axis(output_size, 2, "output_size", 1)
    window = per_axis(kernel_size, 2, "kernel_size", 1)
    geometry = geometry_of(
        input, sizes, window, stride, per_axis(padding, 2, "padding", 0), dilation
    )
    x = wide(input.unsqueeze(0) if input.ndim == 2 else input)
    elements, windows = math.prod(window), math.prod(geometry.places)
    if x.ndim != 3 or not x.shape[1] or x.shape[1] % elements or x.shape[2] != windows:
        raise InvalidArgument(
            f"these settings need shape (batch, channels * {elements}, {windows}), "
            f"got {input.shape}"
        )
    check_results(x, (x.shape[1] // elements, *sizes))
    vjp = RoutedRule(geometry.unfold, {UNBATCHED: replace(geometry, unbatched=True).unfold})
    result = apply(Op(GENERAL, geometry.fold, vjp, linear=True, axes=(1, 2)), x)
    return cast(result if input.ndim == 3 else result.squeeze(0), input.dtype)
