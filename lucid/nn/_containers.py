"""Modules that hold other modules."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self, cast, overload

from lucid._core.api.arguments import as_int, describe
from lucid._core.base.errors import InvalidIndex, InvalidType
from lucid.nn._module import Module

NamedModules = Mapping[str, Module] | Iterable[tuple[str, Module]]


class _Container(Module):
    def __len__(self) -> int:
        return len(self._modules)

    def _checked(self, module: Module) -> Module:
        if not isinstance(module, Module | None):
            raise InvalidType(f"{type(self).__name__} holds modules, got {describe(module)}")
        return module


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
            return self._part(list(self._modules.items())[idx])
        return self._modules[self._name_at(idx)]  # type: ignore[no-any-return]

    def __setitem__(self, idx: int, module: Module) -> None:
        self.add_module(self._name_at(idx), module)

    def __delitem__(self, idx: int | slice) -> None:
        names = list(self._modules)[idx] if isinstance(idx, slice) else [self._name_at(idx)]
        self._renumber([module for name, module in self._modules.items() if name not in names])

    def __add__(self, other: Iterable[Module]) -> Self:
        return self._part([]).extend(self).extend(other)

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        return self.extend([module])

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        if not isinstance(modules, Iterable):
            raise InvalidType(f"expected an iterable of modules, got {describe(modules)}")
        for module in [self._checked(each) for each in modules]:
            number = len(self)
            while str(number) in self._modules:  # a slice keeps the names that its modules had
                number += 1
            self.add_module(str(number), module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before position `index`, and number all of them anew."""
        modules = list(self)
        modules.insert(as_int(index, "index"), self._checked(module))
        self._renumber(modules)
        return self

    def pop(self, key: int | slice) -> Module:
        """Remove and return what is at a position, and number the rest anew."""
        module = self[key]
        del self[key]
        return module

    def _part(self, named: list[tuple[str, Module]]) -> Self:
        raise NotImplementedError

    def _name_at(self, idx: int) -> str:
        position, names = as_int(idx, "an index"), list(self._modules)
        if not -len(names) <= position < len(names):
            raise InvalidIndex(f"index {position} is out of range for {len(names)} modules")
        return names[position]

    def _renumber(self, modules: list[Module]) -> None:
        self._modules.clear()
        self.extend(modules)


class Sequential(_ModuleSequence):
    """Call modules in turn, each on the result of the last. Give one dict to name them."""

    def __init__(self, *args: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, module in args[0].items():
                self.add_module(name, module)
        else:
            self.extend(args)  # type: ignore[arg-type]

    def forward(self, input: Any) -> Any:
        for module in self._modules.values():
            input = module(input)
        return input

    def _part(self, named: list[tuple[str, Module]]) -> Any:
        return Sequential(dict(named))  # a subclass may have another constructor


class ModuleList(_ModuleSequence):
    """A list whose modules are registered."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def _part(self, named: list[tuple[str, Module]]) -> Any:
        return ModuleList(module for _, module in named)


class ModuleDict(_Container):
    """A dict whose modules are registered."""

    def __init__(self, modules: NamedModules | None = None) -> None:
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

    def update(self, modules: NamedModules | ModuleDict) -> None:
        """Add or replace modules, given as a mapping or as pairs."""
        pairs = modules.items() if isinstance(modules, Mapping | ModuleDict) else modules
        for key, module in [(key, self._checked(module)) for key, module in pairs]:
            self[key] = module
