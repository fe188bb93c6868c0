"""Looking into `functools.cache` and `lru_cache`, which are written in C and show no entries."""

from __future__ import annotations

import functools
import gc
from typing import Any

from lucid._transforms.python_state.places import Place

CachedFunction = type(functools.cache(len))


def entries_of(cached: Any) -> list[tuple[Any, Any]] | None:
    """Return each key with its result, or None if this Python stores them in an unknown way."""
    parts = [each for each in gc.get_referents(cached) if not _is_bookkeeping(each, cached)]
    table = next((each for each in reversed(parts) if type(each) is dict), None)
    if table is None or len(table) != cached.cache_info().currsize:
        return None
    if cached.cache_info().maxsize is None:
        return list(table.items())
    # A bounded cache's table leads to opaque links, whose keys and results come before it.
    keys, results = parts[: 2 * len(table) : 2], parts[1 : 2 * len(table) : 2]
    if {*map(id, keys)} != {*map(id, table)}:
        return None
    return list(zip(keys, results, strict=True))


class Entries:
    """What a cache held once."""

    def __init__(self, entries: list[tuple[Any, Any]]) -> None:
        self._entries = entries  # which keeps their ids from being reused
        self._ids = _ids(entries)

    def are_all_in(self, cached: Any) -> bool:
        """Tell whether every call that found its result then would find the same one now."""
        return self._ids <= _ids(entries_of(cached) or [])


STILL_CACHED = Place(lambda cached, entries, default: entries.are_all_in(cached))


def _ids(entries: list[tuple[Any, Any]]) -> set[tuple[int, int]]:
    return {(id(key), id(result)) for key, result in entries}


def _is_bookkeeping(part: object, cached: Any) -> bool:
    return part is vars(cached) or (isinstance(part, type) and part.__name__.startswith("_lru_"))
