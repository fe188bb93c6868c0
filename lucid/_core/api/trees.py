"""Taking nested lists, tuples, dicts and dataclasses apart, and putting them together again."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from lucid._core.api.arguments import describe
from lucid._core.base.errors import InvalidType
from lucid._core.tensor.base import Tensor

# Hashable, and equal for trees that differ only in their tensors' identities. The form of a tensor
# is its number and that of a string is itself; any other is a tuple that starts with a tag.
Form = int | str | tuple[Any, ...]

_EMPTY_DICT = "mutable", dict, None, ()
_PLAIN = frozenset({bool, int, bytes, type(None)})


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
        return self.contents((node,))[0]

    def contents(self, nodes: Iterable[Any]) -> tuple[Form, ...]:
        """Return the forms of what a container holds now. A dict's keys and values alternate."""
        if isinstance(nodes, dict):
            nodes = chain.from_iterable(nodes.items())
        numbers = self._numbers
        forms: list[Form] = []
        for node in nodes:  # on every compiled call, so the usual leaves cost no call of their own
            kind = type(node)
            if kind is str:
                forms.append(node)
            elif (identity := id(node)) in numbers and self._distinct:
                forms.append(numbers[identity])
            elif kind is dict:
                numbers[identity] = "container", len(self.containers)
                self.containers.append(node)
                forms.append(("mutable", dict, None, self.contents(node)) if node else _EMPTY_DICT)
            elif isinstance(node, Tensor):
                numbers[identity] = number = len(self.tensors)
                self.tensors.append(node)
                forms.append(number)
            elif isinstance(node, (list, dict)):
                numbers[identity] = "container", len(self.containers)
                self.containers.append(node)
                factory = node.default_factory if isinstance(node, defaultdict) else None
                forms.append(("mutable", kind, factory, self.contents(node)))
            else:
                forms.append(("value", kind, node) if kind in _PLAIN else self._other(node))
        return tuple(forms)

    def _other(self, node: Any) -> Form:
        kind = type(node)
        if isinstance(node, tuple):
            return "tuple", kind, self.contents(node)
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
            case int():
                return self.tensors[form]
            case str():
                return form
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

    def refill(self, container: Any, contents: tuple[Form, ...]) -> Any:
        """Replace what a list or dict holds."""
        items = [self.build(each) for each in contents]
        if isinstance(container, dict):
            return refill(container, dict(zip(items[::2], items[1::2], strict=True)))
        return refill(container, items)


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


def map_leaves(function: Callable[[Any], Any], tree: Any, enter_dicts: bool = True) -> Any:
    """Return a tree of what `function` makes of each leaf, whether a tensor or not.

    Any dict becomes a plain one with the same keys. A subclass of list or tuple is a leaf.
    """
    if type(tree) in (list, tuple):
        return type(tree)([map_leaves(function, each, enter_dicts) for each in tree])
    if enter_dicts and isinstance(tree, dict):
        return {key: map_leaves(function, each) for key, each in tree.items()}
    return function(tree)


def tensors_in(*trees: Any) -> list[Tensor]:
    """Return the tensors in lists, tuples, iterators, dicts' values and holders such as modules."""
    nodes, tensors, seen = list(trees), [], set()
    for node in nodes:  # which grows, and keeps each node alive so that its id is not reused
        if isinstance(node, Tensor):
            tensors.append(node)
        elif (identity := id(node)) not in seen:
            seen.add(identity)
            if isinstance(node, dict):
                nodes += node.values()
            elif node is None or isinstance(node, (str, int, float, complex)):
                continue
            elif isinstance(node, (list, tuple, Iterator)):
                nodes += node
            elif hasattr(node, "_tensors"):
                nodes += node._tensors()
            else:
                raise InvalidType(f"expected tensors or containers of them, got {describe(node)}")
    return tensors
