"""Moving and casting a module's tensors: all of them, or none."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from lucid._core import memory_of, write_undoer
from lucid._core.api.decorators import op
from lucid._core.base.context import GradMode
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidType
from lucid._ops.basics.creation import empty_like
from lucid._tensor import Tensor

if TYPE_CHECKING:
    from lucid.nn._module import Module

AnyModule = TypeVar("AnyModule", bound="Module")

_MEMBERS = ("_parameters", "_buffers", "_modules", "_non_persistent_buffers_set")


@op(planned=False)
def to(
    self: AnyModule,
    *targets: Tensor | DeviceLike | DTypeLike | None,
    device: DeviceLike | None = None,
    dtype: DTypeLike | None = None,
    non_blocking: bool = False,
) -> AnyModule:
    """Move the parameters, their gradients and the buffers, and cast the floating and complex ones.

    Each stays the same object, so an optimiser keeps working. A failure changes nothing.

    Args:
        *targets: A device, a dtype, both, or a tensor to take both from.
        device: Where to move them.
        dtype: A floating or complex dtype.
        non_blocking: Has no effect, since a move never blocks.

    Returns:
        The module itself.

    Raises:
        InvalidType: For an integer dtype, or for float64 on Metal.

    Example:
        >>> lucid.nn.Linear(2, 3).to("cpu", lucid.float16).weight.dtype
        lucid.float16
    """

    def convert(old: Tensor) -> Tensor:
        kept = None if old.dtype._differentiable else old.dtype
        new = old.to(*targets, kept, device=device, dtype=dtype)
        if kept is None and not new.dtype._differentiable:
            raise InvalidType(f"a module takes a floating or complex dtype, got {new.dtype}")
        return new

    with undone_on_failure(self):
        self._apply(convert)
    return self


@op(planned=False)
def to_empty(self: AnyModule, *, device: DeviceLike | None, recurse: bool = True) -> AnyModule:
    """Give the parameters and buffers new memory on a device, without their present values.

    This takes a module off `"meta"`. They start as zeros, so initialise or load them next.

    Args:
        device: Where to. None leaves each on its own device.
        recurse: Do the same for the modules below this one.

    Returns:
        The module itself.

    Example:
        >>> lucid.nn.Linear(2, 3, device="meta").to_empty(device="cpu").bias.tolist()
        [0.0, 0.0, 0.0]
    """
    with undone_on_failure(self):
        self._apply(partial(empty_like, device=device), *([] if recurse else [False]))
    return self


@op(name="type", planned=False)
def cast_all(self: AnyModule, dst_type: DTypeLike) -> AnyModule:
    """Cast every parameter and buffer to `dst_type`, and return the module.

    Unlike `to`, this casts integer buffers too. A failure changes nothing.
    """
    with undone_on_failure(self):
        self._apply(lambda old: old.type(dst_type))
    return self


def cast_floats(self: AnyModule, dtype: DTypeLike) -> AnyModule:
    """Do `to`, which a subclass may override, but give complex tensors their values back."""
    undoers = [_undoer(x) for x in (*self.parameters(), *self.buffers()) if x.is_complex()]
    result = self.to(dtype)
    with GradMode(False):
        for undo in undoers:
            undo()
    return result


def apply_to_tensors(
    self: AnyModule, fn: Callable[[Tensor], Tensor], recurse: bool = True
) -> AnyModule:
    """Give each parameter, gradient and buffer the data that `fn` makes of it."""
    for child in self.children() if recurse else ():
        child._apply(fn)
    for tensor in (*self._parameters.values(), *self._buffers.values()):
        if tensor is not None:
            convert_in_place(tensor, fn)
    return self


def convert_in_place(target: Tensor, convert: Callable[[Tensor], Tensor]) -> None:
    """Give a tensor and its gradient the data that `convert` makes of them."""
    with GradMode(False):
        data, grad = convert(target), target.grad
        if data is not target:
            (target if target.is_leaf else target.detach_()).data = data
        if grad is not None:
            target.grad = convert(grad)


@contextmanager
def undone_on_failure(root: Module) -> Iterator[None]:
    """Put back every module's attributes and tensors if the block raises.

    Checking first would not do: an override expects the change made when `super()` returns.
    """
    modules = list(root.modules())
    members = [x for each in modules for x in (*each._parameters.values(), *each._buffers.values())]
    undoers = [*map(_module_undoer, modules), *[_undoer(x) for x in members if x is not None]]
    try:
        yield
    except BaseException:
        with GradMode(False):
            for undo in undoers:
                undo()
        raise


def _module_undoer(module: Module) -> Callable[[], None]:
    members = [getattr(module, name) for name in _MEMBERS]
    before = [(each, each.copy()) for each in (vars(module), *members)]

    def undo() -> None:
        for container, contents in before:
            container.clear()
            container.update(contents)

    return undo


def _undoer(target: Tensor) -> Callable[[], None]:
    alias, restore_values, grad = target.detach(), write_undoer([target]), target.grad

    def undo() -> None:
        restore_values()
        if memory_of(target) is not memory_of(alias):
            target.data = alias
        target.grad = grad

    return undo
