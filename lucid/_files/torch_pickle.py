"""What the pickle in a PyTorch file may hold. Its tensors become records of where their data is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from lucid._core.base import dtypes
from lucid._core.base.devices import device
from lucid._core.base.errors import DeviceUnavailable, InvalidType
from lucid._core.base.layout import Layout
from lucid._files.pickle_tree import Name, damaged_error, parse_pickle
from lucid._files.pickle_values import PLAIN_CONSTRUCTORS, PLAIN_NAMES, Builder, as_sizes, expect
from lucid._files.safetensors import CODES, as_stored

_DTYPES = {f"torch.{dtype.name}": dtype for dtype in CODES}
# Element types go by the codes of safetensors, whose reader knows their bytes.
_ELEMENTS = {name: CODES[dtype] for name, dtype in _DTYPES.items()} | {
    "torch.float8_e4m3fn": "F8_E4M3",
    "torch.float8_e5m2": "F8_E5M2",
    "torch.float8_e4m3fnuz": "F8_E4M3FNUZ",
    "torch.float8_e5m2fnuz": "F8_E5M2FNUZ",
    "torch.float8_e8m0fnu": "F8_E8M0",
}
STORAGES = {
    "torch.BoolStorage": "BOOL",
    "torch.ByteStorage": "U8",
    "torch.CharStorage": "I8",
    "torch.ShortStorage": "I16",
    "torch.IntStorage": "I32",
    "torch.LongStorage": "I64",
    "torch.HalfStorage": "F16",
    "torch.BFloat16Storage": "BF16",
    "torch.FloatStorage": "F32",
    "torch.DoubleStorage": "F64",
    "torch.ComplexFloatStorage": "C64",
    "torch.storage.UntypedStorage": "U8",
}
_TENSOR_CLASSES = {"torch.Tensor", "torch.nn.parameter.Parameter"}
_FIXES = {
    "torch._utils._rebuild_sparse_tensor": "call to_dense() on its sparse tensors",
    "torch._utils._rebuild_qtensor": "call dequantize() on its quantised tensors",
    "torch._utils._rebuild_nested_tensor": "call unbind() on its nested tensors",
    "torch._utils._rebuild_meta_tensor_no_storage": "leave out its meta tensors",
    "torch.ComplexDoubleStorage": "cast its complex128 tensors to complex64",
    "torch.complex32": "cast its complex32 tensors to complex64",
}
_USUAL_FIX = "keep only tensors and plain values (of a model, its state_dict())"


@dataclass(frozen=True)
class Storage:
    """An entry of the archive, which is claimed to hold `length` elements of one type."""

    key: str
    code: str
    length: int


@dataclass(frozen=True, eq=False)
class SavedTensor:
    """A tensor as the pickle describes it. The layout is not yet checked against the storage."""

    storage: Storage
    code: str
    layout: Layout
    requires_grad: bool
    is_conjugated: bool
    is_negated: bool


def itemsize_of(code: str) -> int:
    """Return the bytes that one element takes in the file."""
    return as_stored(code, ()).nbytes


def read_torch_pickle(data: bytes) -> tuple[Any, list[SavedTensor]]:
    """Return the object, with a `SavedTensor` for each tensor, and a list of those."""
    tree = parse_pickle(data, _check_name)
    saved: list[SavedTensor] = []

    def note(tensor: SavedTensor) -> SavedTensor:
        saved.append(tensor)
        return tensor

    obj = Builder(_CONSTRUCTORS, _storage, len(data)).build(tree)
    return with_tensors(obj, note), saved


def with_tensors(obj: Any, convert: Callable[[SavedTensor], Any]) -> Any:
    """Return a copy of the object in which each tensor is converted, once."""
    return _copied(obj, convert, {})


def _copied(obj: Any, convert: Callable[[SavedTensor], Any], done: dict[int, Any]) -> Any:
    if isinstance(obj, (Name, Storage)):
        return _dtype(obj)
    if not isinstance(obj, (SavedTensor, dict, list, tuple, set, frozenset)):
        return obj
    if id(obj) not in done:
        copy = partial(_copied, convert=convert, done=done)
        if isinstance(obj, SavedTensor):
            done[id(obj)] = convert(obj)
        elif isinstance(obj, dict):
            done[id(obj)] = type(obj)({copy(key): copy(value) for key, value in obj.items()})
        else:
            done[id(obj)] = type(obj)(map(copy, obj))
    return done[id(obj)]


def _check_name(name: str) -> None:
    if name not in _NAMES:
        raise _refusal(name)


def _refusal(name: str) -> InvalidType:
    return InvalidType(
        f"it holds {name!r:.200}, and Lucid builds only tensors and plain values, so that no file "
        "can run code. If you trust the file, read it with torch.load(path, 'cpu', "
        f"weights_only=False), {_FIXES.get(name, _USUAL_FIX)}, and give the result to torch.save"
    )


def _dtype(value: Name | Storage) -> dtypes.dtype:
    if isinstance(value, Name) and value.text in _DTYPES:
        return _DTYPES[value.text]
    raise _refusal(value.text if isinstance(value, Name) else "torch.Storage")


def _storage(reference: object) -> Storage:
    match reference:  # the device that it was on makes no difference to its bytes
        case (str("storage"), Name(name), str(key), str(), int(length)) if (
            name in STORAGES and 0 <= length < 2**63
        ):
            return Storage(key, STORAGES[name], length)
    raise damaged_error("it refers to something other than a storage")


def _tensor(
    storage: object,
    offset: object,
    shape: object,
    strides: object,
    requires_grad: object = False,
    hooks: object = None,
    flags: object = None,
) -> SavedTensor:
    layout = Layout(as_sizes(shape), as_sizes(strides), *as_sizes((offset,)))
    flags = {} if flags is None else expect(flags, dict)
    if len(layout.shape) != len(layout.strides) or set(flags) - {"conj", "neg"}:
        raise ValueError
    storage = expect(storage, Storage)
    conj, neg = (expect(flags.get(flag, False), bool) for flag in ("conj", "neg"))
    return SavedTensor(storage, storage.code, layout, expect(requires_grad, bool), conj, neg)


def _tensor_of_dtype(*arguments: object) -> SavedTensor:
    """Newer dtypes have no storage class, and come as a seventh argument."""
    (dtype,) = arguments[6:7]
    return replace(_tensor(*arguments[:6], *arguments[7:]), code=_element(dtype))


def _element(dtype: object) -> str:
    if (name := expect(dtype, Name).text) not in _ELEMENTS:
        raise ValueError
    return _ELEMENTS[name]


def _parameter(
    data: object, requires_grad: object, hooks: object = None, attributes: object = None
) -> SavedTensor:
    return replace(expect(data, SavedTensor), requires_grad=expect(requires_grad, bool))


def _tensor_with_attributes(
    constructor: object, kind: object, arguments: object, attributes: object
) -> Any:
    name = expect(constructor, Name).text
    if name not in _TENSOR_CONSTRUCTORS or expect(kind, Name).text not in _TENSOR_CLASSES:
        raise ValueError
    return _TENSOR_CONSTRUCTORS[name](*expect(arguments, tuple))


def _tensor_from_device(
    data: object, dtype: object, place: object, requires_grad: object
) -> SavedTensor:
    """Devices without storages, such as XLA, save a copy that is on the CPU."""
    if expect(data, SavedTensor).code != _element(dtype):
        raise ValueError
    return _parameter(data, requires_grad)


def _device(kind: object, index: object = None) -> device | str:
    name = expect(kind, str)
    if name not in ("cpu", "mps", "meta"):
        return name if index is None else f"{name}:{expect(index, int)}"
    try:
        return device(name)
    except DeviceUnavailable:
        return "metal"  # as in a checkpoint


_TENSOR_CONSTRUCTORS: dict[str, Callable[..., SavedTensor]] = {
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_tensor_v3": _tensor_of_dtype,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": _tensor_from_device,
}
_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    **PLAIN_CONSTRUCTORS,
    **_TENSOR_CONSTRUCTORS,
    "torch._tensor._rebuild_from_type_v2": _tensor_with_attributes,
    "torch.Size": lambda sizes: tuple(expect(each, int) for each in expect(sizes, tuple)),
    "torch.device": _device,
}
_NAMES = {*PLAIN_NAMES, *_CONSTRUCTORS, *_ELEMENTS, *STORAGES, *_TENSOR_CLASSES}
