"""The rows of an array in a file, as sources of deferred tensors."""

from __future__ import annotations

import math
import zipfile
import zlib
from typing import IO, Any, cast

import numpy as np
import numpy.typing as npt

from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument
from lucid._files.access import located
from lucid._files.archive import decompressing
from lucid._files.extents import Bytes, Offsets
from lucid._files.held_file import HeldFile, HeldStream
from lucid._files.stored_arrays import BFLOAT16, StoredArray

Rows = range | Offsets

_MAX_RECORDS = 2**18  # in one request; each has several 8-byte numbers computed for it


class Checksum:
    """The CRC of a zip entry. It is compared once reads have gone through the entry in order."""

    def __init__(self, entry: zipfile.ZipInfo, header: Bytes) -> None:
        self._expected, self._size = entry.CRC, entry.file_size - len(header)
        self._progress = 0, zlib.crc32(header.data)  # one attribute, since threads share it

    def add(self, offset: int, data: Bytes) -> None:
        """Take in bytes of the array, if they continue those before."""
        covered, crc = self._progress
        if offset <= covered < offset + len(data):
            self._progress = offset + len(data), zlib.crc32(data[covered - offset :].data, crc)

    @property
    def has_failed(self) -> bool:
        """Whether every byte was seen, and some are wrong."""
        covered, crc = self._progress
        return covered == self._size and self._expected not in (crc, None)


class FileSource:
    """An array whose bytes lie as they are in a file, from `offset` on."""

    def __init__(
        self,
        name: str,
        file: HeldFile,
        offset: int,
        stored: StoredArray,
        dtype: dtypes.dtype,
        checksum: Checksum | None = None,
    ) -> None:
        self.name, self.shape, self.dtype = name, stored.shape, dtype
        self._file, self._offset, self._stored, self._checksum = file, offset, stored, checksum
        self._row_length = math.prod(stored.shape[1:])

    def read(self, rows: Rows) -> npt.NDArray[Any]:
        """Return distinct rows, which are in ascending order."""
        stored, row_bytes = self._stored, self._row_length * self._stored.element.itemsize
        if rows[-1] - rows[0] == len(rows) - 1:
            rows = range(rows[0], rows[-1] + 1)
        if stored.fortran_order and self._row_length > 1 and len(rows) < self.shape[0]:
            data = self._from_each_column(rows)
        elif isinstance(rows, range):
            data = self._file.read(self._offset + rows.start * row_bytes, len(rows) * row_bytes)
            if self._checksum:
                self._checksum.add(rows.start * row_bytes, data)
        else:
            starts = np.multiply(rows, row_bytes, dtype=np.int64)
            data = self._file.read_records(self._offset, starts, row_bytes)
        if self._checksum and self._checksum.has_failed:
            raise InvalidArgument(f"{self.name}: the archive is damaged (Bad CRC-32)")
        return as_numbers(stored.decode(data, (len(rows), *self.shape[1:])))

    def _from_each_column(self, rows: Rows) -> Bytes:
        itemsize = self._stored.element.itemsize
        if isinstance(rows, range):
            starts, size = np.array([rows.start * itemsize]), len(rows) * itemsize
        else:
            starts, size = np.multiply(rows, itemsize, dtype=np.int64), itemsize
        step, parts = max(1, _MAX_RECORDS // len(starts)), []
        for first in range(0, self._row_length, step):
            columns = np.arange(first, min(first + step, self._row_length))
            places = np.add.outer(columns * (self.shape[0] * itemsize), starts).reshape(-1)
            parts.append(self._file.read_records(self._offset, places, size))
        return np.concatenate(parts)


class CompressedSource:
    """An array in a deflated zip entry, which has no way to a row. It is read whole, and kept."""

    def __init__(
        self,
        name: str,
        file: HeldFile,
        offset: int,
        stored: StoredArray,
        dtype: dtypes.dtype,
        entry: zipfile.ZipInfo,
    ) -> None:
        self.name, self.shape, self.dtype = name, stored.shape, dtype
        self._file, self._offset, self._stored, self._entry = file, offset, stored, entry
        self._array: npt.NDArray[Any] | None = None

    def read(self, rows: Rows) -> npt.NDArray[Any]:
        """Return distinct rows, which are in ascending order."""
        self._file.check()
        if self._array is None:
            packed = cast(IO[bytes], HeldStream(self._file, self._offset))
            with located(self.name), decompressing(packed, self._entry) as contents:
                contents.read(self._entry.file_size - self._stored.nbytes)  # the header
                self._array = as_numbers(self._stored.read(contents))
        return self._array[rows.start : rows.stop] if isinstance(rows, range) else self._array[rows]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_array": None}


def as_numbers(array: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """Return an array as it is, or the bit patterns of a bfloat16 one."""
    return array.view("<u2") if array.dtype == BFLOAT16 else array
