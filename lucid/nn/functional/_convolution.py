"""Convolutions, with channels first as in PyTorch. MLX has them last, so the kernel transposes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import mlx.core as mx

from lucid._core import PRODUCT, Op, Tensor, apply, cast
from lucid._core.api.arguments import Size, as_int
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import check_allocation
from lucid._core.kernels.matmul import LONG, matrix_product
from lucid._ops.linalg.matmul import check_same_dtype
from lucid.nn.functional._arguments import (
    check_choice,
    check_shape_of,
    on_gpu,
    per_axis,
    present,
    spatial_axes,
    wide,
)
from lucid.nn.functional._padding import pad

Ints = tuple[int, ...]


@op
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Like `conv2d`, for an input of shape `(batch, channels, length)`."""
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups)


@op
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters over images, without flipping them.

    Args:
        input: Of shape `(batch, channels, height, width)`. The batch may be left out.
        weight: Of shape `(out_channels, channels / groups, height, width)`.
        bias: One number for each output channel.
        stride: The step between windows.
        padding: The zeros on each side, or `"valid"` for none, or `"same"` to keep the size.
        dilation: The step between a window's elements.
        groups: The number of independent runs of channels.
    """
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)


def padding_amounts(padding: Size | str, window: Ints, stride: Ints, dilation: Ints) -> list[int]:
    """Return a convolution's padding in the order that `pad` takes."""
    if isinstance(padding, str):
        check_choice("padding", padding, ("valid", "same"))
        if padding == "same" and max(stride) > 1:
            raise InvalidArgument(f"padding='same' needs stride 1, got {stride}")
        gaps = zip(window, dilation, strict=True)
        totals = [(size - 1) * gap if padding == "same" else 0 for size, gap in gaps]
    else:
        totals = [2 * each for each in per_axis(padding, len(window), "padding", 0)]
    return [half for total in reversed(totals) for half in (total // 2, total - total // 2)]


def check_groups(groups: int, in_channels: int, out_channels: int) -> None:
    """Raise unless the channels divide into that many groups."""
    if as_int(groups, "groups") < 1 or in_channels % groups or out_channels % groups:
        raise InvalidArgument(
            f"groups must be positive and divide the {in_channels} input and {out_channels} "
            f"output channels, got {groups}"
        )


def _convolve(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Size,
    padding: Size | str,
    dilation: Size,
    groups: int,
) -> Tensor:
    batched = spatial_axes(input, rank).start == 2
    check_same_dtype(input, weight, *present(bias))
    x = wide(input if batched else input.unsqueeze(0))
    if weight.ndim != rank + 2 or 0 in weight.shape:
        raise InvalidArgument(
            f"expected a non-empty weight with {rank + 2} dimensions, got shape {weight.shape}"
        )
    filters, depth, window = weight.shape[0], weight.shape[1], weight.shape[2:]
    check_groups(groups, x.shape[1], filters)
    if x.shape[1] != depth * groups:
        raise InvalidArgument(
            f"a weight of shape {weight.shape} with groups={groups} needs {depth * groups} "
            f"channels, got an input of shape {input.shape}"
        )
    check_shape_of("bias", bias, (filters,))
    steps, gaps = per_axis(stride, rank, "stride", 1), per_axis(dilation, rank, "dilation", 1)
    amounts = padding_amounts(padding, window, steps, gaps)
    x = pad(x, amounts) if any(amounts) else x
    spans = [(size - 1) * gap + 1 for size, gap in zip(window, gaps, strict=True)]
    slack = [size - span for size, span in zip(x.shape[2:], spans, strict=True)]
    if min(slack) < 0:
        raise InvalidArgument(f"a window of {tuple(spans)} exceeds the padded size {x.shape[2:]}")
    sizes = [room // step + 1 for room, step in zip(slack, steps, strict=True)]
    check_allocation((*x.shape[:2], *sizes, *window), x.dtype.itemsize)  # the unfolded windows
    if x.dtype is dtypes.float64 or 0 in x.shape:  # MLX would convolve in float32
        result = _as_product(x, weight, spans, steps, gaps, int(groups))
    else:
        drifts = x.shape[0] * math.prod(sizes) > LONG and not on_gpu(x)
        result = _native(x, wide(weight), steps, gaps, int(groups), drifts)
    if bias is not None:
        result = result + bias.reshape(filters, *[1] * rank)
    return cast(result if batched else result.squeeze(0), input.dtype)


def _native(
    x: Tensor, weight: Tensor, steps: Ints, gaps: Ints, groups: int, drifts: bool
) -> Tensor:
    """Use MLX's convolution, but not its long sum for the weight's gradient if that `drifts`."""

    def kernel(*arrays: mx.array) -> mx.array:
        images, filters = (mx.moveaxis(array, 1, -1) for array in arrays)
        result = mx.conv_general(images, filters, steps, kernel_dilation=gaps, groups=groups)
        return mx.moveaxis(result, -1, 1)

    def vjp(grad: mx.array, _: mx.array, images: mx.array, filters: mx.array) -> list[mx.array]:
        rows = mx.unflatten(grad.swapaxes(0, 1).flatten(1), 0, (groups, -1))
        taps = []
        for offsets in itertools.product(*map(range, filters.shape[2:])):
            met = [
                slice(offset * gap, offset * gap + (size - 1) * step + 1, step if size > 1 else 1)
                for offset, gap, size, step in zip(
                    offsets, gaps, grad.shape[2:], steps, strict=True
                )
            ]
            columns = mx.unflatten(images[:, :, *met].swapaxes(0, 1).flatten(1), 0, (groups, -1))
            taps.append(matrix_product(rows, columns.swapaxes(1, 2)))
        image_grad = mx.vjp(kernel, [images, filters], [grad])[1][0]
        return [image_grad, mx.stack(taps, -1).reshape(filters.shape)]

    return apply(
        Op(PRODUCT, kernel, vjp if drifts else None, axes=tuple(range(1, x.ndim))), x, weight
    )


def _as_product(
    x: Tensor, weight: Tensor, spans: Sequence[int], steps: Ints, gaps: Ints, groups: int
) -> Tensor:
    """Lay each window out as a column, and multiply each group's filters by those."""
    rank, batch, filters = len(spans), x.shape[0], weight.shape[0]
    for axis, (span, step, gap) in enumerate(zip(spans, steps, gaps, strict=True), 2):
        x = x.unfold(axis, span, step)[..., ::gap]
    sizes, length = x.shape[2 : 2 + rank], math.prod(weight.shape[1:])
    x = x.permute(0, 1, *range(2 + rank, x.ndim), *range(2, 2 + rank))
    rows = cast(weight, x.dtype).reshape(groups, filters // groups, length)
    return (rows @ x.reshape(batch, groups, length, math.prod(sizes))).reshape(
        batch, filters, *sizes
    )
