"""What the built-in layers share."""

from __future__ import annotations

import inspect
import math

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
