"""The zip file that `torch.save` writes: a pickle, and one entry for each storage's bytes.

Tensors whose parts of a storage overlap become views of one tensor, so they share memory and see
each other's writes, as in PyTorch. Any other gets its own elements, and the rest is not kept.
"""

from __future__ import annotations

import io
import math
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from lucid._core import Tensor, make_view
from lucid._core.base.devices import device
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.layout import Layout, contiguous
from lucid._core.base.limits import Shape, check_allocation
from lucid._files.access import located, size_of
from lucid._files.archive import data_offset, reading_entry
from lucid._files.held_file import HeldStream
from lucid._files.safetensors import as_stored
from lucid._files.stored_arrays import StoredArray
from lucid._files.tensor_io import read_entry_tensor, read_tensor
from lucid._files.torch_pickle import SavedTensor, itemsize_of, read_torch_pickle, with_tensors

_PICKLE = re.compile(r"([^/]*/)data\.pkl")
_CHUNK = 2**20
_SMALL_PICKLE = 2**22  # bytes; a larger one may not be compressed to less than its archive's size


@dataclass
class _Span:
    """Consecutive elements of a storage, and the tensors that lie within them."""

    start: int
    stop: int
    tensors: list[SavedTensor]

    @property
    def shape(self) -> Shape:
        return filling_shape([each.layout for each in self.tensors], self.stop - self.start)


def is_torch_archive(archive: zipfile.ZipFile) -> bool:
    """Tell a PyTorch file from other zip files."""
    return any(map(_PICKLE.fullmatch, archive.namelist()))


def read_torch_archive(stream: IO[bytes], archive: zipfile.ZipFile, device: device) -> Any:
    """Return the saved object. Every tensor is checked before the data of any is read."""
    file = TorchFile(stream, archive, device)
    obj, saved = read_torch_pickle(file.read_pickle())
    groups: dict[tuple[str, str], list[SavedTensor]] = defaultdict(list)
    for each in saved:
        file.check(each)
        groups[each.storage.key, each.code].append(each)
    tensors: dict[SavedTensor, Tensor] = {}
    for (key, code), group in groups.items():
        tensors.update(file.read_tensors(key, code, group))
    return with_tensors(obj, tensors.__getitem__)


class TorchFile:
    """The entries of such a file."""

    def __init__(self, stream: IO[bytes], archive: zipfile.ZipFile, device: device) -> None:
        self._stream, self._archive, self._device = stream, archive, device
        self._entries = {entry.filename: entry for entry in archive.infolist()}
        folders = [found[1] for found in map(_PICKLE.fullmatch, self._entries) if found]
        if len(folders) > 1:
            raise InvalidArgument("the archive holds the contents of several PyTorch files")
        self._folder = folders[0]
        if f"{self._folder}constants.pkl" in self._entries:
            raise InvalidArgument(
                "this is TorchScript, which is code. If you trust it, take out its weights where "
                "PyTorch is installed: torch.save(torch.jit.load(path, 'cpu').state_dict(), "
                "'converted.pt')"
            )
        if not any(entry.CRC for entry in self._entries.values()):  # see set_crc32_options
            for entry in self._entries.values():
                entry.CRC = None  # type: ignore[assignment]
        self._is_big_endian = self._read_byte_order() == b"big"

    def read_pickle(self) -> bytes:
        """Return the bytes of the pickle."""
        entry = self._entry("data.pkl")
        if entry.file_size > _SMALL_PICKLE + size_of(self._stream):
            raise InvalidArgument(
                f"its pickle is compressed, and claims {entry.file_size:,} bytes; torch.save "
                "does not compress, so use the file as it wrote it"
            )
        with reading_entry(self._archive, entry) as contents:
            return contents.read()

    def read_storage(self, key: str, code: str, shape: Shape, device: device) -> Tensor:
        """Return a whole storage as one tensor."""
        entry, stored = self._entry(f"data/{key}"), self._stored(code, shape)
        if stored.nbytes != entry.file_size:
            raise _wrong_size_error(entry, stored.nbytes)
        with reading_entry(self._archive, entry) as contents:
            return read_entry_tensor(self._stream, entry, contents, stored, device)

    def check(self, tensor: SavedTensor) -> None:
        """Raise unless a tensor lies within its storage."""
        storage, (shape, strides, offset) = tensor.storage, tensor.layout
        entry, itemsize = self._entry(f"data/{storage.key}"), itemsize_of(tensor.code)
        if storage.length != entry.file_size // itemsize_of(storage.code):
            raise _wrong_size_error(entry, storage.length * itemsize_of(storage.code))
        if 0 in shape:
            return
        stop = stop_of(tensor.layout)
        if stop * itemsize > entry.file_size:
            raise InvalidArgument(
                f"the file is damaged: a tensor of shape {shape}, strides {strides} and offset "
                f"{offset} reaches past the {entry.file_size:,} bytes of {entry.filename!r}"
            )
        if math.prod(shape) > stop - offset:  # it repeats elements, so the file does not bound it
            check_allocation(shape, itemsize)

    def read_tensors(
        self, key: str, code: str, saved: list[SavedTensor]
    ) -> Iterator[tuple[SavedTensor, Tensor]]:
        """Yield the tensors that one storage holds, each with its record."""
        entry = self._entry(f"data/{key}")
        spans = _spans([each for each in saved if 0 not in each.layout.shape])
        bases = self._read_spans(entry, code, spans)
        with located(entry.filename):
            for span, base in zip(spans, bases, strict=True):
                for each in span.tensors:
                    yield each, _finished(_part_of(base, span, each.layout), each)
            for each in saved:
                if 0 in each.layout.shape:
                    stored = self._stored(code, each.layout.shape)
                    yield each, _finished(read_tensor(io.BytesIO(), stored, self._device), each)

    def _read_spans(self, entry: zipfile.ZipInfo, code: str, spans: list[_Span]) -> list[Tensor]:
        stream, device = self._stream, self._device
        arrays = [
            (span.start * itemsize_of(code), self._stored(code, span.shape)) for span in spans
        ]
        tensors = []
        with reading_entry(self._archive, entry) as contents:
            if len(arrays) == 1 and arrays[0][1].nbytes == entry.file_size:
                return [read_entry_tensor(stream, entry, contents, arrays[0][1], device)]
            if isinstance(stream, HeldStream) and entry.compress_type == zipfile.ZIP_STORED:
                origin = data_offset(stream, entry)
                for start, stored in arrays:
                    stream.seek(origin + start)
                    tensors.append(read_tensor(stream, stored, device, entry.filename))
                return tensors
            position = 0
            for start, stored in arrays:
                _skip(contents, start - position)
                tensors.append(read_tensor(contents, stored, device))
                position = start + stored.nbytes
            _skip(contents, entry.file_size - position)  # the checksum is compared at the end
        return tensors

    def _stored(self, code: str, shape: Shape) -> StoredArray:
        return as_stored(code, shape)._replace(is_swapped=self._is_big_endian)

    def _entry(self, name: str) -> zipfile.ZipInfo:
        if self._folder + name not in self._entries:
            raise InvalidArgument(f"the file is damaged: it lacks the entry {name!r:.200}")
        return self._entries[self._folder + name]

    def _read_byte_order(self) -> bytes:
        order = b"little"  # which PyTorch too assumes of the files from before it was recorded
        for name, entry in self._entries.items():
            if not name.startswith(f"{self._folder}data/"):
                # Opening each finds a damaged name, which would pass for a missing record.
                with reading_entry(self._archive, entry) as contents:
                    if name == f"{self._folder}byteorder":
                        order = contents.read(16)
        if order not in (b"little", b"big"):
            raise InvalidArgument(f"the file is damaged: its byte order is {order!r}")
        return order


def _wrong_size_error(entry: zipfile.ZipInfo, claimed: int) -> InvalidArgument:
    return InvalidArgument(
        f"the file is damaged: {entry.filename!r} has {entry.file_size:,} bytes, and the "
        f"pickle claims {claimed:,}"
    )


def filling_shape(layouts: list[Layout], count: int) -> Shape:
    """Return the shape of a layout that fills `count` elements, in their order, or a flat one."""
    for layout in layouts:
        shape, strides, _ = layout
        by_stride = layout.permute(sorted(range(len(shape)), key=lambda dim: -strides[dim]))
        for each in (layout, by_stride):
            if math.prod(shape) == count and each.is_contiguous():
                return each.shape
    return (count,)


def view_of(base: Tensor, layout: Layout) -> Tensor:
    """Return the view with a layout from a file, which is known to lie within `base`."""
    shape = layout.shape
    # The stride of a dimension of size 1 can be anything, and nothing has checked it.
    dims = zip(shape, layout.strides, contiguous(shape).strides, strict=True)
    strides = tuple(stride if size > 1 else usual for size, stride, usual in dims)
    return make_view(base, lambda _: Layout(shape, strides, layout.offset))


def stop_of(layout: Layout) -> int:
    """Return the position after the last element of a layout that has any."""
    steps = zip(layout.shape, layout.strides, strict=True)
    return layout.offset + sum((size - 1) * stride for size, stride in steps) + 1


def _spans(tensors: list[SavedTensor]) -> list[_Span]:
    spans: list[_Span] = []
    for tensor in sorted(tensors, key=lambda each: each.layout.offset):
        if not spans or tensor.layout.offset >= spans[-1].stop:
            spans.append(_Span(tensor.layout.offset, 0, []))
        spans[-1].stop = max(spans[-1].stop, stop_of(tensor.layout))
        spans[-1].tensors.append(tensor)
    return spans


def _part_of(base: Tensor, span: _Span, layout: Layout) -> Tensor:
    if len(span.tensors) == 1 and layout.shape == base.shape and layout.is_contiguous():
        return base
    return view_of(base, layout._replace(offset=layout.offset - span.start))


def _finished(tensor: Tensor, saved: SavedTensor) -> Tensor:
    tensor = tensor.conj() if saved.is_conjugated else tensor
    tensor = tensor.neg() if saved.is_negated else tensor
    return tensor.requires_grad_() if saved.requires_grad else tensor


def _skip(contents: IO[bytes], count: int) -> None:
    for done in range(0, count, _CHUNK):
        contents.read(min(_CHUNK, count - done))
