"""From an array in a file to a tensor, and back.

This is the one place where `load` and `open` part: the arrays of a `HeldStream` stay in the file.
"""

from __future__ import annotations

import zipfile
from collections.abc import Iterable
from typing import IO

import mlx.core as mx
import numpy as np

from lucid._core import (
    POINTWISE,
    Op,
    Source,
    Tensor,
    apply,
    deferred_tensor,
    from_host,
    is_deferred,
    pieces,
)
from lucid._core.base import dtypes
from lucid._core.base.devices import device
from lucid._core.base.limits import MAX_DIMENSION, check_allocation, check_shape
from lucid._files.archive import data_offset
from lucid._files.file_sources import Checksum, CompressedSource, FileSource, as_numbers
from lucid._files.held_file import HeldStream
from lucid._files.stored_arrays import BFLOAT16, StoredArray
from lucid._ops.basics import evaluation
from lucid._ops.basics.interchange import host_bits

_SMALL_BYTES = 2**16


def read_tensor(
    stream: IO[bytes],
    stored: StoredArray,
    device: device,
    label: str = "",
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """Return the array that starts where a stream stands. `label` names it within its file."""
    dtype = dtype or _host_dtype(stored)
    if not (isinstance(stream, HeldStream) and _has_rows(stored)):
        return _finished(from_host(as_numbers(stored.read(stream)), dtype, device), stored)
    name = f"{stream.file.name}[{label!r}]" if label else stream.file.name
    return _deferred(FileSource(name, stream.file, stream.tell(), stored, dtype), stored, device)


def read_entry_tensor(
    stream: IO[bytes],
    entry: zipfile.ZipInfo,
    contents: IO[bytes],
    stored: StoredArray,
    device: device,
) -> Tensor:
    """Return the array that fills the rest of `contents`, an entry of the zip file `stream`."""
    if not (isinstance(stream, HeldStream) and _has_rows(stored)):
        return read_tensor(contents, stored, device)
    file, offset, dtype = stream.file, data_offset(stream, entry), _host_dtype(stored)
    name = f"{file.name}[{entry.filename.removesuffix('.npy')!r}]"
    source: Source
    if entry.compress_type == zipfile.ZIP_STORED:
        header = file.read(offset, entry.file_size - stored.nbytes)
        source = FileSource(
            name, file, offset + len(header), stored, dtype, Checksum(entry, header)
        )
    else:
        check_allocation(stored.shape, 0)
        source = CompressedSource(name, file, offset, stored, dtype, entry)
    return _deferred(source, stored, device)


def write_tensor(stream: IO[bytes], tensor: Tensor) -> None:
    """Write the elements of a tensor in row-major order, a piece at a time if it is deferred."""
    for piece in pieces(tensor):
        stream.write(np.ascontiguousarray(host_bits(piece)).reshape(-1).view(np.uint8).data)


def evaluate_for_writing(tensors: Iterable[Tensor]) -> None:
    """Compute together all but the large deferred tensors, so that they share work and passes."""
    evaluation.eval([x for x in tensors if x.nbytes <= _SMALL_BYTES or not is_deferred(x)])


def _has_rows(stored: StoredArray) -> bool:
    return bool(stored.shape) and 0 not in stored.shape


def _host_dtype(stored: StoredArray) -> dtypes.dtype:
    if stored.table is not None:
        return dtypes.bfloat16
    return dtypes.uint16 if stored.element == BFLOAT16 else dtypes.as_dtype(stored.element)


def _deferred(source: Source, stored: StoredArray, device: device) -> Tensor:
    check_shape((min(stored.shape[0], MAX_DIMENSION), *stored.shape[1:]))
    return _finished(deferred_tensor(source, device), stored)


def _finished(tensor: Tensor, stored: StoredArray) -> Tensor:
    """Turn bit patterns into bfloat16, which keeps every one of them, as float32 might not."""
    if stored.element != BFLOAT16:
        return tensor
    tensor = apply(Op(POINTWISE, lambda array: array.view(mx.bfloat16)), tensor)
    if not is_deferred(tensor):
        evaluation.eval(tensor)
    return tensor
