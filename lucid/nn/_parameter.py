"""Tensors that a module trains."""

from __future__ import annotations

from lucid._core.api.arguments import Size, describe
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidType
from lucid._ops.basics.creation import empty
from lucid._tensor import Tensor


class Parameter(Tensor):
    """A leaf tensor that becomes one of a module's `parameters()` when assigned to an attribute.

    It shares the values of `data`. Operations on it give plain tensors.
    """

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        if not isinstance(data, Tensor | None):
            raise InvalidType(
                f"Parameter: data must be a Tensor, got {describe(data)}; "
                "convert data with lucid.tensor(...)"
            )
        super().__init__()
        if data is not None:
            self.data = data
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def new_parameter(size: Size, device: DeviceLike | None, dtype: DTypeLike | None) -> Parameter:
    """Return a parameter for a layer's `reset_parameters` to fill."""
    return Parameter(empty(size, device=device, dtype=dtype))
