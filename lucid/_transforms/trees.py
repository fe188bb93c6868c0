"""Taking nested lists, tuples, dicts and dataclasses apart, and putting them together again."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from lucid._core.base.errors import InvalidType
from lucid._core.tensor.base import Tensor

Form = tuple[Any, ...]  # hashable; equal for trees that differ only in their tensors' identities

_PLAIN = frozenset({bool, int, str, bytes, type(None)})


class Frozen:
    """A Python value in a tree. Equal only to one that a function could not tell from it."""

    __slots__ = ("_key", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        try:
            hash(value)
            # As text, 0.0 differs from -0.0 and NaN equals itself.
            self._key = type(value), repr(value) if isinstance(value, float | complex) else value
        except TypeError:
            self._key = type(value), repr(value) if isinstance(value, slice | set) else id(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frozen) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class Flattener:
    """Numbers the distinct tensors and mutable containers of the trees that it is shown."""

    def __init__(self, distinct: bool = True) -> None:
        self._distinct = distinct
        self.tensors: list[Tensor] = []
        self.containers: list[list[Any] | dict[Any, Any]] = []
        self.holders: list[Any] = []  # objects that keep tensors of their own, such as modules
        self.objects: list[Any] = []  # all that is frozen and might lead to a tensor
        self._numbers: dict[int, Form] = {}

    def form(self, node: Any) -> Form:
        """Return the structure of a tree."""
        kind = type(node)
        if kind in _PLAIN:
            return "value", kind, node
        known = self._numbers.get(id(node))
        if known is not None and self._distinct:
            return known
        if isinstance(node, Tensor):
            known = self._numbers[id(node)] = "tensor", len(self.tensors)
            self.tensors.append(node)
            return known
        if isinstance(node, list | dict):
            self._numbers[id(node)] = "container", len(self.containers)
            self.containers.append(node)
            factory = node.default_factory if isinstance(node, defaultdict) else None
            return "mutable", kind, factory, self.contents(node)
        if isinstance(node, tuple):
            return "tuple", kind, tuple([self.form(each) for each in node])
        if dataclasses.is_dataclass(node) and not isinstance(node, type):
            names = [field.name for field in dataclasses.fields(node)]
            return "dataclass", kind, tuple([(n, self.form(getattr(node, n))) for n in names])
        if isinstance(node, np.ndarray):
            raise InvalidType("a NumPy array would be frozen at its first values; use lucid.tensor")
        if hasattr(node, "_tensors"):
            self.holders.append(node)
        if kind is not float:
            self.objects.append(node)
        return "frozen", Frozen(node)

    def contents(self, container: list[Any] | dict[Any, Any]) -> Form:
        """Return the structure of what a list or dict holds now."""
        if isinstance(container, dict):
            return tuple([(self.form(key), self.form(each)) for key, each in container.items()])
        return tuple([self.form(each) for each in container])

    def adopt(self, containers: Sequence[list[Any] | dict[Any, Any]]) -> None:
        """Refer to these containers by number, and do not look inside them."""
        for container in containers:
            self._numbers[id(container)] = "container", len(self.containers)
            self.containers.append(container)


class Builder:
    """The reverse of a `Flattener`, shown the forms in the same order."""

    def __init__(self, tensors: Sequence[Any], containers: Sequence[Any] = ()) -> None:
        self.tensors = tensors
        self.containers = list(containers)
        self.fields: list[tuple[Any, str, Any]] = []  # of the dataclasses built: owner, name, value

    def build(self, form: Any) -> Any:
        """Return the tree of a form."""
        match form:
            case "tensor", number:
                return self.tensors[number]
            case "container", number:
                return self.containers[number]
            case "mutable", kind, factory, contents:
                self.containers.append(kind() if factory is None else kind(factory))
                return self.refill(self.containers[-1], contents)
            case "tuple", kind, items:
                return getattr(kind, "_make", kind)([self.build(each) for each in items])
            case "dataclass", kind, fields:
                instance = object.__new__(kind)
                for name, each in fields:
                    self.fields.append((instance, name, self.build(each)))
                    object.__setattr__(*self.fields[-1])
                return instance
            case "frozen", frozen:
                return frozen.value
        return form[-1]

    def refill(self, container: Any, contents: Form) -> Any:
        """Replace what a list or dict holds."""
        if isinstance(container, dict):
            return refill(container, {self.build(key): self.build(each) for key, each in contents})
        return refill(container, [self.build(each) for each in contents])


def refill(container: Any, items: list[Any] | dict[Any, Any]) -> Any:
    """Make a list or dict hold what another does, and return it."""
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(items)
    return container


def flatten(tree: Any) -> tuple[list[Tensor], Form]:
    """Return the tensor at each place of a tree, repeats included, and the tree's form."""
    flattener = Flattener(distinct=False)
    form = flattener.form(tree)
    return flattener.tensors, form


def unflatten(form: Form, tensors: Sequence[Any]) -> Any:
    """Undo `flatten`, with other things in the tensors' places."""
    return Builder(tensors).build(form)
