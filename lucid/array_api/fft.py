"""The standard's Fourier transform extension, in single precision."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from lucid._core import Tensor
from lucid._core.api.arguments import Dims
from lucid._core.api.decorators import op
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._ops.fourier import frequencies, transforms

__all__ = [
    "fft",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfftn",
    "rfft",
    "rfftfreq",
    "rfftn",
]

_Norm = Literal["backward", "ortho", "forward"]


@op
def fft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Tensor:
    """Return the discrete Fourier transform along one axis, cut or padded to `n` points."""
    return transforms.fft(x, n, axis, norm)


@op
def ifft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Tensor:
    """Undo `fft`."""
    return transforms.ifft(x, n, axis, norm)


@op
def rfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Tensor:
    """Return the non-negative frequencies of the transform of a real signal."""
    return transforms.rfft(x, n, axis, norm)


@op
def irfft(
    x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """Undo `rfft`, giving `n` real points."""
    return transforms.irfft(x, n, axis, norm)


@op
def hfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Tensor:
    """Return the `n` real points of the transform of a Hermitian signal, given its first half."""
    return transforms.hfft(x, n, axis, norm)


@op
def ihfft(
    x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """Undo `hfft`."""
    return transforms.ihfft(x, n, axis, norm)


@op
def fftn(
    x: Tensor,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
) -> Tensor:
    """Return the transform along several axes, cut or padded to the sizes `s`."""
    return transforms.fftn(x, s, axes, norm)


@op
def ifftn(
    x: Tensor,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
) -> Tensor:
    """Undo `fftn`."""
    return transforms.ifftn(x, s, axes, norm)


@op
def rfftn(
    x: Tensor,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
) -> Tensor:
    """Like `fftn` for a real signal, keeping the non-negative frequencies of the last axis."""
    return transforms.rfftn(x, s, axes, norm)


@op
def irfftn(
    x: Tensor,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
) -> Tensor:
    """Undo `rfftn`, giving real points in the sizes `s`."""
    return transforms.irfftn(x, s, axes, norm)


@op
def fftfreq(
    n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Return the frequencies at which `fft` samples a signal of `n` points with spacing `d`."""
    return frequencies.fftfreq(n, d, dtype=dtype, device=device)


@op
def rfftfreq(
    n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Return the frequencies at which `rfft` samples a signal of `n` points with spacing `d`."""
    return frequencies.rfftfreq(n, d, dtype=dtype, device=device)


@op
def fftshift(x: Tensor, /, *, axes: Dims | None = None) -> Tensor:
    """Move the zero frequency to the middle of the given axes, by default of all."""
    return frequencies.fftshift(x, axes)


@op
def ifftshift(x: Tensor, /, *, axes: Dims | None = None) -> Tensor:
    """Undo `fftshift`."""
    return frequencies.ifftshift(x, axes)
