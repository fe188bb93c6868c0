"""Putting the results of a max-pooling back where they came from."""

from __future__ import annotations

import math

from lucid._core import Tensor
from lucid._core.api.arguments import Size, as_ints
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid.nn.functional._arguments import check_shape_of, per_axis, spatial_axes
from lucid.nn.functional._transposed import transposed_size


@op
def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    output_size: Size | None = None,
) -> Tensor:
    """Like `max_unpool2d`, for the results of `max_pool1d`."""
    return _unpool(1, input, indices, kernel_size, stride, padding, output_size)


@op
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    output_size: Size | None = None,
) -> Tensor:
    """Return images of zeros, with each result of `max_pool2d` back in its place.

    Args:
        input: The pooled images, of shape `(batch, channels, height, width)` or without a batch.
        indices: Their places, as `return_indices` gives them. One out of range raises.
        kernel_size: That of the pooling.
        stride: That of the pooling, by default `kernel_size`.
        padding: That of the pooling.
        output_size: The size before pooling, if the windows left a remainder.

    Example:
        >>> F = lucid.nn.functional
        >>> best, places = F.max_pool2d(lucid.tensor([[[1.0, 4], [3, 2]]]), 2, return_indices=True)
        >>> F.max_unpool2d(best, places, 2).tolist()
        [[[0.0, 4.0], [0.0, 0.0]]]
    """
    return _unpool(2, input, indices, kernel_size, stride, padding, output_size)


@op
def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    output_size: Size | None = None,
) -> Tensor:
    """Like `max_unpool2d`, for the results of `max_pool3d`."""
    return _unpool(3, input, indices, kernel_size, stride, padding, output_size)


def _unpool(
    rank: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None,
    padding: Size,
    output_size: Size | None,
) -> Tensor:
    first = spatial_axes(input, rank).start
    check_shape_of("indices", indices, input.shape)
    window = per_axis(kernel_size, rank, "kernel_size", 1)
    steps = window if stride is None else per_axis(stride, rank, "stride", 1)
    settings = window, steps, per_axis(padding, rank, "padding", 0), (1,) * rank
    usual = tuple(map(transposed_size, input.shape[first:], *settings))
    given = usual if output_size is None else as_ints(output_size, "output_size")
    sizes = given[-rank:]
    if len(given) not in (rank, input.ndim) or not all(
        size > 0 and abs(size - near) < step
        for size, near, step in zip(sizes, usual, steps, strict=True)
    ):
        raise InvalidArgument(
            f"output_size must be positive, and less than the stride {steps} away from {usual}, "
            f"got {given}"
        )
    blank = input.new_zeros((*input.shape[:first], math.prod(sizes)))
    return blank.scatter(first, indices.flatten(first), input.flatten(first)).unflatten(
        first, sizes
    )
