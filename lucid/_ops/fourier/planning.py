"""From the arguments of a Fourier transform to its kernel and its derivative."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Literal

import mlx.core as mx

from lucid._core import LANEWISE, POINTWISE, Op, Tensor, apply, cast, check_result, identity
from lucid._core.api.arguments import Dims, Size, as_ints, resolve_dims
from lucid._core.api.promotion import floating
from lucid._core.base import dtypes
from lucid._core.base.errors import (
    InvalidArgument,
    InvalidDimension,
    InvalidType,
    storage_only_error,
)
from lucid._core.base.limits import Shape
from lucid._core.base.situations import ON_CPU
from lucid._core.base.streams import on_cpu
from lucid._ops.basics.creation import new_zeros
from lucid._ops.shapes.join import cat
from lucid._ops.shapes.split import narrow

Norm = Literal["backward", "ortho", "forward"] | None

# The norm under which the opposite transform has the same scale.
_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
_METAL_MAX_LENGTH = 2**24  # for a power of two; other lengths are padded to twice their size


@dataclass(frozen=True)
class _Plan:
    """The axes to transform, the length of the signal along each, and the scaling."""

    axes: tuple[int, ...]
    lengths: Shape
    norm: str

    @property
    def half_lengths(self) -> Shape:
        """The sizes of a real signal's spectrum without its mirrored half."""
        return (*self.lengths[:-1], self.lengths[-1] // 2 + 1)

    def opposite(self) -> _Plan:
        """Return the plan that gives the transform in the other direction this one's scale."""
        return replace(self, norm=_OPPOSITE[self.norm])

    def along(self, chosen: slice) -> _Plan:
        """Return the plan for some of the axes."""
        return _Plan(self.axes[chosen], self.lengths[chosen], self.norm)

    def first_half(self, spectrum: mx.array) -> mx.array:
        """Cut the mirrored half off the last axis."""
        return spectrum[(slice(None),) * self.axes[-1] + (slice(self.half_lengths[-1]),)]

    def padded(self, half: mx.array) -> mx.array:
        """Put zeros for the mirrored half."""
        widths = [(0, 0)] * half.ndim
        widths[self.axes[-1]] = (0, self.lengths[-1] - self.half_lengths[-1])
        return mx.pad(half, widths)

    def has_mirror_image(self, ndim: int) -> mx.array:
        """Tell which bins of the first half stand for a second one too."""
        bins = mx.arange(self.half_lengths[-1]).reshape((-1,) + (1,) * (ndim - 1 - self.axes[-1]))
        return (bins > 0) & (bins < self.lengths[-1] - bins)

    def run(self, transform: Callable[..., mx.array], array: mx.array) -> mx.array:
        """Call one of MLX's n-dimensional transforms, on a stream that can do these lengths."""
        with self._stream():
            return transform(array, self.lengths, self.axes, self.norm)

    def _stream(self) -> AbstractContextManager[object]:
        padded = [n if n.bit_count() == 1 else 2 * n for n in self.lengths]
        return on_cpu() if max(padded) > _METAL_MAX_LENGTH else nullcontext()


# The derivatives below use only the complex transform, so that MLX's rule for that one is all
# that higher orders depend on. So does Metal throughout: its real transforms pack two rows into one
# complex row, where a NaN, or the rounding error of large numbers, spoils the neighbour.


def complex_to_complex(
    input: Tensor, s: Size | None, dim: Dims | None, norm: Norm, *, inverse: bool
) -> Tensor:
    """Transform a signal to its whole spectrum, or back."""
    plan = _plan(input, s, dim, norm)
    signal = _resized(cast(input, dtypes.complex64), plan.axes, plan.lengths)
    there, back = (mx.fft.ifftn, mx.fft.fftn) if inverse else (mx.fft.fftn, mx.fft.ifftn)
    if 0 in signal.shape or not plan.axes:
        return apply(Op(POINTWISE, identity, linear=True), signal)
    return apply(
        Op(
            LANEWISE,
            lambda array: plan.run(there, array),
            vjp=lambda grad: plan.opposite().run(back, grad),
            linear=True,
            axes=plan.axes,
        ),
        signal,
    )


def real_to_half(
    input: Tensor, s: Size | None, dim: Dims | None, norm: Norm, *, inverse: bool
) -> Tensor:
    """Transform a real signal, and keep the half of the result that determines the rest."""
    if input.dtype.is_complex:
        raise InvalidType(f"expected a real tensor, got {input.dtype}; fft and ifft take those")
    plan = _with_an_axis(_plan(input, s, dim, norm))
    plan = plan.opposite() if inverse else plan
    signal = _resized(cast(input, dtypes.float32), plan.axes, plan.lengths)
    if 0 in signal.shape:
        return _resized(cast(signal, dtypes.complex64), plan.axes, plan.half_lengths)

    def kernel(array: mx.array) -> mx.array:
        return _conjugated(plan.first_half(plan.run(mx.fft.fftn, array)), inverse)

    def vjp(grad: mx.array) -> mx.array:
        return plan.opposite().run(mx.fft.ifftn, plan.padded(_conjugated(grad, inverse))).real

    return apply(
        Op(
            LANEWISE,
            kernel,
            vjp=vjp,
            linear=True,
            axes=plan.axes,
            routes={ON_CPU: lambda array: _conjugated(plan.run(mx.fft.rfftn, array), inverse)},
        ),
        signal,
    )


def half_to_real(
    input: Tensor, s: Size | None, dim: Dims | None, norm: Norm, *, inverse: bool
) -> Tensor:
    """Transform a Hermitian signal, of which `input` is the first half, to a real one."""
    plan = _with_an_axis(_plan(input, s, dim, norm, halved=True))
    plan = plan if inverse else plan.opposite()
    half = _resized(cast(input, dtypes.complex64), plan.axes, plan.half_lengths)
    if 0 in half.shape:
        return _resized(cast(half, dtypes.float32), plan.axes, plan.lengths)

    def kernel(array: mx.array) -> mx.array:
        array = _conjugated(array, not inverse)
        if len(plan.axes) > 1:
            array = plan.along(slice(-1)).run(mx.fft.ifftn, array)
        # The real part of a bin's wave is also that of its mirror image.
        both = mx.where(plan.has_mirror_image(array.ndim), array + array, array.real)
        return plan.along(slice(-1, None)).run(mx.fft.ifftn, plan.padded(both)).real

    def vjp(grad: mx.array) -> mx.array:
        whole = plan.opposite().run(mx.fft.fftn, grad.astype(mx.complex64))
        uses = mx.where(plan.has_mirror_image(grad.ndim), 2.0, 1.0)
        return _conjugated(plan.first_half(whole) * uses, not inverse)

    return apply(
        Op(
            LANEWISE,
            kernel,
            vjp=vjp,
            linear=True,
            axes=plan.axes,
            routes={ON_CPU: lambda array: plan.run(mx.fft.irfftn, _conjugated(array, not inverse))},
        ),
        half,
    )


def _plan(
    input: Tensor, s: Size | None, dim: Dims | None, norm: Norm, halved: bool = False
) -> _Plan:
    if input.dtype is dtypes.int4:
        raise storage_only_error()
    if floating(input.dtype) is dtypes.float64:
        raise InvalidType(
            "a transform in float64 needs complex128, which MLX lacks; cast first with .float()"
        )
    if norm not in (None, *_OPPOSITE):
        raise InvalidArgument(f"norm must be 'backward', 'ortho' or 'forward', got {norm!r}")
    given = None if s is None else as_ints(s, "the size")
    if dim is None:
        dim = range(-(input.ndim if given is None else len(given)), 0)
    axes = resolve_dims(dim, input.ndim)
    if axes and not input.shape:
        raise InvalidDimension("expected a tensor with at least one dimension, got a 0-d tensor")
    lengths = [input.shape[axis] for axis in axes]
    if halved and lengths:
        lengths[-1] = 2 * (lengths[-1] - 1)
    if given is not None:
        if len(given) != len(axes):
            raise InvalidArgument(f"expected a size for each of dims {axes}, got {given}")
        lengths = [own if size == -1 else size for own, size in zip(lengths, given, strict=True)]
    if min(lengths, default=1) < 1:
        raise InvalidArgument(f"a transform needs at least one point, got {min(lengths)}")
    whole = dict(enumerate(input.shape)) | dict(zip(axes, lengths, strict=True))
    check_result(tuple(whole.values()), dtypes.complex64.itemsize, input)
    return _Plan(axes, tuple(lengths), norm or "backward")


def _with_an_axis(plan: _Plan) -> _Plan:
    if not plan.axes:
        raise InvalidArgument("a real transform needs at least one dimension to work along")
    return plan


def _resized(input: Tensor, axes: tuple[int, ...], lengths: Shape) -> Tensor:
    """Cut each axis to its length, or fill it up with zeros."""
    for axis, length in zip(axes, lengths, strict=True):
        shape = list(input.shape)
        shape[axis] = length - shape[axis]
        if shape[axis] > 0:
            input = cat([input, new_zeros(input, shape)], axis)
        elif shape[axis] < 0:
            input = narrow(input, axis, 0, length)
    return input


def _conjugated(array: mx.array, wanted: bool) -> mx.array:
    return array.conj() if wanted else array
