"""Writes between NumPy arrays and tensors, which share memory in PyTorch.

MLX's arrays never change, so here each is a copy, and a write to the copy is repeated on what it
was made from.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

import lucid
from lucid._core.base.devices import CPU
from lucid._core.base.errors import InvalidArgument
from lucid._core.lazy.evaluation import to_host
from lucid._core.lazy.values import Storage, Value, value_slot
from lucid._core.tensor.base import View, new_tensor, whole
from lucid._ops.basics.conversion import numpy as read_only_array
from lucid._ops.basics.interchange import numpy_function
from lucid._tensor import Tensor

_WRITING_FUNCTIONS = (np.copyto, np.put, np.putmask, np.place, np.fill_diagonal, np.put_along_axis)


class _ArrayStorage(Storage):
    """Repeats each write on the array that it was copied from, for as long as that lives."""

    __slots__ = ("_owner", "_place")

    def __init__(self, value: Value, array: npt.NDArray[Any]) -> None:
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        self._owner, self._place = weakref.ref(owner), _Place(array)
        value_slot.__set__(self, value)
        self.partial_writes, self.scope = 0, 0

    def _write(self, value: Value) -> None:
        if (_kept_alive := self._owner()) is not None:
            new = to_host(value)
            np.copyto(np.asarray(self._place), new, where=new != to_host(self.value))
        value_slot.__set__(self, value)

    value: Any = property(value_slot.__get__, _write)


class _Place:
    """Where an array's elements lie, without keeping them alive."""

    def __init__(self, array: npt.NDArray[Any]) -> None:
        self.__array_interface__ = array.__array_interface__


def from_numpy(ndarray: npt.NDArray[Any]) -> Tensor:
    """Return a CPU tensor with an array's values, whose writes reach the array too."""
    return _linked(lucid.from_numpy(ndarray), ndarray)


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """Like `tensor`, but writes reach `data` if that needs no conversion."""
    tensor = lucid.as_tensor(data, dtype, device)
    is_unconverted = isinstance(data, np.ndarray) and data.dtype.name == tensor.dtype.name
    return _linked(tensor, data) if is_unconverted and tensor.device is CPU else tensor


def _linked(copy: Tensor, array: npt.NDArray[Any]) -> Tensor:
    if not array.flags.writeable or copy._storage.scope:  # a trace has a constant in its place
        return copy
    return whole(_ArrayStorage(copy._storage.value, array))


class _Origin:
    """The tensor that an array was made from, held so that it can still be freed."""

    def __init__(self, tensor: Tensor) -> None:
        view = tensor._view
        self._storage, self._value = map(weakref.ref, (tensor._storage, tensor._storage.value))
        self._spec, self._view = tensor._spec, view and (view.window, view.shift, view.part)

    def take_values(self, array: npt.NDArray[Any]) -> None:
        storage: Any = self._storage()
        if storage is None:
            return
        if storage.value is not self._value():
            raise InvalidArgument(
                "this array's tensor was written after numpy() was called, so the two no longer "
                "agree; call numpy() again, or write to a copy() of the array"
            )
        view = View(whole(storage), *self._view, True) if self._view else None
        new_tensor(self._spec, storage, view, None).copy_(lucid.from_numpy(array))
        self._value = weakref.ref(storage.value)


class TensorArray(np.ndarray[Any, Any]):
    """What `Tensor.numpy` returns: an array whose writes, and its views', reach the tensor too."""

    _origin: _Origin | None = None

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        _pass_on(self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        outputs = kwargs.get("out", ())
        plain = {key: _plain(value) for key, value in kwargs.items()}
        result = getattr(ufunc, method)(*_plain(inputs), **plain)
        for written in inputs[:1] if method == "at" else outputs:
            _pass_on(written)
        return outputs[0] if len(outputs) == 1 else result

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(function, types, args, kwargs)
        if function in _WRITING_FUNCTIONS and args:
            _pass_on(args[0])
        return result

    def __repr__(self) -> str:
        return repr(_plain(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _plain(self).__reduce_ex__(protocol)


def _writing(name: str) -> Callable[..., None]:
    def method(self: TensorArray, *args: Any, **kwargs: Any) -> None:
        getattr(_plain(self), name)(*args, **kwargs)
        _pass_on(self)

    return method


for _name in ("fill", "partition", "put", "sort"):
    setattr(TensorArray, _name, _writing(_name))


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.view(np.ndarray) if isinstance(value, TensorArray) else value


def _pass_on(written: object) -> None:
    while isinstance(written, np.ndarray) and written.base is not None:
        written = written.base
    if isinstance(written, TensorArray) and written._origin is not None:
        written._origin.take_values(_plain(written))


def numpy(input: Tensor, *, force: bool = False) -> npt.NDArray[Any]:
    """Evaluate a tensor and return a writable array of its values."""
    values = read_only_array(input)
    array = TensorArray(values.shape, values.dtype)
    np.copyto(_plain(array), values)
    array._origin = _Origin(input)
    return array


def array_function(input: Tensor, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """Let NumPy call a tensor's methods, as it does PyTorch's, but not those that give pairs."""
    if function in (np.max, np.min, np.amax, np.amin):
        return numpy_function(input, function, types, args, kwargs)
    return getattr(function, "_implementation", function)(*args, **kwargs)


def array_wrap(input: Tensor, array: npt.NDArray[Any], *_: object) -> Tensor:
    """Make the result of `np.exp(tensor)` and its like a tensor again, as PyTorch does."""
    return lucid.from_numpy(np.asarray(array, np.uint8 if array.dtype == np.bool_ else None))
