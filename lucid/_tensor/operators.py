"""Builders for the operators and the casting methods of `Tensor`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._core.api.decorators import in_place, op
from lucid._core.base import dtypes
from lucid._core.dispatch.casting import cast
from lucid._core.tensor.base import Tensor
from lucid._ops.basics.from_data import tensor
from lucid._ops.pointwise.elementwise import as_operand

Operator = Callable[[Tensor, Any], Tensor]

_OPERANDS = (Tensor, int, float, complex)


def operator(function: Callable[..., Tensor], swapped: bool = False) -> Operator:
    """Return `self <op> other`, which lets the other operand try when Lucid does not know it."""

    def method(self: Tensor, other: Any) -> Any:
        if isinstance(other, np.ndarray | np.generic):
            other = as_operand(other, (self,))
        elif not isinstance(other, _OPERANDS):
            return NotImplemented
        return function(other, self) if swapped else function(self, other)

    return op(method, name=function.__name__)


def equality(function: Callable[..., Tensor]) -> Operator:
    """Return `==` or `!=`. A list is compared by element, where Python would just say False."""
    compare = operator(function)

    def method(self: Tensor, other: Any) -> Tensor:
        if isinstance(other, list | tuple):
            other = tensor(other, self.dtype if self.dtype._differentiable else None, self.device)
        return compare(self, other)

    return method


def reflected(function: Callable[..., Tensor]) -> Operator:
    """Return `other <op> self`."""
    return operator(function, swapped=True)


def augmented(function: Callable[..., Tensor]) -> Operator:
    """Return `self <op>= other`."""
    return operator(in_place(function))


def caster(name: str, dtype: dtypes.dtype) -> Callable[[Tensor], Tensor]:
    """Return a method such as `float()`."""

    def method(input: Tensor) -> Tensor:
        return cast(input, dtype)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"Return this tensor as {dtype.name}."
    return op(method)
