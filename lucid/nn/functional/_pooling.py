"""Pooling, for inputs with channels first and an optional batch before them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import mlx.core as mx

from lucid._core import REDUCTION, ArrayKernel, Op, RoutedRule, Tensor, apply, cast
from lucid._core.api.arguments import Size, as_int, as_real
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.situations import MAY_COMPACT, ON_CPU, ON_GPU
from lucid._ops.basics.creation import arange
from lucid._ops.reductions.axes import fractional, ordered, plan_reduction
from lucid._ops.reductions.sums import mean
from lucid.nn.functional._arguments import per_axis, spatial_axes, wide, working_dtype
from lucid.nn.functional._windows import Sliding, Windows, adaptive, sliding

_SMALL_TILE = 64  # elements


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

    Example:
        >>> lucid.nn.functional.max_pool2d(lucid.tensor([[[1.0, 3, 7, 5]]]), (1, 2)).tolist()
        [[[3.0, 7.0]]]
    """
    windows = _sliding(input, 2, kernel_size, stride, padding, dilation, ceil_mode)
    return _largest(input, windows, return_indices)


@op
def max_pool3d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Like `max_pool2d`, over the last three dimensions."""
    windows = _sliding(input, 3, kernel_size, stride, padding, dilation, ceil_mode)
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
    """Return the mean of each window.

    Args:
        input: Of shape `(batch, channels, height, width)`. The batch may be left out.
        kernel_size: The size of a window.
        stride: The step between windows, by default their size.
        padding: How far windows may reach past each side, at most half their size.
        ceil_mode: Keep a last window that is cut short.
        count_include_pad: Count the padding as zeros, and not as absent.
        divisor_override: Divide each sum by this instead of the count.

    Example:
        >>> lucid.nn.functional.avg_pool2d(lucid.tensor([[[1.0, 3, 7, 5]]]), (1, 2)).tolist()
        [[[2.0, 6.0]]]
    """
    windows = _sliding(input, 2, kernel_size, stride, padding, 1, ceil_mode, count_include_pad)
    return _average(input, windows, divisor_override)


@op
def avg_pool3d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Like `avg_pool2d`, over the last three dimensions."""
    windows = _sliding(input, 3, kernel_size, stride, padding, 1, ceil_mode, count_include_pad)
    return _average(input, windows, divisor_override)


@op
def lp_pool1d(
    input: Tensor,
    norm_type: float,
    kernel_size: Size,
    stride: Size | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """Like `lp_pool2d`, along the last dimension."""
    return _power_sum(input, 1, norm_type, kernel_size, stride, ceil_mode)


@op
def lp_pool2d(
    input: Tensor,
    norm_type: float,
    kernel_size: Size,
    stride: Size | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """Return `sum(x ** p) ** (1 / p)` for each window. Where the sum is 0, so is the gradient.

    Args:
        input: Of shape `(batch, channels, height, width)`. The batch may be left out.
        norm_type: The power `p`, which is not 0. Infinity gives the largest magnitude.
        kernel_size: The size of a window.
        stride: The step between windows, by default their size.
        ceil_mode: Keep a last window that is cut short, and scale its sum up to a whole one's.

    Example:
        >>> lucid.nn.functional.lp_pool2d(lucid.tensor([[[3.0, 4.0]]]), 2, (1, 2)).item()
        5.0
    """
    return _power_sum(input, 2, norm_type, kernel_size, stride, ceil_mode)


@op
def lp_pool3d(
    input: Tensor,
    norm_type: float,
    kernel_size: Size,
    stride: Size | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """Like `lp_pool2d`, over the last three dimensions."""
    return _power_sum(input, 3, norm_type, kernel_size, stride, ceil_mode)


@op
def adaptive_avg_pool1d(input: Tensor, output_size: int | Sequence[int | None] | None) -> Tensor:
    """Average the last dimension down, or stretch it, to `output_size`."""
    return _average(input, _adaptive(input, 1, output_size))


@op
def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None] | None) -> Tensor:
    """Average the last two dimensions to a given size, by windows that cover them evenly.

    Args:
        input: Of shape `(batch, channels, height, width)`. The batch may be left out.
        output_size: The new height and width, or one size for both. None keeps a size.

    Example:
        >>> lucid.nn.functional.adaptive_avg_pool2d(lucid.tensor([[[1.0, 3, 7, 5]]]), 1).tolist()
        [[[4.0]]]
    """
    return _average(input, _adaptive(input, 2, output_size))


@op
def adaptive_avg_pool3d(input: Tensor, output_size: int | Sequence[int | None] | None) -> Tensor:
    """Like `adaptive_avg_pool2d`, over the last three dimensions."""
    return _average(input, _adaptive(input, 3, output_size))


@op
def adaptive_max_pool1d(
    input: Tensor, output_size: int | Sequence[int | None] | None, return_indices: bool = False
) -> Any:
    """Like `max_pool1d`, with the windows that give `output_size`."""
    return _largest(input, _adaptive(input, 1, output_size), return_indices)


@op
def adaptive_max_pool2d(
    input: Tensor, output_size: int | Sequence[int | None] | None, return_indices: bool = False
) -> Any:
    """Like `max_pool2d`, with the windows that give `output_size`.

    Args:
        input: Of shape `(batch, channels, height, width)`. The batch may be left out.
        output_size: The new height and width, or one size for both. None keeps a size.
        return_indices: Also return where each result lies in its flattened image.

    Example:
        >>> lucid.nn.functional.adaptive_max_pool2d(lucid.tensor([[[1.0, 3, 7, 5]]]), 1).tolist()
        [[[7.0]]]
    """
    return _largest(input, _adaptive(input, 2, output_size), return_indices)


@op
def adaptive_max_pool3d(
    input: Tensor, output_size: int | Sequence[int | None] | None, return_indices: bool = False
) -> Any:
    """Like `adaptive_max_pool2d`, over the last three dimensions."""
    return _largest(input, _adaptive(input, 3, output_size), return_indices)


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


def _adaptive(
    input: Tensor, rank: int, output_size: int | Sequence[int | None] | None
) -> list[Windows]:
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
        image = (1,) * windows[0].axis + input.shape[windows[0].axis :]  # shared by the batch
        indices = arange(math.prod(image), device=input.device).reshape(image)
    elif tiled := _as_tiles(input, windows):
        return _largest_of_tiles(*tiled)
    for each in reversed(windows):  # rows first, so that a tie goes to the first in reading order
        values, indices = each.largest(values, indices)
    return (values, indices) if return_indices else values


def _average(input: Tensor, windows: list[Windows], divisor: int | None = None) -> Tensor:
    fractional(input.dtype, or_complex=False)
    if divisor is not None and not as_int(divisor, "divisor_override"):
        raise InvalidArgument("divisor_override must not be zero")
    if divisor is None and (tiled := _as_tiles(input, windows)):
        tiles, axes = tiled
        if all(each.number == 1 for each in windows):
            return mean(tiles, axes)
        for removed, axis in enumerate(axes):  # the CPU is slow to reduce axes that lie apart
            tiles = mean(tiles, axis - removed, dtype=working_dtype(input))
        return cast(tiles, input.dtype)
    result = wide(input)
    # An axis that shrinks goes before one that grows, or the step between could dwarf both ends.
    for each in sorted(windows, key=lambda each: each.number > input.shape[each.axis]):
        result = each.mean(result) if divisor is None else each.sum(result)
    return cast(result if divisor is None else result / divisor, input.dtype)


def _power_sum(
    input: Tensor, rank: int, power: float, size: Size, stride: Size | None, ceil_mode: bool
) -> Tensor:
    x, windows = wide(input), _sliding(input, rank, size, stride, 0, 1, ceil_mode)
    if not (power := as_real(power, "norm_type")):
        raise InvalidArgument("norm_type must not be zero")
    if math.isinf(power):
        sign = math.copysign(1, power)
        return cast(sign * _largest(sign * x.abs(), windows, False), input.dtype)
    sums = _average(x**power, windows) * math.prod(per_axis(size, rank, "kernel_size", 1))
    return cast(sums.masked_fill(sums == 0, 0) ** (1 / power), input.dtype)  # the fill stops inf


def _as_tiles(input: Tensor, windows: list[Windows]) -> tuple[Tensor, tuple[int, ...]] | None:
    """If all windows are tiles, return a view that splits their axes, and the axes of a tile."""
    tiles = [each for each in windows if isinstance(each, Sliding) and each.are_tiles]
    if len(tiles) < len(windows):
        return None
    for each in reversed(tiles):
        input = each.tiled(input)
    return input, tuple(range(tiles[0].axis + 1, input.ndim, 2))


def _largest_of_tiles(tiles: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Like `amax`, but the whole gradient goes to the first of equal elements."""
    plan = plan_reduction(ordered(tiles), axes)
    shape = [size if axis in axes else 1 for axis, size in enumerate(plan.source)]

    def by_axis(reduce: ArrayKernel, array: mx.array) -> mx.array:
        for axis in axes:  # the CPU is slow to reduce axes that lie apart
            array = reduce(array, axis, keepdims=True)
        return array

    def vjp(grad: mx.array, result: mx.array, array: mx.array) -> mx.array:
        order = mx.arange(plan.length, dtype=mx.uint8 if plan.length < 256 else mx.int32)
        is_largest = mx.logical_or(mx.equal(array, plan.restored(result)), mx.isnan(array))
        ranks = mx.where(is_largest, order.reshape(shape), plan.length)
        return mx.where(mx.equal(ranks, by_axis(mx.min, ranks)), plan.restored(grad), 0)

    def by_tap(grad: mx.array, result: mx.array, array: mx.array) -> mx.array:
        """The CPU is slow along short rows, so each place in a tile becomes one long row."""
        order = [*axes, *[axis for axis in range(array.ndim) if axis not in axes]]
        moved = array.transpose(order)
        rows = mx.contiguous(moved).reshape(plan.length, result.size)
        is_largest = mx.logical_or(mx.equal(rows, result.flatten()), mx.isnan(rows))
        to_end = mx.arange(plan.length, 0, -1, dtype=mx.uint8)[:, None]
        first = plan.length - (is_largest * to_end).max(0)
        blank = mx.zeros((result.size, plan.length), grad.dtype)
        spread = mx.put_along_axis(blank, first[:, None], grad.reshape(-1, 1), 1).T
        return spread.reshape(moved.shape).transpose([*map(order.index, range(array.ndim))])

    def kernel(array: mx.array) -> mx.array:
        return by_axis(mx.max, array).squeeze(axes)

    routes = {ON_GPU: lambda array: array.max(axes)}
    is_small = plan.length <= _SMALL_TILE and tiles.numel() > 0
    rule = RoutedRule(vjp, {ON_CPU | MAY_COMPACT: by_tap} if is_small else {})
    return apply(Op(REDUCTION, kernel, vjp=rule, axes=axes, routes=routes), tiles)
