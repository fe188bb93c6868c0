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
    """Return the discrete Fourier transform along one axis, cut or padded to `n` points.

    Args:
        x: The signal.
        n: The length to cut `x` to, or to pad it to with zeros.
        axis: The axis to transform.
        norm: Which direction is divided by the number of points. `"ortho"` divides both by its
            root.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.fft.fft(xp.ones(4)).real
        tensor([4., 0., 0., 0.])
    """
    return transforms.fft(x, n, axis, norm)


@op
def ifft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Tensor:
    """Undo `fft`.

    Args:
        x: The spectrum.
        n: The length to cut `x` to, or to pad it to with zeros.
        axis: The axis to transform.
        norm: Which direction is divided by the number of points. `"ortho"` divides both by its
            root.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.fft.ifft(xp.ones(4)).real
        tensor([1., 0., 0., 0.])
    """
    return transforms.ifft(x, n, axis, norm)


@op
def rfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Tensor:
    """Return the non-negative frequencies of the transform of a real signal.

    Args:
        x: The real signal.
        n: The length to cut `x` to, or to pad it to with zeros.
        axis: The axis to transform.
        norm: Which direction is divided by the number of points. `"ortho"` divides both by its
            root.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.fft.rfft(xp.ones(4)).real
        tensor([4., 0., 0.])
    """
    return transforms.rfft(x, n, axis, norm)


@op
def irfft(
    x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """Undo `rfft`, giving `n` real points.

    Args:
        x: The first half of a Hermitian spectrum.
        n: The length of the result. If None, `2 * (m - 1)` for `m` points of `x`.
        axis: The axis to transform.
        norm: Which direction is divided by the number of points. `"ortho"` divides both by its
            root.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.fft.irfft(xp.asarray([4 + 0j, 0, 0]))
        tensor([1., 1., 1., 1.])
    """
    return transforms.irfft(x, n, axis, norm)


@op
def hfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Tensor:
    """Return the `n` real points of the transform of a Hermitian signal, given its first half.

    Args:
        x: The first half of a Hermitian signal.
        n: The length of the result. If None, `2 * (m - 1)` for `m` points of `x`.
        axis: The axis to transform.
        norm: Which direction is divided by the number of points. `"ortho"` divides both by its
            root.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.fft.hfft(xp.asarray([4 + 0j, 0, 0]))
        tensor([4., 4., 4., 4.])
    """
    return transforms.hfft(x, n, axis, norm)


@op
def ihfft(
    x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """Undo `hfft`.

    Args:
        x: The real spectrum.
        n: The length to cut `x` to, or to pad it to with zeros.
        axis: The axis to transform.
        norm: Which direction is divided by the number of points. `"ortho"` divides both by its
            root.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.fft.ihfft(xp.ones(4)).real
        tensor([1., 0., 0.])
    """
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
    """Return the transform along several axes, cut or padded to the sizes `s`.

    Args:
        x: The signal.
        s: The length to cut or pad each of `axes` to.
        axes: The axes to transform. If None, the last `len(s)`, or all of them.
        norm: Which direction is divided by the number of points. `"ortho"` divides both by its
            root.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.fft.fftn(xp.ones((4, 4))).shape
        (4, 4)
    """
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
    """Undo `fftn`.

    Args:
        x: The spectrum.
        s: The length to cut or pad each of `axes` to.
        axes: The axes to transform. If None, the last `len(s)`, or all of them.
        norm: Which direction is divided by the number of points. `"ortho"` divides both by its
            root.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.fft.ifftn(xp.ones((4, 4))).shape
        (4, 4)
    """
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
    """Like `fftn` for a real signal, keeping the non-negative frequencies of the last axis.

    Args:
        x: The real signal.
        s: The length to cut or pad each of `axes` to.
        axes: The axes to transform. If None, the last `len(s)`, or all of them.
        norm: Which direction is divided by the number of points. `"ortho"` divides both by its
            root.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.fft.rfftn(xp.ones((4, 4))).shape
        (4, 3)
    """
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
    """Undo `rfftn`, giving real points in the sizes `s`.

    Args:
        x: A spectrum, as `rfftn` gives it.
        s: The length of the result along each of `axes`.
        axes: The axes to transform. If None, the last `len(s)`, or all of them.
        norm: Which direction is divided by the number of points. `"ortho"` divides both by its
            root.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.fft.irfftn(xp.ones((4, 3), dtype=xp.complex64)).shape
        (4, 4)
    """
    return transforms.irfftn(x, s, axes, norm)


@op
def fftfreq(
    n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Return the frequencies at which `fft` samples a signal of `n` points with spacing `d`.

    Args:
        n: The number of points in the signal.
        d: The distance between two of them.
        dtype: The dtype of the result. If None, the default floating one.
        device: Where the result lives. If None, the default device.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.fft.fftfreq(4, d=0.25)
        tensor([ 0.,  1., -2., -1.])
    """
    return frequencies.fftfreq(n, d, dtype=dtype, device=device)


@op
def rfftfreq(
    n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Return the frequencies at which `rfft` samples a signal of `n` points with spacing `d`.

    Args:
        n: The number of points in the signal.
        d: The distance between two of them.
        dtype: The dtype of the result. If None, the default floating one.
        device: Where the result lives. If None, the default device.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.fft.rfftfreq(4, d=0.25)
        tensor([0., 1., 2.])
    """
    return frequencies.rfftfreq(n, d, dtype=dtype, device=device)


@op
def fftshift(x: Tensor, /, *, axes: Dims | None = None) -> Tensor:
    """Move the zero frequency to the middle of the given axes, by default of all.

    Args:
        x: A spectrum.
        axes: One axis or several. If None, all of them.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.fft.fftshift(xp.asarray([0, 1, 2, -2, -1]))
        tensor([-2, -1,  0,  1,  2])
    """
    return frequencies.fftshift(x, axes)


@op
def ifftshift(x: Tensor, /, *, axes: Dims | None = None) -> Tensor:
    """Undo `fftshift`.

    Args:
        x: A spectrum with the zero frequency in the middle.
        axes: One axis or several. If None, all of them.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.fft.ifftshift(xp.asarray([-2, -1, 0, 1, 2]))
        tensor([ 0,  1,  2, -2, -1])
    """
    return frequencies.ifftshift(x, axes)
