"""Modules that hold parameters."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator, KeysView, Mapping
from typing import Any, Self

from lucid._core.api.arguments import as_int, describe
from lucid._core.base.errors import InvalidIndex, InvalidType
from lucid._tensor import Tensor
from lucid.nn._module import Module
from lucid.nn._parameter import Parameter


class ParameterList(Module):
    """A list whose tensors are registered as parameters, under the names "0", "1" and so on.

    Args:
        values: The first items. A plain tensor becomes a `Parameter` that shares its values, a
            module becomes a child, and anything else is only kept.

    Example:
        >>> scales = lucid.nn.ParameterList([lucid.ones(2), lucid.ones(3)])
        >>> [name for name, _ in scales.append(lucid.ones(4)).named_parameters()]
        ['0', '1', '2']
    """

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        self.extend(() if values is None else values)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, idx: int | slice) -> Any:
        if isinstance(idx, slice):
            return ParameterList(list(self)[idx])
        return getattr(self, _name_at(idx, len(self)))

    def __setitem__(self, idx: int, param: Any) -> None:
        setattr(self, _name_at(idx, len(self)), _as_member(param))

    def __iadd__(self, parameters: Iterable[Any]) -> Self:
        return self.extend(parameters)

    def append(self, value: Any) -> Self:
        """Add an item at the end, and return the list."""
        setattr(self, str(self._size), _as_member(value))
        self._size += 1
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        """Add items at the end, and return the list."""
        if isinstance(values, Tensor) or not isinstance(values, Iterable):
            raise InvalidType(f"expected an iterable of parameters, got {describe(values)}")
        for value in list(values):
            self.append(value)
        return self

    def extra_repr(self) -> str:
        """List the shape and dtype of each item."""
        return _summary(enumerate(self))


class ParameterDict(Module):
    """A dict whose tensors are registered as parameters, under their keys.

    Args:
        parameters: The first items, as `update` takes them. A plain tensor becomes a `Parameter`
            that shares its values, a module becomes a child, and anything else is only kept.

    Example:
        >>> biases = lucid.nn.ParameterDict({"left": lucid.zeros(2)})
        >>> biases["right"] = lucid.zeros(3)
        >>> list(biases.state_dict())
        ['left', 'right']
    """

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        self.update(() if parameters is None else parameters)

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._keys)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __getitem__(self, key: str) -> Any:
        return getattr(self, _checked_key(key))

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, _checked_key(key), _as_member(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def __or__(self, other: ParameterDict) -> ParameterDict:
        return self.copy().__ior__(other)

    def __ror__(self, other: Mapping[str, Any]) -> ParameterDict:
        return ParameterDict(other.items()).__ior__(self)

    def __ior__(self, other: ParameterDict) -> Self:
        self.update(other)
        return self

    def keys(self) -> KeysView[str]:
        """Return the keys."""
        return self._keys.keys()

    def values(self) -> Iterator[Any]:
        """Yield the items."""
        return (self[key] for key in self._keys)

    def items(self) -> Iterator[tuple[str, Any]]:
        """Yield the pairs of key and item."""
        return ((key, self[key]) for key in self._keys)

    def get(self, key: str, default: Any = None) -> Any:
        """Return the item under `key`, or `default` if there is none."""
        return self[key] if key in self._keys else default

    def setdefault(self, key: str, default: Any = None) -> Any:
        """Return the item under `key`, which becomes `default` if there is none."""
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: str) -> Any:
        """Remove and return an item."""
        value = self[key]
        del self[key]
        return value

    def popitem(self) -> tuple[str, Any]:
        """Remove and return the pair that was added last."""
        key, _ = self._keys.copy().popitem()
        return key, self.pop(key)

    def clear(self) -> None:
        """Remove every item."""
        for key in list(self):
            del self[key]

    def copy(self) -> ParameterDict:
        """Return another dict of the same parameters."""
        return ParameterDict(self)

    def fromkeys(self, keys: Iterable[str], default: Any = None) -> ParameterDict:
        """Return a new dict that has `default` under each key."""
        return ParameterDict((key, default) for key in keys)

    def update(self, parameters: Any) -> None:
        """Add or replace items, given as a mapping or as pairs.

        As in PyTorch, the keys of a mapping are sorted, unless it is an `OrderedDict` or a
        `ParameterDict`. An optimiser's saved state depends on that order.
        """
        if isinstance(parameters, OrderedDict | ParameterDict):
            parameters = parameters.items()
        elif isinstance(parameters, Mapping):
            parameters = [(key, parameters[key]) for key in sorted(parameters)]
        elif not isinstance(parameters, Iterable):
            raise InvalidType(f"expected a mapping or pairs, got {describe(parameters)}")
        for key, value in list(parameters):
            self[key] = value

    def extra_repr(self) -> str:
        """List the shape and dtype of each item."""
        return _summary(self.items())


def _as_member(value: Any) -> Any:
    is_plain_tensor = isinstance(value, Tensor) and not isinstance(value, Parameter)
    return Parameter(value) if is_plain_tensor else value


def _name_at(idx: int, size: int) -> str:
    position = as_int(idx, "an index")
    if not -size <= position < size:
        raise InvalidIndex(f"index {position} is out of range for {size} parameters")
    return str(position % size)


def _checked_key(key: object) -> str:
    if not isinstance(key, str):
        raise InvalidType(f"the keys of a ParameterDict are strings, got {describe(key)}")
    return key


def _summary(items: Iterable[tuple[object, Any]]) -> str:
    return "\n".join(
        f"({key}): {type(item).__name__}"
        + (f" of shape {tuple(item.shape)}, {item.dtype}" if isinstance(item, Tensor) else "")
        for key, item in items
        if not isinstance(item, Module)
    )
