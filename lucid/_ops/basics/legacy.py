"""The constructors that older PyTorch programs use."""

from __future__ import annotations

from typing import Any

from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidType
from lucid._core.tensor.base import Tensor
from lucid._ops.basics.creation import zeros
from lucid._ops.basics.from_data import tensor


def from_data_or_sizes(
    given: tuple[Any, ...], dtype: DTypeLike | None, device: DeviceLike | None
) -> Tensor:
    """Return zeros if the arguments are sizes, and else a copy of the one argument."""
    if all(type(each) is int for each in given):
        return zeros(given or 0, dtype=dtype, device=device)
    if len(given) > 1:
        raise InvalidType("expected either sizes, as in (2, 3), or one argument with the data")
    return tensor(given[0], dtype, device)


@op(planned=False)
def FloatTensor(*data: Any, device: DeviceLike | None = None) -> Tensor:
    """Return `Tensor(*data)` as float32."""
    return from_data_or_sizes(data, dtypes.float32, device)


@op(planned=False)
def LongTensor(*data: Any, device: DeviceLike | None = None) -> Tensor:
    """Return `Tensor(*data)` as int64."""
    return from_data_or_sizes(data, dtypes.int64, device)


@op(planned=False)
def BoolTensor(*data: Any, device: DeviceLike | None = None) -> Tensor:
    """Return `Tensor(*data)` as bool."""
    return from_data_or_sizes(data, dtypes.bool_, device)


def named_dtype(spec: Any) -> Any:
    """Return the dtype of one of these constructors, and anything else as it is."""
    made = {FloatTensor: dtypes.float32, LongTensor: dtypes.int64, BoolTensor: dtypes.bool_}
    return made.get(spec, spec) if callable(spec) else spec
