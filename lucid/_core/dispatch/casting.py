"""Changing a tensor's dtype or device."""

from __future__ import annotations

from functools import partial
from operator import methodcaller

import mlx.core as mx

from lucid._core.base import dtypes
from lucid._core.base.devices import CPU, device
from lucid._core.base.dtypes import Kind
from lucid._core.base.errors import InvalidArgument, LucidError
from lucid._core.dispatch.calls import apply, apply_recurring, apply_remembered
from lucid._core.dispatch.drafts import every_call
from lucid._core.dispatch.ops import MOVE, POINTWISE, Op, identity
from lucid._core.dispatch.running import read
from lucid._core.dispatch.value_checks import require_range
from lucid._core.kernels.conversion import convert
from lucid._core.lazy.values import Bounds
from lucid._core.tensor.base import Tensor, wrap
from lucid._core.tensor.history import needs_grad

_SMALL_WEIGHT_BYTES = 2**15


def cast(tensor: Tensor, dtype: dtypes.dtype) -> Tensor:
    """Return the tensor in another dtype, or the tensor itself if it has that dtype."""
    old = tensor._spec.dtype
    if old is dtype:
        return tensor
    if old is dtypes.int4:
        return cast(_relabelled(tensor, dtypes.int8), dtype)
    if dtype is dtypes.int4:
        return _relabelled(require_range(tensor, -8, 7, _int4_error), dtype)
    return apply_recurring(_conversion, (old, dtype), tensor)[0]


def cast_weight(weight: Tensor, dtype: dtypes.dtype) -> Tensor:
    """Like `cast`, for a tensor that is used often and only read. A small result is remembered."""
    old = weight._spec.dtype
    is_small = weight._spec.nbytes <= _SMALL_WEIGHT_BYTES
    if old is not dtype and old.is_floating_point and is_small and not needs_grad(weight):
        return apply_remembered(_conversion, (old, dtype), weight)
    return cast(weight, dtype)


def move(tensor: Tensor, device: device) -> Tensor:
    """Return the tensor on another device, or itself. Memory is unified, so no bytes move."""
    return tensor if tensor._spec.device is device else apply(MOVE, tensor, device=device)


def cast_and_move(tensor: Tensor, dtype: dtypes.dtype, device: device) -> Tensor:
    """Change both, casting on the CPU's side of the move so that Metal never sees float64."""
    if device is CPU:
        return cast(move(tensor, device), dtype)
    return move(cast(tensor, dtype), device)


@every_call
def snapshot(tensor: Tensor) -> Tensor:
    """Return an independent tensor with the present value and no history."""
    return wrap(read(tensor))


def _conversion(old: dtypes.dtype, new: dtypes.dtype) -> Op:
    def kept(known: Bounds) -> Bounds | None:
        return known if dtypes.holds(new, *known) else None

    kernel = (
        partial(convert, dtype=new._mlx) if old.is_complex else methodcaller("astype", new._mlx)
    )
    keeps_range = new._kind is Kind.INTEGER and old._kind <= Kind.INTEGER
    return Op(POINTWISE, kernel, vjp=identity, linear=True, bounds=kept if keeps_range else None)


def _relabelled(tensor: Tensor, dtype: dtypes.dtype) -> Tensor:
    def within_int4(known: Bounds | None) -> Bounds:
        return (-8, 7) if known is None else (max(known[0], -8), min(known[1], 7))

    op = Op(POINTWISE, lambda array: convert(array, mx.int8), bounds=within_int4, dtype=dtype)
    return apply(op, tensor)


def _int4_error(found: float) -> LucidError:
    return InvalidArgument(f"{found} does not fit lucid.int4 (-8 to 7)")
