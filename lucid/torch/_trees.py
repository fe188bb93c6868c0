"""`torch.utils._pytree`: the leaves of nested containers, of classes that libraries register."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from lucid._core.base.errors import InvalidArgument

Flatten = Callable[[Any], tuple[Iterable[Any], Any]]
Unflatten = Callable[[list[Any], Any], Any]
IsLeaf = Callable[[Any], bool] | None

SUPPORTED_NODES: dict[type, tuple[Flatten, Unflatten]] = {}


def register_pytree_node(
    cls: type, flatten_fn: Flatten, unflatten_fn: Unflatten, **for_export: object
) -> None:
    """Say how a container gives its children and a context, and is rebuilt from those."""
    SUPPORTED_NODES[cls] = flatten_fn, unflatten_fn


def dict_flatten(mapping: dict[Any, Any]) -> tuple[list[Any], list[Any]]:
    """Return the values, and the keys as their context."""
    return list(mapping.values()), list(mapping)


def dict_unflatten(values: Iterable[Any], keys: Iterable[Any]) -> dict[Any, Any]:
    """Undo `dict_flatten`."""
    return dict(zip(keys, values, strict=True))


register_pytree_node(list, lambda it: (it, None), lambda items, _: items)
register_pytree_node(tuple, lambda it: (it, None), lambda items, _: tuple(items))
register_pytree_node(dict, dict_flatten, dict_unflatten)
register_pytree_node(OrderedDict, dict_flatten, lambda *parts: OrderedDict(dict_unflatten(*parts)))
register_pytree_node(
    defaultdict,
    lambda it: (it.values(), (it.default_factory, list(it))),
    lambda values, context: defaultdict(context[0], dict_unflatten(values, context[1])),
)
_NAMED_TUPLE: tuple[Flatten, Unflatten] = lambda it: (it, type(it)), lambda items, cls: cls(*items)


def _handlers(cls: type | None) -> tuple[Flatten, Unflatten] | None:
    if cls in SUPPORTED_NODES:
        return SUPPORTED_NODES[cls]
    return _NAMED_TUPLE if cls and issubclass(cls, tuple) and hasattr(cls, "_fields") else None


@dataclass
class TreeSpec:
    """The form of a tree without its leaves. That of a leaf has no type."""

    type: type | None
    context: Any
    children_specs: list[TreeSpec]

    @property
    def num_leaves(self) -> int:
        """How many leaves a tree of this form has."""
        return sum(each.num_leaves for each in self.children_specs) if self.type else 1


def tree_flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """Return the leaves and the form of a tree."""
    handlers = None if is_leaf and is_leaf(tree) else _handlers(type(tree))
    if handlers is None:
        return [tree], TreeSpec(None, None, [])
    children, context = handlers[0](tree)
    parts = [tree_flatten(child, is_leaf) for child in children]
    leaves = [leaf for found, _ in parts for leaf in found]
    return leaves, TreeSpec(type(tree), context, [spec for _, spec in parts])


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    """Undo `tree_flatten`."""
    leaves = list(leaves)
    if len(leaves) != treespec.num_leaves:
        raise InvalidArgument(f"expected {treespec.num_leaves} leaves, got {len(leaves)}")
    return _build(iter(leaves), treespec)


def _build(leaves: Iterator[Any], spec: TreeSpec) -> Any:
    if (handlers := _handlers(spec.type)) is None:
        return next(leaves)
    return handlers[1]([_build(leaves, child) for child in spec.children_specs], spec.context)


def tree_leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """Return the leaves of a tree."""
    return tree_flatten(tree, is_leaf)[0]


def tree_map(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: IsLeaf = None) -> Any:
    """Return the tree with `func` of each leaf, and of the same leaf of any further trees."""
    columns, specs = zip(*[tree_flatten(each, is_leaf) for each in (tree, *rests)], strict=True)
    if any(spec != specs[0] for spec in specs):
        raise InvalidArgument("tree_map: the trees must have the same form and order")
    return tree_unflatten(map(func, *columns), specs[0])


def tree_map_only(types: Any, func: Callable[[Any], Any], tree: Any) -> Any:
    """Do `tree_map` for the leaves of some types, and keep the others."""
    return tree_map(lambda leaf: func(leaf) if isinstance(leaf, types) else leaf, tree)
