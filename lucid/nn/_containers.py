"""Modules that hold other modules."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self, TypeVar, cast, overload

from lucid._core.api.arguments import as_int, describe
from lucid._core.base.errors import InvalidArgument, InvalidIndex, InvalidType
from lucid.nn._module import Module

_Sequence = TypeVar("_Sequence", bound="_ModuleSequence")


class _Container(Module):
    def __len__(self) -> int:
        return len(self._modules)


class _ModuleSequence(_Container):
    """What `Sequential` and `ModuleList` share: the methods of a list."""

    def __iter__(self) -> Iterator[Module]:
        return iter(self._modules.values())

    @overload
    def __getitem__(self, idx: int) -> Module: ...
    @overload
    def __getitem__(self, idx: slice) -> Self: ...
    def __getitem__(self, idx: int | slice) -> Module:
        if isinstance(idx, slice):
            return _part(self, list(self._modules.items())[idx])
        return self._modules[_name_at(self, idx)]  # type: ignore[no-any-return]

    def __setitem__(self, idx: int, module: Module) -> None:
        self.add_module(_name_at(self, idx), module)

    def __delitem__(self, idx: int | slice) -> None:
        names = list(self._modules)[idx] if isinstance(idx, slice) else [_name_at(self, idx)]
        _renumber(self, [module for name, module in self._modules.items() if name not in names])

    def __add__(self, other: Iterable[Module]) -> Self:
        return _part(self, []).extend(self).extend(other)

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        return self.extend([module])

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        if not isinstance(modules, Iterable):
            raise InvalidType(f"expected an iterable of modules, got {describe(modules)}")
        for module in [_checked(self, each) for each in modules]:
            number = len(self)
            while str(number) in self._modules:  # a slice keeps the names that its modules had
                number += 1
            self.add_module(str(number), module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before position `index`, and number all of them anew."""
        modules = list(self)
        modules.insert(as_int(index, "index"), _checked(self, module))
        _renumber(self, modules)
        return self

    def pop(self, key: int | slice) -> Module:
        """Remove and return what is at a position, and number the rest anew."""
        module = self[key]
        del self[key]
        return module


class Sequential(_ModuleSequence):
    """Call modules in turn, each on the result of the last.

    It can be indexed, sliced and changed like a list. `a + b` joins two, and `a * n` repeats the
    same modules, which so share their parameters.

    Args:
        *args: The modules, which are named "0", "1" and so on; or one dict from name to module.

    Example:
        >>> from lucid import nn
        >>> model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
        >>> model(lucid.ones(4)).shape, model[:2](lucid.ones(4)).shape
        ((2,), (8,))
    """

    def __init__(self, *args: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, module in args[0].items():
                self.add_module(name, module)
        else:
            self.extend(args)  # type: ignore[arg-type]

    def __mul__(self, other: int) -> Sequential:
        return Sequential(*_repeated(self, other))

    def __rmul__(self, other: int) -> Sequential:
        return self * other

    def __imul__(self, other: int) -> Self:
        return self.extend(_repeated(self, other)[len(self) :])

    def forward(self, input: Any) -> Any:
        """Return the last module's result."""
        for module in self:
            input = module(input)
        return input


class ModuleList(_ModuleSequence):
    """A list whose modules are registered, under the names "0", "1" and so on.

    A module does not find the parameters of modules in a plain list.

    Args:
        modules: The first items.

    Example:
        >>> layers = lucid.nn.ModuleList(lucid.nn.Linear(2, 2, bias=False) for _ in range(2))
        >>> list(layers.state_dict())
        ['0.weight', '1.weight']
    """

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)


class ModuleDict(_Container):
    """A dict whose modules are registered under their keys, in the order in which they came.

    Args:
        modules: The first items, as a mapping or as pairs. A key has no dot, and is not the name
            of a method such as `keys`.

    Example:
        >>> heads = lucid.nn.ModuleDict({"value": lucid.nn.Linear(4, 1, bias=False)})
        >>> heads["value"](lucid.ones(4)).shape, list(heads.state_dict())
        ((1,), ['value.weight'])
    """

    def __init__(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        super().__init__()
        self.update(() if modules is None else modules)

    def __getitem__(self, key: str) -> Module:
        return cast(Module, self._modules[key])

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __contains__(self, key: object) -> bool:
        return key in self._modules

    def keys(self) -> KeysView[str]:
        """Return the names."""
        return self._modules.keys()

    def values(self) -> ValuesView[Module]:
        """Return the modules."""
        return self._modules.values()

    def items(self) -> ItemsView[str, Module]:
        """Return the pairs of name and module."""
        return self._modules.items()

    def pop(self, key: str) -> Module:
        """Remove and return a module."""
        module = self[key]
        delattr(self, key)
        return module

    def clear(self) -> None:
        """Remove every module."""
        for key in list(self):
            self.pop(key)

    def update(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | ModuleDict
    ) -> None:
        """Add or replace modules, given as a mapping or as pairs."""
        pairs = modules.items() if isinstance(modules, Mapping | ModuleDict) else modules
        for key, module in [(key, _checked(self, module)) for key, module in pairs]:
            self[key] = module


def _checked(container: Module, module: Module) -> Module:
    if not isinstance(module, Module | None):
        raise InvalidType(f"{type(container).__name__} holds modules, got {describe(module)}")
    return module


def _part(whole: _Sequence, named: list[tuple[str, Module]]) -> _Sequence:
    """Return a plain container of the same kind, since a subclass may have another constructor."""
    if isinstance(whole, Sequential):
        return cast(_Sequence, Sequential(dict(named)))
    return cast(_Sequence, ModuleList(module for _, module in named))


def _name_at(sequence: Module, idx: int) -> str:
    position, names = as_int(idx, "an index"), list(sequence._modules)
    if not -len(names) <= position < len(names):
        raise InvalidIndex(f"index {position} is out of range for {len(names)} modules")
    return names[position]


def _renumber(sequence: _ModuleSequence, modules: list[Module]) -> None:
    sequence._modules.clear()
    sequence._modules.update({str(number): module for number, module in enumerate(modules)})


def _repeated(sequence: Sequential, count: int) -> list[Module]:
    if as_int(count, "the number of repeats") < 1:
        raise InvalidArgument(f"the number of repeats must be at least 1, got {count}")
    return list(sequence) * count
