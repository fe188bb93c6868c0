"""Functions and methods whose meaning in PyTorch is not Lucid's, or that are only a spelling."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import lucid
from lucid._core.api.arguments import resolve_dim
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.devices import is_metal
from lucid._core.base.errors import InvalidArgument, Unsupported
from lucid._core.dispatch.value_checks import checked_index
from lucid._ops.selection import indexing
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.torch import _kinds
from lucid.torch._constructors import make_subclass

_MAX_INDICES_IN_A_LIST = 31  # a longer list is always one index


@op
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """Pick one element for each of `index` along `dim`. The other dimensions are cropped to it."""
    if sparse_grad:
        raise Unsupported("Lucid has no sparse tensors; leave out sparse_grad")
    if 0 in index.shape:
        return input.reshape(-1)[:0].reshape(index.shape).clone()
    source, picks = [each if each.shape else each.reshape(1) for each in (input, index)]
    axis = resolve_dim(dim, source.ndim)
    others = [each for each in range(source.ndim) if each != axis]
    if picks.ndim != source.ndim or any(picks.shape[at] > source.shape[at] for at in others):
        raise InvalidArgument(
            f"an index of shape {tuple(index.shape)} must have the dimensions of the input, "
            f"{tuple(input.shape)}, and be no larger in any but dimension {dim}"
        )
    for other in others:
        if picks.shape[other] < source.shape[other]:
            source = source.narrow(other, 0, picks.shape[other])
    picks = checked_index(picks, source.shape[axis], axis, source.device, negative=False)
    taken = lucid.take_along_dim(source, picks, axis)
    return taken if index.shape else taken.reshape(())


def _as_pytorch_reads(key: Any) -> Any:
    """Read a uint8 tensor as a mask, and a short list of indices as a tuple of them."""
    if isinstance(key, list) and len(key) <= _MAX_INDICES_IN_A_LIST:
        nested = (Tensor, Sequence, np.ndarray, slice)
        if any(part is None or part is ... or isinstance(part, nested) for part in key):
            key = tuple(key)
    if isinstance(key, tuple):
        return tuple(map(_mask_if_bytes, key))
    return _mask_if_bytes(key)


def _mask_if_bytes(part: Any) -> Any:
    if isinstance(part, np.ndarray) and part.dtype == np.uint8:
        return part.astype(bool)
    return part.bool() if isinstance(part, Tensor) and part.dtype is dtypes.uint8 else part


@op(name="indexing")
def getitem(input: Tensor, key: Any) -> Tensor:
    """Return `input[key]`."""
    return indexing.getitem(input, _as_pytorch_reads(key))


@op(name="index assignment")
def setitem(input: Tensor, key: Any, value: Any) -> None:
    """Do `input[key] = value`, with a value from either device."""
    if isinstance(value, Tensor) and value.shape and not (input.is_meta or value.is_meta):
        value = value.to(input.device)
    indexing.setitem(input, _as_pytorch_reads(key), value)


def giving_a_tuple(function: Callable[..., Sequence[Tensor]]) -> Callable[..., Any]:
    """Return the form of a split that gives a tuple."""

    def split(*args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        return tuple(function(*args, **kwargs))

    split.__name__, split.__doc__ = function.__name__, function.__doc__
    return split


def in_any_memory_format(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Let a method take `memory_format`. It is an op, so a call with a plan costs no more."""

    def method(*args: Any, memory_format: object = None, **kwargs: Any) -> Tensor:
        return function(*args, **kwargs)

    method.__name__, method.__doc__ = function.__name__, function.__doc__
    return op(method)


def with_a_leading_factor(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Let a method take the old form `x.add_(0.1, y)`, in which many optimisers are written."""
    keyword, count = ("value", 3) if function.__name__.startswith("addc") else ("alpha", 2)

    def method(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if len(args) == count:
            return function(input, *args[1:], **{keyword: args[0]}, **kwargs)
        return function(input, *args, **kwargs)

    method.__name__, method.__doc__ = function.__name__, function.__doc__
    return op(method)


def with_a_stack_level(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Give a softmax PyTorch's third argument, which comes before `dtype`."""

    @functools.wraps(function, updated=())
    def softmax(input: Tensor, dim: Any = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
        return function(input, dim, dtype)

    return softmax


def is_contiguous(input: Tensor, memory_format: object = None) -> bool:
    """Tell whether the elements are consecutive, in row-major order or with channels last."""
    ranks: dict[object, int] = {_kinds.channels_last: 4, _kinds.channels_last_3d: 5}
    if memory_format in ranks:
        return input.ndim == ranks[memory_format] and _is_row_major(input.movedim(1, -1))
    return _is_row_major(input)


_is_row_major = Tensor.is_contiguous


def shallow_copy(input: Tensor) -> Tensor:
    """Do `copy.copy`, which in PyTorch shares the values."""
    twin = make_subclass(type(input), input.detach(), input.requires_grad)
    vars(twin).update(copy.copy(vars(input)))
    return twin


def copy_without_grad(parameter: Tensor, memo: dict[int, Any]) -> Tensor:
    """Do `copy.deepcopy` of a parameter, which in PyTorch leaves its gradient behind."""
    twin = Tensor.__deepcopy__(parameter, memo)
    twin.grad = None
    return twin


def set_(input: Tensor, source: Tensor) -> Tensor:
    """Make a tensor share the values of another."""
    input.data = source
    return input


def get_device(input: Tensor) -> int:
    """Return the number of the tensor's GPU, or -1."""
    return 0 if is_metal(input.device) else -1


def constant_pad_nd(input: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    """Do `nn.functional.pad` with a constant."""
    return F.pad(input, pad, value=value)


def softmax_backward(grad: Tensor, output: Tensor, dim: int, input_dtype: lucid.dtype) -> Tensor:
    """Return the gradient of a softmax's input, from its output."""
    return (output * (grad - (grad * output).sum(dim, keepdim=True))).to(input_dtype)


def typename(obj: Any) -> str:
    """Return `obj.type()` for a tensor, and the dotted name of anything else or of its class."""
    if isinstance(obj, Tensor):
        return str(obj.type())  # type: ignore[call-arg]
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")


def require_true(condition: Any, message: Any = None) -> None:
    """Do `torch._check` or `torch._assert`. The message may be a function that returns it."""
    require_with(RuntimeError, condition, message)


def require_with(error: type[Exception], condition: Any, message: Any = None) -> None:
    """Do `torch._check_with`."""
    if not (condition.all() if isinstance(condition, Tensor) else condition):
        raise error(message() if callable(message) else message or "a check failed")


def for_each(name: str) -> Callable[..., Any]:
    """Return `torch._foreach_<name>`, which calls a method on each tensor of a list."""

    def function(tensors: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        columns = [arg if isinstance(arg, list | tuple) else [arg] * len(tensors) for arg in args]
        calls = zip(tensors, *columns, strict=True)
        results = [_call_method(name, tensor, operands, kwargs) for tensor, *operands in calls]
        return None if name.endswith("_") else tuple(results)

    function.__name__ = f"_foreach_{name}"
    return function


def _call_method(name: str, tensor: Tensor, operands: list[Any], kwargs: dict[str, Any]) -> Any:
    if name.startswith("addc") and len(operands) == 3:
        kwargs = {"value": operands.pop()}
    name = name.replace("maximum", "clamp_min").replace("minimum", "clamp_max")
    return getattr(tensor, name)(*operands, **kwargs)
