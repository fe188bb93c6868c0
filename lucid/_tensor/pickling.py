"""Pickling and deep-copying tensors."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

import numpy.typing as npt

from lucid._core.base.devices import META, as_device
from lucid._core.base.dtypes import as_dtype
from lucid._core.base.errors import AutogradError
from lucid._core.base.limits import Shape
from lucid._core.base.specs import spec_for
from lucid._core.dispatch.constants import from_host
from lucid._core.dispatch.reading import host
from lucid._core.dispatch.views import make_leaf
from lucid._core.lazy.values import Storage, meta_value
from lucid._core.tensor.base import Tensor, View, new_tensor, whole, wrap
from lucid._core.tensor.history import edge_of, is_leaf
from lucid._core.tensor.trace_hooks import assign_grad, grad_of, local

AnyTensor = TypeVar("AnyTensor", bound=Tensor)


def reduce(tensor: Tensor) -> tuple[Any, ...]:
    """Return what `pickle` stores: the values, dtype, device, `requires_grad` and attributes."""
    settings = (tensor.dtype.name, tensor.device._name, edge_of(tensor) is not None)
    data = tensor.shape if tensor.device is META else host(tensor).copy()
    return rebuild, (type(tensor), data, *settings), vars(tensor) or None


def rebuild(
    cls: type[AnyTensor],
    data: npt.NDArray[Any] | Shape,
    dtype: str,
    device: str,
    requires_grad: bool,
) -> AnyTensor:
    """Undo `reduce`. Saved pickles call this, so its name and arguments are fixed."""
    if isinstance(data, tuple):  # the shape, which is all that a tensor on "meta" has
        return _instance(
            cls, wrap(meta_value(spec_for(data, as_dtype(dtype), META))), requires_grad
        )
    return _instance(cls, from_host(data, as_dtype(dtype), as_device(device)), requires_grad)


def deep_copy(tensor: AnyTensor, memo: dict[int, Any]) -> AnyTensor:
    """Copy a leaf with its gradient, lazily. Copies of tensors that alias still alias."""
    if not is_leaf(tensor):
        raise AutogradError("deepcopy: only a leaf can be copied; use detach() or clone()")
    original = local(tensor)
    storage, view = original._storage, original._view
    # The original storage is kept in the memo, so that its id is not reused meanwhile.
    base, _ = memo.setdefault(id(storage), (whole(Storage(storage.value)), storage))
    own_view = None if view is None else View(base, view.window, view.shift, view.part, True)
    twin = new_tensor(original._spec, base._storage, own_view, None)
    result = memo[id(tensor)] = _instance(type(tensor), twin, edge_of(tensor) is not None)
    assign_grad(result, copy.deepcopy(grad_of(tensor), memo))
    vars(result).update(copy.deepcopy(vars(tensor), memo))
    return result


def _instance(cls: type[AnyTensor], source: Tensor, requires_grad: bool) -> AnyTensor:
    result = object.__new__(cls)
    result._spec, result._storage, result._view = source._spec, source._storage, source._view
    result._edge = result._grad = None
    if requires_grad:
        make_leaf(result, True)
    return result
