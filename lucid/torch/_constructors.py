"""`Tensor(...)`, `FloatTensor(...)`, `Parameter(...)` and the factories, as PyTorch reads them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

import lucid
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU, is_metal
from lucid._core.base.errors import InvalidArgument, InvalidType, Unsupported
from lucid._core.dispatch.views import rebind
from lucid._tensor import Tensor
from lucid.nn import Parameter
from lucid.torch import _kinds
from lucid.torch._arrays import as_tensor
from lucid.torch._memory import FileStorage, frombuffer
from lucid.torch._size import Size

_init_tensor = Tensor.__init__


def from_data_or_sizes(given: tuple[Any, ...], dtype: lucid.dtype, device: Any) -> Tensor:
    """Return zeros for sizes or a `Size`, an alias of a tensor, and else a copy of the data."""
    if all(isinstance(each, Integral) for each in given):
        return lucid.zeros(given or 0, dtype=dtype, device=device)
    if len(given) > 1 or isinstance(given[0], Size):
        return lucid.zeros(*given, dtype=dtype, device=device)
    if isinstance(given[0], Tensor):
        if given[0].dtype is not dtype:
            raise InvalidType(f"expected a tensor of {dtype}, got {given[0].dtype}; use .to()")
        return given[0][...] if given[0].requires_grad else given[0].detach()
    return as_tensor(given[0], dtype, device)


def new(input: Tensor, *given: Any, device: Any = None) -> Tensor:
    """Return a tensor of these sizes or data, with the dtype and device of `input`."""
    return from_data_or_sizes(given, input.dtype, device or input.device)


def init_tensor(self: Tensor, *given: Any, device: Any = None) -> None:
    """Do `Tensor(*given)`, which gives the default dtype whatever numbers it gets."""
    _check_subclass(type(self))
    _init_tensor(self)
    is_tensor = len(given) == 1 and isinstance(given[0], Tensor)
    dtype = given[0].dtype if is_tensor else lucid.get_default_dtype()
    rebind(self, from_data_or_sizes(given, dtype, device or CPU))


def make_subclass(cls: type[Tensor], data: Tensor, requires_grad: bool = False) -> Tensor:
    """Return a leaf of a class that shares the values of `data`."""
    _check_subclass(cls)
    if not isinstance(data, Tensor):
        raise InvalidType(f"{cls.__name__}: data must be a Tensor, got {type(data).__name__}")
    made = object.__new__(cls)
    _init_tensor(made)
    made.data = data
    return made.requires_grad_(requires_grad)


def new_parameter(
    cls: type[Tensor], data: Tensor | None = None, requires_grad: bool = True
) -> Tensor:
    """Do `Parameter.__new__`, which is where PyTorch's subclasses expect the work to be done."""
    return make_subclass(cls, lucid.empty(0) if data is None else data, requires_grad)


def _check_subclass(cls: type) -> None:
    intercepts = getattr(cls, "__torch_function__", None) or hasattr(cls, "__torch_dispatch__")
    is_lucids = getattr(cls, "__module__", "").partition(".")[0] == "lucid"
    if intercepts or not (is_lucids or issubclass(cls, Parameter)):
        raise Unsupported(
            f"{cls.__name__} cannot be used on Lucid, whose ops return plain tensors and never "
            "call __torch_function__; keep the tensor in an attribute of an ordinary class"
        )


class TensorType(type):
    """The class of `FloatTensor` and its like, each of which stands for a dtype on the CPU."""

    dtype: lucid.dtype
    is_cuda = is_sparse = False

    def __call__(cls, *given: Any, device: Any = None) -> Tensor:
        """Return a tensor of these sizes or data."""
        return from_data_or_sizes(given, cls.dtype, device or CPU)

    def __instancecheck__(cls, instance: object) -> bool:
        is_tensor = isinstance(instance, Tensor)
        return is_tensor and type_of(instance) == f"torch.{cls.__name__}"  # type: ignore[arg-type]


_TYPE_NAMES = {
    dtypes.bool_: "Bool", dtypes.uint8: "Byte", dtypes.int8: "Char", dtypes.int16: "Short",
    dtypes.int32: "Int", dtypes.int64: "Long", dtypes.float16: "Half", dtypes.bfloat16: "BFloat16",
    dtypes.float32: "Float", dtypes.float64: "Double",
}  # fmt: skip
TENSOR_TYPES = {
    f"{name}Tensor": TensorType(f"{name}Tensor", (), {"dtype": dtype, "__module__": "torch"})
    for dtype, name in _TYPE_NAMES.items()
}


def type_of(input: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """Do `Tensor.type`: name the tensor's type, or convert to a dtype, a type or its name."""
    if dtype is None:
        place = "mps." if is_metal(input.device) else "" if input.device is CPU else "meta."
        others = {dtypes.complex64: "ComplexFloat"}.get(input.dtype, input.dtype.name)
        return f"torch.{place}{_TYPE_NAMES.get(input.dtype, others)}Tensor"
    if dtype is Tensor:
        return input.to(CPU, lucid.get_default_dtype())
    if isinstance(dtype, TensorType):
        return input.to(CPU, dtype.dtype)
    if isinstance(dtype, str):
        place, _, name = dtype.removeprefix("torch.").rpartition(".")
        if name not in TENSOR_TYPES:
            raise InvalidArgument(f"type: expected a name like 'torch.FloatTensor', got {dtype!r}")
        return input.to(place or CPU, TENSOR_TYPES[name].dtype)
    return input.to(dtype=dtype)


def set_default_tensor_type(t: Any) -> None:
    """Choose the default dtype by a type such as `DoubleTensor`, or by its name."""
    lucid.set_default_dtype(type_of(lucid.empty(0, device=CPU), t).dtype)


def variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """Do `autograd.Variable`, which programs older than PyTorch 0.4 wrap their tensors in."""
    return data.detach().requires_grad_(requires_grad)


def asarray(
    obj: Any,
    *,
    dtype: lucid.dtype | None = None,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """Return a tensor of a tensor, an array, numbers, or the bytes of a buffer or storage."""
    if isinstance(obj, FileStorage):
        made = obj.read(dtypes.as_dtype(dtype)).to(device)
    elif isinstance(obj, bytes | bytearray | memoryview):
        made = frombuffer(obj, dtype=dtypes.as_dtype(dtype)).to(device)
    else:
        made = as_tensor(obj, dtype, device)
    if copy is False and not isinstance(obj, np.ndarray) and made is not obj:
        raise InvalidArgument("asarray: this needs a copy; leave out copy=False")
    made = made.clone() if copy else made
    return made.requires_grad_() if requires_grad else made


def factory(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Let a function take PyTorch's keywords about memory, none of which changes a value."""

    @functools.wraps(function)
    def taking_them(
        *args: Any,
        layout: _kinds.layout | None = None,
        pin_memory: bool | None = None,
        memory_format: object = None,
        **kwargs: Any,
    ) -> Tensor:
        if layout is not None:
            _kinds.check_layout(layout)
        return function(*args, **kwargs)

    return taking_them


class SparseMarked(Tensor):
    """What `to_sparse` gives, for models that keep a small mask that way. It stores every value."""

    is_sparse, layout = True, _kinds.layout("sparse_coo")

    def to_dense(self) -> Tensor:
        """Return the values as an ordinary tensor."""
        return self.clone()

    def indices(self) -> Tensor:
        """Return the coordinates of the elements that are not zero, one column for each."""
        return self.nonzero().T

    def values(self) -> Tensor:
        """Return the elements that are not zero."""
        return self[self != 0]
