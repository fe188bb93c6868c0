"""The entry to every labelled operation, and the arguments that several of them share."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, Literal, cast

import numpy as np
import numpy.typing as npt

from lucid._core.api.arguments import describe as describe_value
from lucid._core.api.decorators import op
from lucid._core.base.context import Function
from lucid._core.base.errors import InvalidArgument, InvalidType, LucidError

Axis = Literal["samples", "properties"]
Names = str | Sequence[str]

AXES = ("samples", "properties")
BLOCK_AXES = ("samples", "components", "properties")

_CONTAINERS = ("Labels", "TensorBlock", "TensorMap")


def operation(function: Function) -> Function:
    """Like `op`, with a check of the arguments that the function annotates as a container."""
    name = function.__qualname__.removesuffix(".__init__").removeprefix("Stored.")
    annotations, code = function.__annotations__, function.__code__
    containers = [
        (position, parameter)
        for position, parameter in enumerate(code.co_varnames[: code.co_argcount])
        if annotations.get(parameter) in _CONTAINERS
    ]

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        for position, parameter in containers:
            if position < len(args) or parameter in kwargs:
                given = args[position] if position < len(args) else kwargs[parameter]
                expect(given, function.__globals__[annotations[parameter]], parameter)
        return function(*args, **kwargs)

    return op(cast(Function, checked) if containers else function, name=name, planned=False)


def describe(value: object) -> str:
    """Name a wrong argument. A container is too long to quote, so its class stands for it."""
    kind = type(value)
    if kind.__name__ not in _CONTAINERS:
        return describe_value(value)
    if kind.__module__.startswith("lucid."):
        return kind.__name__
    return f"{kind.__module__}.{kind.__name__}; convert it with save_buffer and load_buffer"


def expect(value: object, kind: type, what: str) -> None:
    """Raise unless `value` is an instance of `kind`."""
    if not isinstance(value, kind):
        raise InvalidType(f"{what} must be of type {kind.__name__}, got {describe(value)}")


def as_list(values: Any, kind: type, what: str) -> list[Any]:
    """Return a sequence argument as a list, once each of its items is a `kind`."""
    if type(values).__name__ in _CONTAINERS or not isinstance(values, Iterable):
        raise InvalidType(f"{what} must be a list of {kind.__name__}, got {describe(values)}")
    listed = list(values)
    for position, each in enumerate(listed):
        expect(each, kind, f"{what}[{position}]")
    return listed


def as_names(names: Names, what: str) -> list[str]:
    """Return one name, or a sequence of distinct ones, as a list."""
    listed = [names] if isinstance(names, str) else as_list(names, str, what)
    if len(set(listed)) < len(listed):
        raise InvalidArgument(f"{what} must be distinct, got {listed}")
    return [str(name) for name in listed]


def as_choices(names: Names, allowed: Sequence[str], what: str) -> Sequence[str]:
    """Return some of the `allowed` names; `"all"` gives every one."""
    listed = as_names(names, what)
    if listed == ["all"]:
        return allowed
    for name in listed:
        check_choice(name, [*allowed, "all"] if len(listed) == 1 else allowed, what)
    return listed


def check_choice(value: object, allowed: Sequence[str], what: str) -> None:
    """Raise unless `value` is one of the `allowed` strings."""
    if not isinstance(value, str) or value not in allowed:
        found = repr(value) if isinstance(value, str) else describe(value)
        raise InvalidArgument(f"{what} must be {' or '.join(map(repr, allowed))}, got {found}")


def as_host_array(values: Any, what: str) -> npt.NDArray[Any]:
    """Return an array, a tensor (which is evaluated) or nested lists as a NumPy array."""
    if hasattr(values, "mask") and np.ma.is_masked(values):
        raise InvalidArgument(f"{what} must have no masked elements; use .filled() first")
    try:
        return np.asarray(values)
    except LucidError:
        raise
    except ValueError:
        raise InvalidArgument(f"the rows of {what} must have the same length") from None


def as_int32(values: Any, what: str) -> npt.NDArray[np.int32]:
    """Return a new int32 array with exactly the given integers."""
    array = as_host_array(values, what)
    if array.size and array.dtype != np.int32:
        huge = array.dtype.kind == "O" and all(type(each) is int for each in array.flat)
        if array.dtype.kind not in "iu" and not huge:
            raise InvalidType(f"{what} must be integers, got {describe(values)}")
        for extreme in (array.min(), array.max()):
            if not -(2**31) <= int(extreme) < 2**31:
                raise InvalidArgument(f"{what} must fit int32 (-2**31 to 2**31 - 1), got {extreme}")
    return np.array(array, np.int32, order="C")
