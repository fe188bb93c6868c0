"""From the arguments of a Fourier transform to its kernel and its derivative."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Literal

import mlx.core as mx

from lucid._core import LANEWISE, POINTWISE, Op, Tensor, apply, cast, identity
from lucid._core.api.arguments import Dims, Size, as_ints, resolve_dims
from lucid._core.api.promotion import floating
from lucid._core.base import dtypes
from lucid._core.base.errors import (
    InvalidArgument,
    InvalidDimension,
    InvalidType,
    storage_only_error,
)
from lucid._core.base.limits import Shape, check_allocation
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

    def run(self, transform: Callable[..., mx.array], array: mx.array) -> mx.array:
        """Call one of MLX's n-dimensional transforms, on a stream that can do these lengths."""
        with self._stream():
            return transform(array, self.lengths, self.axes, self.norm)

    def _stream(self) -> AbstractContextManager[object]:
        padded = [n if n.bit_count() == 1 else 2 * n for n in self.lengths]
        return on_cpu() if max(padded) > _METAL_MAX_LENGTH else nullcontext()


# The derivatives below use only the complex transform, so that MLX's rule for that one is all
# that higher orders depend on.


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

    def vjp(grad: mx.array) -> mx.array:
        widths = [(0, 0)] * grad.ndim
        widths[plan.axes[-1]] = (0, plan.lengths[-1] - plan.half_lengths[-1])
        return plan.opposite().run(mx.fft.ifftn, mx.pad(_conjugated(grad, inverse), widths)).real

    return apply(
        Op(
            LANEWISE,
            lambda array: _conjugated(plan.run(mx.fft.rfftn, array), inverse),
            vjp=vjp,
            linear=True,
            axes=plan.axes,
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
    axis, length, kept = plan.axes[-1], plan.lengths[-1], plan.half_lengths[-1]

    def vjp(grad: mx.array) -> mx.array:
        whole = plan.opposite().run(mx.fft.fftn, grad.astype(mx.complex64))
        bins = mx.arange(kept).reshape((-1,) + (1,) * (grad.ndim - 1 - axis))
        uses = mx.where((bins > 0) & (bins < length - bins), 2.0, 1.0)  # most have a mirror image
        return _conjugated(whole[(slice(None),) * axis + (slice(kept),)] * uses, not inverse)

    return apply(
        Op(
            LANEWISE,
            lambda array: plan.run(mx.fft.irfftn, _conjugated(array, not inverse)),
            vjp=vjp,
            linear=True,
            axes=plan.axes,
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
    check_allocation(tuple(whole.values()), dtypes.complex64.itemsize)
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
