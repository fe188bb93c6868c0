"""Watching each outside object before a function can get at what it holds.

A look-up whose object and name are both known watches just that place. Any other use *exposes* an
object, since it may then turn up anywhere: all that a container holds is watched and exposed in
turn, and an instance answers for every later look-up on an unknown object.
"""

from __future__ import annotations

import copyreg
import gc
import re
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from lucid._core.tensor.base import Tensor
from lucid._tensor import Tensor as FullTensor
from lucid._transforms.python_state import caches, hazards, places
from lucid._transforms.python_state.hazards import Obstacle, is_builtin, is_plain, is_trusted
from lucid._transforms.python_state.places import FIELD, ITEM, MEMBER, MISSING, NAMESPACE, POSITION
from lucid._transforms.python_state.watch import Watch

UNKNOWN: Any = object()  # a value that the function made, or that is exposed already

_CALLED_THROUGH: dict[type, tuple[str, ...]] = {
    MethodType: ("__self__", "__func__"),
    partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    defaultdict: ("default_factory",),
    BaseException: ("args",),
}
_METHODS = FunctionType, property, staticmethod, classmethod
_PYTHON_CALLABLES = FunctionType, MethodType
_CELL_CONTENTS = vars(CellType)["cell_contents"]
_FIELDS = MemberDescriptorType, GetSetDescriptorType
# These take the name of an attribute as a value, or give all attributes at once.
_REFLECTIVE = frozenset(
    {
        "getattr", "hasattr", "setattr", "delattr", "vars", "attrgetter", "methodcaller",
        "__getattribute__", "__setattr__", "__delattr__", "__dict__", "__reduce_ex__",
        "__reduce__", "__getstate__",
    }
)  # fmt: skip
_FIELD_WITH_ATTRIBUTE = re.compile(r"\{[^{}:]*\.")  # as in "{config.name}".format(...)
_REGISTRIES = "_parameters", "_buffers", "_modules"


class Reach:
    """Does a function's look-ups ahead of it, through a watch."""

    def __init__(self, watch: Watch, refuse: Callable[[Obstacle], None]) -> None:
        self.watch, self.refuse = watch, refuse
        self.functions: dict[int, list[FunctionType]] = {}  # exposed ones, by the id of their code
        self.all_functions: list[FunctionType] = []  # also those that have run
        self.cached: dict[int, str] = {}  # by the id of its code, each function behind a cache
        self.owners: list[Any] = []  # the exposed objects that can have attributes
        self.modes: list[tuple[Any, bool]] = []  # each module, and `training` as it was found
        self.keeps_out_of_modules = False  # once a trace has stopped: a module leads everywhere
        self._exposed: set[int] = set()
        self._asked: dict[tuple[str, bool], int] = {}  # how many of those, for each name
        self._cells: dict[str, list[CellType]] = {}  # of running functions, until first used
        self._in_cells: defaultdict[str, list[Any]] = defaultdict(list)
        self._is_reflective = self._opens_namespaces = False
        self._classes: dict[type, _Class] = {}

    def expose(self, *values: Any) -> None:
        """Allow for any use of these objects."""
        waiting = list(values)
        while waiting:
            value = waiting.pop()
            # `copy` looks there, and libraries add functions in C for their own types.
            if id(value) in self._exposed or value is copyreg.dispatch_table:
                continue
            if self.keeps_out_of_modules and _is_standard_module(value):
                continue
            if id(value) in self.watch.numbers:
                self._exposed.add(id(value))
                waiting += self._parts_of(value)
            elif type(value) is BuiltinMethodType:  # just bound, as in `settings.get`
                waiting.append(value.__self__)

    def variable(self, frame_globals: dict[str, Any], builtins: dict[str, Any], name: str) -> Any:
        """Return a global or a builtin."""
        for namespace in (frame_globals, builtins):
            self.watch.constant(namespace, "globals()")
            if (found := self.watch.read(ITEM, namespace, name, name)) is not MISSING:
                return found
        return UNKNOWN

    def enter(self, code: CodeType) -> None:
        """Allow for a call of any exposed function that has this code."""
        for function in self.functions.pop(id(code), ()):
            self._field(function, "__code__")
            self.expose(*[self._field(function, x) for x in ("__defaults__", "__kwdefaults__")])
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                self._cells.setdefault(name, []).append(cell)

    def closure_variable(self, name: str) -> list[Any]:
        """Return the variables of that name in the closures of the functions that have run."""
        for cell in self._cells.pop(name, ()):
            found = self.watch.read(FIELD, self.watch.constant(cell, name), _CELL_CONTENTS, name)
            self._in_cells[name].append(found)
        return self._in_cells[name]

    def item(self, container: Any, key: Any) -> Any:
        """Return `container[key]`."""
        kind = type(container)
        if kind in (dict, OrderedDict, defaultdict) and type(key) in (str, int):
            found = self.watch.read(ITEM, container, key, f"[{key!r}]")
            if found is not MISSING:
                return found
            if kind is not defaultdict:
                return UNKNOWN
        elif kind in (list, tuple) and type(key) is int:
            return self.watch.read(POSITION, container, key, f"[{key}]")
        self.expose(container, key)
        return UNKNOWN

    def attribute(self, owner: Any, name: str) -> Any:
        """Return `owner.name`, if that is simply stored somewhere."""
        if name in ("format", "format_map") and (
            owner is UNKNOWN or (type(owner) is str and _FIELD_WITH_ATTRIBUTE.search(owner))
        ):
            self.open_all()
        if owner is UNKNOWN:
            self.attribute_of_any(name)
            return UNKNOWN
        if type(owner) in (dict, OrderedDict, defaultdict) and name == "get":
            return owner.get
        if is_plain(owner):
            return UNKNOWN
        if isinstance(owner, ModuleType):
            return self._module_attribute(owner, name)
        self.expose(owner)
        if type(owner) is np.ndarray and name == "base":
            return self.watch.read(FIELD, owner, vars(np.ndarray)[name], ".base")
        if type(owner) is super:
            self.attribute_of_any(name)
        if self._is_mode(owner, name):
            return UNKNOWN
        if name == "__dict__" and not isinstance(owner, type):
            return self._namespace(owner, or_else=UNKNOWN)
        if owner is object and name in _REFLECTIVE:
            return self.watch.constant(getattr(object, name, MISSING), name)
        found, is_final = self._look_up(owner, name)
        if is_final and not self._class(type(owner)).intercepts:
            return found
        if name in _REFLECTIVE and type(found) is not FunctionType:
            self.open(owner)
        self.expose(found)
        return UNKNOWN

    def assign_attribute(self, owner: Any, name: str) -> None:
        """Allow for `owner.name` being assigned or deleted."""
        if owner is UNKNOWN:
            for each in self._not_yet_asked(name, assigns=True):
                self.assign_attribute(each, name)
        elif self.watch.has(owner):
            if not isinstance(owner, ModuleType):
                self.expose(owner)
            if not self._is_mode(owner, name):
                self._look_up(owner, name)

    def attribute_of_any(self, name: str) -> None:
        """Allow for reading an attribute of an object that is not known."""
        if name in _REFLECTIVE:
            self.open_all()
        for owner in self._not_yet_asked(name, assigns=False):
            self.attributes_if_present(owner, [name])

    def attributes_if_present(self, owner: Any, names: Iterable[str]) -> None:
        """Allow for reading any of these attributes that an exposed object has."""
        is_class = isinstance(owner, type)
        kind = self._class(owner if is_class else type(owner))
        own = {} if is_class else self._namespace(owner, or_else={}, note=False)
        for name in names:
            if name in own or name in kind.own_names:
                self.expose(self.attribute(owner, name))
            elif name in kind.library_names and not isinstance(owner, Tensor):
                self.expose(self._member(kind.itself, name))

    def open(self, owner: Any) -> None:
        """Allow for the use of any attribute of an object."""
        if not self.watch.has(owner):
            return
        if isinstance(owner, ModuleType) and (
            self.keeps_out_of_modules or is_trusted(owner.__name__)
        ):
            return
        if not isinstance(owner, type | FunctionType):
            self.expose(self._namespace(owner, or_else=None))
        names = self._class(owner if isinstance(owner, type) else type(owner)).own_names
        self.attributes_if_present(owner, [x for x in names if not x.startswith(("__", "_abc_"))])

    def compare_or_show(self, value: Any) -> None:
        """Allow for `==` or `repr`, which for a `SimpleNamespace` read every attribute from C."""
        if not (is_plain(value) or isinstance(value, Tensor) or self._opens_namespaces):
            self._opens_namespaces = True
            for owner in [each for each in self.owners if isinstance(each, SimpleNamespace)]:
                self.open(owner)

    def modules_under(self, owner: Any) -> list[Any]:
        """Return the children of a module, their children and so on. Other objects have none."""
        found, seen = [owner], {id(owner)}
        for module in found if self._class(type(owner)).is_module else ():
            for child in vars(module).get("_modules", {}).values():
                if child is not None and id(child) not in seen:
                    seen.add(id(child))
                    found.append(child)
        return found[1:]

    def open_all(self) -> None:
        """Allow for the use of any attribute of whatever is or will be exposed."""
        if not self._is_reflective:
            self._is_reflective = True
            for owner in list(self.owners):
                self.open(owner)

    def owners_to_check(self) -> list[Any]:
        """Return the objects in which a look-up on an unknown one might find a new attribute."""
        asked = [name for name, assigns in self._asked if not assigns]
        if self._is_reflective or not all(hasattr(FullTensor, name) for name in asked):
            return self.owners
        return [each for each in self.owners if not isinstance(each, Tensor)]

    def _parts_of(self, value: Any) -> Iterator[Any]:
        """Yield what an object leads to without a look-up that the observer would see."""
        kind, name = self._class(type(value)), self.watch.name_of(value)
        if isinstance(value, Tensor):
            self.owners.append(value)
            yield self.watch.constant(kind.itself, kind.itself.__name__)
            if self._is_reflective:
                self.open(value)
            return
        if kind.itself is caches.CachedFunction:
            yield from self._parts_of_cache(value, name)
            return
        if obstacle := hazards.obstacle_in(value, name, kind.is_transparent):
            self.refuse(obstacle)
            return
        is_c_callable = kind.is_builtin and callable(value) and kind.itself not in _PYTHON_CALLABLES
        if is_c_callable and getattr(value, "__name__", kind.itself.__name__) in _REFLECTIVE:
            self.open_all()
        if kind.itself is np.ndarray:
            self.watch.read(places.ARRAY_FORMAT, value, None, "")
            self.watch.read(places.ARRAY_ELEMENTS, value, None, "")
        elif kind.itself in (BuiltinMethodType, MethodWrapperType):
            if not isinstance(value.__self__, ModuleType | None):
                yield self.watch.constant(value.__self__, name)
        elif hazards.is_closure_in_c(value):
            held = [each for each in gc.get_referents(value) if each is not kind.itself]
            yield from [self.watch.constant(each, name) for each in held]
        elif kind.itself is FunctionType:
            yield from self._parts_of_function(value)
        elif isinstance(value, type):
            yield from self._parts_of_class(value)
        elif kind.is_transparent:
            yield from self._parts_of_instance(value, kind)

    def _parts_of_function(self, function: FunctionType) -> Iterator[Any]:
        if not is_trusted(function.__globals__.get("__name__")):
            self.functions.setdefault(id(function.__code__), []).append(function)
            self.all_functions.append(function)
            self.owners.append(function)
        elif (wrapped := vars(function).get("__wrapped__")) is not None:  # as by `no_grad`
            name = self.watch.name_of(function)
            yield self.watch.constant(wrapped, name)
            for cell in function.__closure__ or ():  # `compile(module)` keeps the module there
                held = FIELD.read(cell, _CELL_CONTENTS, None)
                if self._class(type(held)).is_module:
                    yield self.watch.constant(held, name)

    def _parts_of_cache(self, cached: Any, name: str) -> Iterator[Any]:
        """Yield all that a call could find in a cache. The observer stops one that misses."""
        function, entries = cached.__wrapped__, caches.entries_of(cached)
        if (
            entries is None
            or len(entries) > hazards.MAX_ITEMS
            or type(function) is not FunctionType
            or is_trusted(function.__globals__.get("__name__"))
        ):
            self.refuse(hazards.unwatchable(name))
            return
        self.cached[id(function.__code__)] = name
        self.watch.read(caches.STILL_CACHED, cached, caches.Entries(entries), "")
        for entry in entries:
            yield from [self.watch.constant(x, f"{name}(...)") for x in entry if not is_plain(x)]

    def _parts_of_class(self, kind: type) -> Iterator[Any]:
        """Yield the methods, which Python and Lucid call without the function naming them."""
        if is_builtin(kind):
            return
        self.owners.append(kind)
        for each in (*kind.__bases__, type(kind)):
            if not is_builtin(each):
                yield self.watch.constant(each, each.__name__)
        # Of Lucid's methods, only the `__call__` that `compile(module)` makes leads anywhere.
        for name in ["__call__"] if is_trusted(kind.__module__) else list(vars(kind)):
            member = vars(kind).get(name)
            if isinstance(member, _METHODS) or (name.startswith("__") and callable(member)):
                yield self.watch.read(MEMBER, kind, name, f".{name}")
        if self._is_reflective:
            self.open(kind)

    def _parts_of_instance(self, value: Any, kind: _Class) -> Iterator[Any]:
        for wrapper, names in _CALLED_THROUGH.items():
            if isinstance(value, wrapper):
                yield from [self.watch.read(FIELD, value, vars(wrapper)[x], "") for x in names]
        if kind.container is not None:
            if kind.container.__len__(value) > hazards.MAX_ITEMS:
                self.refuse(hazards.too_large(self.watch.name_of(value)))
                return
            yield from self.watch.contents(value)
        if not kind.is_builtin:
            yield self.watch.constant(kind.itself, kind.itself.__name__)
        if not kind.is_builtin or kind.itself.__dictoffset__:
            self.owners.append(value)
            # NumPy's Python, as in `np.vectorize`, reads attributes where nothing follows it.
            is_numpy = kind.itself.__module__.partition(".")[0] == "numpy"
            is_shown = self._opens_namespaces and isinstance(value, SimpleNamespace)
            if self._is_reflective or is_numpy or is_shown:
                self.open(value)
        if kind.is_module and "_modules" in vars(value):
            self.modes.append((value, value.training))
            own = self._namespace(value, or_else={})
            registries = [self.watch.read(ITEM, own, name, f".{name}") for name in _REGISTRIES]
            for each in (own, *registries):  # they last as long as the module does
                self.watch.pin(each)
            yield from registries

    def _is_mode(self, owner: Any, name: str) -> bool:
        """Tell whether this is a module's `training`, which a replay switches by itself."""
        return name == "training" and self._class(type(owner)).is_module

    def _look_up(self, owner: Any, name: str) -> tuple[Any, bool]:
        """Return what is stored under a name, and whether the attribute is just that."""
        if isinstance(owner, type):
            found = self._member(owner, name)
            if found is MISSING:
                return self._member(type(owner), name), False
            return found, type(found) is FunctionType or not hasattr(type(found), "__get__")
        member = self._member(type(owner), name)
        if isinstance(member, _FIELDS):
            if name in ("__class__", "__weakref__") or not self._class(type(owner)).is_transparent:
                return MISSING, False
            found = self.watch.read(FIELD, owner, member, f".{name}")
            return found, found is not MISSING
        if not hasattr(type(member), "__set__"):
            own = self._namespace(owner, or_else={})
            if (found := self.watch.read(ITEM, own, name, f".{name}")) is not MISSING:
                return found, True
        return member, member is not MISSING and not hasattr(type(member), "__get__")

    def _member(self, kind: type, name: str) -> Any:
        """Return what a class or one of its bases defines under a name."""
        for base in kind.__mro__:
            if self._class(base).is_builtin or not (self.watch.has(kind) or self.watch.has(base)):
                found = vars(base).get(name, MISSING)
            else:
                self.watch.constant(base, base.__name__)
                found = self.watch.read(MEMBER, base, name, f".{name}")
            if found is not MISSING:
                return found
        return MISSING

    def _module_attribute(self, module: ModuleType, name: str) -> Any:
        self.watch.constant(module, module.__name__)
        if name == "__dict__":
            return self._namespace(module, or_else=UNKNOWN)
        if name not in vars(module):
            with suppress(AttributeError):  # NumPy imports `random` on first use
                return self.watch.constant(getattr(module, name), f"{module.__name__}.{name}")
        return self.watch.read(ITEM, self._namespace(module, or_else={}), name, f".{name}")

    def _namespace(self, owner: Any, or_else: Any, note: bool = True) -> Any:
        """Return an instance's `__dict__`."""
        if not type(owner).__dictoffset__:
            return or_else
        place = NAMESPACE if self._class(type(owner)).intercepts else places.PLAIN_NAMESPACE
        if note:
            return self.watch.read(place, owner, "__dict__", "")
        return place.read(owner, "__dict__", None)

    def _field(self, function: FunctionType, name: str) -> Any:
        return self.watch.read(FIELD, function, vars(FunctionType)[name], f".{name}")

    def _not_yet_asked(self, name: str, assigns: bool) -> list[Any]:
        start, self._asked[name, assigns] = self._asked.get((name, assigns), 0), len(self.owners)
        return self.owners[start:]

    def _class(self, kind: type) -> _Class:
        if kind not in self._classes:
            self._classes[kind] = _Class(kind)
        return self._classes[kind]


def _is_standard_module(value: object) -> bool:
    """Tell one of Python's own modules, or the table of all, from which everything is in reach."""
    return value is sys.modules or (type(value) is ModuleType and hazards.is_standard(vars(value)))


class _Class:
    """What there is to know about a class, worked out once for a trace."""

    def __init__(self, kind: type) -> None:
        self.itself = kind
        self.is_builtin = is_builtin(kind)
        self.is_transparent = hazards.is_transparent(kind)
        self.container = places.container_base(kind)
        self.is_module = hasattr(kind, "named_modules") and hasattr(kind, "__lucid_tensors__")
        self.intercepts = type(kind.__getattribute__) is FunctionType
        self.own_names: dict[str, None] = {}  # what the user's classes define, and any slots
        self.library_names: set[str] = set()
        for base in () if self.is_builtin else kind.__mro__[:-1]:
            if not is_trusted(base.__module__):
                self.own_names |= dict.fromkeys(() if is_builtin(base) else vars(base))
            elif not issubclass(kind, Tensor):
                members = vars(base).items()
                self.own_names |= {x: None for x, each in members if isinstance(each, _FIELDS)}
                self.library_names |= vars(base).keys()
