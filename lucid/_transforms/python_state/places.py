"""The kinds of place in which Python keeps a value: how each is read, and how it is put back.

Reading runs none of the program's code, so it has no effects and gives what is really stored.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from lucid._transforms.python_state.hazards import CONTAINERS

MISSING: Any = object()  # what a place holds if it is empty or does not exist


class Place(NamedTuple):
    """`read(holder, key, MISSING)` gives what `write(holder, key, value)` puts there."""

    read: Callable[[Any, Any, Any], Any]
    write: Callable[[Any, Any, Any], None] | None = None


def _write_item(holder: dict[Any, Any], key: Any, value: Any) -> None:
    base: Any = OrderedDict if isinstance(holder, OrderedDict) else dict
    if value is MISSING:
        base.__delitem__(holder, key)
    else:
        base.__setitem__(holder, key, value)


def _read_position(holder: Sequence[Any], position: int, default: Any) -> Any:
    return holder[position] if -len(holder) <= position < len(holder) else default


def _write_position(holder: list[Any], position: int, value: Any) -> None:
    if value is not MISSING and -len(holder) <= position < len(holder):
        holder[position] = value


def _read_field(holder: object, descriptor: Any, default: Any) -> Any:
    try:
        return descriptor.__get__(holder)
    except (AttributeError, ValueError):  # the second is from an empty closure cell
        return default


def _write_field(holder: object, descriptor: Any, value: Any) -> None:
    if value is MISSING:
        descriptor.__delete__(holder)
    else:
        descriptor.__set__(holder, value)


def _write_member(holder: type, name: str, value: Any) -> None:
    if value is MISSING:
        type.__delattr__(holder, name)
    else:
        type.__setattr__(holder, name, value)


def _write_elements(array: Any, _: None, data: bytes) -> None:
    array[...] = np.frombuffer(data, array.dtype).reshape(array.shape)


ITEM = Place(dict.get, _write_item)
POSITION = Place(_read_position, _write_position)
FIELD = Place(_read_field, _write_field)  # a slot, or an attribute of a type written in C
MEMBER = Place(lambda kind, name, default: vars(kind).get(name, default), _write_member)
NAMESPACE = Place(lambda holder, _, default: object.__getattribute__(holder, "__dict__"))
PLAIN_NAMESPACE = Place(getattr)  # the same but quicker, where no `__getattribute__` is in the way
CONSTANT = Place(lambda _, value, default: value)
ARRAY_FORMAT = Place(lambda array, _, default: repr((array.dtype.descr, array.shape)))
ARRAY_ELEMENTS = Place(lambda array, _, default: np.ndarray.tobytes(array), _write_elements)


def container_base(kind: type) -> Any:
    """Return the builtin container that a class derives from, or None."""
    return next((base for base in CONTAINERS if issubclass(kind, base)), None)


@cache
def contents_reader(base: Any) -> Callable[[Any], list[Any]]:
    """Return a function that lists all that a container holds: of a dict, the keys and values."""
    if base is dict:
        return dict_contents
    if base in (OrderedDict, MappingProxyType):
        return lambda holder: [*base.keys(holder), *base.values(holder)]
    return partial(_items, base)


def write_contents(holder: Any, contents: Sequence[Any]) -> None:
    """Make a container hold what its reader once listed."""
    base, half = container_base(type(holder)), len(contents) // 2
    if base is MappingProxyType:  # its dict has to be reached to be changed, and is put back itself
        return
    base.clear(holder)
    if issubclass(base, dict):
        for key, value in zip(contents[:half], contents[half:], strict=True):
            base.__setitem__(holder, key, value)
    else:
        (base.update if base is set else base.extend)(holder, contents)


def dict_contents(holder: dict[Any, Any]) -> list[Any]:
    """Return the keys, and then the values."""
    return [*dict.keys(holder), *dict.values(holder)]


def _items(base: Any, holder: Any) -> list[Any]:
    return [*base.__iter__(holder)]
