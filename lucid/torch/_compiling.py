"""`torch.compile`, which never fails where the function itself would run."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from lucid._transforms.compile import compile_where_possible
from lucid.nn import Module


def compile(
    model: Callable[..., Any] | None = None, *, disable: bool = False, **hints: object
) -> Any:
    """Return what `lucid.compile` does, except that a call which cannot be traced runs as it is.

    `backend`, `mode`, `dynamic`, `fullgraph` and `options` are taken and change nothing.
    """
    if model is None:
        return functools.partial(compile, disable=disable)
    if isinstance(model, Module):
        return OptimizedModule(model, disable)
    return model if disable else compile_where_possible(model)


def _call(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    return module(*args, **kwargs)


class OptimizedModule(Module):
    """A compiled module. As in PyTorch, the names in its state start with `_orig_mod.`."""

    _orig_mod: Module

    def __init__(self, module: Module, disable: bool = False) -> None:
        super().__init__()
        self.training = module.training
        vars(self)["_compiled"] = compile(_call, disable=disable)
        self._orig_mod = module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the module."""
        return self._compiled(self._orig_mod, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        module = vars(self)["_modules"]["_orig_mod"]
        return module if name == "_orig_mod" else getattr(module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_orig_mod" or name in vars(self):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return OptimizedModule, (self._orig_mod,)
