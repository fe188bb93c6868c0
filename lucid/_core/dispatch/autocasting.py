"""Casting the arguments of an op under autocast.

This comes before the op's signature is taken, and the op then runs with autocast off. So no plan
depends on it, and the ops that make up another are not cast again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from lucid._core.base import dtypes
from lucid._core.base.autocast_rules import RULES, Cast, rule_for
from lucid._core.base.context import context
from lucid._core.dispatch.casting import cast
from lucid._core.lazy.values import Value
from lucid._core.tensor.base import Tensor, wrap
from lucid._core.tensor.tape import Edge, Leaf
from lucid._core.tensor.trace_hooks import local

_ELIGIBLE = (dtypes.float32, dtypes.float16, dtypes.bfloat16)
_HAVE_A_RULE = frozenset().union(*RULES.values())

# By a weight's value, so that a write drops the cast: what it is good for, and its value and edge.
_Weights = WeakKeyDictionary[Value, tuple[object, Value, Edge | None]]


@dataclass(frozen=True, eq=False)
class Autocast:
    """The state of a `with autocast` block. Those inside one another share their `weights`."""

    enabled: frozenset[str]  # the types of device
    chosen: tuple[tuple[str, dtypes.dtype], ...]  # a lower precision for each, enabled or not
    caches: bool
    weights: _Weights = field(default_factory=WeakKeyDictionary)

    def settings(self) -> object:
        """Return all that the results of ops depend on, which holds no tensor."""
        return self.enabled, self.chosen, self.caches

    def dtype_on(self, device_type: str) -> dtypes.dtype:
        """Return the lower precision for a type of device."""
        return dict(self.chosen)[device_type]

    def applies_to(self, tensor: Tensor) -> bool:
        """Tell whether a tensor may be cast."""
        return tensor._spec.dtype in _ELIGIBLE and tensor._spec.device._name in self.enabled

    def lower(self, tensor: Tensor) -> Tensor:
        """Return a tensor in lower precision. A weight is cast once until it is written."""
        dtype = self.dtype_on(tensor._spec.device._name)
        if tensor._spec.dtype is dtype:
            return tensor
        own = local(tensor)
        if not (self.caches and own._view is None and own._edge and type(own._edge[0]) is Leaf):
            return cast(tensor, dtype)
        value, use = own._storage.value, (dtype, own._edge, context.grad_enabled)
        known = self.weights.get(value)
        if known is None or known[0] != use:
            made = cast(tensor, dtype)
            known = self.weights[value] = use, made._storage.value, made._edge
        return wrap(*known[1:])


def call_cast(
    op: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> Any:
    """Call an op, which has this name in the rules, while this thread has autocast on."""
    autocast = context.autocast
    assert autocast is not None
    try:
        context.autocast = None
        if name in _HAVE_A_RULE and kwargs.get("out") is None:
            args, kwargs = _cast_arguments(autocast, name, args, kwargs)
        return op(*args, **kwargs)
    finally:
        context.autocast = autocast


def lowered(tensor: Tensor) -> Tensor:
    """Return a tensor as a matrix product would get it, for a layer that is not one op."""
    autocast = context.autocast
    if autocast is None or not (isinstance(tensor, Tensor) and autocast.applies_to(tensor)):
        return tensor
    return autocast.lower(tensor)


def lowered_dtype(tensor: Tensor) -> dtypes.dtype:
    """Return the dtype of `lowered(tensor)`."""
    autocast = context.autocast
    if autocast is None or not autocast.applies_to(tensor):
        return tensor.dtype
    return autocast.dtype_on(tensor.device._name)


def _cast_arguments(
    autocast: Autocast, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
    done: dict[int, Tensor] = {}  # a tensor that is given twice stays one tensor

    def by_rule(tensor: Tensor) -> Tensor:
        rule = rule_for(tensor.device._name, name, args, kwargs)
        if rule is Cast.LOWER_FIRST:
            is_first = tensor is (args[0] if args else kwargs.get("input"))
            return autocast.lower(tensor) if is_first else tensor
        if rule is Cast.LOWER:
            return autocast.lower(tensor)
        if rule is Cast.WIDEST:
            others = filter(autocast.applies_to, _tensors_among((*args, *kwargs.values())))
            if all(other.dtype is tensor.dtype for other in others):
                return tensor
        return tensor if rule is None else cast(tensor, dtypes.float32)

    def converted(argument: Any, is_inside: bool = False) -> Any:
        if isinstance(argument, Tensor) and autocast.applies_to(argument):
            if id(argument) not in done:
                done[id(argument)] = by_rule(argument)
            return done[id(argument)]
        if type(argument) in (list, tuple) and not is_inside:
            return type(argument)([converted(each, True) for each in argument])
        return argument

    return tuple(map(converted, args)), {key: converted(each) for key, each in kwargs.items()}


def _tensors_among(arguments: tuple[Any, ...]) -> Iterator[Tensor]:
    for argument in arguments:
        items = argument if type(argument) in (list, tuple) else (argument,)
        yield from (each for each in items if isinstance(each, Tensor))
