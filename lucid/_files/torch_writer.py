"""Writing the zip file that PyTorch reads: a pickle, and one entry for each storage's bytes."""

from __future__ import annotations

import struct
import sys
import zipfile
from collections.abc import Mapping
from typing import IO

from lucid._core import Tensor
from lucid._files.archive import writing_entry
from lucid._files.tensor_io import evaluate_for_writing, write_tensor

_ALIGNMENT = 64  # of a storage within the file, which `mmap=True` uses where it lies
_ENTRY_HEADER = 30 + 20  # without its name and padding: the fixed part, and the 64-bit sizes
_PADDING = struct.Struct("<2sH")  # an extra field's tag, and the length of what follows


def write_torch_archive(stream: IO[bytes], pickled: bytes, storages: Mapping[str, Tensor]) -> None:
    """Write a pickle, and the elements of the tensor behind each storage key that it names."""
    evaluate_for_writing(storages.values())
    records = {"data.pkl": pickled, "byteorder": sys.byteorder.encode(), "version": b"3\n"}
    with zipfile.ZipFile(stream, "w") as archive:
        for name, contents in records.items():
            with _aligned_entry(archive, name) as entry:
                entry.write(contents)
        for key, tensor in storages.items():
            with _aligned_entry(archive, f"data/{key}") as entry:
                write_tensor(entry, tensor)


def _aligned_entry(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    path = f"archive/{name}"
    gap = -(archive.start_dir + _ENTRY_HEADER + len(path) + _PADDING.size) % _ALIGNMENT
    return writing_entry(archive, path, _PADDING.pack(b"FB", gap) + bytes(gap))
