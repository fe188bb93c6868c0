"""Loading and saving `.mts` files. `use_numpy` is metatensor's argument and has no effect."""

from __future__ import annotations

from lucid._core.base.errors import InvalidType
from lucid._files.access import File
from lucid.labeled._arguments import describe, operation
from lucid.labeled._block import TensorBlock
from lucid.labeled._format import Buffer
from lucid.labeled._labels import Labels
from lucid.labeled._map import TensorMap
from lucid.labeled._stored import Stored


@operation
def load(file: File, use_numpy: bool = False) -> TensorMap:
    """Read a map from a path or a binary file, onto the CPU and in the file's dtype."""
    return TensorMap.load(file)


@operation
def load_block(file: File, use_numpy: bool = False) -> TensorBlock:
    """Like `load`, for a file of one block."""
    return TensorBlock.load(file)


@operation
def load_labels(file: File) -> Labels:
    """Like `load`, for a file of labels."""
    return Labels.load(file)


@operation
def load_buffer(buffer: Buffer, use_numpy: bool = False) -> TensorMap:
    """Like `load`, from the bytes of a file."""
    return TensorMap.load_buffer(buffer)


@operation
def load_block_buffer(buffer: Buffer, use_numpy: bool = False) -> TensorBlock:
    """Like `load_block`, from the bytes of a file."""
    return TensorBlock.load_buffer(buffer)


@operation
def load_labels_buffer(buffer: Buffer) -> Labels:
    """Like `load_labels`, from the bytes of a file."""
    return Labels.load_buffer(buffer)


@operation
def save(file: File, data: TensorMap | TensorBlock | Labels, use_numpy: bool = False) -> None:
    """Write a map, a block or labels to a binary file, or to a path, which is replaced in one step.

    A path that lacks the extension `.mts` gets it, with a warning.
    """
    _stored(data).save(file)


@operation
def save_buffer(data: TensorMap | TensorBlock | Labels, use_numpy: bool = False) -> bytes:
    """Return the bytes that `save` would write."""
    return _stored(data).save_buffer()


def _stored(data: object) -> Stored:
    if not isinstance(data, Stored):
        raise InvalidType(f"data must be a TensorMap, TensorBlock or Labels, got {describe(data)}")
    return data
