"""The tensors of a GGUF file. Quantised ones come in MLX's packing, under MLX's names.

`mx.load` (0.32) is not used. It crashes on a damaged header, gives wrong values for Q4_K, rounds
bfloat16 to float16 and leaves out tensors of types that it does not know, all without an error. It
also needs a path, and reads the whole file.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO

import numpy as np

from lucid._core import Tensor, deferred_tensor, from_host
from lucid._core.base import dtypes
from lucid._core.base.devices import device
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape, check_allocation, check_shape
from lucid._files.access import located
from lucid._files.file_sources import FileSource, Rows
from lucid._files.gguf_blocks import BLOCK_TYPES, Array
from lucid._files.gguf_header import Entry, read_header
from lucid._files.held_file import HeldStream
from lucid._files.safetensors import as_stored
from lucid._files.stored_arrays import StoredArray
from lucid._files.tensor_io import read_tensor


class PartSource:
    """The weight, scales or biases of a quantised tensor, decoded from its rows in the file."""

    def __init__(self, blocks: FileSource, entry: Entry, position: int) -> None:
        self._blocks, self._entry, self._position = blocks, entry, position
        self.name, self.shape = blocks.name, _part_shape(entry, position)
        self.dtype = BLOCK_TYPES[entry.type].parts[position].dtype

    def read(self, rows: Rows) -> Array:
        """Return distinct rows, which are in ascending order."""
        data = self._blocks.read(rows)
        with located(self.name):
            return _decoded(data, self._entry, self._position).reshape(-1, *self.shape[1:])


def read_gguf(stream: IO[bytes], device: device) -> dict[str, Tensor]:
    """Return every tensor. The whole header is checked before any is read."""
    tensors: dict[str, Tensor] = {}
    for name, entry in read_header(stream).items():
        stream.seek(entry.offset)
        with located(f"tensor {name!r}"):
            for key, tensor in _read_parts(stream, name, entry, device):
                if key in tensors:
                    raise InvalidArgument(f"it needs the name {key!r}, and so does another")
                tensors[key] = tensor
    return tensors


def _read_parts(
    stream: IO[bytes], name: str, entry: Entry, device: device
) -> Iterator[tuple[str, Tensor]]:
    block = BLOCK_TYPES.get(entry.type)
    if block is None:
        yield name, read_tensor(stream, as_stored(entry.type, entry.shape), device, name)
        return
    *leading, length = check_shape(entry.shape)
    stored = StoredArray((*leading, length // block.length * block.nbytes), np.dtype(np.uint8))
    keys = [name.removesuffix(".weight") + p.suffix if p.suffix else name for p in block.parts]
    if isinstance(stream, HeldStream) and leading and stored.nbytes:
        label = f"{stream.file.name}[{name!r}]"
        blocks = FileSource(label, stream.file, entry.offset, stored, dtypes.uint8)
        for position, key in enumerate(keys):
            yield key, deferred_tensor(PartSource(blocks, entry, position), device)
        return
    data = stored.read(stream)
    for position, (key, part) in enumerate(zip(keys, block.parts, strict=True)):
        shape = _part_shape(entry, position)
        check_allocation(shape, part.dtype.itemsize)
        values = StoredArray(shape, dtypes.numpy_dtype(part.dtype))
        array = values.decode(_decoded(data, entry, position).view(np.uint8), shape)
        yield key, from_host(array, part.dtype, device)


def _part_shape(entry: Entry, position: int) -> Shape:
    block = BLOCK_TYPES[entry.type]
    return (*entry.shape[:-1], entry.shape[-1] // block.length * block.parts[position].length)


def _decoded(data: Array, entry: Entry, position: int) -> Array:
    block = BLOCK_TYPES[entry.type]
    return block.parts[position].of(data.reshape(-1, block.nbytes))
