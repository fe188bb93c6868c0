"""Storages and addresses, by which libraries find tied weights and read and write files."""

from __future__ import annotations

import math
import os
import weakref
from typing import Any

import numpy as np

import lucid
from lucid._core.base.devices import CPU, META
from lucid._core.base.errors import InvalidArgument, Unsupported
from lucid._core.base.streams import lock
from lucid._core.dispatch.casting import snapshot
from lucid._core.dispatch.constants import host_value
from lucid._core.dispatch.reading import host
from lucid._core.dispatch.views import layout_of
from lucid._core.lazy.values import Storage, Value
from lucid._core.tensor.base import whole
from lucid._core.tensor.trace_hooks import refuse_under_trace
from lucid._ops.basics.interchange import host_bits
from lucid._tensor import Tensor

# The storages that have been given memory of their own, each with the value that holds it.
_owners: weakref.WeakKeyDictionary[Storage, weakref.ref[Value]] = weakref.WeakKeyDictionary()


def _address(storage: Storage) -> int:
    """Return where a storage's elements lie in row-major order, until the next write to it.

    MLX shares memory between copies, which would then pass for tied, so the first call moves the
    values into memory that belongs to this storage alone.
    """
    refuse_under_trace("a tensor has no address while {} traces a function")
    spec = storage.value.spec
    if spec.device is META or not spec.nbytes:
        return 0
    with lock:
        owned = _owners.get(storage)
        if owned is None or owned() is not storage.value:
            storage.value = host_value(host(whole(storage)), spec.dtype, spec.device)
            _owners[storage] = weakref.ref(storage.value)
        return int(host_bits(whole(storage)).ctypes.data)


def data_ptr(input: Tensor) -> int:
    """Return the address of the first element. It is for reading, and a write may change it."""
    view = input._view
    if view is not None and view.part is not None:
        raise Unsupported("data_ptr: a part of a complex tensor has no address; clone() it")
    start = _address(input._storage) if math.prod(input.shape) else 0
    shift = 0 if view is None or view.shift is None else int(view.shift)
    return start and start + (layout_of(input).offset + shift) * input.itemsize


class UntypedStorage:
    """The bytes behind a tensor and its views, or those of a file."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise Unsupported("Lucid makes no bare storages; use torch.empty(n, dtype=torch.uint8)")

    @staticmethod
    def from_file(filename: str, shared: bool = False, nbytes: int = 0) -> FileStorage:
        """Open the first `nbytes` of a file, to be sliced and given to `asarray`."""
        if shared:
            raise Unsupported("from_file: a tensor cannot write to a file; pass shared=False")
        return FileStorage(_OpenFile(filename), range(nbytes))


class TensorStorage(UntypedStorage):
    """What `Tensor.untyped_storage` returns."""

    def __init__(self, tensor: Tensor) -> None:
        self._storage, self.device = tensor._storage, tensor.device

    def data_ptr(self) -> int:
        """Return an address that only tensors which share writes have in common."""
        return _address(self._storage)

    def nbytes(self) -> int:
        """Return the number of bytes."""
        return self._storage.value.spec.nbytes

    size = __len__ = nbytes


class _OpenFile:
    def __init__(self, path: str) -> None:
        self.path, self.descriptor = path, os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)


class FileStorage(UntypedStorage):
    """A range of a file. It is read, not mapped, so a file that shrinks gives no bus error."""

    device = CPU

    def __init__(self, file: _OpenFile, span: range) -> None:
        self._file, self._span = file, span

    def __getitem__(self, part: slice) -> FileStorage:
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise Unsupported("a storage takes only slices without a step")
        return FileStorage(self._file, self._span[part])

    def nbytes(self) -> int:
        """Return the number of bytes."""
        return len(self._span)

    size = __len__ = nbytes

    def untyped(self) -> FileStorage:
        """Return this storage."""
        return self

    def read(self, dtype: lucid.dtype) -> Tensor:
        """Return the bytes as elements of a dtype."""
        data, done = np.empty(len(self._span), np.uint8), 0
        while done < len(data):
            count = os.preadv(self._file.descriptor, [data[done:].data], self._span.start + done)
            if not count:
                raise InvalidArgument(f"{self._file.path} ends before byte {self._span.stop}")
            done += count
        return _RawBytes(frombuffer(data, dtype=dtype))


class _RawBytes(Tensor):
    """Bytes from a file, which readers turn into weights with `.view(dtype).reshape(shape)`.

    Nothing else refers to them, so those two give tensors of their own here. A view as another
    dtype would be converted again on every use.
    """

    def view(self, *args: Any, **kwargs: Any) -> Tensor:
        return _RawBytes(snapshot(Tensor.view(self, *args, **kwargs)))

    def reshape(self, *args: Any, **kwargs: Any) -> Tensor:
        return snapshot(Tensor.reshape(self, *args, **kwargs))


def frombuffer(
    buffer: Any,
    *,
    dtype: lucid.dtype,
    count: int = -1,
    offset: int = 0,
    requires_grad: bool = False,
) -> Tensor:
    """Copy `count` elements, or all, from an object that exposes its bytes."""
    size = count * dtype.itemsize if count >= 0 else -1
    raw = lucid.from_numpy(np.frombuffer(buffer, np.uint8, size, offset))
    return snapshot(raw.view(dtype)).requires_grad_(requires_grad)
