"""Pooling, for inputs with channels first and an optional batch before them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from lucid._core import Tensor, cast
from lucid._core.api.arguments import Size, as_int
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._ops.basics.creation import arange
from lucid._ops.reductions.axes import fractional
from lucid.nn.functional._arguments import per_axis, spatial_axes, wide
from lucid.nn.functional._windows import Windows, adaptive, sliding

OutputSize = int | Sequence[int | None] | None


@op
def max_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Like `max_pool2d`, along the last dimension."""
    windows = _sliding(input, 1, kernel_size, stride, padding, dilation, ceil_mode)
    return _largest(input, windows, return_indices)


@op
def max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Return the largest element of each window. Of equal ones, the first gets the gradient.

    Args:
        input: Of shape `(batch, channels, height, width)`. The batch may be left out.
        kernel_size: The size of a window.
        stride: The step between windows, by default their size.
        padding: How far windows may reach past each side.
        dilation: The step between a window's elements.
        ceil_mode: Keep a last window that is cut short.
        return_indices: Also return where each result lies in its flattened image.
    """
    windows = _sliding(input, 2, kernel_size, stride, padding, dilation, ceil_mode)
    return _largest(input, windows, return_indices)


@op
def avg_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """Like `avg_pool2d`, along the last dimension."""
    windows = _sliding(input, 1, kernel_size, stride, padding, 1, ceil_mode, count_include_pad)
    return _average(input, windows)


@op
def avg_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Return the mean of each window. The windows are those of `max_pool2d`.

    Padding counts as zeros if `count_include_pad`. `divisor_override` replaces the count.
    """
    windows = _sliding(input, 2, kernel_size, stride, padding, 1, ceil_mode, count_include_pad)
    if divisor_override is not None and not as_int(divisor_override, "divisor_override"):
        raise InvalidArgument("divisor_override must not be zero")
    return _average(input, windows, divisor_override)


@op
def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average the last dimension down, or stretch it, to `output_size`."""
    return _average(input, _adaptive(input, 1, output_size))


@op
def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average the last two dimensions to `output_size`, in which None keeps a size."""
    return _average(input, _adaptive(input, 2, output_size))


@op
def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Like `max_pool1d`, with the windows that give `output_size`."""
    return _largest(input, _adaptive(input, 1, output_size), return_indices)


@op
def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Like `max_pool2d`, with the windows that give `output_size`."""
    return _largest(input, _adaptive(input, 2, output_size), return_indices)


def _sliding(
    input: Tensor,
    rank: int,
    kernel_size: Size,
    stride: Size | None,
    padding: Size,
    dilation: Size,
    ceil_mode: bool,
    count_padding: bool = False,
) -> list[Windows]:
    axes = spatial_axes(input, rank)
    settings = zip(
        per_axis(kernel_size, rank, "kernel_size", 1),
        per_axis(
            kernel_size if stride is None or stride in ((), []) else stride, rank, "stride", 1
        ),
        per_axis(padding, rank, "padding", 0),
        per_axis(dilation, rank, "dilation", 1),
        strict=True,
    )
    return [
        sliding(axis, input.shape[axis], *each, ceil_mode, count_padding)
        for axis, each in zip(axes, settings, strict=True)
    ]


def _adaptive(input: Tensor, rank: int, output_size: OutputSize) -> list[Windows]:
    axes, lengths = spatial_axes(input, rank), input.shape[-rank:]
    given = output_size if isinstance(output_size, Sequence) else [output_size] * rank
    if len(given) != rank:
        raise InvalidArgument(f"output_size must have {rank} entries, got {output_size}")
    sizes = [kept if size is None else size for size, kept in zip(given, lengths, strict=True)]
    counts = per_axis(sizes, rank, "output_size", 0)
    return [adaptive(*each) for each in zip(axes, lengths, counts, strict=True)]


def _largest(input: Tensor, windows: list[Windows], return_indices: bool) -> Any:
    values, indices = input, None
    if return_indices:
        image = input.shape[windows[0].axis :]
        indices = arange(math.prod(image), device=input.device).reshape(image).expand(input.shape)
    for each in reversed(windows):  # rows first, so that a tie goes to the first in reading order
        values, best = each.lay_out(values).max(each.axis + 1)
        if indices is not None:
            inner = each.axis + 1
            indices = (
                each.lay_out(indices).take_along_dim(best.unsqueeze(inner), inner).squeeze(inner)
            )
    return (values, indices) if return_indices else values


def _average(input: Tensor, windows: list[Windows], divisor: int | None = None) -> Tensor:
    if divisor is None and all(each.spans(input) for each in windows):
        fractional(input.dtype, or_complex=False)
        return input.mean([each.axis for each in windows], keepdim=True)
    result = wide(input)
    for each in windows:
        result = each.mean(result) if divisor is None else each.sum(result)
    return cast(result if divisor is None else result / divisor, input.dtype)
