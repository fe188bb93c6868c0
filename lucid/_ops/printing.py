"""How a tensor is shown."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt

from lucid._core import Tensor, host, make_view
from lucid._core.api.arguments import as_int
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU, META
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.layout import Layout
from lucid._ops.shapes.views import reshape


@dataclass(frozen=True)
class _Options:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {
    "default": _Options(),
    "short": _Options(precision=2, edgeitems=2),
    "full": _Options(threshold=math.inf),
}
_options = _Options()


@op(planned=False)
def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Choose how tensors print.

    Args:
        precision: Digits after the point.
        threshold: A tensor with more elements than this is summarised.
        edgeitems: Elements that a summary shows at each end of a dimension.
        linewidth: Characters per line.
        profile: `"default"`, `"short"` or `"full"`: the settings to start from.
        sci_mode: Force scientific notation on or off. None lets the values decide.

    Example:
        >>> lucid.set_printoptions(precision=2)
        >>> lucid.tensor([1 / 3])
        tensor([0.33])
        >>> lucid.set_printoptions(profile="default")
    """
    global _options
    if profile is not None and profile not in _PROFILES:
        raise InvalidArgument(f"profile must be one of {', '.join(_PROFILES)}, got {profile!r}")
    changes: dict[str, Any] = {"sci_mode": sci_mode}
    counts = {"precision": precision, "edgeitems": edgeitems, "linewidth": linewidth}
    for name, count in counts.items():
        if count is not None:
            least = 0 if name == "precision" else 1
            if as_int(count, name) < least:
                raise InvalidArgument(f"{name} must be at least {least}, got {count}")
            changes[name] = count
    if threshold is not None:
        changes["threshold"] = float(threshold)
    _options = replace(_PROFILES[profile] if profile else _options, **changes)


def format_tensor(input: Tensor) -> str:
    """Return the text of a tensor. Of a large one, only the corners are copied to the host."""
    is_meta = input.device is META
    parts = ["...", "device='meta'", f"size={input.shape}"] if is_meta else _contents(input)
    shows_elements = not is_meta and 0 not in input.shape
    implied = (dtypes.bool_, dtypes.int64, dtypes.complex64) if shows_elements else ()
    if input.dtype not in (dtypes.get_default_dtype(), *implied):
        parts.append(f"dtype={input.dtype}")
    if input.requires_grad:
        parts.append("requires_grad=True")
    return f"tensor({', '.join(parts)})"


def _contents(input: Tensor) -> list[str]:
    """Return the text of the elements, and notes on the shape and the device."""
    summarise = math.prod(input.shape) > _options.threshold
    data = _corners(input) if summarise else host(input)
    text = np.array2string(
        data,
        max_line_width=_options.linewidth,
        separator=", ",
        prefix="tensor(",
        formatter={"all": _formatter(data)},
        threshold=0 if summarise else data.size,
        edgeitems=_options.edgeitems,
    )
    parts = [text]
    if 0 in input.shape and input.ndim > 1:
        parts.append(f"size={input.shape}")
    if summarise:
        parts.append(f"shape={input.shape}")
    if input.device is not CPU:
        parts.append(f"device='{input.device}'")
    return parts


def _corners(input: Tensor) -> npt.NDArray[Any]:
    """Keep the ends of each long dimension, each with one more element for NumPy to elide."""
    end = _options.edgeitems + 1

    def both_ends(layout: Layout) -> Layout:
        shape, strides = [], []
        for size, stride in zip(layout.shape, layout.strides, strict=True):
            shape += [2, end] if size > 2 * end else [1, size]
            strides += [(size - end) * stride, stride]
        return Layout(tuple(shape), tuple(strides), layout.offset)

    corners = make_view(input.detach(), both_ends)
    return host(reshape(corners, [min(size, 2 * end) for size in input.shape]))


def _formatter(data: npt.NDArray[Any]) -> Callable[[Any], str]:
    if data.dtype.kind == "c":
        real, imag = _float_format(data.real), _float_format(data.imag)
        return _aligned(lambda z: f"{z.real:{real}}{z.imag:+{imag}}j", data)
    spec = _float_format(data) if data.dtype.kind == "f" else ""
    return _aligned(lambda number: format(number, spec), data)


def _aligned(write: Callable[[Any], str], data: npt.NDArray[Any]) -> Callable[[Any], str]:
    width = max([len(write(number)) for number in data.ravel().tolist()], default=0)
    return lambda number: write(number.item()).rjust(width)


def _float_format(data: npt.NDArray[Any]) -> str:
    magnitudes = np.abs(data[np.isfinite(data) & (data != 0)].astype(np.float64))
    whole = bool(np.all(magnitudes == np.floor(magnitudes)))
    scientific = _options.sci_mode
    if scientific is None and magnitudes.size:
        smallest, largest = magnitudes.min().item(), magnitudes.max().item()
        scientific = largest > 1e8 or (not whole and (smallest < 1e-4 or largest > 1e3 * smallest))
    if scientific:
        return f".{_options.precision}e"
    return "#.0f" if whole else f".{_options.precision}f"
