"""Changing the dtype of an array, and joining two real arrays into a complex one."""

from __future__ import annotations

import mlx.core as mx


def convert(array: mx.array, dtype: mx.Dtype) -> mx.array:
    """Cast inside a kernel. A complex number is true if either part is, and else its real part."""
    if array.dtype == mx.complex64 and dtype != mx.complex64:
        return array != 0 if dtype == mx.bool_ else array.real.astype(dtype)
    return array.astype(dtype)


def make_complex(real: mx.array, imag: mx.array) -> mx.array:
    """Join two float32 arrays in a kernel that has its own `vjp`. `1j * inf` would give NaN."""
    parts = mx.stack(list(mx.broadcast_arrays(real, imag)), axis=-1)
    return parts.view(mx.complex64).squeeze(-1)
