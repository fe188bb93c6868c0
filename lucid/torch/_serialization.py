"""`torch.save` and `torch.load`, which exchange files with PyTorch."""

from __future__ import annotations

import io
import os
import pickle
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import IO, Any

import lucid
from lucid._core.api.arguments import describe
from lucid._core.base.devices import CPU
from lucid._core.base.errors import (
    DeviceUnavailable,
    InvalidArgument,
    InvalidType,
    LucidError,
    Unsupported,
)
from lucid._files.access import File, reading, writing
from lucid._files.archive import open_archive
from lucid._files.pickle_tree import damaged_error
from lucid._files.save_load import explain_format
from lucid._files.torch_archive import TorchFile, is_torch_archive
from lucid._files.torch_storages import fill, unfilled
from lucid._files.torch_writer import write_torch_archive
from lucid.torch import _kinds
from lucid.torch._pickler import Pickler
from lucid.torch._unpickler import Unpickler, WeightsUnpickler

_OLD_FORMAT = re.compile(rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0al\xfc\x9cF", re.DOTALL)
_CUT_SHORT = (EOFError, struct.error)
_NONSENSE = (*_CUT_SHORT, AttributeError, LookupError, OverflowError, TypeError, ValueError)

_safe_globals: list[Any] = []


def save(
    obj: object,
    f: File,
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
    _disable_byteorder_record: bool = False,
) -> None:
    """Write any object that pickles, in PyTorch's zip format. Tensors keep what they share.

    Args:
        obj: The object. A view is written with all of its base, so `clone()` a small one.
        f: A path, which is replaced in one step, or a binary file.
        pickle_module: Must be `pickle`.
        pickle_protocol: PyTorch's `weights_only=True` reads only protocol 2.
        _use_new_zipfile_serialization: Changes nothing: `load` tells the formats apart.
        _disable_byteorder_record: Changes nothing.
    """
    _check_pickle_module(pickle_module)
    pickled = io.BytesIO()
    pickler = Pickler(pickled, pickle_protocol)
    pickler.dump(obj)
    with writing(f, may_be_large=True) as stream:
        write_torch_archive(stream, pickled.getvalue(), pickler.storages)


def load(
    f: File,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read what `save` or PyTorch wrote, in the zip format or that before PyTorch 1.6.

    Args:
        f: A path or a binary file.
        map_location: Where the tensors go, by default where they were: a device, a dict from saved
            devices to new ones, or a function such as `lambda storage, saved_on: storage`.
        pickle_module: Must be `pickle`, if it is given.
        weights_only: Unless this is False, only tensors, plain values, NumPy's numbers and safe
            globals are built. With False, the file can run any code.
        mmap: Changes nothing: a mapped file that shrinks would crash the process, so it is read.
        **pickle_load_args: For the unpickler, such as `encoding`.

    Raises:
        pickle.UnpicklingError: The file names something that is not allowed.
        DeviceUnavailable: A tensor would go to a device that this machine lacks.
    """
    _check_pickle_module(pickle_module or pickle)
    is_trusted = weights_only is not None and not weights_only
    kind = Unpickler if is_trusted else partial(WeightsUnpickler, _safe_by_name())
    unpickler: Callable[..., Unpickler] = partial(
        kind, place=partial(_destination, map_location), **pickle_load_args
    )
    signs_of_damage = _CUT_SHORT if is_trusted else _NONSENSE  # trusted code has errors of its own
    with _opened(f) as stream:
        position, start = stream.tell(), stream.read(64)
        stream.seek(position)
        try:
            if _OLD_FORMAT.match(start):
                return _load_old_format(stream, unpickler)
            if start.startswith(b"PK") and is_torch_archive(archive := open_archive(stream)):
                file = TorchFile(stream, archive, CPU)
                return unpickler(io.BytesIO(file.read_pickle()), file.read_storage).load()
        except LucidError:
            raise
        except signs_of_damage as error:
            raise damaged_error(f"{error!r:.200}") from error
        if isinstance(f, str | os.PathLike) and os.fspath(f).endswith(".safetensors"):
            return lucid.load(f, _destination(map_location, "cpu"))
        raise InvalidArgument(
            explain_format(start)
            or f"torch.save did not write this: it starts with {start[:16]!r}; try lucid.load"
        )


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let `load` use classes and functions, each alone or as `(it, "the.name.in.the.file")`."""
    for each in safe_globals:
        _named(each)
        if each not in _safe_globals:
            _safe_globals.append(each)


def get_safe_globals() -> list[Any]:
    """Return what `add_safe_globals` has allowed."""
    return list(_safe_globals)


def clear_safe_globals() -> None:
    """Undo every `add_safe_globals`."""
    _safe_globals.clear()


@contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """Like `add_safe_globals`, until the block ends."""
    new = [each for each in safe_globals if each not in _safe_globals]
    try:
        add_safe_globals(new)
        yield
    finally:
        _safe_globals[:] = [each for each in _safe_globals if each not in new]


def _safe_by_name() -> dict[str, Any]:
    return dict(map(_named, _safe_globals))


def _named(entry: Any) -> tuple[str, Any]:
    match entry:
        case (member, str(name)):
            return name, member
    if not hasattr(entry, "__qualname__"):
        raise InvalidType(f"a safe global is a class or a function, got {describe(entry)}")
    return f"{entry.__module__}.{entry.__qualname__}", entry


def _check_pickle_module(module: Any) -> None:
    if module is not pickle:
        raise Unsupported(f"only the standard pickle module can be used, got {module!r}")


def _opened(f: Any) -> Any:
    """Use an open file where it stands if that can be done, and not a copy of all its bytes."""
    is_usable = isinstance(f, io.BufferedIOBase) and f.seekable()
    return nullcontext(f) if is_usable else reading(f)


def _load_old_format(stream: IO[bytes], unpickler: Callable[..., Unpickler]) -> Any:
    """Read three pickles of a header, the object, the keys of its storages, and their data."""
    for _ in range(3):
        unpickler(stream, unfilled).load()
    reader = unpickler(stream, unfilled)
    obj, keys = reader.load(), unpickler(stream, unfilled).load()
    if not isinstance(keys, list) or sorted(map(str, keys)) != sorted(reader.storages):
        raise damaged_error("its list of storages is not the one that its tensors use")
    for key in keys:
        fill(stream, reader.storages[key])
    return obj


class _StorageOn:
    """What a `map_location` function gets. It can only be moved, which costs nothing."""

    def __init__(self, device: object) -> None:
        self.device = device

    def to(self, device: object, non_blocking: bool = False) -> _StorageOn:
        return _StorageOn(device)

    def cpu(self) -> _StorageOn:
        return _StorageOn("cpu")

    def mps(self) -> _StorageOn:
        return _StorageOn("mps")

    def cuda(self, device: object = None, non_blocking: bool = False) -> _StorageOn:
        return _StorageOn("cuda")


def _destination(map_location: Any, saved_on: str) -> lucid.device:
    """Return the device for a storage."""
    wanted = saved_on if map_location is None else map_location
    if isinstance(map_location, Mapping):
        wanted = map_location.get(saved_on, saved_on)
    elif callable(map_location):
        moved = map_location(_StorageOn(CPU), saved_on)
        wanted = saved_on if moved is None else moved.device
    device: lucid.device = _kinds.device(wanted)
    if type(device) is not lucid.device:
        raise DeviceUnavailable(
            f"a tensor that was saved on {saved_on!r} would go to '{wanted}', which this machine "
            "lacks; pass map_location='cpu'"
        )
    return device
