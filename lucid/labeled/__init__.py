"""Labelled, block-sparse tensors, with metatensor's data model, operations and `.mts` files."""

from lucid.labeled._block import TensorBlock
from lucid.labeled._differences import NotEqualError
from lucid.labeled._io import (
    load,
    load_block,
    load_block_buffer,
    load_buffer,
    load_labels,
    load_labels_buffer,
    save,
    save_buffer,
)
from lucid.labeled._labels import Labels, LabelsEntry
from lucid.labeled._map import TensorMap
from lucid.labeled._slicing import (
    EmptyBlockWarning,
    slice as slice,
    slice_block,
    split,
    split_block,
)

# `abs`, `pow` and `slice` are public too; `import *` leaves them out, since they shadow builtins.
__all__ = [
    "EmptyBlockWarning",
    "Labels",
    "LabelsEntry",
    "NotEqualError",
    "TensorBlock",
    "TensorMap",
    "load",
    "load_block",
    "load_block_buffer",
    "load_buffer",
    "load_labels",
    "load_labels_buffer",
    "save",
    "save_buffer",
    "slice_block",
    "split",
    "split_block",
]
