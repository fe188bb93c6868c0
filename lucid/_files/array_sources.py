"""The rows of another library's array, such as a memmap or an HDF5 or Zarr array, as a source."""

from __future__ import annotations

import mmap
import operator
import os
import sys
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import numpy.typing as npt

from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument, InvalidType, LucidError
from lucid._core.base.limits import MAX_DIMENSION, check_shape
from lucid._files.extents import Offsets
from lucid._files.file_sources import Rows
from lucid._files.held_file import Version, changed_error
from lucid._ops.basics.foreign_arrays import read_array

_HDF5_INDICES = 512  # its time grows with the square of a list's length
_HDF5_RUN = 8  # rows; a slice costs it about as much as this many indices


def is_sliceable(obj: object) -> bool:
    """Tell whether an object has a shape, a dtype and indexing."""
    return hasattr(type(obj), "__getitem__") and hasattr(obj, "shape") and hasattr(obj, "dtype")


class ArraySource:
    """An object with `shape`, `dtype` and slices. It is given lists of rows if it takes them."""

    def __init__(self, array: Any) -> None:
        self._is_hdf5 = isinstance(array, getattr(sys.modules.get("h5py"), "Dataset", ()))
        self.name = _name_of(array, self._is_hdf5)
        try:
            self.shape = tuple([operator.index(size) for size in array.shape])
        except TypeError:
            raise InvalidArgument(
                f"{self.name} needs a shape of known sizes, got {array.shape!r}"
            ) from None
        check_shape((*[min(size, MAX_DIMENSION) for size in self.shape[:1]], *self.shape[1:]))
        self._array = getattr(array, "iloc", array)  # pandas would look up labels
        self._takes_lists = True
        self._mapping = _Mapping.behind(array, self.name)
        self._watched = _WatchedPath.behind(array, self._is_hdf5, self.name)
        try:
            sample = np.empty(0, np.dtype(array.dtype))
        except TypeError:  # PyTorch and MLX have dtypes of their own
            sample = self._array[:0] if self.shape else self._array[()]
        self.dtype = dtypes.as_dtype(read_array(sample, None)[1])

    def read(self, rows: Rows) -> npt.NDArray[Any]:
        """Return distinct rows, which are in ascending order."""
        if isinstance(rows, range):
            return self._get(slice(rows.start, rows.stop), len(rows))
        edges = np.concatenate([[0], np.flatnonzero(np.diff(rows) > 1) + 1, [len(rows)]])
        runs = len(edges) - 1
        if runs == 1 or not self._takes_lists or (self._is_hdf5 and runs * _HDF5_RUN <= len(rows)):
            return self._read_runs(rows, edges)
        try:
            return self._read_listed(rows)
        except (OSError, LucidError):
            raise
        except Exception:  # each library refuses in its own way; a real fault will come again
            data = self._read_runs(rows, edges)
            self._takes_lists = False
            return data

    def whole(self) -> npt.NDArray[Any]:
        """Return an array that has no rows to select: a 0-d or an empty one."""
        return np.empty(self.shape, np.uint8) if self.shape else self._get((), None)

    def _read_listed(self, rows: Offsets) -> npt.NDArray[Any]:
        if not self._is_hdf5:
            return self._get(rows, len(rows))
        parts = np.split(rows, range(_HDF5_INDICES, len(rows), _HDF5_INDICES))
        return np.concatenate([self._get(part, len(part)) for part in parts])

    def _read_runs(self, rows: Offsets, edges: Offsets) -> npt.NDArray[Any]:
        data = np.empty((len(rows), *self.shape[1:]), dtypes.numpy_dtype(self.dtype))
        for start, stop in pairwise(edges.tolist()):
            first = int(rows[start])
            data[start:stop] = self._get(slice(first, first + stop - start), stop - start)
        return data

    def _get(self, key: object, count: int | None) -> npt.NDArray[Any]:
        if self._mapping:
            self._mapping.check()
        try:
            data, dtype = read_array(self._array[key], None)
        except LucidError as error:
            raise type(error)(f"{self.name}: {error.args[0]}") from error
        finally:
            if self._watched:
                self._watched.check()
        expected = () if count is None else (count, *self.shape[1:])
        if data.shape != expected:
            raise LucidError(f"{self.name} gave shape {data.shape} for rows of shape {expected}")
        if dtype is not self.dtype and not np.can_cast(data.dtype, dtypes.numpy_dtype(self.dtype)):
            raise LucidError(f"{self.name} has dtype {self.dtype.name}, and gave {data.dtype}")
        return data


class _Mapping:
    """The memory map behind an array. To touch it beyond the end of its file is a bus error."""

    def __init__(self, mapping: mmap.mmap, end: int, name: str) -> None:
        self._mapping, self._end, self._name = mapping, end, name

    @classmethod
    def behind(cls, array: Any, name: str) -> _Mapping | None:
        owner, end = array, None
        while isinstance(owner, np.ndarray | memoryview):
            if isinstance(owner, np.memmap) and isinstance(owner.base, mmap.mmap):
                end = owner.offset + owner.nbytes
            owner = owner.obj if isinstance(owner, memoryview) else owner.base
        if not isinstance(owner, mmap.mmap):
            return None
        try:  # a bare map does not tell where in its file it lies
            mapping = cls(owner, end or max(len(owner), owner.size()), name)
            mapping.check()
        except OSError:  # it has no file
            return None
        except ValueError as error:
            raise InvalidArgument(f"{name} cannot be read: {error}") from None
        return mapping

    def check(self) -> None:
        if (size := self._mapping.size()) < self._end:  # which raises if the map is closed
            raise changed_error(self._name, self._end, size)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a pickle of a mapped array holds its values


class _WatchedPath:
    """The file of an array that is only read. HDF5 would give zeros for what has been cut off."""

    def __init__(self, path: str, name: str) -> None:
        self._path, self._name = os.path.realpath(path), name
        self._version = Version.of(os.stat(path))
        self._version.wait_until_writes_show()

    @classmethod
    def behind(cls, array: Any, is_hdf5: bool, name: str) -> _WatchedPath | None:
        file = array.file if is_hdf5 else array
        if is_hdf5 and file.swmr_mode:  # it is meant to grow while it is read
            return None
        if (is_hdf5 or isinstance(array, np.memmap)) and file.mode in ("r", "c") and file.filename:
            with suppress(OSError):
                return cls(file.filename, name)
        return None

    def check(self) -> None:
        with suppress(OSError):  # deleted, and the library still holds the old bytes
            now = Version.of(os.stat(self._path))
            if now != self._version and now.is_same_file(self._version):
                raise changed_error(self._name, self._version.size, now.size)


def _name_of(array: Any, is_hdf5: bool) -> str:
    if is_hdf5:
        if not array.id.valid:
            raise InvalidType("the file of this HDF5 dataset is closed; keep it open while reading")
        return f"{array.file.filename!r}[{array.name!r}]"
    places = (getattr(array, each, None) for each in ("filename", "store_path", "name"))
    place = next((each for each in places if each is not None), None)
    kind = type(array).__name__
    return f"the {kind}" if place is None else f"the {kind} {str(place)!r}"
