"""What every public op does on the way in and out, written once."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast, overload

from lucid._core.api.arguments import describe
from lucid._core.api.promotion import can_cast
from lucid._core.base.context import Function
from lucid._core.base.errors import InvalidArgument, InvalidType, LucidError, mixed_devices_error
from lucid._core.base.streams import lock
from lucid._core.dispatch import plans
from lucid._core.dispatch.plans import Arguments, Keywords
from lucid._core.dispatch.views import rebind
from lucid._core.dispatch.writes import write
from lucid._core.tensor.base import Tensor

_OTHER_KEYWORDS = {"axis": "dim", "keepdims": "keepdim", "split_size": "split_size_or_sections"}
_SHARED_KEYWORDS = frozenset({*_OTHER_KEYWORDS, "out"})


@overload
def op(function: Function, /, *, name: str = ..., planned: bool = ...) -> Function: ...
@overload
def op(*, name: str = ..., planned: bool = ...) -> Callable[[Function], Function]: ...
def op(function: Any = None, /, *, name: str | None = None, planned: bool = True) -> Any:
    """Make a function a public op: errors name it, and `axis=`, `keepdims=` and `out=` work.

    Args:
        function: Its body runs once per signature, and a plan then does what the body asked of the
            dispatcher. So it may decide by shapes, dtypes, devices and plain arguments only.
        name: What errors call it, if not by the name of the function.
        planned: False runs the body on every call: for one that uses files, values or settings,
            or gives no tensors.
    """
    if function is None:
        return functools.partial(op, name=name, planned=planned)
    label = name or function.__name__

    def body(args: Arguments, kwargs: Keywords) -> Any:
        if not kwargs:
            return function(*args)
        if not _SHARED_KEYWORDS.isdisjoint(kwargs):
            return _call_with_shared_keywords(function, args, kwargs)
        return function(*args, **kwargs)

    entry = (plans.planned if planned else plans.unplanned)(
        label, body, functools.partial(_explain, label, function)
    )
    return functools.wraps(function)(entry)


def _explain(
    name: str, function: Callable[..., Any], error: Exception, args: Arguments, kwargs: Keywords
) -> None:
    """Put an op's name in its error, and raise a clearer one in place of Python's own."""
    if isinstance(error, OverflowError):
        too_large = InvalidArgument(f"a number is too large: {error}")
        too_large.op = name
        raise too_large from error
    about_a_type = isinstance(error, AttributeError | TypeError)
    if about_a_type and (clearer := _non_tensor_error(function, args, kwargs)):
        clearer.op = name
        raise clearer from None
    if isinstance(error, LucidError):
        error.op = name  # the outermost op is the one that the user called


def in_place(function: Function) -> Function:
    """Return the form of an op that writes its result into its first argument, as `add_` does."""

    @functools.wraps(function)
    def method(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        with lock:  # or two threads could both start from the same old value
            return store(input, function(input, *args, **kwargs))

    method.__name__ = method.__qualname__ = f"{function.__name__}_"
    method.__doc__ = f"Like `{function.__name__}`, but write the result into this tensor."
    return cast(Function, op(method))


def store(target: Tensor, result: Tensor) -> Tensor:
    """Write an op's result into `target`, which keeps its shape, dtype and device."""
    if result.shape != target.shape:
        raise InvalidArgument(
            f"a result of shape {result.shape} cannot be written into shape {target.shape}"
        )
    if result.dtype is not target.dtype and not can_cast(result.dtype, target.dtype):
        raise InvalidType(
            f"a result of dtype {result.dtype} cannot be written into dtype {target.dtype}; "
            "use the form that returns a new tensor"
        )
    if result.device is not target.device:
        raise mixed_devices_error(target.device, result.device)
    return write(target, result)


@functools.cache
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function)


def _call_with_shared_keywords(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    parameters, kwargs = _signature(function).parameters, dict(kwargs)
    for alias, name in _OTHER_KEYWORDS.items():
        if alias in kwargs and alias not in parameters and name not in kwargs:
            kwargs[name] = kwargs.pop(alias)
    out = None if "out" in parameters else kwargs.pop("out", None)
    result = function(*args, **kwargs)
    if out is None:
        return result
    results, targets = ((result,), (out,)) if isinstance(result, Tensor) else (result, out)
    if not isinstance(targets, tuple | list) or len(targets) != len(results):
        raise InvalidType(f"out must hold {len(results)} tensors, got {describe(out)}")
    for target, each in zip(targets, results, strict=True):
        if not isinstance(target, Tensor):
            raise InvalidType(f"out must be a Tensor, got {describe(target)}")
        if 0 in target.shape and can_cast(each.dtype, target.dtype):  # an empty `out` is resized
            rebind(target, target.new_zeros(each.shape))
        store(target, each)
    return type(result)(*out) if hasattr(result, "_fields") else out


def _non_tensor_error(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> InvalidType | None:
    """Explain a failure by an argument that should have been a tensor, if there is one."""
    signature = _signature(function)
    try:
        arguments = signature.bind(*args, **kwargs).arguments
    except TypeError:
        return None
    for name, given in arguments.items():
        parameter = signature.parameters[name]
        optional = parameter.annotation == "Tensor | None"
        if parameter.annotation in ("Tensor", Tensor) or (optional and given is not None):
            for value in given if parameter.kind is parameter.VAR_POSITIONAL else (given,):
                if not isinstance(value, Tensor):
                    return InvalidType(
                        f"{name} must be a Tensor, got {describe(value)}; "
                        "convert data with lucid.tensor(...)"
                    )
    return None
