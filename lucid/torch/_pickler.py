"""Pickling under PyTorch's names, so that it can read the result."""

from __future__ import annotations

import functools
import pickle
import sys
from collections import OrderedDict
from dataclasses import dataclass
from types import FunctionType
from typing import IO, Any, NoReturn

from lucid._core import is_deferred, layout_of, snapshot
from lucid._core.base import dtypes
from lucid._core.base.devices import META, device, is_metal
from lucid._core.base.errors import InvalidType
from lucid._core.base.layout import Layout, contiguous
from lucid._core.tensor.base import whole
from lucid._files.safetensors import CODES
from lucid._files.torch_pickle import STORAGES
from lucid._tensor import Tensor
from lucid.nn import Buffer, Module, Parameter
from lucid.torch import _kinds
from lucid.torch._module_state import state_for_pytorch
from lucid.torch._size import Size

_UNTYPED = "torch.storage.UntypedStorage"
_STORAGE_NAMES = {code: name for name, code in STORAGES.items() if name != _UNTYPED}


@dataclass(frozen=True)
class _Global:
    """One of PyTorch's names, which need not exist here."""

    path: str

    def __call__(self) -> NoReturn:  # pickle insists that a constructor is callable
        raise NotImplementedError


@dataclass(frozen=True)
class _Stored:
    reference: tuple[Any, ...]


_named = functools.cache(_Global)  # one object for each name, which the pickle then spells once


class Pickler(pickle._Pickler):  # the one in C can only write names that it can import
    """Writes tensors as references to `storages`, which it collects."""

    write: Any

    def __init__(self, file: IO[bytes], protocol: int) -> None:
        super().__init__(file, protocol)
        self.storages: dict[str, Tensor] = {}
        self._known: dict[object, _Stored] = {}

    def persistent_id(self, obj: Any) -> Any:
        """Return the reference to a storage."""
        return obj.reference if type(obj) is _Stored else None

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        """Write an object, or PyTorch's name for it."""
        obj = _renamed(obj)
        if type(obj) is _Global and id(obj) not in self.memo:  # type: ignore[attr-defined]
            module, _, name = obj.path.rpartition(".")
            self.write(pickle.GLOBAL + f"{module}\n{name}\n".encode())
            self.memoize(obj)  # type: ignore[attr-defined]
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def reducer_override(self, obj: Any) -> Any:
        """Describe Lucid's objects as PyTorch describes its own."""
        if isinstance(obj, Tensor):
            return self._tensor(obj)
        if isinstance(obj, Size):
            return _named("torch.Size"), (tuple(obj),)
        if isinstance(obj, device):
            kind = "mps" if is_metal(obj) else obj.type
            return _named("torch.device"), (kind,) if obj.index is None else (kind, obj.index)
        if isinstance(obj, Module):
            reduced: Any = obj.__reduce_ex__(2)
            make, arguments, *rest = reduced
            if rest and isinstance(rest[0], dict):
                rest[0] = state_for_pytorch(obj, rest[0])
            return make, arguments, *rest
        return NotImplemented

    def _tensor(self, tensor: Tensor) -> tuple[Any, ...]:
        attributes, kind = dict(vars(tensor)), type(tensor)
        if isinstance(tensor, Parameter):
            arguments: Any = tensor.detach(), tensor.requires_grad, OrderedDict()
            if attributes:
                return _rebuild("parameter_with_state"), (*arguments, attributes)
            return _rebuild("parameter"), arguments
        if kind is Buffer:  # in PyTorch, a tensor with a mark
            attributes, kind = attributes | {"_is_buffer": True}, Tensor
        make, arguments = self._values(tensor)
        if kind is Tensor and not attributes:
            return make, arguments
        return _named("torch._tensor._rebuild_from_type_v2"), (make, kind, arguments, attributes)

    def _values(self, tensor: Tensor) -> tuple[_Global, Any]:
        dtype, requires_grad = tensor.dtype, tensor.requires_grad
        if dtype not in CODES:
            raise InvalidType(f"PyTorch's files hold no {dtype.name}; cast it, or use lucid.save")
        base, (shape, strides, offset) = _placed(tensor)
        if tensor.device is META:
            return _rebuild("meta_tensor_no_storage"), (dtype, shape, strides, requires_grad)
        arguments: Any = (
            self._stored(base),
            offset,
            shape,
            strides,
            requires_grad,
            OrderedDict(),
        )
        if CODES[dtype] in _STORAGE_NAMES:
            return _rebuild("tensor_v2"), arguments
        return _rebuild("tensor_v3"), (*arguments, dtype)

    def _stored(self, base: Tensor) -> _Stored:
        if base._storage not in self._known:
            key, name = str(len(self.storages)), _STORAGE_NAMES.get(CODES[base.dtype], _UNTYPED)
            length = base.nbytes if name == _UNTYPED else base.numel()
            place = "mps:0" if is_metal(base.device) else "cpu"
            self.storages[key] = snapshot(base)
            self._known[base._storage] = _Stored(("storage", _named(name), key, place, length))
        return self._known[base._storage]


def _rebuild(what: str) -> _Global:
    return _named(f"torch._utils._rebuild_{what}")


def _placed(tensor: Tensor) -> tuple[Tensor, Layout]:
    """Return the tensor that a storage is written from, and where this one lies in it."""
    view, layout = tensor._view, layout_of(tensor)
    if view is None:
        return tensor, layout
    is_strided = not (view.part or view.window.seen_as) and min(layout.strides, default=0) >= 0
    if not is_strided or 0 in layout.shape or is_deferred(whole(tensor._storage)):
        return snapshot(tensor), contiguous(layout.shape)
    shift = 0 if view.shift is None else int(view.shift)
    return whole(tensor._storage), layout._replace(offset=layout.offset + shift)


def _renamed(obj: Any) -> Any:
    if isinstance(obj, dtypes.dtype):
        return _named(f"torch.{obj.name}")
    if isinstance(obj, _kinds.memory_format | _kinds.layout):
        return _named(repr(obj))
    if obj is Tensor:
        return _named("torch.Tensor")
    if not isinstance(obj, type | FunctionType) or not str(obj.__module__).startswith("lucid"):
        return obj
    # `lucid.nn.Linear` is `torch.nn.Linear`, but `lucid.gather` is not `torch.gather`.
    module, name = obj.__module__.replace("lucid", "torch", 1), obj.__name__
    for home in (module, "torch"):
        if getattr(sys.modules.get(home), "__dict__", {}).get(name) is obj:
            return _named(f"{home}.{name}")
    return obj
