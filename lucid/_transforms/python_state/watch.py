"""The places that a function has read, and what they held."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import compress
from operator import is_, is_not, itemgetter
from types import ModuleType
from typing import Any, NamedTuple

from lucid._core.base.layout import contiguous
from lucid._core.tensor.base import Tensor
from lucid._core.tensor.trace_hooks import Undo
from lucid._transforms.python_state import places
from lucid._transforms.python_state.hazards import is_interchangeable, is_plain, is_trusted
from lucid._transforms.python_state.places import MISSING, Place
from lucid._transforms.trace import signatures_of


class _Read(NamedTuple):
    """One look-up. What it finds gets the next numbers among the objects."""

    read: Callable[..., Any]
    holder: int
    key: Any
    size: int | None  # how much it lists of a whole container; None for a single place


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
        self.reads: list[_Read] = []
        self._firsts: list[int] = []  # for each read, the number of the first thing that it found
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
            self._note(_Read(place.read, number, key, None))
            self._add(found, name if name.isidentifier() else self.names[number] + name)
            self._undo.append(partial(_put_back, place, holder, key, found))
            if place is places.NAMESPACE:
                self._namespaces.add(id(found))
        return found

    def constant(self, value: Any, name: str) -> Any:
        """Add an object that is the same on every call, such as a class or a module's globals."""
        if (id(value),) not in self._known:
            self._known.add((id(value),))
            self._note(_Read(places.CONSTANT.read, 0, value, None))
            self._add(value, name)
        return value

    def pin(self, value: Any) -> None:
        """Let no other object take the place of this one, since its `id` was used."""
        if self.has(value):
            self.constant(value, self.name_of(value))

    def contents(self, container: Any) -> list[Any]:
        """Watch an outside container as a whole, and return what it held when that began."""
        if not self.has_contents_of(container):
            base, name = places.container_base(type(container)), self.name_of(container)
            read = places.contents_reader(base)
            found = self._contents[id(container)] = read(container)
            self._note(_Read(read, self.numbers[id(container)], None, len(found)))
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
        for (read, number, key, size), first in zip(self.reads, self._firsts, strict=True):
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

    def _note(self, read: _Read) -> None:
        self.reads.append(read)
        self._firsts.append(len(self.objects))

    def _add(self, value: Any, name: str) -> None:
        if value is not MISSING and not is_plain(value):
            self.numbers.setdefault(id(value), len(self.objects))
        self.objects.append(value)
        self.names.append(name)


class Conditions:
    """What a finished watch asks of a later call.

    Plain values must be equal, and functions, classes and Lucid's own objects the very same. Any
    tensor with the same signature will do, and any container or instance of the same class whose
    places fit in turn; so none of those is kept alive here. Two places must hold one object just
    if they did before. Each of `owners` must have no new attribute, which a look-up might find.
    """

    def __init__(self, watch: Watch, owners: Iterable[Any]) -> None:
        self._reads: list[tuple[Any, ...]] = [tuple(read) for read in watch.reads]
        self._names = watch.names
        self._values: dict[int, Any] = {}
        self._types: dict[int, type] = {}
        self._outlines: dict[int, object] = {}
        self._repeats: dict[int, int] = {}
        interchangeable: dict[type, bool] = {}
        for number, each in enumerate(watch.objects):
            first, kind = watch.numbers.get(id(each)), type(each)
            if first is None:
                self._values[number] = each
            elif first != number:
                self._repeats[number] = first
            else:
                self._types[number] = kind
                if kind not in interchangeable:
                    interchangeable[kind] = is_interchangeable(kind)
                if issubclass(kind, Tensor):
                    self._outlines[number] = _outlines([each])
                elif not interchangeable[kind]:
                    self._values[number] = each
        self._attributes = {
            watch.numbers[id(each)]: _attribute_names([each])
            for each in owners
            if type(each).__dictoffset__ and not _is_library(each)
        }
        # Every call makes these comparisons, so each is one pass over a list, in C.
        self._pick_values, self._all_values = _picker(self._values), [*self._values.values()]
        self._pick_objects, self._all_types = _picker(self._types), [*self._types.values()]
        self._pick_tensors = _picker(self._outlines)
        self._all_outlines = _outlines(self._pick_tensors(watch.objects))
        self._pick_owners = _picker(self._attributes)
        self._all_attributes = _attribute_names(self._pick_owners(watch.objects))
        self._pick_repeats = _picker(self._repeats)
        self._pick_firsts = _picker(self._repeats.values())

    def match(self, roots: Iterable[Any]) -> list[Any] | None:
        """Return the object that each number stands for now, or None if they do not fit."""
        found, stuck_at = self._follow(roots)
        if stuck_at is not None:
            return None
        values, objects = self._pick_values(found), self._pick_objects(found)
        if not all(map(is_, values, self._all_values)):
            pairs = zip(values, self._all_values, strict=True)
            others = compress(pairs, map(is_not, values, self._all_values))
            if not all(is_same(*pair) for pair in others):
                return None
        fits = (
            [*map(type, objects)] == self._all_types
            and all(map(is_, self._pick_repeats(found), self._pick_firsts(found)))
            and len(set(map(id, objects))) == len(objects)
            and _outlines(self._pick_tensors(found)) == self._all_outlines
            and _attribute_names(self._pick_owners(found)) == self._all_attributes
        )
        return found if fits else None

    def first_misfit(self, roots: Iterable[Any]) -> str | None:
        """Return the name of what keeps `match` from succeeding."""
        found, stuck_at = self._follow(roots)
        seen: dict[int, int] = {}
        for number, each in enumerate(found):
            first = seen.setdefault(id(each), number) if number in self._types else number
            if not (
                first == number
                and type(each) is self._types.get(number, type(each))
                and is_same(each, self._values.get(number, each))
                and each is found[self._repeats.get(number, number)]
                and (number not in self._outlines or self._outlines[number] == _outlines([each]))
                and (
                    number not in self._attributes
                    or self._attributes[number] == _attribute_names([each])
                )
            ):
                return self._names[number]
        return None if stuck_at is None else self._names[stuck_at]

    def _follow(self, roots: Iterable[Any]) -> tuple[list[Any], int | None]:
        """Repeat the reads. Also return the number of a holder at which that failed."""
        found = list(roots)
        holder = 0
        try:
            for read, holder, key, size in self._reads:
                if size is None:
                    found.append(read(found[holder], key, MISSING))
                elif len(contents := read(found[holder])) == size:
                    found += contents
                else:
                    return found, holder
        except (AttributeError, LookupError, TypeError):  # it is another kind of object now
            return found, holder
        return found, None


def is_same(one: Any, other: Any) -> bool:
    """Tell whether a function could not tell two values apart."""
    if one is other or type(one) is not type(other) or not is_plain(one):
        return one is other
    # As text, 0.0 differs from -0.0 and NaN equals itself.
    return bool(one == other) if type(one) in (int, str, bytes) else repr(one) == repr(other)


def _strides(tensors: Iterable[Tensor]) -> list[Any]:
    """Return the position and strides of each strided view. They decide what `reshape` copies."""
    return [
        (position, tensor._view.layout.strides)
        for position, tensor in enumerate(tensors)
        if tensor._view and tensor._view.layout.strides != contiguous(tensor.shape).strides
    ]


def _outlines(tensors: Sequence[Tensor]) -> tuple[list[Any], list[Any]]:
    return signatures_of(tensors), _strides(tensors)


def _attribute_names(owners: Iterable[Any]) -> list[tuple[str, ...]]:
    return [*map(tuple, map(vars, owners))]


def _is_library(owner: object) -> bool:
    """Tell whether this is a module or a class that nobody adds attributes to."""
    if isinstance(owner, ModuleType):
        return is_trusted(owner.__name__)
    return isinstance(owner, type) and is_trusted(owner.__module__)


def _picker(numbers: Iterable[int]) -> Callable[[list[Any]], Sequence[Any]]:
    wanted = list(numbers)
    return itemgetter(*wanted) if len(wanted) > 1 else lambda found: [found[i] for i in wanted]


def _put_back(place: Place, holder: Any, key: Any, old: Any) -> None:
    if place.write and not is_same(old, place.read(holder, key, MISSING)):
        place.write(holder, key, old)


def _put_back_contents(read: Callable[[Any], list[Any]], container: Any, old: list[Any]) -> None:
    new = read(container)
    if len(new) != len(old) or not all(map(is_same, old, new)):
        places.write_contents(container, old)
