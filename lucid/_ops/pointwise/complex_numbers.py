"""Building complex numbers, and their conjugates and angles."""

from __future__ import annotations

import math

import mlx.core as mx

from lucid._core import Tensor
from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidType
from lucid._core.kernels.conversion import make_complex
from lucid._ops.pointwise.arithmetic import mul
from lucid._ops.pointwise.elementwise import ANY, FLOATING, REAL_ANALYTIC, elementwise, stepwise
from lucid._ops.pointwise.trigonometry import atan2, cos, sin
from lucid._ops.shapes.views import imag as imag_part, real as real_part


@op
def complex(real: Tensor, imag: Tensor) -> Tensor:
    """Return `real + imag * 1j`, from two float32 tensors."""
    _require_float32(real, imag)
    return elementwise(
        FLOATING, make_complex, real, imag, vjp=lambda grad: (grad.real, grad.imag), linear=True
    )


@op
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """Return the complex numbers with these magnitudes and angles, from two float32 tensors.

    Example:
        >>> lucid.polar(lucid.tensor(2.0), lucid.tensor(0.0)).item()
        (2+0j)
    """
    _require_float32(abs, angle)
    return complex(mul(abs, cos(angle)), mul(abs, sin(angle)))


@op
def angle(input: Tensor) -> Tensor:
    """Return the angle from the positive real axis, from -pi to pi."""
    if input.dtype.is_complex:
        return atan2(imag_part(input), real_part(input))
    return stepwise(REAL_ANALYTIC, _real_angle, input)


@op
def conj(input: Tensor) -> Tensor:
    """Return the complex conjugate as a new tensor, or a real tensor itself."""
    if not input.dtype.is_complex:
        return resolve_conj(input)
    return elementwise(ANY, mx.conj, input, vjp=mx.conj, linear=True)


@op
def resolve_conj(input: Tensor) -> Tensor:
    """Return the tensor itself: `conj` leaves no flag to resolve."""
    if not isinstance(input, Tensor):
        raise InvalidType(f"expected a tensor, got {describe(input)}")
    return input


conj_physical = conj


def _require_float32(first: Tensor, second: Tensor) -> None:
    if first.dtype is not dtypes.float32 or second.dtype is not dtypes.float32:
        raise InvalidType(
            f"the only complex dtype is complex64, made of float32, got {first.dtype} and "
            f"{second.dtype}; cast both with .float()"
        )


def _real_angle(x: mx.array) -> mx.array:
    return mx.where(mx.isnan(x), x, (x < 0).astype(x.dtype) * math.pi)
