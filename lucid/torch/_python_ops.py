"""`torch.library.custom_op` and `torch.ops`: named Python functions with their own backward."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from lucid._core.base.errors import Unsupported
from lucid.autograd import Function
from lucid.torch._refusing import MissingMember

_registered: dict[str, PythonOp] = {}


class PythonOp:
    """A function that `custom_op` has named."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._differentiable: type[Function] | None = None
        self.default = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function."""
        if self._differentiable is None:
            return self._function(*args, **kwargs)
        call = inspect.signature(self._function).bind(*args, **kwargs)
        call.apply_defaults()
        return self._differentiable.apply(*call.args, **call.kwargs)

    def register_fake(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Take a rule for shapes, which nothing needs: the function itself works on "meta"."""
        return function

    def register_autograd(self, backward: Any, /, *, setup_context: Any = None) -> None:
        """Give the function a backward, with the two methods of an `autograd.Function`."""
        methods = {
            "forward": self._function,
            "setup_context": setup_context or (lambda ctx, inputs, output: None),
            "backward": backward,
        }
        members = {name: staticmethod(method) for name, method in methods.items()}
        self._differentiable = type(self._function.__name__, (Function,), members)


def custom_op(name: str, fn: Callable[..., Any] | None = None, /, **for_compilers: object) -> Any:
    """Make a function callable as `torch.ops.<namespace>.<name>`."""
    if fn is None:
        return functools.partial(custom_op, name)
    _registered[name] = PythonOp(fn)
    return _registered[name]


def register_autograd(op: str | PythonOp, backward: Any, /, *, setup_context: Any = None) -> None:
    """Do `PythonOp.register_autograd`, for an op or its name. A compiled op has no use for it."""
    if found := _registered.get(op) if isinstance(op, str) else op:
        found.register_autograd(backward, setup_context=setup_context)


class _Namespace:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> PythonOp:
        if op := _registered.get(f"{self._name}::{name}"):
            return op
        raise MissingMember(
            f"torch.ops.{self._name}.{name} cannot be used on Lucid, which runs no compiled "
            "extensions"
        )


class Ops:
    """`torch.ops`. As in PyTorch, every namespace exists, and holds only what is registered."""

    def __getattr__(self, name: str) -> _Namespace:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Namespace(name)

    def load_library(self, path: str) -> None:
        """Raise the OSError by which libraries learn that their extension is not available."""
        raise _CannotLoad(f"{path} cannot be used on Lucid, which runs no compiled extensions")


class _CannotLoad(Unsupported, OSError):
    pass
