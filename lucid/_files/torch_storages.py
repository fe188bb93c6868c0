"""Storages for an unpickler, which needs each tensor at once and cannot wait to see them all."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import IO

from lucid._core import Tensor, write
from lucid._core.base import dtypes
from lucid._core.base.devices import META, device
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.layout import Layout
from lucid._core.base.limits import Shape, check_allocation
from lucid._files.safetensors import CODES, as_stored
from lucid._files.stored_arrays import truncated_error
from lucid._files.tensor_io import read_tensor
from lucid._files.torch_archive import filling_shape, stop_of, view_of
from lucid._ops.basics.creation import zeros

ReadStorage = Callable[[str, str, Shape, device], Tensor]  # from a key and an element's code


class LoadedStorage:
    """A storage of `length` elements. The first tensor that is made from it has it read."""

    def __init__(
        self, key: str, dtype: dtypes.dtype, length: int, device: device, read: ReadStorage
    ) -> None:
        self.key, self.dtype, self.length, self.device = key, dtype, length, device
        self.base: Tensor | None = None
        self.read = read

    def tensor(self, dtype: dtypes.dtype, layout: Layout) -> Tensor:
        """Return a tensor without history, which shares writes with the storage's other ones."""
        shape, count = layout.shape, self.length * self.dtype.itemsize // dtype.itemsize
        if 0 in shape:
            return zeros(shape, dtype=dtype, device=self.device)
        if stop_of(layout) > count:
            raise InvalidArgument(
                f"the file is damaged: a tensor of shape {shape}, strides {layout.strides} and "
                f"offset {layout.offset} reaches past the {count:,} elements of its storage"
            )
        if math.prod(shape) > count:  # it repeats elements, so the file does not bound it
            check_allocation(shape, dtype.itemsize)
        if self.base is None:
            whole = filling_shape([layout], count)
            if self.device is META:
                self.base = zeros(whole, dtype=dtype, device=META)
            else:
                self.base = self.read(self.key, CODES[dtype], whole, self.device)
        if self.base.dtype is not dtype:
            raise InvalidArgument(f"one storage holds both {self.base.dtype} and {dtype}")
        is_whole = shape == self.base.shape and layout.is_contiguous()
        return (self.base if is_whole else view_of(self.base, layout)).detach()


def unfilled(key: str, code: str, shape: Shape, device: device) -> Tensor:
    """Stand in for a storage of the format before PyTorch 1.6, whose data follows the pickle."""
    dtype = next(each for each in CODES if CODES[each] == code)
    return zeros(shape, dtype=dtype, device=device)


def fill(stream: IO[bytes], storage: LoadedStorage) -> None:
    """Read the next storage of that format: its length, and its elements."""
    if len(header := stream.read(8)) < 8:
        raise truncated_error("file", 8 - len(header))
    if (length := int.from_bytes(header, "little")) != storage.length:
        raise InvalidArgument(
            f"the file is damaged: a storage has {length:,} elements, and the pickle claims "
            f"{storage.length:,}"
        )
    if (base := storage.base) is None or base.device is META:
        stream.seek(length * storage.dtype.itemsize, os.SEEK_CUR)
    else:
        write(base, read_tensor(stream, as_stored(CODES[base.dtype], base.shape), base.device))
