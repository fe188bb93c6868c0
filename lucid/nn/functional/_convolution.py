"""Convolutions, with channels first as in PyTorch."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import mlx.core as mx

from lucid._core import PRODUCT, ArrayKernel, Op, RoutedRule, Tensor, apply, cast, check_result
from lucid._core.api.arguments import Size, as_int
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import largest_allocation
from lucid._core.base.situations import ON_GPU, UNBATCHED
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
from lucid.nn.functional._convolution_kernels import Convolution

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

    Returns:
        Shape `(batch, out_channels, ...)`, with `(size + 2 * padding - span) // stride + 1` along
        each dimension, where `span = dilation * (window - 1) + 1`.

    Example:
        >>> image, window = lucid.arange(6.0).view(1, 2, 3), lucid.ones(1, 1, 2, 2)
        >>> lucid.nn.functional.conv2d(image, window).tolist()
        [[[8.0, 12.0]]]
    """
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)


@op
def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Like `conv2d`, for an input of shape `(batch, channels, depth, height, width)`."""
    return _convolve(3, input, weight, bias, stride, padding, dilation, groups)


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


def check_results(x: Tensor, sample: Ints) -> None:
    """Raise unless a result of this shape fits for every sample, or for one if deferred."""
    one_fits = x.is_meta or math.prod(sample) * x.dtype.itemsize <= largest_allocation()
    check_result((x.shape[0], *sample), x.dtype.itemsize, *([x] if one_fits else []))


def geometry_of(
    x: Tensor,
    sizes: Ints,
    window: Ints,
    stride: Size,
    padding: Size | str,
    dilation: Size,
    groups: int = 1,
) -> Convolution:
    """Return where windows lie in images of these sizes, for work on the device of `x`."""
    rank = len(sizes)
    steps, gaps = per_axis(stride, rank, "stride", 1), per_axis(dilation, rank, "dilation", 1)
    amounts = padding_amounts(padding, window, steps, gaps)
    margins = tuple(zip(amounts[::2], amounts[1::2], strict=True))[::-1]
    padded = tuple([size + sum(pair) for size, pair in zip(sizes, margins, strict=True)])
    spans = tuple([(size - 1) * gap + 1 for size, gap in zip(window, gaps, strict=True)])
    slack = [size - span for size, span in zip(padded, spans, strict=True)]
    if min(slack) < 0:
        raise InvalidArgument(f"a window of {spans} exceeds the padded size {padded}")
    places = tuple([room // step + 1 for room, step in zip(slack, steps, strict=True)])
    return Convolution(sizes, places, window, steps, gaps, margins, groups, on_gpu(x))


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
    geometry = geometry_of(x, x.shape[2:], window, stride, padding, dilation, int(groups))
    check_results(x, (filters, *geometry.places))
    result = apply_filters(geometry, x, weight, bias, transposed=False)
    return cast(result if batched else result.squeeze(0), input.dtype)


def apply_filters(
    geometry: Convolution, x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool
) -> Tensor:
    """Apply a convolution, or its transpose. Each gives the gradient of the other's batch.

    The bias is added by the same op, or the tape would keep the result both with and without it.
    """

    def kernel(product: ArrayKernel, batch: mx.array, filters: mx.array, *b: mx.array) -> mx.array:
        return product(batch, filters) + b[0] if b else product(batch, filters)

    def rule(way: Convolution, grad: mx.array, _: mx.array, *arrays: mx.array) -> list[mx.array]:
        batch, filters = arrays[:2]
        images, amounts = (grad, batch) if transposed else (batch, grad)
        back = _product(way, not transposed, way.on_gpu)
        return [back(grad, filters), way.filter_gradient(images, amounts), grad]

    unbatched = replace(geometry, unbatched=True)
    routes = {
        ON_GPU: partial(kernel, _product(geometry, transposed, by_metal=True)),
        UNBATCHED: partial(kernel, _product(unbatched, transposed, by_metal=False)),
    }
    portable = partial(kernel, _product(geometry, transposed, by_metal=False))
    vjp = RoutedRule(partial(rule, geometry), {UNBATCHED: partial(rule, unbatched)})
    biases = [wide(each).reshape(-1, *[1] * (x.ndim - 2)) for each in present(bias)]
    product = Op(PRODUCT, portable, vjp, axes=(*range(1, x.ndim),), routes=routes)
    return apply(product, x, wide(weight), *biases)


def _product(geometry: Convolution, transposed: bool, by_metal: bool) -> ArrayKernel:
    if transposed:
        return geometry.spread_on_gpu if by_metal else geometry.spread
    return geometry.convolve_on_gpu if by_metal else geometry.convolve
