"""Loading and converting a module's tensors: all of them, or none."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from lucid._core import cast_and_move, layout_of, memory_of, snapshot, write
from lucid._core.api.arguments import describe
from lucid._core.base.context import GradMode
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.basics.from_data import tensor
from lucid._tensor import Tensor

if TYPE_CHECKING:
    from lucid.nn._module import Module

EXTRA_STATE = "_extra_state"  # the key of what `get_extra_state` returns
ASSIGN = "assign_to_params_buffers"  # how a module's metadata passes on `assign=True`
_MEMBERS = ("_parameters", "_buffers", "_modules", "_non_persistent")


class IncompatibleKeys(NamedTuple):
    """The keys that `load_state_dict` did not find, and those that it had no use for."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched successfully>"
        return (
            f"IncompatibleKeys(missing_keys={self.missing_keys}, "
            f"unexpected_keys={self.unexpected_keys})"
        )


def load(root: Module, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    """Have each module load its part of `state`, and then raise for all that did not fit."""
    if not isinstance(state, Mapping):
        raise InvalidType(f"expected a mapping from names to tensors, got {describe(state)}")
    metadata = getattr(state, "_metadata", None) or {}
    keys = IncompatibleKeys([], [])
    errors: list[str] = []

    def visit(module: Module, prefix: str, entries: dict[str, Any]) -> None:
        own = {**metadata.get(prefix[:-1], {}), **({ASSIGN: True} if assign else {})}
        missing, unexpected = keys
        module._load_from_state_dict(entries, prefix, own, True, missing, unexpected, errors)
        for name, child in module._modules.items():
            if child is not None:
                visit(child, f"{prefix}{name}.", entries_under(f"{prefix}{name}.", entries))

    # Snapshots, because the state may hold the very tensors that are about to be written.
    visit(root, "", {key: snapshot(x) if isinstance(x, Tensor) else x for key, x in state.items()})
    faults = [
        f"{kind} keys: {', '.join(map(repr, names))}"
        for kind, names in zip(("missing", "unexpected"), keys, strict=True)
        if strict and names
    ]
    if faults := faults + errors:
        raise InvalidArgument("\n  ".join(["the state does not fit; nothing was loaded", *faults]))
    return keys


def entries_under(prefix: str, state: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of a state that belongs to one module and those below it."""
    return {key: entry for key, entry in state.items() if str(key).startswith(prefix)}


def load_tensor(target: Tensor, given: Any, assign: bool) -> None:
    """Give a parameter or buffer the values of an entry."""
    source = _prepared(given, target, assign)
    with GradMode(False):
        if not assign:
            write(target, source)
            return
        grad, target.data = target.grad, source
        if grad is not None:
            target.grad = cast_and_move(grad.detach(), source.dtype, source.device)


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
    own = vars(module)
    before = [(each, each.copy()) for each in (own, *[own[name] for name in _MEMBERS])]

    def undo() -> None:
        for container, contents in before:
            container.clear()
            container.update(contents)

    return undo


def _undoer(target: Tensor) -> Callable[[], None]:
    alias, values, grad = target.detach(), snapshot(target), target.grad

    def undo() -> None:
        if not layout_of(alias).overlaps():
            write(alias, values)
        if memory_of(target) is not memory_of(alias):
            target.data = alias
        target.grad = grad

    return undo


def _prepared(given: Any, target: Tensor, assign: bool) -> Tensor:
    if not hasattr(given, "shape"):
        raise InvalidType(f"expected a tensor or an array, got {describe(given)}")
    source = snapshot(given) if isinstance(given, Tensor) else tensor(given, device="cpu")
    if source.shape != target.shape:
        raise InvalidArgument(f"expected shape {target.shape}, got {source.shape}")
    if assign:
        if target.requires_grad and not source.dtype._differentiable:
            raise InvalidType(f"a tensor that requires grad cannot become {source.dtype}")
        return source
    if source.dtype.is_complex and not target.dtype.is_complex:
        raise InvalidType(f"complex values do not fit {target.dtype}")
    if layout_of(target).overlaps():
        raise InvalidArgument("the module's tensor is expanded, so it cannot be written")
    return cast_and_move(source, target.dtype, target.device)
