"""The places that a function has read, and what they held."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from lucid._core.tensor.trace_hooks import Undo
from lucid._transforms.python_state import places
from lucid._transforms.python_state.hazards import is_plain
from lucid._transforms.python_state.places import MISSING, Place


class Read(NamedTuple):
    """One look-up. What it finds gets the next numbers among the objects."""

    read: Callable[..., Any]
    holder: int
    key: Any
    size: int | None  # how much it lists of a whole container; None for a single place
    first: int  # the number of the first thing that it found

    def numbers(self) -> range:
        """Return the numbers of all that it found."""
        return range(self.first, self.first + (1 if self.size is None else self.size))


class Change(NamedTuple):
    """A place, or a whole container, that no longer holds what the function found there."""

    name: str
    holder: Any


class Watch:
    """Numbers the outside objects that a function comes by, and notes the way to each.

    An object that it does not have was made by the function, so it reads those without a note.
    For each place it adds to `undo` a function that puts back what was found there.
    """

    def __init__(self, roots: Mapping[str, Any], undo: list[Undo]) -> None:
        self.objects: list[Any] = []
        self.names: list[str] = []
        self.numbers: dict[int, int] = {}  # by id, of all but plain values
        self.reads: list[Read] = []
        self.pinned: set[int] = set()
        self._known: set[tuple[Any, ...]] = set()
        self._contents: dict[int, list[Any]] = {}
        self._namespaces: set[int] = set()
        self._undo = undo
        for name, root in roots.items():
            self._add(root, name)

    def has(self, value: object) -> bool:
        """Tell whether an object is from outside the function."""
        return id(value) in self.numbers

    def has_contents_of(self, container: object) -> bool:
        """Tell whether a container is watched as a whole."""
        return id(container) in self._contents

    def name_of(self, value: object) -> str:
        """Return how the function first came by an outside object."""
        return self.names[self.numbers[id(value)]]

    def read(self, place: Place, holder: Any, key: Any, name: str) -> Any:
        """Return what a place holds now. Unless `name` is a word, it extends the holder's."""
        found = place.read(holder, key, MISSING)
        number = self.numbers.get(id(holder))
        if number is not None and (place, number, key) not in self._known:
            self._known.add((place, number, key))
            self._note(place.read, number, key)
            self._add(found, name if name.isidentifier() else self.names[number] + name)
            self._undo.append(partial(_put_back, place, holder, key, found))
            if place in (places.NAMESPACE, places.PLAIN_NAMESPACE):
                self._namespaces.add(id(found))
        return found

    def constant(self, value: Any, name: str) -> Any:
        """Add an object that is the same on every call, such as a class or a module's globals."""
        if (id(value),) not in self._known:
            self._known.add((id(value),))
            self._note(places.CONSTANT.read, 0, value)
            self._add(value, name)
        return value

    def pin(self, value: Any) -> None:
        """Let no other object take the place of this one."""
        if self.has(value):
            self.pinned.add(self.numbers[id(value)])

    def contents(self, container: Any) -> list[Any]:
        """Watch an outside container as a whole, and return what it held when that began."""
        if not self.has_contents_of(container):
            base, name = places.container_base(type(container)), self.name_of(container)
            read = places.contents_reader(base)
            found = self._contents[id(container)] = read(container)
            self._note(read, self.numbers[id(container)], None, len(found))
            keys = found[: len(found) // 2] if hasattr(base, "keys") else None
            for position, each in enumerate(found):
                key = position if keys is None else keys[position % len(keys)]
                if id(container) in self._namespaces:
                    self._add(each, f"{name}.{key}")
                else:
                    self._add(each, f"{name}[{key!r}]" if is_plain(key) else f"{name}[...]")
            self._undo.append(partial(_put_back_contents, read, container, found))
        return self._contents[id(container)]

    def changes(self) -> list[Change]:
        """Return what has changed since it was read."""
        changes = []
        for read, number, key, size, first in self.reads:
            holder = self.objects[number]
            if size is None:
                old, new = [self.objects[first]], [read(holder, key, MISSING)]
            else:
                old, new = self.objects[first : first + size], read(holder)
            if len(new) != len(old):
                changes.append(Change(self.names[number], holder))
            elif False in (are_same := [*map(is_same, old, new)]):
                changes.append(Change(self.names[first + are_same.index(False)], holder))
        return changes

    def changed_number_in(self, container: Any) -> str | None:
        """Return the name of an item of a list or dict that was one number and is another."""
        old = self._contents[id(container)]
        if isinstance(container, dict):
            keys, old = old[: len(old) // 2], old[len(old) // 2 :]
            new = [dict.get(container, key) for key in keys]
        else:
            keys, new = [*range(len(old))], list.copy(container)
        for key, before, after in zip(keys, old, new, strict=False):
            if {type(before), type(after)} <= {int, float} and not is_same(before, after):
                return self.name_of(container) + (f"[{key!r}]" if is_plain(key) else "[...]")
        return None

    def reached_from(self, holders: Iterable[Any]) -> list[Any]:
        """Return all that the function found by looking into these objects, at any depth."""
        inside: defaultdict[int, list[Any]] = defaultdict(list)
        for each in self.reads:
            if each.read is not places.CONSTANT.read:
                inside[id(self.objects[each.holder])] += [self.objects[n] for n in each.numbers()]
        found = list(holders)
        for each in found:  # which grows
            found += inside.pop(id(each), ())
        return found

    def _note(self, read: Any, holder: int, key: Any, size: int | None = None) -> None:
        self.reads.append(Read(read, holder, key, size, len(self.objects)))

    def _add(self, value: Any, name: str) -> None:
        if value is not MISSING and not is_plain(value):
            self.numbers.setdefault(id(value), len(self.objects))
        self.objects.append(value)
        self.names.append(name)


def is_same(one: Any, other: Any) -> bool:
    """Tell whether a function could not tell two values apart."""
    if one is other or type(one) is not type(other) or not is_plain(one):
        return one is other
    # As text, 0.0 differs from -0.0 and NaN equals itself.
    return bool(one == other) if type(one) in (int, str, bytes) else repr(one) == repr(other)


def _put_back(place: Place, holder: Any, key: Any, old: Any) -> None:
    if place.write and not is_same(old, place.read(holder, key, MISSING)):
        place.write(holder, key, old)


def _put_back_contents(read: Callable[[Any], list[Any]], container: Any, old: list[Any]) -> None:
    new = read(container)
    if len(new) != len(old) or not all(map(is_same, old, new)):
        places.write_contents(container, old)
