"""`save`, `load` and `open`: a name picks the format to write, and content the one to read."""

from __future__ import annotations

import os
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from lucid._core import (
    Tensor,
    deferred_copy,
    deferred_tensor,
    from_host,
    is_deferred,
    move,
    snapshot,
)
from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU, DeviceLike, as_device, device as Device
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._files import gguf_header, npy
from lucid._files.access import File, located, reading, size_of, writing
from lucid._files.archive import open_archive, reading_entry, writing_entry
from lucid._files.array_sources import ArraySource, is_sliceable
from lucid._files.checkpoint import encode_checkpoint, is_array, is_checkpoint, read_checkpoint
from lucid._files.gguf import read_gguf
from lucid._files.model_folder import weights_in
from lucid._files.safetensors import METADATA, SafetensorsFile, write_safetensors
from lucid._files.shards import looks_like_index, read_index, read_shards
from lucid._files.stored_arrays import StoredArray
from lucid._files.tensor_io import evaluate_for_writing, read_entry_tensor, read_tensor
from lucid._files.torch_archive import is_torch_archive, read_torch_archive
from lucid._ops.basics import from_data

_OTHER_FORMATS = {
    rb"(?s)\x80[\x02-\x05](\x95.{8})?\x8a\x0al\xfc\x9cF": (
        "this is torch.save's old format, from before PyTorch 1.6, and only its zip format is "
        "read. Convert it where PyTorch is installed: "
        "torch.save(torch.load(path, 'cpu', weights_only=True), 'converted.pt')"
    ),
    rb"\x80[\x02-\x05]": (
        "this is a pickle, which can run code, and not a file from torch.save. If you trust it, "
        "convert it: lucid.save(pickle.load(open(path, 'rb')), 'converted.ckpt')"
    ),
    rb"\x1f\x8b": "this is gzip data; unpack it, or pass gzip.open(path)",
    rb"version https://git-lfs": "this is a Git LFS pointer, not the data; run git lfs pull",
    rb"(?i)\s*<(!doctype|html)": "this is a web page, not the data; download the file again",
    rb"\x89HDF": "this is an HDF5 file; give a dataset from h5py to lucid.open or lucid.tensor",
    rb'\s*\{\s*"': "this is JSON, where tensors are expected",
    rb"\Z": "there is nothing to read: the file is empty, or is open at its end",
}
_PLAIN_FORMATS = (".npy", ".npz", ".safetensors")
_ZIP_STRAYS = re.compile(r"__MACOSX/.*|(.*/)?(\.DS_Store)?", re.DOTALL)  # and folders
_MAX_ENTRY_NAME = 2**16 - 1 - len(".npy")


@op(planned=False)
def save(obj: object, path: File) -> None:
    """Evaluate `obj` and write it to a path, which is replaced in one step, or to a binary file.

    A name that ends in `.npy` takes one tensor; `.safetensors` or `.npz`, a dict from names to
    tensors. Any other name gets a checkpoint, which holds nested dicts, lists and tuples of
    tensors and plain values. NumPy, PyTorch and MLX arrays count as tensors. No pickle is written.

    A deferred tensor is computed and written a piece at a time, so it may be larger than memory,
    and may come from the very file that is replaced.

    Args:
        obj: What to save.
        path: A `str`, a `Path`, or a file opened in binary mode, which stays open.

    Raises:
        InvalidType: The format cannot hold something in `obj`. The old file is unchanged.

    Example:
        >>> import lucid, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     lucid.save(lucid.arange(4), f"{folder}/x.npy")
        ...     lucid.save(lucid.open(f"{folder}/x.npy") * 2, f"{folder}/x.npy")
        ...     lucid.load(f"{folder}/x.npy")
        tensor([0, 2, 4, 6])
    """
    if isinstance(obj, str | os.PathLike) and isinstance(path, Tensor | Mapping | list | tuple):
        raise InvalidType("the object comes first and the path second: save(obj, path)")
    name = path if isinstance(path, str | os.PathLike) else getattr(path, "name", "")
    name = os.fsdecode(name).lower() if isinstance(name, str | bytes | os.PathLike) else ""
    suffix = next((each for each in _PLAIN_FORMATS if name.endswith(each)), None)
    if suffix is None:
        tensors, metadata = encode_checkpoint(obj)
    elif suffix == ".npy":
        tensors, metadata = {"": _stored_tensor(obj, suffix)}, {}
    else:
        tensors, metadata = _stored_tensors(obj, suffix), {}
    with writing(path, may_be_large=any(map(is_deferred, tensors.values()))) as stream:
        evaluate_for_writing(tensors.values())
        if suffix == ".npy":
            npy.write_npy_tensor(stream, tensors[""])
        elif suffix == ".npz":
            _write_npz(stream, tensors)
        else:
            write_safetensors(stream, tensors, metadata)


@op(planned=False)
def load(
    path: File,
    device: DeviceLike | None = None,
    *,
    map_location: DeviceLike | None = None,
    weights_only: bool | None = None,
) -> Any:
    """Read a checkpoint, safetensors, NPY, NPZ, GGUF or PyTorch file, or a model's folder.

    The content decides the format. From what `torch.save` wrote, only tensors, containers and
    plain values are built, so no file can run code. A quantised GGUF tensor comes in MLX's packing,
    as `weight`, `scales` and `biases`, or in float32 if MLX has no packing for it.

    Args:
        path: A path or a binary file. A Hugging Face folder, or a shard index such as
            `model.safetensors.index.json`, gives the tensors of all its shards in one dict.
        device: The device that the tensors are copied onto, or the default device.
        map_location: PyTorch's name for `device`.
        weights_only: Accepted as in PyTorch, and changes nothing.

    Returns:
        A tensor from NPY, the saved object from a checkpoint or a PyTorch file, and otherwise a
        dict from names to tensors.

    Raises:
        InvalidArgument: The file is damaged, of another format, or holds other objects.
        OSError: It is missing or cannot be read.

    Example:
        >>> import lucid, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     lucid.save({"bias": lucid.zeros(2)}, f"{folder}/model.safetensors")
        ...     lucid.load(folder)
        {'bias': tensor([0., 0.])}
    """
    if device is not None and map_location is not None:
        raise InvalidArgument("device and map_location mean the same; give one of them")
    target = as_device(map_location if device is None else device)
    return _read(path, target, hold=False, may_be_index=True)


@op(planned=False)
def open(source: Any, *, device: DeviceLike | None = None) -> Any:
    """Return what `load` would, with deferred tensors: only headers are read now.

    Rows are read when a result needs them, so the data may be larger than memory. A write to a
    tensor never reaches the file. If the file is replaced or deleted, the tensors keep their
    values; if it is truncated or rewritten in place, the next read raises.

    Args:
        source: What `load` takes: a path or a binary file in any of its formats, a shard index or
            a model's folder. Or any object with `shape`, `dtype` and NumPy's slicing,
            such as a `numpy.memmap` or an h5py or Zarr array, which gives one tensor. That object
            is not copied, so keep it open and unchanged.
        device: The device of the tensors, or the default device.

    Example:
        >>> import lucid, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     lucid.save(lucid.arange(3000).reshape(1000, 3), f"{folder}/table.npy")
        ...     table = lucid.open(f"{folder}/table.npy")
        >>> (table * 10)[[500, 2]]  # reads two rows
        tensor([[15000, 15010, 15020],
                [   60,    70,    80]])
    """
    if isinstance(source, Tensor):
        return move(deferred_copy(source), as_device(device, source.device))
    target = as_device(device)
    if isinstance(source, str | os.PathLike) or not is_sliceable(source):
        if not isinstance(source, str | os.PathLike) and not hasattr(source, "read"):
            raise InvalidType(
                "expected a path, a file opened in binary mode, or an array with shape, dtype and "
                f"slicing, got {describe(source)}; of an HDF5 or Zarr group, give one array"
            )
        return _read(source, target, hold=True, may_be_index=True)
    array = ArraySource(source)
    if not array.shape or 0 in array.shape:
        return from_host(array.whole(), array.dtype, target)
    return deferred_tensor(array, target)


def _read(path: File, device: Device, *, hold: bool, may_be_index: bool = False) -> Any:
    if may_be_index and isinstance(path, str | os.PathLike) and os.path.isdir(path):
        path = weights_in(Path(path))
    with reading(path, hold=hold) as stream:
        size, start = size_of(stream), stream.read(64)
        stream.seek(0)
        # A header's length can begin like any other format, but its upper half is zero.
        has_header = start[8:].lstrip().startswith(b"{")
        if not has_header or any(start[4:8]):
            if start.startswith(npy.MAGIC):
                return read_tensor(stream, _read_npy_header(stream, size), device)
            if start.startswith(gguf_header.MAGIC):
                return read_gguf(stream, device)
            if start.startswith(b"PK"):
                archive = open_archive(stream)
                read = read_torch_archive if is_torch_archive(archive) else _read_npz
                return read(stream, archive, device)
            if may_be_index and (looks_like_index(start) or _is_faulty_json(path, start)):
                files = read_index(stream)
                return read_shards(files, path, lambda shard: _read(shard, device, hold=hold))
            if not has_header:
                raise InvalidArgument(_explain(start))
        file = SafetensorsFile(stream)
        return read_checkpoint(file, device) if is_checkpoint(file) else file.tensors(device)


def _is_faulty_json(path: File, start: bytes) -> bool:
    """Tell whether a file is JSON by its name alone, so that the parser should name the fault."""
    is_json = isinstance(path, str | os.PathLike) and Path(path).suffix == ".json"
    return is_json and not any(re.match(signature, start) for signature in _OTHER_FORMATS)


def explain_format(start: bytes) -> str | None:
    """Say what a file is, and what to do, if it starts like one that people mistake for tensors."""
    cut_in_length = 2 < len(start) <= 8 and not any(start[4:])
    for signature, message in _OTHER_FORMATS.items():
        if re.match(signature, start) and not cut_in_length:
            return message
    return None


def _explain(start: bytes) -> str:
    return explain_format(start) or (
        "this is truncated, or is not a checkpoint, safetensors, NPY or NPZ file, nor "
        "one from torch.save or in GGUF: "
        f"it starts with {start[:16]!r}"
    )


def _stored_tensor(obj: object, suffix: str) -> Tensor:
    if not is_array(obj):
        raise InvalidType(
            f"{suffix} needs a tensor here, got {describe(obj)}; a checkpoint (a name such as "
            "'state.ckpt') holds nested data and plain values"
        )
    tensor = snapshot(obj) if isinstance(obj, Tensor) else from_data.tensor(obj, device=CPU)
    dtype = tensor.dtype
    if dtype is dtypes.int4 or (dtype is dtypes.bfloat16 and suffix != ".safetensors"):
        raise InvalidType(
            f"{suffix} has no {dtype.name}; cast to {dtypes.numpy_dtype(dtype)} first, or write a "
            "checkpoint (a name such as 'state.ckpt')"
        )
    return tensor


def _stored_tensors(obj: object, suffix: str) -> dict[str, Tensor]:
    if not isinstance(obj, Mapping):
        raise InvalidType(
            f"{suffix} holds a dict from names to tensors, got {describe(obj)}; a checkpoint "
            "(a name such as 'state.ckpt') holds other data"
        )
    tensors = {}
    for name, value in obj.items():
        if not isinstance(name, str):
            raise InvalidType(f"the names in {suffix} are strings, got {describe(name)}")
        if not _can_name(name, suffix):
            raise InvalidArgument(f"{suffix} cannot hold the name {name[:100]!r}; choose another")
        with located(f"obj[{name!r}]"):
            tensors[name] = _stored_tensor(value, suffix)
    return tensors


def _can_name(name: str, suffix: str) -> bool:
    encoded = name.encode(errors="replace")
    if encoded.decode() != name:
        return False
    if suffix == ".safetensors":
        return name != METADATA
    stray = _ZIP_STRAYS.fullmatch(f"{name}.npy")
    return "\0" not in name and len(encoded) <= _MAX_ENTRY_NAME and not stray


def _write_npz(stream: IO[bytes], tensors: dict[str, Tensor]) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        for name, tensor in tensors.items():
            with writing_entry(archive, f"{name}.npy") as entry:
                npy.write_npy_tensor(entry, tensor)


def _read_npz(stream: IO[bytes], archive: zipfile.ZipFile, device: Device) -> dict[str, Tensor]:
    tensors = {}
    for entry in archive.infolist():
        with reading_entry(archive, entry) as contents:  # opening tells a stray from a damaged name
            if _ZIP_STRAYS.fullmatch(entry.filename):
                continue
            if not entry.filename.endswith(".npy"):
                raise InvalidArgument("an NPZ file holds only .npy files; unpack this zip first")
            name = entry.filename.removesuffix(".npy")
            stored = _read_npy_header(contents, entry.file_size, name)
            tensors[name] = read_entry_tensor(stream, entry, contents, stored, device)
    return tensors


def _read_npy_header(stream: IO[bytes], size: int, name: str | None = None) -> StoredArray:
    stored = npy.read_header(stream, size)
    if stored.element.names is not None:
        raise InvalidType(
            f"this holds records with the fields {stored.element.names}, not numbers; read an .mts "
            "file with lucid.labeled.load, and other records with numpy.load"
        )
    if stored.element.type is np.complex128:
        source = "numpy.load(path)" + ("" if name is None else f"[{name!r}]")
        raise InvalidType(
            f"MLX has no complex128; use lucid.tensor({source}, dtype=lucid.complex64)"
        )
    return stored
