"""The windows that taper a stretch of a signal before its Fourier transform."""

from __future__ import annotations

import math
from collections.abc import Callable

import mlx.core as mx

from lucid._core import Tensor
from lucid._core.api.arguments import as_int, as_real, as_shape
from lucid._core.api.decorators import op
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike, as_dtype
from lucid._core.base.errors import InvalidType
from lucid._core.base.streams import on_cpu
from lucid._ops.basics.creation import create
from lucid._ops.pointwise.digamma_bessel import bessel_i0


@op
def hann_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the Hann window, `0.5 - 0.5 * cos(2 * pi * t)`.

    Args:
        window_length: The number of points. A window of one point is `[1]`.
        periodic: With True, as `stft` wants it, `t` goes from 0 to one step short of 1. With
            False it ends at 1, and the window is symmetric.
        dtype: A floating dtype, by default the default one.
        device: Where the result goes.
        requires_grad: Whether the result collects a gradient.

    Example:
        >>> lucid.hann_window(4)
        tensor([0.0000, 0.5000, 1.0000, 0.5000])
    """
    return _window(_cosines(0.5, -0.5), window_length, periodic, dtype, device, requires_grad)


@op
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the Hamming window, `alpha - beta * cos(2 * pi * t)`.

    Args:
        window_length: The number of points. A window of one point is `[1]`.
        periodic: With True, as `stft` wants it, `t` goes from 0 to one step short of 1. With
            False it ends at 1, and the window is symmetric.
        alpha: The constant term.
        beta: The weight of the cosine.
        dtype: A floating dtype, by default the default one.
        device: Where the result goes.
        requires_grad: Whether the result collects a gradient.

    Example:
        >>> lucid.hamming_window(4)
        tensor([0.0800, 0.5400, 1.0000, 0.5400])
    """
    curve = _cosines(as_real(alpha, "alpha"), -as_real(beta, "beta"))
    return _window(curve, window_length, periodic, dtype, device, requires_grad)


@op
def blackman_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the Blackman window, `0.42 - 0.5 * cos(2 * pi * t) + 0.08 * cos(4 * pi * t)`.

    Args:
        window_length: The number of points. A window of one point is `[1]`.
        periodic: With True, as `stft` wants it, `t` goes from 0 to one step short of 1. With
            False it ends at 1, and the window is symmetric.
        dtype: A floating dtype, by default the default one.
        device: Where the result goes.
        requires_grad: Whether the result collects a gradient.

    Example:
        >>> lucid.blackman_window(4)[1:]
        tensor([0.3400, 1.0000, 0.3400])
    """
    return _window(
        _cosines(0.42, -0.5, 0.08), window_length, periodic, dtype, device, requires_grad
    )


@op
def bartlett_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the triangular Bartlett window, `1 - abs(2 * t - 1)`.

    Args:
        window_length: The number of points. A window of one point is `[1]`.
        periodic: With True, as `stft` wants it, `t` goes from 0 to one step short of 1. With
            False it ends at 1, and the window is symmetric.
        dtype: A floating dtype, by default the default one.
        device: Where the result goes.
        requires_grad: Whether the result collects a gradient.

    Example:
        >>> lucid.bartlett_window(4)
        tensor([0.0000, 0.5000, 1.0000, 0.5000])
    """
    return _window(
        lambda t: 1 - mx.abs(2 * t - 1), window_length, periodic, dtype, device, requires_grad
    )


@op
def kaiser_window(
    window_length: int,
    periodic: bool = True,
    beta: float = 12.0,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the Kaiser window, `i0(beta * sqrt(1 - (2 * t - 1) ** 2)) / i0(beta)`.

    Args:
        window_length: The number of points. A window of one point is `[1]`.
        periodic: With True, as `stft` wants it, `t` goes from 0 to one step short of 1. With
            False it ends at 1, and the window is symmetric.
        beta: The larger it is, the narrower the window.
        dtype: A floating dtype, by default the default one.
        device: Where the result goes.
        requires_grad: Whether the result collects a gradient.

    Example:
        >>> lucid.kaiser_window(3, periodic=False, beta=2.0)
        tensor([0.4387, 1.0000, 0.4387])
    """
    sharpness = float(as_real(beta, "beta"))

    def curve(t: mx.array) -> mx.array:
        peak = mx.array(sharpness, t.dtype)
        return bessel_i0(peak * 2 * mx.sqrt(t * (1 - t))) / bessel_i0(peak)

    return _window(curve, window_length, periodic, dtype, device, requires_grad)


def _cosines(*weights: float) -> Callable[[mx.array], mx.array]:
    def curve(t: mx.array) -> mx.array:
        waves = [weight * mx.cos(math.tau * k * t) for k, weight in enumerate(weights)]
        return sum(waves[1:], waves[0])

    return curve


def _window(
    curve: Callable[[mx.array], mx.array],
    window_length: int,
    periodic: bool,
    dtype: DTypeLike | None,
    device: DeviceLike | None,
    requires_grad: bool,
) -> Tensor:
    (length,), chosen = as_shape(as_int(window_length, "window_length")), as_dtype(dtype)
    if not chosen.is_floating_point:
        raise InvalidType(f"a window needs a floating dtype, got {chosen}")

    def kernel() -> mx.array:
        if length == 1:
            return mx.ones(1, chosen._mlx)
        with on_cpu():  # for float64, so that the result is rounded once
            t = mx.arange(length).astype(mx.float64) / (length if periodic else length - 1)
            return curve(t).astype(chosen._mlx)

    return create(kernel, (length,), chosen, {"device": device, "requires_grad": requires_grad})
