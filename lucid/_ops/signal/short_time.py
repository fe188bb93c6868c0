"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

import mlx.core as mx

from lucid._core import Tensor, require
from lucid._core.api.arguments import as_int, describe
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.basics.creation import arange
from lucid._ops.basics.storage_views import view_as_real
from lucid._ops.fourier.transforms import fft, ifft, irfft, rfft
from lucid._ops.shapes.join import cat

_LEAST_COVERAGE = 1e-11


@op
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Tensor:
    """Return the Fourier transforms of overlapping frames of a signal.

    Args:
        input: A signal, or a matrix with one in each row. float64 raises, as it does in `fft`.
        n_fft: The length of a frame.
        hop_length: The distance between frames. Defaults to `n_fft // 4`.
        win_length: The length of `window`, which is centred in the frame. Defaults to `n_fft`.
        window: What each frame is multiplied by, such as a `hann_window`. Defaults to ones.
        center: Pad each end by `n_fft // 2`, so that frame `t` has its middle at `t * hop_length`.
        pad_mode: How to pad: `"reflect"`, `"constant"`, `"replicate"` or `"circular"`.
        normalized: Divide by `sqrt(n_fft)`.
        onesided: Keep only the `n_fft // 2 + 1` non-negative frequencies. This is the default if
            the signal and the window are real, and is impossible otherwise.
        return_complex: True gives complex numbers, and False their `view_as_real`. It must be
            given for a real signal.

    Returns:
        A tensor of shape `(frequencies, frames)`, after any batch dimension.

    Raises:
        InvalidArgument: If the lengths do not fit the signal or each other.

    Example:
        >>> signal, window = lucid.randn(1600), lucid.hann_window(400)
        >>> lucid.stft(signal, 400, 160, window=window, return_complex=True).shape
        (201, 11)
    """
    if input.ndim not in (1, 2) or not input.dtype._differentiable:
        raise InvalidType(f"expected a floating or complex vector or matrix, got {describe(input)}")
    size, hop, _, taper = _framing(input, n_fft, hop_length, win_length, window)
    is_complex = input.dtype.is_complex or (window is not None and window.dtype.is_complex)
    if return_complex is None and not is_complex:
        raise InvalidArgument("a real signal needs return_complex; pass return_complex=True")
    if onesided and is_complex:
        raise InvalidArgument("the spectrum of a complex signal or window cannot be onesided")
    signal = _padded(input, size // 2, pad_mode) if center else input
    if size > signal.shape[-1]:
        raise InvalidArgument(f"n_fft {size} is more than the signal's length, {signal.shape[-1]}")
    transform = fft if is_complex or not (onesided is None or onesided) else rfft
    spectra = transform(signal.unfold(-1, size, hop) * taper, norm="ortho" if normalized else None)
    return spectra.mT if return_complex is None or return_complex else view_as_real(spectra.mT)


@op
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """Return the signal whose `stft` is nearest to `input`. This evaluates the window.

    Args:
        input: Complex spectra of shape `(frequencies, frames)`, after any batch dimension.
        n_fft: The length of a frame.
        hop_length: The distance between frames. Defaults to `n_fft // 4`.
        win_length: The length of `window`. Defaults to `n_fft`.
        window: The window that `stft` was given. Defaults to ones.
        center: Whether `stft` padded the signal.
        normalized: Whether `stft` divided by `sqrt(n_fft)`.
        onesided: Whether `input` lacks the negative frequencies. By default its shape tells.
        length: The length to cut the signal to, or to fill it up to with zeros.
        return_complex: Give a complex signal, which needs all `n_fft` frequencies.

    Returns:
        A signal, or a matrix with one in each row.

    Raises:
        InvalidArgument: If the lengths do not fit, or if every window is zero at some sample,
            which then cannot be recovered.

    Example:
        >>> signal, window = lucid.randn(64), lucid.hann_window(16)
        >>> spectra = lucid.stft(signal, 16, window=window, return_complex=True)
        >>> lucid.allclose(lucid.istft(spectra, 16, window=window), signal, atol=1e-5)
        True
    """
    if input.ndim not in (2, 3) or not input.dtype.is_complex or 0 in input.shape:
        raise InvalidType(f"expected complex spectra in 2 or 3 dimensions, got {describe(input)}")
    size, hop, width, taper = _framing(input.real, n_fft, hop_length, win_length, window)
    bins, count = input.shape[-2:]
    is_half = bins != size if onesided is None else onesided
    if bins != (expected := size // 2 + 1 if is_half else size):
        raise InvalidArgument(f"expected {expected} frequencies for n_fft {size}, got {bins}")
    if hop > width:
        raise InvalidArgument(f"hop_length {hop} leaves gaps between windows of length {width}")
    if is_half if return_complex else taper.dtype.is_complex:
        raise InvalidArgument(
            "a complex signal or window needs return_complex=True and all n_fft frequencies"
        )
    frames = (ifft if return_complex else irfft)(
        input.mT, size, -1, "ortho" if normalized else None
    )
    start, total = size // 2 if center else 0, size + hop * (count - 1)
    wanted = total - 2 * start if length is None else as_int(length, "length")
    if wanted <= 0:
        raise InvalidArgument(f"the signal would have length {wanted}; it needs at least 1")
    kept = slice(start, min(start + wanted, total))
    coverage = _overlapped((taper * taper).expand(count, size), hop)[kept]
    require(
        lambda array: [mx.abs(array).min() < _LEAST_COVERAGE],
        coverage,
        error=lambda: InvalidArgument(
            "every window is zero at some sample; use center=True, or a smaller hop_length"
        ),
    )
    signal = _overlapped(frames * taper, hop)[..., kept] / coverage
    return _with_zeros(signal, 0, wanted - signal.shape[-1])


def _framing(
    signal: Tensor,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Tensor | None,
) -> tuple[int, int, int, Tensor]:
    """Return the three lengths with their defaults, and the window as long as a frame."""
    size = as_int(n_fft, "n_fft")
    hop = size // 4 if hop_length is None else as_int(hop_length, "hop_length")
    width = size if win_length is None else as_int(win_length, "win_length")
    if hop <= 0 or not 0 < width <= size:
        raise InvalidArgument(
            f"expected hop_length > 0 and 0 < win_length <= n_fft, got {hop}, {width} and {size}"
        )
    if window is None:
        window = signal.new_ones(width)
    if window.shape != (width,):
        raise InvalidArgument(f"expected a window of win_length {width}, got {describe(window)}")
    before = (size - width) // 2
    return size, hop, width, _with_zeros(window, before, size - width - before)


def _with_zeros(input: Tensor, before: int, after: int) -> Tensor:
    if not before and not after:
        return input
    left, right = (input.new_zeros((*input.shape[:-1], count)) for count in (before, after))
    return cat([left, input, right], -1)


def _padded(signal: Tensor, count: int, mode: str) -> Tensor:
    length = signal.shape[-1]
    least = {"constant": 0, "reflect": count + 1, "replicate": 1, "circular": count}
    if mode not in least:
        raise InvalidArgument(f"pad_mode must be one of {', '.join(least)}, got {mode!r}")
    if length < least[mode]:
        raise InvalidArgument(
            f"{mode} padding by {count} needs a signal of length {least[mode]}, got {length}"
        )
    if mode == "constant":
        return _with_zeros(signal, count, count)
    if mode == "reflect":
        left, right = signal[..., 1 : count + 1].flip(-1), signal[..., -count - 1 : -1].flip(-1)
    elif mode == "circular":
        left, right = signal[..., length - count :], signal[..., :count]
    else:
        shape = (*signal.shape[:-1], count)
        left, right = signal[..., :1].expand(shape), signal[..., -1:].expand(shape)
    return cat([left, signal, right], -1)


def _overlapped(frames: Tensor, hop: int) -> Tensor:
    """Add up the frames in the last two dimensions, each `hop` later than the one before."""
    *batch, count, size = frames.shape
    starts = arange(0, count * hop, hop, device=frames.device)
    positions = starts[:, None] + arange(size, device=frames.device)
    total = frames.new_zeros((*batch, size + hop * (count - 1)))
    return total.index_add(-1, positions.flatten(), frames.flatten(-2))
