"""Loading, opening and saving `.mts` files. `use_numpy` is metatensor's and has no effect."""

from __future__ import annotations

from typing import Any

from lucid._core.base.errors import InvalidType
from lucid._files.access import File, reading
from lucid.labeled._arguments import describe, operation
from lucid.labeled._block import TensorBlock
from lucid.labeled._format import Buffer, kind_of
from lucid.labeled._labels import Labels
from lucid.labeled._map import TensorMap
from lucid.labeled._stored import Stored

_CLASSES: dict[str, type[Stored]] = {
    "Labels": Labels,
    "a TensorBlock": TensorBlock,
    "a TensorMap": TensorMap,
}


@operation
def load(file: File, use_numpy: bool = False) -> TensorMap:
    """Read a map from a path or a binary file, onto the CPU and in the file's dtype.

    Args:
        file: An `.mts` file that Lucid or metatensor wrote: a path, or a binary file.
        use_numpy: Has no effect.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> labeled.save("saved.mts", labeled.TensorMap(labeled.Labels.single(), [block]))
        >>> labeled.load("saved.mts")[0].values.tolist()
        [[1.0, 2.0], [3.0, 6.0]]
    """
    return TensorMap.load(file)


@operation
def open(file: File) -> Any:
    """Return the map, block or labels in a file, with values that are read only when needed.

    All labels are read now. Values and stored gradients are deferred tensors, as from `lucid.open`,
    so `slice` and `slice_block` lead to reading only the blocks and samples that they keep.

    Example:
        >>> import lucid, tempfile
        >>> from lucid import labeled
        >>> block = labeled.block_from_array(lucid.arange(2000.0).reshape(1000, 2))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     labeled.save(f"{folder}/a.mts", labeled.TensorMap(labeled.Labels.single(), [block]))
        ...     tensor = labeled.open(f"{folder}/a.mts")
        >>> labeled.slice(tensor, "samples", [700])[0].values.tolist()  # reads one sample
        [[1400.0, 1401.0]]
    """
    with reading(file, hold=True) as stream:
        return _CLASSES[kind_of(stream)]._read(stream)


@operation
def load_block(file: File, use_numpy: bool = False) -> TensorBlock:
    """Like `load`, for a file of one block.

    Args:
        file: An `.mts` file that Lucid or metatensor wrote: a path, or a binary file.
        use_numpy: Has no effect.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> labeled.save("saved.mts", block)
        >>> labeled.load_block("saved.mts").values.tolist()
        [[1.0, 2.0], [3.0, 6.0]]
    """
    return TensorBlock.load(file)


@operation
def load_labels(file: File) -> Labels:
    """Like `load`, for a file of labels."""
    return Labels.load(file)


@operation
def load_buffer(buffer: Buffer, use_numpy: bool = False) -> TensorMap:
    """Like `load`, from the bytes of a file.

    Args:
        buffer: What `save_buffer` returned for a map.
        use_numpy: Has no effect.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> data = labeled.save_buffer(labeled.TensorMap(labeled.Labels.single(), [block]))
        >>> labeled.load_buffer(data)[0].values.tolist()
        [[1.0, 2.0], [3.0, 6.0]]
    """
    return TensorMap.load_buffer(buffer)


@operation
def load_block_buffer(buffer: Buffer, use_numpy: bool = False) -> TensorBlock:
    """Like `load_block`, from the bytes of a file.

    Args:
        buffer: What `save_buffer` returned for a block.
        use_numpy: Has no effect.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> data = labeled.save_buffer(block)
        >>> labeled.load_block_buffer(data).values.tolist()
        [[1.0, 2.0], [3.0, 6.0]]
    """
    return TensorBlock.load_buffer(buffer)


@operation
def load_labels_buffer(buffer: Buffer) -> Labels:
    """Like `load_labels`, from the bytes of a file."""
    return Labels.load_buffer(buffer)


@operation
def save(file: File, data: TensorMap | TensorBlock | Labels, use_numpy: bool = False) -> None:
    """Write a map, a block or labels to a binary file, or to a path, which is replaced in one step.

    A path that lacks the extension `.mts` gets it, with a warning.

    Args:
        file: Where to write.
        data: What to write. Its values are evaluated.
        use_numpy: Has no effect.

    Raises:
        InvalidType: If the dtype is bfloat16 or int4, which the format lacks.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.save("saved.mts", tensor)
        >>> labeled.load("saved.mts") == tensor
        True
    """
    _stored(data).save(file)


@operation
def save_buffer(data: TensorMap | TensorBlock | Labels, use_numpy: bool = False) -> bytes:
    """Return the bytes that `save` would write.

    Args:
        data: A map, a block or labels.
        use_numpy: Has no effect.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.load_buffer(labeled.save_buffer(tensor)) == tensor
        True
    """
    return _stored(data).save_buffer()


def _stored(data: object) -> Stored:
    if not isinstance(data, Stored):
        raise InvalidType(f"data must be a TensorMap, TensorBlock or Labels, got {describe(data)}")
    return data
