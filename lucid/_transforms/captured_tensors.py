"""The names by which a function can reach outside tensors.

A compiled function looks these up again on every call, so that `weights = weights + 1` between
two calls is seen, just as an update in place is.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from lucid._core.api.generator import Generator
from lucid._core.tensor.base import Tensor

Path = tuple[tuple[bool, Any], ...]  # each step is an attribute (True) or an item, and its name
Test = Callable[[Any], bool]

# A function may well reach a whole data set, so the search keeps to what is nearest.
_MAX_OBJECTS = 20_000
_MAX_ITEMS = 2_000
_FOREIGN = frozenset({"lucid", "mlx", "numpy", *sys.stdlib_module_names}) - {"__main__"}
_WRAPPERS: dict[type, tuple[str, ...]] = {
    MethodType: ("__self__", "__func__"),
    partial: ("func", "args", "keywords"),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


class Survey:
    """What closures, globals, containers, attributes and classes lead to from a root, just now."""

    def __init__(self, root: Sequence[object], skip: Collection[int]) -> None:
        self.tensors: list[tuple[Path, Tensor]] = []
        self._vacant: list[Path] = []  # None now, but perhaps a tensor later
        self._actors: list[tuple[Path, object]] = []  # generators, and outermost modules
        self._names = {"cell_contents"}  # all that the code within reach can spell
        self._root = root
        self._packages = {_package(getattr(each, "__module__", None)) for each in root}
        queue: deque[tuple[Path, object, bool]] = deque([((), root, False)])
        seen = {id(root), *skip}
        while queue and len(seen) < _MAX_OBJECTS:
            path, node, is_held = queue.popleft()
            for steps in self._steps_from(node):
                child = follow(node, steps)
                if isinstance(child, Tensor):
                    self.tensors.append((path + steps, child))
                elif child is None:
                    self._vacant.append(path + steps)
                elif not isinstance(child, str | int | float):
                    is_actor = hasattr(type(child), "_tensors")
                    if isinstance(child, Generator) or (is_actor and not is_held):
                        self._actors.append((path + steps, child))
                    if id(child) not in seen:
                        seen.add(id(child))
                        queue.append((path + steps, child, is_held or is_actor))

    def conditions(self, used: Collection[Path]) -> list[tuple[Path, Test]]:
        """Return what must still hold for the `used` paths to be the ones a function would take."""
        tests: dict[Path, Test] = {path: partial(_is, actor) for path, actor in self._actors}
        tests |= {path: _is_no_tensor for path in self._vacant if path[-1][1] in self._names}
        for path in {whole[:end] for whole in used for end in range(1, len(whole))}:
            container = follow(self._root, path)
            is_namespace = path[-1][1] in ("__dict__", "__globals__")
            if isinstance(container, list | dict | deque) and not is_namespace:
                tests[path] = partial(_has_length, len(container))
        for path in used:  # an attribute of a class can be hidden by one of the instance
            if path[-5:-3] == ((True, "__class__"), (True, "__mro__")):
                tests[*path[:-5], (True, "__dict__"), path[-1]] = _is_no_tensor
        return list(tests.items())

    def _is_own(self, module: str | None) -> bool:
        """Tell whether code is the user's: not installed, or in a package that a root is from."""
        if _package(module) in _FOREIGN:
            return False
        file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
        return "-packages" not in file or _package(module) in self._packages

    def _steps_from(self, node: Any) -> Iterator[Path]:
        kind = type(node)
        if kind is FunctionType:
            yield from self._steps_from_function(node)
        elif kind in _WRAPPERS:
            yield from (((True, name),) for name in _WRAPPERS[kind])
        elif isinstance(node, dict):
            yield from (((False, key),) for key in list(islice(node, _MAX_ITEMS)))
        elif isinstance(node, list | tuple | deque):
            last = range(max(len(node) - _MAX_ITEMS // 2, _MAX_ITEMS // 2), len(node))
            yield from (((False, i),) for i in chain(range(len(node))[: _MAX_ITEMS // 2], last))
        elif isinstance(node, type):
            for position, base in enumerate(node.__mro__):
                start = (True, "__mro__"), (False, position), (True, "__dict__")
                yield from (
                    (*start, (False, name)) for name in vars(base) if self._is_own(base.__module__)
                )
        elif not isinstance(node, ModuleType) and not kind.__module__.startswith(__package__):
            if kind.__dictoffset__:
                yield ((True, "__dict__"),)
            if self._is_own(kind.__module__):
                yield ((True, "__class__"),)
                members = [each for base in kind.__mro__ for each in vars(base).values()]
                yield from (
                    ((True, x.__name__),) for x in members if type(x) is MemberDescriptorType
                )

    def _steps_from_function(self, function: FunctionType) -> Iterator[Path]:
        for position in range(len(function.__closure__ or ())):
            yield (True, "__closure__"), (False, position), (True, "cell_contents")
        if not self._is_own(function.__module__):
            return
        yield from (((True, name),) for name in ("__defaults__", "__kwdefaults__"))
        names = _names_in(function.__code__)
        self._names |= names
        for name in names & function.__globals__.keys():
            start, value = ((True, "__globals__"), (False, name)), function.__globals__[name]
            yield start
            if isinstance(value, ModuleType) and self._is_own(value.__name__):
                yield from ((*start, (True, inner)) for inner in names & vars(value).keys())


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


def assign(root: object, path: Path, value: object) -> None:
    """Make a path lead to `value`, if what it ends in can be changed."""
    holder, (is_attribute, name) = follow(root, path[:-1]), path[-1]
    if is_attribute:
        setattr(holder, name, value)
    elif isinstance(holder, list | dict | deque):
        holder[name] = value


def spelled(path: Path) -> str:
    """Return the names along a path, for a message."""
    names = [name for _, name in path if isinstance(name, str) and not name.startswith("__")]
    return ".".join(name for name in names if name != "cell_contents") or "a closure variable"


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _names_in(code: CodeType) -> set[str]:
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return {*code.co_names, *[each for each in code.co_consts if type(each) is str]}.union(*inner)


def _is(expected: object, found: object) -> bool:
    return found is expected


def _is_no_tensor(found: object) -> bool:
    return not isinstance(found, Tensor)


def _has_length(length: int, found: Any) -> bool:
    return isinstance(found, list | dict | deque) and len(found) == length
