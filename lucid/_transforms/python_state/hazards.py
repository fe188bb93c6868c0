"""Which objects and code can be watched, which are trusted, and which are neither."""

from __future__ import annotations

import io
import operator
import os
import re
import sys
import threading
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from decimal import Decimal, DecimalTuple
from enum import Enum
from functools import cmp_to_key, partial
from typing import Any, Generic, NamedTuple

import mlx.core as mx
import numpy as np

MAX_ITEMS = 50_000  # of a container, and
MAX_BYTES = 2**24  # of a NumPy array: comparing more on every call would undo the gain

CONTAINERS: tuple[type, ...] = (
    OrderedDict, dict, list, tuple, deque, set, frozenset, types.MappingProxyType,
)  # fmt: skip

_PLAIN = frozenset(
    {type(None), type(...), bool, int, float, complex, str, bytes, range, Decimal}
    | {kind for kind in np.sctypeDict.values() if issubclass(kind, np.number | np.bool_ | np.str_)}
)
# Types written in C that hide no state: all that they hold is an attribute or an item.
_TRANSPARENT = frozenset(
    {
        *_PLAIN, *CONTAINERS, object, type, defaultdict, partial, property, staticmethod,
        classmethod, Generic, re.Pattern, mx.Dtype, types.CodeType, types.FunctionType,
        types.GenericAlias, types.MethodType, types.ModuleType, types.NotImplementedType,
        types.SimpleNamespace, types.UnionType, types.MemberDescriptorType,
        types.GetSetDescriptorType, type(DecimalTuple.sign),  # a named tuple's field
    }
)  # fmt: skip
_C_METHODS = types.WrapperDescriptorType, types.MethodDescriptorType
_HEAP_TYPE = 1 << 9
_is_builtin: weakref.WeakKeyDictionary[type, bool] = weakref.WeakKeyDictionary()
_SORT_KEY = type(cmp_to_key(operator.sub))
_MLX_EFFECT = re.compile("load|save|export|import|clear|new_|default_|[gs]et_|reset_|.*able_")
_LOCKS = type(threading.Lock()), type(threading.RLock())

# Their Python is not followed. Apart from what is listed below, it depends on its arguments alone.
_TRUSTED = frozenset({"lucid", "numpy", "re", "typing", "abc", "warnings"})
_PURE = _TRUSTED | {
    "builtins", "math", "cmath", "itertools", "operator", "_operator", "functools", "_functools",
    "collections", "_collections", "_bisect", "_heapq", "_warnings", "_typing", "types", "decimal",
}  # fmt: skip
_IMPURE_NAMES = {
    "builtins": "print input open exec eval globals locals id dir breakpoint __import__",
    "numpy": "load loadtxt genfromtxt fromfile fromregex memmap datetime64 save savez "
    "savez_compressed savetxt seterr set_printoptions",
}
_RANDOM = ("random", "_random", "numpy.random", "mlx.core.random", "secrets", "uuid")
_CLOCKS = ("time", "datetime", "_datetime")
_IMPORTERS = ("importlib", "_frozen_importlib", "_frozen_importlib_external")


class Obstacle(NamedTuple):
    """Something that a function does and that a replay would not do."""

    action: str  # goes on from "the function"
    advice: str
    varies: bool = True  # running the function again may well give something else
    passes: bool = False  # one plain call removes it, so it needs no warning


class Untraceable(BaseException):
    """Stops a trace at an obstacle. Not an `Exception`, which the function might catch."""

    def __init__(self, obstacle: Obstacle) -> None:
        self.obstacle = obstacle


def is_plain(value: object) -> bool:
    """Tell whether a value cannot change and holds nothing that can."""
    if type(value) is slice:
        return all(map(is_plain, (value.start, value.stop, value.step)))
    return type(value) in _PLAIN


def is_trusted(module: object) -> bool:
    """Tell whether the code of a module, given by name, need not be followed."""
    name = str(module)
    # Data sets and loaders keep state of their own, just as a user's would.
    return name.partition(".")[0] in (*_TRUSTED, *_IMPORTERS) and not _within(name, "lucid.utils")


def is_standard(namespace: dict[str, Any]) -> bool:
    """Tell whether these are the globals of a module in Python's standard library."""
    name = str(namespace.get("__name__")).partition(".")[0]
    return name in sys.stdlib_module_names


def is_builtin(kind: type) -> bool:
    """Tell whether a class is written in C."""
    if not kind.__flags__ & _HEAP_TYPE:
        return True
    if kind not in _is_builtin:
        _is_builtin[kind] = any(
            (isinstance(member, _C_METHODS) and member.__objclass__ is kind)
            or (name == "__new__" and getattr(member, "__self__", None) is kind)
            for name, member in vars(kind).items()
        )
    return _is_builtin[kind]


def is_closure_in_c(value: object) -> bool:
    """Tell whether a callable that is written in C keeps objects that it was made from."""
    if isinstance(value, np.ufunc):
        return value.__name__.endswith("(vectorized)")  # by `np.frompyfunc`
    return type(value) in (operator.itemgetter, operator.methodcaller, _SORT_KEY)


def is_interchangeable(kind: type) -> bool:
    """Tell whether another instance with the same contents would serve a trace just as well."""
    if kind in (*CONTAINERS, defaultdict, partial, np.ndarray, types.MethodType):
        return True
    if issubclass(kind, Enum | type | types.ModuleType | int | float | str | bytes):
        return False
    own = [base for base in kind.__mro__ if not is_builtin(base)]
    return kind is types.SimpleNamespace or (
        bool(own) and not any(is_trusted(base.__module__) for base in own)
    )


def is_transparent(kind: type) -> bool:
    """Tell whether instances keep all their state in attributes and items."""
    return issubclass(kind, tuple | BaseException | np.dtype) or all(
        base in _TRANSPARENT or not is_builtin(base) for base in kind.__mro__
    )


def obstacle_in(value: Any, name: str, transparent: bool) -> Obstacle | None:
    """Return why a function that uses this outside object cannot be replayed, if it cannot."""
    kind = type(value)
    if isinstance(value, types.ModuleType):
        return None
    home = _home_of(value)
    if _within(home, *_RANDOM) or value is os.urandom:
        return Obstacle(
            f"draws from `{name}`",
            "draw with lucid.rand and the like, or pass the draw as a tensor",
        )
    if _within(home, *_CLOCKS):
        return Obstacle(f"reads the time with `{name}`", "do that outside the function")
    if not transparent and hasattr(kind, "__next__") and not isinstance(value, io.IOBase):
        return Obstacle(
            f"consumes the iterator `{name}`",
            "call next() outside and pass the item as an argument",
        )
    if kind is np.ndarray and not value.dtype.hasobject:
        return None if value.nbytes <= MAX_BYTES else too_large(name)
    if isinstance(value, type):
        is_harmless = is_transparent(value) or _is_pure(value, home) or value is weakref.ref
    elif kind is types.FunctionType:
        is_harmless = not is_trusted(home) or _is_pure(value, home)
    elif transparent or kind is np.ufunc:
        is_harmless = True
    else:  # written in C
        is_harmless = callable(value) and _is_pure(value, home)
    return None if is_harmless else unwatchable(name, _hides_state(value))


def has_only_constants(owner: object) -> bool:
    """Tell whether an object is a module, such as `math`, whose attributes nobody assigns."""
    return isinstance(owner, types.ModuleType) and owner.__name__.partition(".")[0] in _PURE


def takes_a_seed(function: object) -> bool:
    """Tell whether a function makes a NumPy generator, whose draws its first argument decides."""
    module = sys.modules.get("numpy.random")
    return module is not None and (function is module.default_rng or function is module.RandomState)


def unwatchable(name: str, varies: bool = False) -> Obstacle:
    """Return the obstacle for an object that might do anything."""
    return Obstacle(
        f"uses `{name}`, whose state and effects cannot be watched",
        "use it outside the function, and pass in what it gives",
        varies,
    )


def fills_cache(name: str) -> Obstacle:
    """Return the obstacle for a cached function that has to compute its result."""
    return Obstacle(
        f"keeps adding to the cache of `{name}`",
        "call that outside the function, or remove its cache",
        varies=False,
        passes=True,
    )


def changed(name: str) -> Obstacle:
    """Return the obstacle for a place that the function changes."""
    if ".param_groups[" in name:
        return changed_hyperparameter(name)
    return Obstacle(
        f"changes `{name}`",
        "change it outside the function, or keep it in a tensor that is updated in place and "
        "listed in state=[...]; a list or dict of tensors can be listed too",
    )


def changed_hyperparameter(name: str) -> Obstacle:
    """Return the obstacle for a setting of an optimiser that the function changes."""
    return Obstacle(
        f"changes `{name}`",
        "set it outside the function; with Lucid's optimisers, that needs no new trace",
    )


def too_large(name: str) -> Obstacle:
    """Return the obstacle for a container or array that would take too long to compare."""
    return Obstacle(
        f"reads `{name}`, which is too large to watch for changes",
        "make it a tensor, or pass the part that is needed as an argument",
        varies=False,
    )


def _home_of(value: Any) -> str:
    """Return the name of the module that defines a function, a class, or an instance's class."""
    if type(value) is types.FunctionType:
        return str(value.__globals__.get("__name__"))
    if isinstance(value, _C_METHODS):
        return str(value.__objclass__.__module__)
    if isinstance(value, type):
        return str(value.__module__)
    if type(value) is types.MethodType or not (callable(value) and is_builtin(type(value))):
        return type(value).__module__
    owner = getattr(value, "__self__", None)
    if owner is not None and not isinstance(owner, types.ModuleType):
        return _home_of(owner)
    return str(getattr(value, "__module__", None) or type(value).__module__)


def _hides_state(value: Any) -> bool:
    """Tell a queue, a file or a method of one from a function, a lock or a library's array."""
    if callable(value):
        value = getattr(value, "__self__", None)
    is_array = hasattr(type(value), "__dlpack__") or hasattr(type(value), "__array__")
    return not (is_array or value is None or isinstance(value, (type, types.ModuleType, *_LOCKS)))


def _is_pure(function: object, home: str) -> bool:
    package, name = home.partition(".")[0], getattr(function, "__name__", None)
    if function is mx.array or (type(function) is type(mx.exp) and package in ("mlx", "nanobind")):
        # A function without a name is what `mx.fast.metal_kernel` returns.
        return not name or (package == "mlx" and not _MLX_EFFECT.match(name))
    return package in _PURE and name not in _IMPURE_NAMES.get(package, "").split()


def _within(module: str, *packages: str) -> bool:
    return module.startswith(packages) and any(f"{module}.".startswith(f"{x}.") for x in packages)
