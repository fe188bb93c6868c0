"""Reading images and volumes at given points, which may lie between their elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import mlx.core as mx

from lucid._core import GENERAL, Op, Tensor, apply, cast, check_result
from lucid._core.api.arguments import as_ints
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape, check_shape
from lucid._ops.basics.creation import arange
from lucid._ops.linalg.matmul import check_same_dtype
from lucid._ops.selection.gather import take_slices
from lucid.nn.functional._arguments import check_choice, wide
from lucid.nn.functional._padding import pad

_OFFSETS = {"nearest": (0,), "bilinear": (0, 1), "bicubic": (-1, 0, 1, 2)}
_CUBIC_SLOPE = -0.75


@op
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Read each image or volume at its own points. Both tensors get a gradient.

    Args:
        input: Of shape `(batch, channels, height, width)`, or with a depth before the height.
        grid: Points of shape `(batch, rows, columns, 2)`, or `(batch, planes, rows, columns, 3)`
            for volumes. A point is `(x, y)` or `(x, y, z)`, so the width comes first. -1 and 1
            are the two ends of a dimension.
        mode: `"bilinear"` (trilinear for volumes), `"nearest"`, or for images `"bicubic"`.
        padding_mode: What lies outside: `"zeros"`, the `"border"` repeated, or a `"reflection"`.
        align_corners: -1 and 1 are the centres of the outermost elements, not their outer edges.

    Returns:
        Shape `(batch, channels, rows, columns)`, or with the planes before the rows.

    Example:
        >>> image, middle = lucid.tensor([[[[1.0, 2.0], [3.0, 4.0]]]]), lucid.zeros(1, 1, 1, 2)
        >>> lucid.nn.functional.grid_sample(image, middle).item()
        2.5
    """
    check_choice("mode", mode, _OFFSETS)
    check_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    check_same_dtype(input, grid)
    sizes = input.shape[2:]
    rank = len(sizes)
    fits = rank in (2, 3) and grid.ndim == input.ndim and 0 not in sizes
    if not fits or (grid.shape[0], grid.shape[-1]) != (input.shape[0], rank):
        raise InvalidArgument(
            "expected shapes (batch, channels, height, width) and (batch, rows, columns, 2), or "
            f"those of volumes, and no empty image; got {input.shape} and {grid.shape}"
        )
    if mode == "bicubic" and rank == 3:
        raise InvalidArgument("mode 'bicubic' is for images, not for volumes")
    (batch, channels), x, points = input.shape[:2], wide(input), wide(grid)
    elements = batch * math.prod(sizes)
    check_shape((elements + 1,))
    check_result((len(_OFFSETS[mode]) ** rank, *grid.shape[:-1], channels), x.dtype.itemsize)
    sampler = _Sampler(sizes, mode, padding_mode, bool(align_corners))
    # Whole rows are quick to gather, so the channels go last. A row of zeros stands for outside.
    table = pad(x.movedim(1, -1).reshape(elements, channels), (0, 0, 0, 1))
    rows = apply(Op(GENERAL, sampler.rows, bounds=(0, elements)), points.detach())
    weights = apply(Op(GENERAL, sampler.weights), points)
    result = (take_slices(table, 0, rows) * weights.unsqueeze(-1)).sum(0)
    return cast(result.movedim(-1, 1).contiguous(), input.dtype)


@op
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """Return the points at which `grid_sample` reads, to apply an affine map.

    Args:
        theta: Of shape `(batch, 2, 3)`. Each matrix takes the `(x, y, 1)` of a place in the result
            to the point to read. For volumes it is of shape `(batch, 3, 4)`.
        size: The shape that the result of `grid_sample` is to have.
        align_corners: As in `grid_sample`, which should be given the same.

    Example:
        >>> lucid.nn.functional.affine_grid(lucid.eye(2, 3)[None], (1, 1, 1, 2)).tolist()
        [[[[-0.5, 0.0], [0.5, 0.0]]]]
    """
    shape = as_ints(size, "size")
    rank = len(shape) - 2
    if rank not in (2, 3) or min(shape) < 1 or theta.shape != (shape[0], rank, rank + 1):
        raise InvalidArgument(
            "expected a theta of shape (batch, 2, 3) with a positive size (batch, channels, "
            f"height, width), or those of volumes; got {theta.shape} and {shape}"
        )
    *columns, points = wide(theta).reshape(shape[0], *[1] * rank, rank, rank + 1).unbind(-1)
    for axis, (column, count) in enumerate(zip(columns, shape[:1:-1], strict=True)):
        steps = arange(1 - count, count, 2, dtype=column.dtype, device=theta.device)
        places = steps / (max(count - 1, 1) if align_corners else count)
        points = points + places.reshape(count, *[1] * (axis + 1)) * column
    return cast(points, theta.dtype)


class _Sampler(NamedTuple):
    """Finds the elements around each point. Its results list those along a new first axis."""

    sizes: Shape
    mode: str
    padding: str
    aligned: bool

    def rows(self, grid: mx.array) -> mx.array:
        """Number the elements through the whole batch. One past the last stands for outside."""
        rows = mx.arange(len(grid)).reshape(1, len(grid), *[1] * len(self.sizes))
        inside = mx.ones((1,) * grid.ndim, mx.bool_)
        for size, centre in self._centres(grid):
            start = mx.round(centre) if self.mode == "nearest" else mx.floor(centre)
            taps = mx.stack([start + offset for offset in _OFFSETS[self.mode]])
            taps = self._padded(taps, size) if self.mode == "bicubic" else taps
            valid = mx.logical_and(taps >= 0, taps <= size - 1)  # which NaN is not
            places = mx.minimum(mx.where(valid, taps, 0).astype(mx.int32), size - 1)
            rows = (rows[:, None] * size + places).flatten(0, 1)
            inside = mx.logical_and(inside[:, None], valid).flatten(0, 1)
        return mx.where(inside, rows, len(grid) * math.prod(self.sizes))

    def weights(self, grid: mx.array) -> mx.array:
        """Return each element's share of the result."""
        weights = mx.ones((1, *grid.shape[:-1]), grid.dtype)
        for _, centre in self._centres(grid) if self.mode != "nearest" else ():
            past = centre - mx.stop_gradient(mx.floor(centre))
            shares = [1 - past, past]
            if self.mode == "bicubic":
                shares = [_far(1 + past), _near(past), _near(1 - past), _far(2 - past)]
            weights = (weights[:, None] * mx.stack(shares)).flatten(0, 1)
        return weights

    def _centres(self, grid: mx.array) -> list[tuple[int, mx.array]]:
        """Return the size of each axis, and where the points lie along it, in elements."""
        found = []
        for axis, size in enumerate(self.sizes, 1):
            centre = (grid[..., len(self.sizes) - axis] + 1) * ((size - self.aligned) / 2)
            centre = centre if self.aligned else centre - 0.5
            found.append((size, centre if self.mode == "bicubic" else self._padded(centre, size)))
        return found

    def _padded(self, places: mx.array, size: int) -> mx.array:
        """Move places that lie outside to those that they repeat."""
        if self.padding == "zeros":
            return places
        if self.padding == "reflection" and (span := size - self.aligned):
            edge = 0.0 if self.aligned else -0.5
            turns = mx.stop_gradient(mx.round((places - edge) / (2 * span)))
            places = mx.abs(places - edge - turns * (2 * span)) + edge
        # As in PyTorch, NaN goes to the start, and a place on an end gets no gradient.
        return mx.where(places > 0, mx.where(places < size - 1, places, size - 1), 0)


def _near(distance: mx.array) -> mx.array:
    return (distance - 1) * (((_CUBIC_SLOPE + 2) * distance - 1) * distance - 1)


def _far(distance: mx.array) -> mx.array:
    return _CUBIC_SLOPE * (distance - 1) * mx.square(distance - 2)
