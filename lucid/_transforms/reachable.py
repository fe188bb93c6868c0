"""The names by which a function can reach outside tensors.

A compiled function looks these up again on every call, so that `weights = weights + 1` between
two calls is seen, just as an update in place is.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from lucid._core.tensor import Tensor

Path = tuple[tuple[bool, Any], ...]  # each step is an attribute (True) or an item, and its name

_MAX_OBJECTS = 50_000  # the nearest ones; a closure may well reach a whole data set


def paths_to_tensors(root: object, skip: Collection[int]) -> list[tuple[Path, Tensor]]:
    """Search closures, globals, containers and attributes, but not the objects with ids `skip`."""
    found: list[tuple[Path, Tensor]] = []
    queue: deque[tuple[Path, object]] = deque([((), root)])
    seen, budget = {id(root), *skip}, _MAX_OBJECTS
    while queue:
        path, node = queue.popleft()
        for steps in _steps_from(node):
            child, budget = follow(node, steps), budget - 1
            if budget < 0:
                return found
            if isinstance(child, Tensor):
                found.append((path + steps, child))
            elif id(child) not in seen:
                seen.add(id(child))
                queue.append((path + steps, child))
    return found


def follow(node: Any, path: Path) -> Any:
    """Return what a path leads to now, or None if it no longer leads anywhere."""
    try:
        for is_attribute, name in path:
            if is_attribute:
                node = getattr(node, name)
            else:
                node = node.get(name) if isinstance(node, dict) else node[name]
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
    return node


def assign(root: object, path: Path, tensor: Tensor) -> None:
    """Make a path lead to `tensor` again, unless it ends in a tuple."""
    holder, (is_attribute, name) = follow(root, path[:-1]), path[-1]
    if is_attribute:
        setattr(holder, name, tensor)
    elif isinstance(holder, list | dict):
        holder[name] = tensor


def _steps_from(node: object) -> Iterator[Path]:
    if isinstance(node, FunctionType):
        if (node.__module__ or "").partition(".")[0] != "lucid":
            for name in _global_names(node.__code__) & node.__globals__.keys():
                yield (True, "__globals__"), (False, name)
        for position in range(len(node.__closure__ or ())):
            yield (True, "__closure__"), (False, position), (True, "cell_contents")
    elif isinstance(node, MethodType):
        yield from (((True, name),) for name in ("__self__", "__func__"))
    elif isinstance(node, partial):
        yield from (((True, name),) for name in ("func", "args", "keywords"))
    elif isinstance(node, dict | list | tuple):
        yield from (
            ((False, key),) for key in (list(node) if isinstance(node, dict) else range(len(node)))
        )
    elif not isinstance(node, ModuleType | type) and type(node).__dictoffset__:
        yield ((True, "__dict__"),)


def _global_names(code: CodeType) -> set[str]:
    inner = [_global_names(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*inner)
