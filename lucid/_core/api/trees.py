"""Taking nested lists, tuples, dicts and dataclasses apart, and putting them together again."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import is_
from types import MemberDescriptorType
from typing import Any

import numpy as np

from lucid._core.api.arguments import describe
from lucid._core.base.errors import InvalidType
from lucid._core.tensor.base import Tensor

# Hashable, and equal for trees that differ only in their tensors' identities. The form of a tensor
# is its number and that of a string is itself; any other is a tuple that starts with a tag.
Form = int | str | tuple[Any, ...]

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
    """Numbers the distinct tensors and mutable containers of the trees that it is shown.

    Without `distinct`, it numbers a tensor anew at each place, and a branch that holds no tensor
    stays the object that it is.
    """

    def __init__(self, distinct: bool = True) -> None:
        self._distinct = distinct
        self.tensors: list[Tensor] = []
        self.containers: list[Any] = []
        self.holders: list[Any] = []  # objects that keep tensors of their own, such as modules
        self.objects: list[Any] = []  # all that is frozen and might lead to a tensor
        self._numbers: dict[int, Form] = {}
        self._entered: set[int] = set()  # the dataclasses that it is inside

    def form(self, node: Any) -> Form:
        """Return the structure of a tree."""
        kind = type(node)
        if kind is str:
            return str(node)
        if kind in _PLAIN:
            return "value", kind, node
        if self._distinct and id(node) in self._numbers:
            return self._numbers[id(node)]
        count = len(self.tensors)
        if isinstance(node, Tensor):
            self._numbers[id(node)] = count
            self.tensors.append(node)
            return count
        form = self._branch(node)
        if form is None:
            self._note_leaf(node)
        elif self._distinct or len(self.tensors) > count:
            return form
        return "frozen", Frozen(node)

    def contents(self, nodes: Iterable[Any]) -> tuple[Form, ...]:
        """Return the forms of what a container holds now. A dict's keys and values alternate."""
        return tuple(map(self.form, _items_of(nodes)))

    def adopt(self, containers: Iterable[Any]) -> None:
        """Refer to these objects by number, and do not look inside them."""
        for container in containers:
            self._numbers[id(container)] = "container", len(self.containers)
            self.containers.append(container)

    def _branch(self, node: Any) -> Form | None:
        kind = type(node)
        if isinstance(node, list | dict):
            self.adopt([node])
            factory = node.default_factory if isinstance(node, defaultdict) else None
            return "mutable", kind, factory, self.contents(node), self._attributes(node, node)
        if isinstance(node, tuple):
            return "tuple", kind, self.contents(node), self._attributes(node, node)
        if id(node) in self._entered and not self._distinct:
            raise InvalidType(f"expected a tree of tensors, but a {kind.__name__} contains itself")
        if dataclasses.is_dataclass(kind) and id(node) not in self._entered:
            self._entered.add(id(node))
            attributes = self._attributes(node, ())
            self._entered.remove(id(node))
            return "dataclass", kind, attributes
        return None

    def _attributes(self, node: Any, items: Iterable[Any]) -> tuple[tuple[str, Form], ...]:
        """Return a form for each attribute. One that is just another name for a part stays so."""
        if type(node) in (list, tuple, dict):
            return ()
        fields = getattr(type(node), "__dataclass_fields__", ())
        parts, forms = [id(each) for each in _items_of(items)], []
        for name, value in attributes_of(node).items():
            form: Form
            if id(value) in parts and (items or name not in fields):
                form = "part", parts.index(id(value))
            elif isinstance(value, np.ndarray) and name not in fields and not self._distinct:
                form = "frozen", Frozen(value)
            else:
                form = self.form(value)
            forms.append((name, form))
            parts.append(id(value))
        return tuple(forms)

    def _note_leaf(self, node: Any) -> None:
        if isinstance(node, np.ndarray) and not self._distinct:
            raise InvalidType("expected tensors, got a NumPy array; convert it with lucid.tensor")
        if hasattr(type(node), "__lucid_tensors__"):
            self.holders.append(node)
        if type(node) is not float:
            self.objects.append(node)


class Builder:
    """The reverse of a `Flattener`, shown the forms in the same order."""

    def __init__(self, tensors: Sequence[Any], containers: Sequence[Any] = ()) -> None:
        self.tensors = tensors
        self.containers = list(containers)

    def build(self, form: Any) -> Any:
        """Return the tree of a form. No `__init__` runs, so none can compute a part anew."""
        match form:
            case int():
                return self.tensors[form]
            case str():
                return form
            case "container", number:
                return self.containers[number]
            case "mutable", kind, factory, contents, attributes:
                self.containers.append(container := _base_of(kind).__new__(kind))
                if factory is not None:
                    object.__setattr__(container, "default_factory", factory)
                return self._equip(container, attributes, self.refill(container, contents))
            case "tuple", kind, contents, attributes:
                items = [self.build(each) for each in contents]
                is_from_c = hasattr(kind, "n_fields")
                made = kind(items) if is_from_c else tuple.__new__(kind, items)
                return self._equip(made, attributes, items)
            case "dataclass", kind, attributes:
                return self._equip(object.__new__(kind), attributes, [])
            case "frozen", frozen:
                return frozen.value
        return form[-1]

    def refill(self, container: Any, contents: tuple[Form, ...]) -> list[Any]:
        """Replace what a list or dict holds, and return that."""
        items, base = [self.build(each) for each in contents], _base_of(type(container))
        base.clear(container)
        if base is list:
            list.extend(container, items)
        else:
            for key, value in zip(items[::2], items[1::2], strict=True):
                base.__setitem__(container, key, value)
        return items

    def _equip(self, instance: Any, attributes: Iterable[tuple[str, Any]], parts: list[Any]) -> Any:
        for name, form in attributes:
            is_alias = type(form) is tuple and form[0] == "part"
            parts.append(parts[form[1]] if is_alias else self.build(form))
            if isinstance(getattr(type(instance), name, None), MemberDescriptorType):
                object.__setattr__(instance, name, parts[-1])
            else:
                vars(instance)[name] = parts[-1]
        return instance


def attributes_of(node: Any) -> dict[str, Any]:
    """Return what an instance keeps in its slots and its `__dict__`, any dataclass fields first."""
    stored = {}
    for base in type(node).__mro__:
        for name, member in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(member, MemberDescriptorType):
                with suppress(AttributeError):  # the slot is empty
                    stored[name] = member.__get__(node)
    stored.update(vars(node) if type(node).__dictoffset__ else ())
    fields = getattr(type(node), "__dataclass_fields__", ())
    return {name: stored[name] for name in fields if name in stored} | stored


def with_attributes_of(original: Tensor, substitute: Tensor) -> Tensor:
    """Give a tensor that takes another's place the class and the attributes of that one."""
    if type(original) is not type(substitute):
        with suppress(TypeError):  # a subclass with slots of its own
            substitute.__class__ = type(original)
    vars(substitute).update(vars(original))
    return substitute


def _items_of(container: Iterable[Any]) -> Iterable[Any]:
    return chain.from_iterable(container.items()) if isinstance(container, dict) else container


def _base_of(kind: type) -> Any:
    return next(base for base in (OrderedDict, dict, list) if issubclass(kind, base))


def flatten(tree: Any) -> tuple[list[Tensor], Form]:
    """Return the tensor at each place of a tree, repeats included, and the tree's form."""
    flattener = Flattener(distinct=False)
    form = flattener.form(tree)
    return flattener.tensors, form


def unflatten(form: Form, tensors: Sequence[Any]) -> Any:
    """Undo `flatten`, with other things in the tensors' places."""
    return Builder(tensors).build(form)


def is_as_built(tree: Any, form: Form, tensors: Sequence[Tensor]) -> bool:
    """Tell whether nothing has been added to, taken from or replaced in what `unflatten` gave."""
    try:
        tensors_now, form_now = flatten(tree)
    except InvalidType:
        return False
    return form_now == form and all(map(is_, tensors_now, tensors))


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
        if type(node) is dict:  # as most nodes of a model are, and most of those are empty
            if node and (identity := id(node)) not in seen:
                seen.add(identity)
                nodes += node.values()
        elif isinstance(node, Tensor):
            tensors.append(node)
        elif (identity := id(node)) not in seen:
            seen.add(identity)
            if isinstance(node, dict):
                nodes += node.values()
            elif node is None or isinstance(node, (str, int, float, complex)):
                continue
            elif isinstance(node, (list, tuple, Iterator)):
                nodes += node
            elif hasattr(node, "__lucid_tensors__"):
                nodes += node.__lucid_tensors__()
            else:
                raise InvalidType(f"expected tensors or containers of them, got {describe(node)}")
    return tensors
