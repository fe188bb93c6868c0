"""What a finished watch asks of a later call.

Every call of a compiled function checks this, for a model some thousands of objects. So all reads
of one kind, and then all comparisons of one kind, are one pass over a list, in C.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain, compress, count, repeat
from operator import attrgetter, is_, is_not, itemgetter
from types import MappingProxyType, ModuleType
from typing import Any, NamedTuple

from lucid._core.base.layout import contiguous
from lucid._core.tensor.base import Tensor
from lucid._transforms.python_state import places
from lucid._transforms.python_state.hazards import is_interchangeable, is_trusted
from lucid._transforms.python_state.places import MISSING
from lucid._transforms.python_state.watch import Read, Watch, is_same
from lucid._transforms.trace import signatures_of

Picker = Callable[[list[Any]], Sequence[Any]]

_ANOTHER_KIND = AttributeError, LookupError, TypeError  # from reading what is no longer that kind
_view_of = attrgetter("_view")


class _Pass(NamedTuple):
    """Reads of one kind, from holders that earlier passes have found."""

    read: Callable[..., Any]
    pick_holders: Picker
    keys: list[Any]
    sizes: list[int] | None  # of whole containers


class Conditions:
    """Finds the objects that a call has in place of the watched ones, and tells whether they fit.

    Plain values must be equal, and functions, classes and Lucid's own objects the very same. Any
    tensor with the same signature will do, and any container or instance of the same class whose
    places fit in turn; so none of those is kept alive here. Two places must hold one object just
    if they did before. Each of `owners` must have no new attribute, which a look-up might find.
    """

    def __init__(self, watch: Watch, owners: Iterable[Any]) -> None:
        self._reads, self._names, objects = watch.reads, watch.names, watch.objects
        self._values: dict[int, Any] = {}  # these are all by the watch's numbers
        self._types: dict[int, type] = {}
        self._repeats: dict[int, int] = {}
        self._outlines: dict[int, object] = {}
        interchangeable = {kind: is_interchangeable(kind) for kind in {*map(type, objects)}}
        for number, each in enumerate(objects):
            first = watch.numbers.get(id(each))
            may_be_another = isinstance(each, Tensor) or interchangeable[type(each)]
            if first is None or first in watch.pinned or not may_be_another:
                self._values[number] = each
            elif first != number:
                self._repeats[number] = first
            else:
                self._types[number] = type(each)
            if first == number and isinstance(each, Tensor):
                self._outlines[number] = _outlines([each])
        self._attributes = {
            watch.numbers[id(each)]: _attribute_names([each])
            for each in owners
            if type(each).__dictoffset__ and not _is_library(each)
        }
        self._plan_passes(watch)
        self._pick_values, self._all_values = self.picker(self._values), [*self._values.values()]
        self._pick_objects, self._all_types = self.picker(self._types), [*self._types.values()]
        self._pick_repeats = self.picker(self._repeats)
        self._pick_firsts = self.picker(self._repeats.values())
        self._pick_tensors = self.picker(self._outlines)
        self._all_outlines = _outlines([objects[number] for number in self._outlines])
        self._pick_owners = self.picker(self._attributes)
        self._all_attributes = [*chain.from_iterable(self._attributes.values())]

    def picker(self, numbers: Iterable[int]) -> Picker:
        """Return a function that takes the objects with these numbers from what `match` gave."""
        wanted = [self._positions[number] for number in numbers]
        return itemgetter(*wanted) if len(wanted) > 1 else lambda found: [found[i] for i in wanted]

    def match(self, roots: Iterable[Any]) -> list[Any] | None:
        """Return all that a call has in place of the watched objects, or None if it differs."""
        found = [*roots, *self._constants]
        try:
            for read, pick_holders, keys, sizes in self._passes:
                holders = pick_holders(found)
                if read is places.MEMBER.read:
                    found += map(MappingProxyType.get, map(vars, holders), keys, repeat(MISSING))
                elif sizes is None:
                    found += map(read, holders, keys, repeat(MISSING))
                elif read is places.dict_contents:
                    if [*map(dict.__len__, holders)] != sizes:
                        return None
                    filled = [*compress(holders, sizes)]
                    found += chain.from_iterable(map(dict.keys, filled))
                    found += chain.from_iterable(map(dict.values, filled))
                elif [*map(len, contents := [*map(read, holders)])] == sizes:
                    found += chain.from_iterable(contents)
                else:
                    return None
        except _ANOTHER_KIND:
            return None
        values, objects = self._pick_values(found), self._pick_objects(found)
        if any(map(is_not, values, self._all_values)):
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
        found, stuck_at = list(roots), None
        for read, holder, key, size, _ in self._reads:
            new = None
            with suppress(*_ANOTHER_KIND):
                new = [read(found[holder], key, MISSING)] if size is None else read(found[holder])
            if new is None or size not in (None, len(new)):
                stuck_at = holder
                break
            found += new
        seen: dict[int, int] = {}
        for number, each in enumerate(found):
            is_repeat = number in self._types and seen.setdefault(id(each), number) != number
            if is_repeat or not self._fits(number, found):
                return self._names[number]
        return None if stuck_at is None else self._names[stuck_at]

    def _fits(self, number: int, found: list[Any]) -> bool:
        each = found[number]
        return (
            type(each) is self._types.get(number, type(each))
            and is_same(each, self._values.get(number, each))
            and each is found[self._repeats.get(number, number)]
            and (number not in self._outlines or self._outlines[number] == _outlines([each]))
            and (
                number not in self._attributes
                or self._attributes[number] == _attribute_names([each])
            )
        )

    def _plan_passes(self, watch: Watch) -> None:
        """Group the reads, and note the position at which `match` will put each object."""
        root_count = watch.reads[0].first if watch.reads else len(watch.objects)
        constants = [each for each in watch.reads if each.read is places.CONSTANT.read]
        self._constants = [each.key for each in constants]
        order = [*range(root_count), *[each.first for each in constants]]
        depths = dict.fromkeys(order, 0)
        groups: defaultdict[tuple[int, Any], list[Read]] = defaultdict(list)
        for each in watch.reads:
            if each.read is not places.CONSTANT.read:
                depth = depths[each.holder] + 1
                depths.update(dict.fromkeys(each.numbers(), depth))
                groups[depth, each.read].append(each)
        passes = [groups[key] for key in sorted(groups, key=itemgetter(0))]
        for reads in passes:
            numbers = [each.numbers() for each in reads]
            if reads[0].read is places.dict_contents:  # all the keys come first
                halves = [(own[: len(own) // 2], own[len(own) // 2 :]) for own in numbers]
                numbers = [*chain.from_iterable(zip(*halves, strict=True))]
            order += chain.from_iterable(numbers)
        self._positions = dict(zip(order, count()))
        self._passes = [self._pass_of(reads) for reads in passes]

    def _pass_of(self, reads: list[Read]) -> _Pass:
        read, holders = reads[0].read, self.picker([each.holder for each in reads])
        if reads[0].size is None:
            return _Pass(read, holders, [each.key for each in reads], None)
        per_entry = 2 if read is places.dict_contents else 1
        return _Pass(read, holders, [], [len(each.numbers()) // per_entry for each in reads])


def _outlines(tensors: Sequence[Tensor]) -> tuple[list[Any], list[Any]]:
    """Return signatures, and the strides of strided views, which decide what `reshape` copies."""
    strides = [
        (position, view.layout.strides)
        for position in compress(count(), map(_view_of, tensors))
        if (view := _view_of(tensors[position])).layout.strides
        != contiguous(view.layout.shape).strides
    ]
    return signatures_of(tensors), strides


def _attribute_names(owners: Iterable[Any]) -> list[tuple[str, ...]]:
    return [*map(tuple, map(vars, owners))]


def _is_library(owner: object) -> bool:
    """Tell whether this is a module or a class that nobody adds attributes to."""
    if isinstance(owner, ModuleType):
        return is_trusted(owner.__name__)
    return isinstance(owner, type) and is_trusted(owner.__module__)
