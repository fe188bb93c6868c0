"""What installing changes in Lucid's own classes, so that PyTorch's meaning wins."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import lucid
from lucid._core.base import dtypes
from lucid._core.base.devices import is_metal
from lucid._ops.pointwise import comparison
from lucid._tensor import Tensor
from lucid._tensor.operators import operator
from lucid.nn import Module, Parameter, _quantizing
from lucid.torch import (
    _arrays,
    _constructors,
    _functions,
    _inert,
    _kinds,
    _memory,
    _modules,
    _refused,
    _training,
)
from lucid.torch._real import SPLITS
from lucid.torch._size import Size

_CONVERSIONS = """
    bfloat16 bool byte cfloat char clone contiguous cpu double float half int long short to
"""
_SCALED = "add add_ addcdiv addcdiv_ addcmul addcmul_ sub sub_"
_FACTORIES = "new_empty new_full new_ones new_tensor new_zeros"

_as_size = partial(tuple.__new__, Size)


def _size(input: Tensor, dim: int | None = None) -> Any:
    shape = input._spec.shape
    if dim is None:
        return _as_size(shape)
    is_plain = type(dim) is int and -len(shape) <= dim < len(shape)
    return shape[dim] if is_plain else _checked_size(input, dim)


_checked_size = Tensor.size


def _wrapped(wrap: Callable[[Any], Any], names: str) -> dict[str, Any]:
    return {name: wrap(getattr(Tensor, name)) for name in names.split()}


def _tensor_members() -> dict[str, Any]:
    return {
        **_wrapped(_functions.giving_a_tuple, SPLITS),
        **_wrapped(_functions.in_any_memory_format, _CONVERSIONS),
        **_wrapped(_constructors.factory, _FACTORIES),
        **_wrapped(_functions.with_a_leading_factor, _SCALED),
        **_inert.TENSOR_MEMBERS,
        **_refused.TENSOR_MEMBERS,
        "__array_function__": _arrays.array_function,
        "__array_wrap__": _arrays.array_wrap,
        "__copy__": _functions.shallow_copy,
        "__eq__": operator(comparison.eq),
        "__getitem__": _functions.getitem,
        "__init__": _constructors.init_tensor,
        "__ne__": operator(comparison.ne),
        "__reversed__": lambda input: input.flip(0) if input.shape else input,
        "__setitem__": _functions.setitem,
        "_make_subclass": staticmethod(_constructors.make_subclass),
        "adjoint": lambda input: input.mH,
        "data_ptr": _memory.data_ptr,
        "gather": _functions.gather,
        "get_device": _functions.get_device,
        "is_contiguous": _functions.is_contiguous,
        "is_nonzero": lambda input: bool(input),
        "is_same_size": lambda input, other: input.shape == other.shape,
        "is_signed": lambda input: input.dtype.is_signed,
        "layout": _kinds.strided,
        "new": _constructors.new,
        "numpy": _arrays.numpy,
        "set_": _functions.set_,
        "shape": property(lambda input: _as_size(input._spec.shape)),
        "size": _size,
        "to_sparse": lambda input: _constructors.SparseMarked(input.clone()),
        "type": _constructors.type_of,
        "untyped_storage": lambda input: _memory.TensorStorage(input),
    }


def apply() -> None:
    """Change the classes."""
    members: dict[type, dict[str, Any]] = {
        Tensor: _tensor_members(),
        Module: _modules.MODULE_PATCHES,
        **_modules.SUBCLASS_PATCHES,
        Parameter: {
            "__deepcopy__": _functions.copy_without_grad,
            "__new__": staticmethod(_constructors.new_parameter),
            "__init__": lambda *args, **kwargs: None,
        },
        lucid.device: {
            "__eq__": object.__eq__,  # so a device does not equal its name
            "type": property(lambda it: "mps" if is_metal(it) else it._name, lambda *_: None),
        },
        lucid.dtype: {
            "__repr__": lambda it: f"torch.{it.name}",
            "to_real": lambda it: dtypes.float32 if it is dtypes.complex64 else it,
        },
    }
    for cls, replacements in members.items():
        for name, member in replacements.items():
            setattr(cls, name, member)
    _quantizing.packs_custom_layers = True
    for owner, name, member in _training.PATCHES:
        setattr(owner, name, member)
