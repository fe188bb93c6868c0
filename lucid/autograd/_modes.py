"""Switching the recording of gradients on and off, for one thread."""

from __future__ import annotations

from typing import Any

from lucid._core.base.context import Function, GradMode, context


class _Switch(GradMode):
    """A mode that can also decorate a function without being called: `@no_grad`."""

    def __new__(cls, function: Any = None) -> Any:
        return cls()(function) if callable(function) else super().__new__(cls)


class no_grad(_Switch):
    """Record nothing for autograd, in a `with` block or a decorated function.

    Results then have no history, which saves memory, and a leaf may be changed in place. Other
    threads keep their own mode.

    Example:
        >>> x = lucid.ones(1, requires_grad=True)
        >>> with lucid.no_grad():
        ...     (2 * x).requires_grad
        False
    """

    def __init__(self) -> None:
        super().__init__(False)


class enable_grad(_Switch):
    """Record for autograd even inside `no_grad`, in a `with` block or a decorated function.

    Example:
        >>> x = lucid.ones(1, requires_grad=True)
        >>> with lucid.no_grad(), lucid.enable_grad():
        ...     (2 * x).requires_grad
        True
    """

    def __init__(self) -> None:
        super().__init__(True)


class inference_mode(_Switch):
    """The same as `no_grad`. With `mode=False`, the same as `enable_grad`.

    Unlike in PyTorch, its results are ordinary tensors, which autograd can use later.

    Example:
        >>> with lucid.inference_mode():
        ...     lucid.is_grad_enabled()
        False
    """

    def __init__(self, mode: bool = True) -> None:
        super().__init__(not mode)


class set_grad_enabled(GradMode):
    """Switch recording on or off: from now on, or for a `with` block or a decorated function.

    Args:
        mode: Whether this thread records operations for `backward`.

    Example:
        >>> with lucid.set_grad_enabled(False):
        ...     lucid.is_grad_enabled()
        False
    """

    def __init__(self, mode: bool) -> None:
        super().__init__(mode)
        self._previous, context.grad_enabled = context.grad_enabled, self.mode

    def __enter__(self) -> None:
        context.outer_grad_modes += [self._previous]
        context.grad_enabled = self.mode

    def __call__(self, function: Function) -> Function:
        context.grad_enabled = self._previous
        return super().__call__(function)
