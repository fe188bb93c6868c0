"""What the built-in layers share."""

from __future__ import annotations

import inspect
import math
from collections.abc import Collection
from functools import update_wrapper
from types import FunctionType

from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.limits import Shape
from lucid._tensor import Tensor
from lucid.nn import init
from lucid.nn._module import Module
from lucid.nn._parameter import Parameter, new_parameter


class Layer(Module):
    """A module that keeps its constructor's arguments under their own names, and prints them."""

    def extra_repr(self) -> str:
        """List the required arguments, and the others where they are not at their default."""
        shown = []
        for name, argument in inspect.signature(type(self)).parameters.items():
            if name in self._parameters and isinstance(argument.default, bool):
                value: object = self._parameters[name] is not None
            else:
                value = vars(self).get(name, argument.default)
            entries = value if isinstance(value, tuple) else (value,)  # a stride of 1 is (1, 1)
            if not isinstance(value, Tensor) and any(each != argument.default for each in entries):
                shown.append(f"{name}={value!r}")
        return ", ".join(shown)


class Affine(Layer):
    """A layer with a weight, by default of shape `(outputs, ...)`, and perhaps a bias."""

    weight: Parameter
    bias: Parameter | None

    def __init__(
        self,
        shape: Shape,
        bias: bool,
        device: DeviceLike | None,
        dtype: DTypeLike | None,
        outputs: int | None = None,
    ) -> None:
        super().__init__()
        self.weight = new_parameter(shape, device, dtype)
        outputs = shape[0] if outputs is None else outputs
        self.register_parameter("bias", new_parameter(outputs, device, dtype) if bias else None)

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly from within `1 / sqrt(fan_in)` of zero."""
        fan_in = math.prod(self.weight.shape[1:])
        bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)


def adopt_hidden_methods(public: Collection[type]) -> None:
    """Give each public class its own copies of the methods that it inherits from hidden ones.

    Python's message for wrong arguments names the class in which a function was defined.
    """
    for cls in public:
        hidden = [base for base in cls.__mro__ if issubclass(base, Module) and base not in public]
        for name, method in [each for base in hidden for each in vars(base).items()]:
            is_called_by_users = name == "__init__" or not name.startswith("_")
            if is_called_by_users and getattr(cls, name) is method and inspect.isfunction(method):
                setattr(cls, name, _renamed(method, f"{cls.__name__}.{name}"))


def _renamed(method: FunctionType, qualified_name: str) -> FunctionType:
    twin = FunctionType(
        method.__code__, method.__globals__, None, method.__defaults__, method.__closure__
    )
    update_wrapper(twin, method)
    twin.__kwdefaults__, twin.__qualname__ = method.__kwdefaults__, qualified_name
    twin.__doc__ = None  # `help` inherits it, and the reference does not list it for each layer
    return twin
