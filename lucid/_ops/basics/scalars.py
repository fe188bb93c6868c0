"""A tensor of one number."""

from __future__ import annotations

from lucid._core.api.decorators import op
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike, Number, as_dtype
from lucid._core.tensor.base import Tensor
from lucid._ops.basics.creation import full


@op
def scalar_tensor(
    s: Number,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the number `s` as a 0-d tensor, of the default floating dtype unless one is named."""
    return full((), s, dtype=as_dtype(dtype), device=device, requires_grad=requires_grad)
