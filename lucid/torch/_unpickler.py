"""Unpickling what PyTorch pickled: everything, or only tensors, plain values and safe globals."""

from __future__ import annotations

import pickle
import sys
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, ClassVar

import lucid
from lucid._core.base import dtypes
from lucid._core.base.devices import META, device
from lucid._core.base.errors import InvalidType, LucidError, Unsupported
from lucid._core.base.layout import Layout
from lucid._files.checkpoint import MAX_NESTING
from lucid._files.pickle_tree import damaged_error
from lucid._files.pickle_values import MAX_REPEATS, PLAIN_CONSTRUCTORS, PLAIN_NAMES, as_sizes
from lucid._files.safetensors import CODES
from lucid._files.torch_pickle import STORAGES
from lucid._files.torch_storages import LoadedStorage, ReadStorage, unfilled
from lucid._tensor import Tensor
from lucid.nn import Module, Parameter
from lucid.torch import _kinds
from lucid.torch._constructors import make_subclass
from lucid.torch._module_state import state_for_lucid
from lucid.torch._size import Size

_OLD_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}  # protocol 2 uses Python 2's
_INSTRUCTIONS: dict[int, Any] = pickle._Unpickler.dispatch
_DTYPES = {code: dtype for dtype, code in CODES.items()}


class Refusal(LucidError, pickle.UnpicklingError):
    """A file needs more than `weights_only=True` allows."""


@dataclass(frozen=True)
class _StorageType:
    dtype: dtypes.dtype


@dataclass(frozen=True)
class _Window:
    """A storage, or in the oldest files the part of one from `start`."""

    storage: LoadedStorage
    start: int


@dataclass(frozen=True)
class _AwaitingState:
    """A NumPy array or dtype. It is made once its state is read, since `__setstate__` trusts it."""

    make: Callable[..., Any]
    place_in_memo: int


def _tensor(
    window: _Window,
    offset: int,
    shape: Any,
    strides: Any,
    requires_grad: bool = False,
    hooks: object = None,
    flags: dict[str, bool] | None = None,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    storage = window.storage
    layout = Layout(as_sizes((*shape,)), as_sizes((*strides,)), *as_sizes((window.start + offset,)))
    if dtype is not None and dtype not in CODES:
        raise Unsupported(f"Lucid has no {dtype.name}; lucid.load reads 8-bit floats as bfloat16")
    tensor = storage.tensor(dtype or storage.dtype, layout)
    for flag in [flag for flag, is_set in (flags or {}).items() if is_set]:
        if storage.read is unfilled:
            raise Unsupported("the old format has a lazy conjugate; save it in the zip format")
        tensor = {"conj": Tensor.conj, "neg": Tensor.neg}[flag](tensor)
    return tensor.requires_grad_(requires_grad)


def _tensor_of_dtype(*arguments: Any) -> Tensor:
    return _tensor(*arguments[:6], *arguments[7:], dtype=arguments[6])  # type: ignore[misc]


def _meta_tensor(dtype: dtypes.dtype, shape: Any, strides: object, requires_grad: bool) -> Tensor:
    return lucid.empty(shape, dtype=dtype, device=META, requires_grad=requires_grad)


def _tensor_from_device(data: Tensor, dtype: Any, place: object, requires_grad: bool) -> Tensor:
    """Devices without storages, such as XLA, save a copy that is on the CPU."""
    return data.to(dtype).requires_grad_(requires_grad)


def _parameter(data: Tensor, requires_grad: bool, hooks: object = None, state: Any = None) -> Any:
    return _with_attributes(make_subclass(Parameter, data, requires_grad), state)


def _tensor_of_class(
    make: Callable[..., Tensor], cls: type[Tensor], arguments: Any, state: Any
) -> Any:
    if not issubclass(cls, Tensor):
        raise damaged_error(f"a tensor has the class {cls.__name__}")
    tensor = make(*arguments)
    return _with_attributes(make_subclass(cls, tensor, tensor.requires_grad), state)


def _with_attributes(tensor: Tensor, state: Any) -> Tensor:
    vars(tensor).update(state or {})
    return tensor


_PLAIN = """
    _codecs.encode builtins.bytearray builtins.bytes builtins.complex builtins.set
    collections.Counter
"""
# PyTorch's names that mean the same in every mode, and that run none of a file's code.
_REBUILDING: dict[str, Any] = {
    **{name: _StorageType(_DTYPES[code]) for name, code in STORAGES.items()},
    **{
        name.replace(".", ".cuda.", 1): _StorageType(_DTYPES[code])
        for name, code in STORAGES.items()
    },
    **{f"torch.{each.name}": each for each in CODES},
    "torch.Size": Size,
    "torch.Tensor": Tensor,
    "torch.device": _kinds.device,
    "torch.nn.parameter.Parameter": Parameter,
    "torch.serialization._get_layout": lambda name: _kinds.layout(name.removeprefix("torch.")),
    "torch._tensor._rebuild_from_type_v2": _tensor_of_class,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": _tensor_from_device,
    "torch._utils._rebuild_meta_tensor_no_storage": _meta_tensor,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_tensor_v3": _tensor_of_dtype,
}
_HARMLESS = {
    **{name: PLAIN_CONSTRUCTORS[name] for name in _PLAIN.split()},
    "collections.OrderedDict": OrderedDict,
}
_NUMPY = {name for name in PLAIN_NAMES if name.startswith("numpy.")}
# Pickles name the module that defines a thing, and only some of those exist here.
_PUBLIC_HOMES = {
    "torch._C._nn": "torch.nn.functional",
    "torch.distributions.": "torch.distributions",
    "torch.nn.modules.": "torch.nn",
    "torch.optim.": "torch.optim",
    "torch.utils.data.": "torch.utils.data",
}
_LEFT_OUT = {
    "torch._utils._rebuild_sparse_tensor": "sparse tensors",
    "torch._utils._rebuild_qtensor": "quantised tensors",
    "torch._utils._rebuild_nested_tensor": "nested tensors",
    "torch.ComplexDoubleStorage": "complex128 tensors",
    "torch.QInt8Storage": "quantised tensors",
    "torch.QUInt8Storage": "quantised tensors",
}


class Unpickler(pickle._Unpickler):  # the one in C does not let its instructions be replaced
    """Builds whatever a pickle names. `storages` holds those that it has referred to."""

    dispatch: ClassVar[dict[int, Any]] = _INSTRUCTIONS.copy()
    stack: list[Any]
    memo: dict[int, Any]

    def __init__(
        self, file: IO[bytes], read: ReadStorage, place: Callable[[str], device], **options: Any
    ) -> None:
        super().__init__(file, **{"encoding": "utf-8", **options})
        self._read_storage, self._place = read, place
        self.storages: dict[str, LoadedStorage] = {}

    def find_class(self, module: str, name: str) -> Any:
        """Return what a name means here."""
        path = f"{module}.{name}"
        if path in _LEFT_OUT:
            raise Unsupported(f"it holds {_LEFT_OUT[path]}, which Lucid lacks")
        return _REBUILDING[path] if path in _REBUILDING else self._find_other(module, name)

    def _find_other(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "torch":
            return super().find_class(module, name)
        if (found := _torch_member(module, name)) is None:
            raise Unsupported(f"it holds {module}.{name}, which Lucid lacks; save a state_dict()")
        return found

    def persistent_load(self, reference: Any) -> Any:
        """Return the storage that a reference stands for."""
        match reference:
            case ("module", type() as cls, _, _):  # the old format noted each class's source
                return cls
            case ("storage", _StorageType(dtype), str(key), str(place), int(length), *rest):
                if key not in self.storages:
                    where = self._place(place)
                    self.storages[key] = LoadedStorage(
                        key, dtype, length, where, self._read_storage
                    )
                return _Window(self.storages[key], rest[0][1] if rest and rest[0] else 0)
        raise damaged_error("it refers to something other than a storage")

    def _build(self) -> None:
        target, state = self.stack[-2:]
        self._check_target(target)
        if isinstance(target, Module) and isinstance(state, dict):
            self.stack[-1] = state_for_lucid(state)
        _INSTRUCTIONS[pickle.BUILD[0]](self)

    def _check_target(self, target: object) -> None:
        """Raise unless the pickle may set the attributes of an object."""

    dispatch[pickle.BUILD[0]] = _build


def _measuring(instruction: bytes) -> Callable[[Any], None]:
    def load(self: WeightsUnpickler) -> None:
        _INSTRUCTIONS[instruction[0]](self)
        self.measure(self.stack[-1])

    return load


_TUPLES = pickle.TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3


class WeightsUnpickler(Unpickler):
    """Builds only tensors, plain values and the safe globals, each given with its name."""

    dispatch = Unpickler.dispatch | {each[0]: _measuring(each) for each in _TUPLES}

    def __init__(self, safe: Mapping[str, Any], *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._safe = safe
        self._tuples: dict[int, tuple[int, int, object]] = {}

    def measure(self, made: tuple[Any, ...]) -> None:
        """Refuse a tuple whose hash would overflow the stack, or take for ever."""
        parts = [self._tuples.get(id(each), (0, 1, None)) for each in made]
        height, size = 1 + max((x[0] for x in parts), default=0), 1 + sum(x[1] for x in parts)
        if height > MAX_NESTING or size > MAX_REPEATS:
            raise damaged_error("its tuples are nested too deep, or repeated too often")
        self._tuples[id(made)] = height, size, made

    def get_extension(self, code: int) -> None:
        """Refuse a global that is given by number."""
        raise _refusal(f"the extension {code}")

    def _find_other(self, module: str, name: str) -> Any:
        path = f"{_OLD_MODULES.get(module, module)}.{name}"
        if path in self._safe or path in _HARMLESS:
            return self._safe[path] if path in self._safe else _HARMLESS[path]
        # A program that allows some of NumPy's own constructors gets those, and no others.
        if path in _NUMPY and not any(each.startswith("numpy.") for each in self._safe):
            return self._numpy_member(path)
        found = _torch_member(module, name)
        if isinstance(found, dtypes.dtype) or (found is not None and self._is_safe(found)):
            return found
        raise _refusal(path)

    def _numpy_member(self, path: str) -> Any:
        if path == "numpy.ndarray":  # which is only named, and must not be called
            return path
        make = PLAIN_CONSTRUCTORS[path]
        if not path.endswith(("dtype", "_reconstruct")):
            return make
        return lambda *arguments: _AwaitingState(partial(make, *arguments), len(self.memo))

    def _build_numpy_too(self) -> None:
        target = self.stack[-2]
        if not isinstance(target, _AwaitingState):
            return self._build()
        try:
            self.stack[-1] = target.make(state=self.stack.pop())
        except InvalidType:
            raise _refusal("NumPy data other than numbers") from None
        if self.memo.get(place := target.place_in_memo) is target:
            self.memo[place] = self.stack[-1]

    dispatch[pickle.BUILD[0]] = _build_numpy_too

    def _check_target(self, target: object) -> None:
        if (cls := type(target)) is not OrderedDict and not self._is_safe(cls):
            raise _refusal(f"{cls.__module__}.{cls.__qualname__}")

    def _is_safe(self, member: object) -> bool:
        return any(member is each for each in self._safe.values())


def _torch_member(module: str, name: str) -> Any:
    """Return what one of PyTorch's names means here, or None. Nothing is imported."""
    if module.partition(".")[0] != "torch":
        return None
    if name == "NonDynamicallyQuantizableLinear":  # the output layer of attention
        return lucid.nn.Linear
    if name == "_VariableFunctionsClass":  # whose attributes are functions such as `tanh`
        return lucid.torch
    homes = [module, *(home for start, home in _PUBLIC_HOMES.items() if module.startswith(start))]
    members = [getattr(sys.modules.get(home), "__dict__", {}) for home in homes]
    return next((each[name] for each in members if name in each), None)


def _refusal(path: str) -> Refusal:
    return Refusal(
        f"it holds {path:.200}, and by default only tensors and plain values are built, so that no "
        "file can run code. If you trust the file, pass weights_only=False. To allow just that "
        "name, give it to torch.serialization.add_safe_globals or safe_globals"
    )
