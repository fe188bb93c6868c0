"""Checkpoints: a safetensors file whose metadata says how its tensors nest among plain values.

`docs/files.md` defines the format. Files of version 1 must load for ever, so anything new that
can be written needs a new version.
"""

from __future__ import annotations

import base64
import json
import math
import re
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from lucid._core import Tensor, cast, snapshot
from lucid._core.api.arguments import describe
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU, META, device
from lucid._core.base.errors import DeviceUnavailable, InvalidArgument, InvalidType, LucidError
from lucid._files.access import located
from lucid._files.safetensors import METADATA, SafetensorsFile, parse_json
from lucid._ops.basics import from_data

VERSION = 1
MAX_NESTING = 100

_VERSION_KEY = "lucid.version"
_STRUCTURE_KEY = "lucid.structure"
_EXACT_IN_JSON = 2**53  # larger integers would be rounded by many other readers
_CONTAINERS = (list, tuple, Mapping)

_Path = tuple[Any, ...]


def encode_checkpoint(obj: object) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Return the tensors and the metadata that store nested containers and plain values."""
    encoder = _Encoder()
    structure = json.dumps(encoder.encode(obj, ()), separators=(",", ":"))
    return encoder.tensors, {_VERSION_KEY: str(VERSION), _STRUCTURE_KEY: structure}


def is_array(obj: object) -> bool:
    """Tell whether an object is saved as a tensor: it is one, or another library's array."""
    return hasattr(type(obj), "__dlpack__")


def is_checkpoint(file: SafetensorsFile) -> bool:
    """Tell a checkpoint from a plain safetensors file."""
    return _VERSION_KEY in file.metadata or _STRUCTURE_KEY in file.metadata


def read_checkpoint(file: SafetensorsFile, device: device) -> Any:
    """Return what `encode_checkpoint` was given."""
    version = file.metadata.get(_VERSION_KEY, "")
    if not re.fullmatch("[1-9][0-9]{0,8}", version):
        raise _damaged(f"its version is {reprlib.repr(version)}")
    if int(version) > VERSION:
        raise InvalidArgument(
            f"this checkpoint has format version {version}, and this Lucid reads up to version "
            f"{VERSION}; upgrade with: pip install --upgrade lucid-mlx"
        )
    structure = parse_json(file.metadata.get(_STRUCTURE_KEY, ""), "checkpoint's structure")
    decoder = _Decoder(file, device)
    obj = decoder.decode(structure, 0)
    if decoder.unused:
        raise _damaged(f"its structure has no place for tensor {next(iter(decoder.unused))!r}")
    return obj


class _Encoder:
    """Turns an object into JSON data, and collects its tensors under distinct names."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._seen: dict[int, tuple[object, Any]] = {}  # holds each, so that no id is reused

    def encode(self, obj: Any, path: _Path) -> Any:
        if is_array(obj):
            if id(obj) not in self._seen:
                self._seen[id(obj)] = obj, self._tensor(obj, path)
            return self._seen[id(obj)][1]
        if not isinstance(obj, _CONTAINERS):
            return _encode_plain(obj, path)
        if len(path) == MAX_NESTING:
            raise InvalidArgument(
                f"{_spell(path[:4])}... contains itself, or is nested over {MAX_NESTING} deep"
            )
        if isinstance(obj, Mapping):
            pairs = [[self._key(k, path), self.encode(v, (*path, k))] for k, v in obj.items()]
            return {"dict": pairs}
        items = [self.encode(item, (*path, position)) for position, item in enumerate(obj)]
        return items if isinstance(obj, list) else {"tuple": items}

    def _key(self, key: object, path: _Path) -> Any:
        encoded = self.encode(key, (*path, key))
        if not _is_key(key):
            raise InvalidType(
                f"{_spell(path)} has the key {describe(key)}; keys must be plain values or "
                "tuples of them"
            )
        return encoded

    def _tensor(self, obj: Any, path: _Path) -> Any:
        with located(_spell(path)):
            tensor = snapshot(obj) if isinstance(obj, Tensor) else from_data.tensor(obj, None, CPU)
        name = ".".join(map(_name_part, path)).encode(errors="replace").decode() or "tensor"
        while name in self.tensors or name == METADATA:
            name += f"#{len(self.tensors)}"
        self.tensors[name] = cast(tensor, dtypes.int8) if tensor.dtype is dtypes.int4 else tensor
        requires_grad = isinstance(obj, Tensor) and obj.requires_grad
        return {
            "tensor": {"name": name, "dtype": tensor.dtype.name, "requires_grad": requires_grad}
        }


def _encode_plain(obj: object, path: _Path) -> Any:
    if isinstance(obj, np.generic) and obj.dtype.kind in "biufc":
        obj = obj.item()
    match obj:
        case None | bool() | str():
            return obj
        case int():
            return int(obj) if abs(obj) <= _EXACT_IN_JSON else {"int": format(int(obj), "x")}
        case float():
            return float(obj) if math.isfinite(obj) else {"float": repr(float(obj))}
        case complex():
            return {"complex": [_encode_plain(part, path) for part in (obj.real, obj.imag)]}
        case bytes():
            return {"bytes": base64.b64encode(obj).decode()}
        case dtypes.dtype():
            return {"dtype": obj.name}
        case device() if obj is not META:  # which version 1 has no node for
            return {"device": obj._name}
    fix = (
        "a checkpoint holds tensors, numbers, strings, bytes, None, dtypes and devices, in dicts, "
        "lists and tuples"
    )
    if hasattr(obj, "state_dict"):
        fix = "save its .state_dict() instead"
    elif obj is META:
        fix = "save the string 'meta' instead"
    elif type(obj).__module__.startswith("lucid.labeled"):
        fix = "use lucid.labeled.save, or put the bytes of its .save_buffer() here"
    raise InvalidType(f"{_spell(path)} is {describe(obj)}, which cannot be saved; {fix}")


class _Decoder:
    """Turns JSON data back into an object, trusting none of it."""

    def __init__(self, file: SafetensorsFile, device: device) -> None:
        self._file, self._device = file, device
        self.unused = dict(file.entries)
        self._placed: dict[str, Tensor] = {}

    def decode(self, node: Any, depth: int) -> Any:
        if not isinstance(node, dict | list):
            return node
        if isinstance(node, list):
            return self._items(node, depth)
        match list(node.items()):
            case [("tuple", list(items))]:
                return tuple(self._items(items, depth))
            case [("dict", list(pairs))] if all(type(p) is list and len(p) == 2 for p in pairs):
                return self._dict(pairs, depth)
            case [("tensor", {"name": str(name), "dtype": str(dtype), "requires_grad": bool(on)})]:
                return self._tensor(name, dtype, on)
        return _decode_plain(node)

    def _items(self, nodes: list[Any], depth: int) -> list[Any]:
        if depth == MAX_NESTING:
            raise InvalidArgument(f"the checkpoint is nested over {MAX_NESTING} deep")
        return [self.decode(node, depth + 1) for node in nodes]

    def _dict(self, pairs: list[list[Any]], depth: int) -> dict[Any, Any]:
        flat = self._items([node for pair in pairs for node in pair], depth)
        keys, values = flat[::2], flat[1::2]
        if not all(map(_is_key, keys)) or len(set(keys)) < len(keys):
            raise _damaged("a dict has a key twice, or one that is not a plain value")
        return dict(zip(keys, values, strict=True))

    def _tensor(self, name: str, dtype: str, requires_grad: bool) -> Tensor:
        if name in self.unused:
            is_int4 = (dtype, self.unused.pop(name).code) == ("int4", "I8")
            tensor = self._file.tensor(name, self._device, dtypes.int4 if is_int4 else None)
            with located(f"tensor {name!r}"):
                self._placed[name] = tensor.requires_grad_(requires_grad)
        if name not in self._placed or self._placed[name].dtype.name != dtype:
            raise _damaged(f"it has no {dtype} tensor {name!r}")
        return self._placed[name]


def _decode_plain(node: dict[str, Any]) -> object:
    try:
        match list(node.items()):
            case [("int", str(digits))]:
                return int(digits, 16)
            case [("float", "nan" | "inf" | "-inf" as name)]:
                return float(name)
            case [("complex", [real, imag])]:
                return complex(_decode_float(real), _decode_float(imag))
            case [("bytes", str(text))]:
                return base64.b64decode(text, validate=True)
            case [("dtype", str(name))]:
                return dtypes.BY_NAME[name]
            case [("device", "cpu" | "metal" as name)]:
                return device(name)
    except DeviceUnavailable:
        return "metal"  # it equals the device, and lets the rest of the file load here
    except (ValueError, KeyError, TypeError):
        pass
    raise _damaged(f"its structure holds {reprlib.repr(node)}")


def _decode_float(node: Any) -> float:
    return node if isinstance(node, float) else float(node["float"])


def _is_key(obj: object) -> bool:
    if isinstance(obj, tuple):
        return all(map(_is_key, obj))
    return not is_array(obj) and not isinstance(obj, _CONTAINERS)


def _name_part(key: object) -> str:
    short = isinstance(key, str) or (isinstance(key, int) and abs(key) <= _EXACT_IN_JSON)
    return str(key) if short else "_"


def _spell(path: _Path) -> str:
    keys = (repr(key) if isinstance(key, str) else _name_part(key) for key in path)
    return "obj" + "".join(f"[{key}]" for key in keys)


def _damaged(fault: str) -> LucidError:
    return InvalidArgument(f"the checkpoint is damaged: {fault}")
