"""Tensors that register themselves with a module."""

from __future__ import annotations

from lucid._core.api.arguments import Size, describe
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidType
from lucid._ops.basics.creation import empty
from lucid._tensor import Tensor


class Parameter(Tensor):
    """A leaf tensor that becomes one of a module's `parameters()` when assigned to an attribute.

    Operations on it give plain tensors.

    Args:
        data: The tensor whose values it shares. None gives an empty one.
        requires_grad: Whether it receives a gradient. False freezes it.

    Raises:
        InvalidType: If `data` is not a tensor.

    Example:
        >>> module = lucid.nn.Module()
        >>> module.scale = lucid.nn.Parameter(lucid.ones(2))
        >>> [name for name, _ in module.named_parameters()]
        ['scale']
    """

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        _start(self, data, requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """A tensor that becomes one of a module's `buffers()` when assigned to an attribute.

    A buffer moves and is saved with its module, and no optimiser sees it. Operations on it give
    plain tensors.

    Args:
        data: The tensor whose values it shares. None gives an empty one.
        persistent: Whether it is part of `state_dict`.

    Example:
        >>> module = lucid.nn.Module()
        >>> module.steps = lucid.nn.Buffer(lucid.tensor(0))
        >>> module.mask = lucid.nn.Buffer(lucid.ones(2), persistent=False)
        >>> list(module.state_dict())
        ['steps']
    """

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        _start(self, data, isinstance(data, Tensor) and data.requires_grad)
        self.persistent = persistent


def _start(tensor: Tensor, data: Tensor | None, requires_grad: bool) -> None:
    if not isinstance(data, Tensor | None):
        raise InvalidType(
            f"{type(tensor).__name__}: data must be a Tensor, got {describe(data)}; "
            "convert data with lucid.tensor(...)"
        )
    Tensor.__init__(tensor)
    if data is not None:
        tensor.data = data
    tensor.requires_grad = requires_grad


def new_parameter(size: Size, device: DeviceLike | None, dtype: DTypeLike | None) -> Parameter:
    """Return a parameter for a layer's `reset_parameters` to fill."""
    return Parameter(empty(size, device=device, dtype=dtype))
