"""Labels: the table that names the positions along one axis."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Sequence
from typing import IO, Any, Self, overload

import numpy as np
import numpy.typing as npt

from lucid._core.api.arguments import as_int, as_ints, describe
from lucid._core.base.errors import InvalidArgument, InvalidIndex
from lucid._core.base.limits import check_allocation
from lucid.labeled._arguments import Names, as_int32, as_names, operation
from lucid.labeled._format import LabelsRecord, read_labels
from lucid.labeled._rows import Positions, RowIndex, Rows, group_rows
from lucid.labeled._stored import Stored
from lucid.labeled._tables import DEFAULT_ROWS, table


class LabelsEntry:
    """One row of `Labels`. Index it by position or by name.

    Args:
        names: The name of each value.
        values: The row, as an int32 array.

    Example:
        >>> entry = lucid.Labels(["system", "atom"], [[0, 3]])[0]
        >>> entry["atom"], list(entry)
        (3, [0, 3])
    """

    __slots__ = ("_names", "_row")

    def __init__(self, names: Sequence[str], values: npt.NDArray[np.int32]) -> None:
        self._names, self._row = tuple(names), values

    @property
    def names(self) -> list[str]:
        """The name of each value."""
        return list(self._names)

    @property
    def values(self) -> npt.NDArray[np.int32]:
        """The values, as a read-only array."""
        return self._row

    def print(self) -> str:
        """Return text such as `(system=0, atom=3)`."""
        pairs = zip(self._names, self, strict=True)
        return f"({', '.join(f'{name}={value}' for name, value in pairs)})"

    def __repr__(self) -> str:
        return f"LabelsEntry{self.print()}"

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[int]:
        return map(int, self._row)

    @operation
    def __getitem__(self, dimension: int | str) -> int:
        if isinstance(dimension, str):
            return int(self._row[column_of(self._names, dimension)])
        return int(self._row[checked_position(dimension, len(self), "values")])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LabelsEntry):
            return NotImplemented
        return self._names == other._names and list(self) == list(other)

    def __hash__(self) -> int:
        return hash((self._names, *self))


class Labels(Stored):
    """An immutable table of int32 with named columns (dimensions) and distinct rows (entries).

    Args:
        names: One ASCII identifier per column.
        values: A 2-D integer array, tensor or nested list, which is copied to the host.
        assume_unique: Skip the check that the rows are distinct.

    Raises:
        InvalidArgument: If a name is invalid, a row repeats, or there is not one column per name.

    Example:
        >>> labels = lucid.Labels(["system", "atom"], [[0, 0], [0, 1], [1, 0]])
        >>> len(labels), labels[1], labels["system"].tolist(), (1, 0) in labels
        (3, LabelsEntry(system=0, atom=1), [0, 0, 1], True)
    """

    __slots__ = ("_cached_index", "_names", "_rows")

    @operation
    def __init__(self, names: Names, values: Any, assume_unique: bool = False) -> None:
        listed, rows = as_names(names, "names"), as_int32(values, "values")
        for name in listed:
            if not (name.isascii() and name.isidentifier()):
                raise InvalidArgument(
                    f"{name!r} is not a valid name; use ASCII letters, digits and '_', "
                    "and do not start with a digit"
                )
        if rows.shape == (0,):
            rows = rows.reshape(0, len(listed))
        if rows.ndim != 2 or rows.shape[1] != len(listed):
            raise InvalidArgument(
                f"values must be 2-D with one column for each of {listed}, got shape {rows.shape}"
            )
        self._assign(listed, rows)
        if not assume_unique:
            self._check_unique()

    @classmethod
    def single(cls) -> Self:
        """Return the labels of an axis with nothing to tell apart: one 0 in a column `_`."""
        return cls.range("_", 1)

    @classmethod
    @operation
    def empty(cls, names: Names) -> Self:
        """Return labels with these names and no entries."""
        return cls(names, [])

    @classmethod
    @operation
    def range(cls, name: str, end: int) -> Self:
        """Return one column that counts from 0 to `end - 1`."""
        check_allocation((as_int(end, "end"),), 4)
        return cls([name], np.arange(int(end), dtype=np.int32)[:, None], assume_unique=True)

    @property
    def names(self) -> list[str]:
        """The name of each column."""
        return list(self._names)

    @property
    def values(self) -> Rows:
        """The table, as a read-only NumPy array with one row per entry."""
        return self._rows

    @operation
    def column(self, dimension: str) -> npt.NDArray[np.int32]:
        """Return the values of one dimension, as a read-only array."""
        return self._rows[:, column_of(self._names, dimension)]

    @operation
    def entry(self, index: int) -> LabelsEntry:
        """Return the entry at a position."""
        return LabelsEntry(self._names, self._rows[checked_position(index, len(self), "entries")])

    @operation
    def position(self, entry: LabelsEntry | Sequence[int]) -> int | None:
        """Return where an entry is, or None if it is absent."""
        if isinstance(entry, LabelsEntry) and set(entry._names) == set(self._names):
            entry = [entry[name] for name in self._names]
        row = as_ints(entry, "entry")
        if len(row) != len(self._names):
            raise InvalidArgument(f"expected one value for each of {self.names}, got {row}")
        if not all(-(2**31) <= value < 2**31 for value in row):
            return None
        found = int(self._index.find(np.array([row], np.int32))[0])
        return None if found < 0 else found

    @operation
    def select(self, selection: Labels) -> npt.NDArray[np.int64]:
        """Return the positions of the entries that match any entry of `selection`.

        With the same names in the same order, they come in the order of `selection`. With some of
        the names, or with another order of names, they come in their own order.

        Example:
            >>> labels = lucid.Labels(["system", "atom"], [[0, 0], [0, 1], [1, 0]])
            >>> labels.select(lucid.Labels("atom", [[0]])).tolist()
            [0, 2]
        """
        return self._select(selection).astype(np.int64, copy=False)

    @operation
    def union(self, other: Labels) -> Labels:
        """Return these entries, followed by those that only `other` has."""
        return self._with_rows(np.concatenate([self._rows, other._rows[self._find(other) < 0]]))

    @operation
    def intersection(self, other: Labels) -> Labels:
        """Return the entries that both have, in the order of the shorter labels."""
        short, long = (self, other) if len(self) <= len(other) else (other, self)
        return self._with_rows(short._rows[long._find(short) >= 0])

    @operation
    def difference(self, other: Labels) -> Labels:
        """Return the entries that `other` lacks."""
        return self._with_rows(self._rows[other._find(self) < 0])

    @operation
    def append(self, name: str, values: Any) -> Labels:
        """Return labels with a new last dimension. One integer serves for every entry."""
        return self.insert(len(self._names), name, values)

    @operation
    def insert(self, index: int, name: str, values: Any) -> Labels:
        """Return labels with a new dimension before `index`. One integer serves for every entry.

        Args:
            index: The position of the new dimension.
            name: Its name.
            values: One integer, or one for each entry.

        Example:
            >>> lucid.Labels.range("atom", 2).insert(0, "system", 5)[1]
            LabelsEntry(system=5, atom=1)
        """
        count, index = len(self._names), as_int(index, "index")
        if not -count <= index <= count:
            raise InvalidIndex(f"index {index} is out of range; expected {-count} to {count}")
        column = as_int32(values, "values")
        if column.shape not in ((), (len(self),)):
            raise InvalidArgument(
                f"expected one integer, or one for each of {len(self)} entries, "
                f"got shape {column.shape}"
            )
        names = [*self._names[:index], name, *self._names[index:]]
        return Labels(names, np.insert(self._rows, index, column, axis=1), assume_unique=True)

    @operation
    def remove(self, name: str) -> Labels:
        """Return labels without a dimension. The entries must stay distinct."""
        names = self._names_without([name])
        return Labels(names, self._columns(names))

    @operation
    def rename(self, old: str, new: str) -> Labels:
        """Return labels with another name for one dimension."""
        names = self.names
        names[column_of(self._names, old)] = new
        return Labels(names, self._rows, assume_unique=True)

    @operation
    def permute(self, dimensions_indexes: Sequence[int]) -> Labels:
        """Return labels with the dimensions in the given order."""
        given, count = as_ints(dimensions_indexes, "dimensions_indexes"), len(self._names)
        order = [checked_position(index, count, "dimensions") for index in given]
        if sorted(order) != list(builtins.range(count)):
            raise InvalidArgument(f"expected each of 0 to {count - 1} once, got {list(given)}")
        return Labels._of([self._names[index] for index in order], self._rows[:, order])

    @operation
    def print(self, max_entries: int, indent: int = 0) -> str:
        """Return a table of at most `max_entries` rows (-1 for all), indented after line one.

        Args:
            max_entries: How many rows to show.
            indent: How many spaces to put before each line but the first.

        Example:
            >>> print(lucid.Labels.range("atom", 2).print(-1))
            atom
               0
               1
        """
        lines = table(self._names, self._rows, as_int(max_entries, "max_entries"))
        return ("\n" + " " * as_int(indent, "indent")).join(lines)

    def __repr__(self) -> str:
        return f"Labels(\n    {self.print(DEFAULT_ROWS, 4)}\n)"

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[LabelsEntry]:
        return (LabelsEntry(self._names, row) for row in self._rows)

    @overload
    def __getitem__(self, index: int) -> LabelsEntry: ...
    @overload
    def __getitem__(self, index: str) -> npt.NDArray[np.int32]: ...
    def __getitem__(self, index: int | str) -> LabelsEntry | npt.NDArray[np.int32]:
        return self.column(index) if isinstance(index, str) else self.entry(index)

    def __contains__(self, entry: LabelsEntry | Sequence[int]) -> bool:
        return self.position(entry) is not None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Labels):
            return NotImplemented
        return self is other or (
            self._names == other._names and np.array_equal(self._rows, other._rows)
        )

    def __hash__(self) -> int:
        return hash((self._names, self._rows.tobytes()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.names, self._rows, True)

    @classmethod
    def _of(cls, names: Sequence[str], rows: Rows) -> Self:
        """Take over rows that are known to be valid."""
        labels = object.__new__(cls)
        labels._assign(names, np.ascontiguousarray(rows))
        return labels

    def _assign(self, names: Sequence[str], rows: Rows) -> None:
        rows.flags.writeable = False
        self._names = tuple(names)
        self._rows = rows.view()  # unlike its owner, a view cannot be made writable again
        self._cached_index: RowIndex | None = None

    def _check_unique(self, hint: str = "") -> None:
        found = self._index.find(self._rows)
        for row in np.flatnonzero(found != np.arange(len(self)))[:1]:
            first, second = sorted([int(row), int(found[row])])
            raise InvalidArgument(
                f"entries must be distinct, but {self[first].print()} is at positions {first} "
                f"and {second}{hint}"
            )

    @property
    def _index(self) -> RowIndex:
        if self._cached_index is None:
            self._cached_index = RowIndex(self._rows)
        return self._cached_index

    def _with_rows(self, rows: Rows) -> Labels:
        return Labels._of(self._names, rows)

    def _take(self, positions: Positions) -> Labels:
        return self._with_rows(self._rows.take(positions, axis=0))

    def _columns(self, names: Sequence[str]) -> Rows:
        """Return the table of some dimensions. Its rows may repeat."""
        return self._rows[:, [column_of(self._names, name) for name in names]]

    def _names_without(self, names: Sequence[str]) -> list[str]:
        dropped = {column_of(self._names, name) for name in names}
        return [name for column, name in enumerate(self._names) if column not in dropped]

    def _grouped(self, names: Sequence[str], *, sort: bool) -> tuple[Labels, Positions]:
        """Return the distinct entries of some dimensions, and each entry's position among them."""
        rows, groups = group_rows(self._columns(names), sort=sort)
        return Labels._of(names, rows) if names else Labels.range("_", len(rows)), groups

    def _find(self, other: Labels) -> Positions:
        """Return the position here of each entry of `other`, or -1."""
        if self._names != other._names:
            raise InvalidArgument(f"expected the same names, got {self.names} and {other.names}")
        return self._index.find(other._rows)

    def _select(self, selection: Labels) -> Positions:
        if not selection._names:
            return np.arange(len(self))
        if selection._names != self._names:
            return np.flatnonzero(selection._index.find(self._columns(selection._names)) >= 0)
        if len(selection) <= len(self):
            found = self._find(selection)
            return found[found >= 0]
        found = selection._find(self)  # a long selection must not cost its length for each block
        kept = np.flatnonzero(found >= 0)
        return kept[np.argsort(found[kept])]

    @classmethod
    def _read(cls, stream: IO[bytes]) -> Self:
        return cls(*read_labels(stream))

    def _record(self) -> LabelsRecord:
        return LabelsRecord(self.names, self._rows)


def checked_position(index: int, count: int, what: str) -> int:
    """Return a position among `count` things, counted from the front."""
    index = as_int(index, "a position")
    if not -count <= index < count:
        allowed = f"valid positions are {-count} to {count - 1}" if count else "none is valid"
        raise InvalidIndex(f"position {index} is out of range for {count} {what}; {allowed}")
    return index % count


def column_of(names: Sequence[str], name: str) -> int:
    """Return the position of a name."""
    if not isinstance(name, str) or name not in names:
        found = repr(name) if isinstance(name, str) else describe(name)
        raise InvalidArgument(f"there is no dimension {found}; the names are {list(names)}")
    return names.index(name)
