"""Resampling to another size, one dimension at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from lucid._core import Tensor, cast, check_result, constant_table
from lucid._core.api.arguments import Size, as_real
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import check_allocation
from lucid._ops.selection.gather import take_slices
from lucid.nn.functional._arguments import check_choice, per_axis, wide
from lucid.nn.functional._pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
)

Floats = npt.NDArray[np.float64]

_BLENDING = {"linear": (1,), "bilinear": (2,), "bicubic": (2,), "trilinear": (3,)}
_RANKS = {"nearest": (1, 2, 3), "nearest-exact": (1, 2, 3), "area": (1, 2, 3), **_BLENDING}
_SMALL_IMAGE = 128  # height plus width, up to which PyTorch picks neighbours by another rule


@op
def interpolate(
    input: Tensor,
    size: Size | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the dimensions that follow the batch and the channels.

    Args:
        input: Of shape `(batch, channels, ...)`, with one to three more dimensions.
        size: Their new sizes.
        scale_factor: Instead of `size`, what to multiply the sizes by before rounding down.
        mode: `"nearest"`, `"nearest-exact"` (which measures from the centres of elements) or
            `"area"`; or `"linear"`, `"bilinear"`, `"bicubic"` or `"trilinear"`, by the rank.
        align_corners: Match the centres of the outermost elements, not their outer edges.
        recompute_scale_factor: Sample by the ratio of the rounded sizes, not by `scale_factor`.
        antialias: Widen a bilinear or bicubic filter when shrinking.

    Example:
        >>> x = lucid.tensor([[[0.0, 4.0]]])
        >>> lucid.nn.functional.interpolate(x, scale_factor=2, mode="linear").tolist()
        [[[0.0, 1.0, 3.0, 4.0]]]
    """
    check_choice("mode", mode, _RANKS)
    old = input.shape[2:]
    if len(old) not in _RANKS[mode] or 0 in old:
        raise InvalidArgument(
            f"mode {mode!r} needs a batch, channels and {' or '.join(map(str, _RANKS[mode]))} "
            f"non-empty dimensions, got shape {input.shape}"
        )
    if align_corners is not None and mode not in _BLENDING:
        raise InvalidArgument(f"align_corners does not apply to mode {mode!r}")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise InvalidArgument(f"antialias does not apply to mode {mode!r}")
    new, ratios = _targets(old, size, scale_factor, bool(recompute_scale_factor))
    check_result((*input.shape[:2], *new), input.dtype.itemsize, input)
    # The positions and weights are worked out on the host. A widened filter meets every element.
    check_allocation((max(*new, *old) if antialias else max(new),), 256)
    if mode == "area":
        pools = adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d
        return pools[len(old) - 1](input, new)
    is_small = len(new) == 2 and sum(new) <= _SMALL_IMAGE
    x = wide(input) if mode in _BLENDING else input
    targets = zip(range(2, x.ndim), new, ratios, strict=True)
    # An axis that shrinks goes before one that grows, or the step between could dwarf both ends.
    for axis, count, ratio in sorted(targets, key=lambda each: each[1] > input.shape[each[0]]):
        if mode in _BLENDING:
            x = _blend(x, axis, count, ratio, mode == "bicubic", bool(align_corners), antialias)
        else:
            x = _nearest(x, axis, count, ratio, mode == "nearest-exact", is_small)
    return cast(x, input.dtype)


def _targets(
    old: Sequence[int], size: Size | None, scale: float | Sequence[float] | None, recompute: bool
) -> tuple[Sequence[int], list[float]]:
    """Return the new sizes, and how many old elements a new one spans."""
    if size is not None and scale is None and not recompute:
        new = per_axis(size, len(old), "size", 1)
    elif size is None and scale is not None:
        listed = scale if isinstance(scale, Sequence) else [scale] * len(old)
        factors = [float(as_real(each, "scale_factor")) for each in listed]
        scaled = [count * factor for count, factor in zip(old, factors, strict=False)]
        if len(factors) != len(old) or not all(1 <= each < math.inf for each in scaled):
            raise InvalidArgument(f"scale_factor {scale} cannot resize {old} to a positive size")
        new = tuple(map(math.floor, scaled))
        if not recompute:
            return new, [1 / factor for factor in factors]
    else:
        raise InvalidArgument("expected either size, or scale_factor and its recompute option")
    return new, [before / after for before, after in zip(old, new, strict=True)]


def _nearest(x: Tensor, axis: int, count: int, ratio: float, exact: bool, is_small: bool) -> Tensor:
    """Pick the neighbour that PyTorch picks. On a boundary, its order of rounding decides."""
    size, offset = x.shape[axis], 0.5 if exact else 0.0
    if is_small and not exact and count in (size, 2 * size):  # whatever the scale_factor was
        ratio = size / count
    real: type[np.floating] = (
        np.float64 if x.dtype is dtypes.float64 and not is_small else np.float32
    )
    centres = (np.arange(count) + offset) * float(real(ratio))
    if not is_small:
        centres = (centres - offset).astype(real) + offset
    sources = np.minimum(centres.astype(np.float32).astype(np.int64), size - 1)
    return take_slices(x, axis, constant_table(sources, dtypes.int64, x.device))


def _blend(
    x: Tensor, axis: int, count: int, ratio: float, cubic: bool, aligned: bool, antialias: bool
) -> Tensor:
    """Make each new element a weighted sum of the old ones around its centre."""
    size = x.shape[axis]
    if count == size and (antialias or not cubic):  # whatever the scale_factor was
        return x.clone()
    if aligned:
        ratio = (size - 1) / (count - 1) if count > 1 else 0.0
    offset = 0.0 if aligned and not antialias else 0.5
    centres = (np.arange(count) + offset) * ratio - offset
    width = max(ratio, 1.0) if antialias else 1.0
    reach = math.ceil(width * (2 if cubic else 1))
    taps = np.floor(centres) + np.arange(1 - reach, reach + 1)[:, None]
    distances = abs(taps - centres) / width
    if cubic:
        weights = _cubic(distances, -0.5 if antialias else -0.75)
    else:
        weights = np.maximum(1 - distances, 0)
    sources = taps.clip(0, size - 1)
    if antialias:  # which leaves out what is past the edge, where the others repeat the edge
        weights = weights * (sources == taps)
        weights = weights / weights.sum(0)
    near = take_slices(x, axis, constant_table(sources.astype(np.int64), dtypes.int64, x.device))
    upright = weights.reshape(weights.shape + (1,) * (x.ndim - axis - 1))
    return (near * constant_table(upright, x.dtype, x.device)).sum(axis)


def _cubic(distance: Floats, slope: float) -> Floats:
    """Return the cubic convolution filter that has this slope at distance 1."""
    inner = (distance - 1) * ((slope + 2) * distance**2 - distance - 1)
    outer = slope * (distance - 1) * (distance - 2) ** 2
    return np.where(distance < 1, inner, np.where(distance < 2, outer, 0))
