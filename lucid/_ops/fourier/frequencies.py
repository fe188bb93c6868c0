"""The frequencies of a spectrum's bins, and their order."""

from __future__ import annotations

import mlx.core as mx

from lucid._core import Tensor
from lucid._core.api.arguments import Dims, as_int, as_ints, as_real, as_shape, existing_dim
from lucid._core.api.decorators import op
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike, as_dtype
from lucid._core.base.errors import InvalidType
from lucid._core.base.streams import on_cpu
from lucid._ops.basics.conversion import clone
from lucid._ops.basics.creation import Options, create
from lucid._ops.shapes.flip_roll import roll


@op
def fftfreq(
    n: int,
    d: float = 1.0,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the frequency of each bin of the `fft` of `n` samples that lie `d` apart.

    Args:
        n: The number of samples.
        d: The time between two of them. Frequencies are in cycles per unit of that time.
        dtype: A floating or complex dtype, by default the default one.
        device: Where the result goes.
        requires_grad: Whether the result collects a gradient.

    Example:
        >>> lucid.fft.fftfreq(4, d=0.125).tolist()
        [0.0, 2.0, -4.0, -2.0]
    """
    options = Options(dtype=dtype, device=device, requires_grad=requires_grad)
    return _frequencies(as_int(n, "n"), d, options, one_sided=False)


@op
def rfftfreq(
    n: int,
    d: float = 1.0,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the frequency of each bin of the `rfft` of `n` samples that lie `d` apart.

    Args:
        n: The number of samples.
        d: The time between two of them. Frequencies are in cycles per unit of that time.
        dtype: A floating or complex dtype, by default the default one.
        device: Where the result goes.
        requires_grad: Whether the result collects a gradient.

    Example:
        >>> lucid.fft.rfftfreq(4, d=0.125).tolist()
        [0.0, 2.0, 4.0]
    """
    options = Options(dtype=dtype, device=device, requires_grad=requires_grad)
    return _frequencies(as_int(n, "n"), d, options, one_sided=True)


@op
def fftshift(input: Tensor, dim: Dims | None = None) -> Tensor:
    """Sort a spectrum by frequency, with zero in the middle, along `dim` or all dimensions.

    Args:
        input: The spectrum.
        dim: The dimensions to roll by half their length. Defaults to all.

    Example:
        >>> lucid.fft.fftshift(lucid.tensor([0, 1, 2, -2, -1])).tolist()
        [-2, -1, 0, 1, 2]
    """
    return _shifted(input, dim, 1)


@op
def ifftshift(input: Tensor, dim: Dims | None = None) -> Tensor:
    """Undo `fftshift`.

    Args:
        input: The spectrum.
        dim: The dimensions to roll by half their length. Defaults to all.

    Example:
        >>> lucid.fft.ifftshift(lucid.tensor([-2, -1, 0, 1, 2])).tolist()
        [0, 1, 2, -2, -1]
    """
    return _shifted(input, dim, -1)


def _frequencies(n: int, d: float, options: Options, one_sided: bool) -> Tensor:
    (samples,), dtype = as_shape(n), as_dtype(options.get("dtype"))
    if not dtype._differentiable:
        raise InvalidType(f"frequencies need a floating or complex dtype, got {dtype}")
    count, duration = samples // 2 + 1 if one_sided else samples, samples * float(as_real(d, "d"))

    def kernel() -> mx.array:
        with on_cpu():  # for float64, so that the result is rounded once
            bins = mx.arange(count)
            if not one_sided:
                bins = mx.where(bins < (samples + 1) // 2, bins, bins - samples)
            return (bins.astype(mx.float64) / mx.array(duration, mx.float64)).astype(dtype._mlx)

    return create(kernel, (count,), dtype, options)


def _shifted(input: Tensor, dim: Dims | None, direction: int) -> Tensor:
    given = range(input.ndim) if dim is None else as_ints(dim, "dim")
    axes = [existing_dim(input, each) for each in given]
    if not axes:
        return clone(input)
    return roll(input, [direction * (input.shape[axis] // 2) for axis in axes], axes)
