"""Loading and converting a module's tensors: all of them, or none."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from lucid._core import (
    cast_and_move,
    first_alike,
    is_deferred,
    layout_of,
    load_deferred,
    memory_of,
    snapshot,
    write,
    write_undoer,
)
from lucid._core.api.arguments import describe
from lucid._core.base.context import GradMode
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.basics.creation import zeros_like
from lucid._ops.basics.from_data import tensor
from lucid._tensor import Tensor
from lucid.nn._hooks import Hook
from lucid.nn._parameter import Parameter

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

    # The state may hold the very tensors that are about to be written, or given other data.
    entries = {key: snapshot(x) if isinstance(x, Tensor) else x for key, x in state.items()}
    if assign:
        _untie_where_they_differ(root, entries)
    visit(root, "", entries)
    faults = [
        f"{kind} keys: {', '.join(map(repr, names))}"
        for kind, names in zip(("missing", "unexpected"), keys, strict=True)
        if strict and names
    ]
    if faults := faults + errors:
        raise InvalidArgument("\n  ".join(["the state does not fit; nothing was loaded", *faults]))
    if assign and any(is_deferred(x) for x in entries.values() if isinstance(x, Tensor)):
        for module in root.modules():
            if _LOADING not in module._forward_pre_hooks:
                module._forward_pre_hooks = (_LOADING, *module._forward_pre_hooks)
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
            moved = None if grad.is_meta else cast_and_move(grad, source.dtype, source.device)
            target.grad = moved


def start_optional_state(tensors: Mapping[str, Tensor], optional: Collection[str]) -> None:
    """Set to zero the counters that a state left on "meta", once the module's others are real."""
    real = [each for each in tensors.values() if not each.is_meta]
    for name in optional if real else ():
        if name in tensors and tensors[name].is_meta:
            tensors[name].data = zeros_like(tensors[name], device=real[0].device)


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
    alias, restore_values, grad = target.detach(), write_undoer([target]), target.grad

    def undo() -> None:
        restore_values()
        if memory_of(target) is not memory_of(alias):
            target.data = alias
        target.grad = grad

    return undo


def _prepared(given: Any, target: Tensor, assign: bool) -> Tensor:
    if not hasattr(given, "shape"):
        raise InvalidType(f"expected a tensor or an array, got {describe(given)}")
    source = _as_tensor(given)
    if source.shape != target.shape:
        raise InvalidArgument(f"expected shape {target.shape}, got {source.shape}")
    if assign:
        if target.requires_grad and not source.dtype._differentiable:
            raise InvalidType(f"a tensor that requires grad cannot become {source.dtype}")
        return source
    if target.is_meta and not source.is_meta:
        raise InvalidArgument(
            "the module's tensor is on 'meta', and has no memory to copy into; pass assign=True"
        )
    if source.dtype.is_complex and not target.dtype.is_complex:
        raise InvalidType(f"complex values do not fit {target.dtype}")
    if layout_of(target).overlaps():
        raise InvalidArgument("the module's tensor is expanded, so it cannot be written")
    return cast_and_move(source, target.dtype, target.device)


def _as_tensor(given: Any) -> Tensor:
    return given.detach() if isinstance(given, Tensor) else tensor(given, device="cpu")


def _untie_where_they_differ(root: Module, state: Mapping[str, Any]) -> None:
    """Give a tied tensor a twin for each other value that the state has under its names."""
    versions: dict[Tensor, list[tuple[Any, Tensor]]] = {}
    for path, module in root.named_modules():
        for name, target in module._persistent_tensors().items():
            given = state.get(f"{path}.{name}" if path else name)
            if not hasattr(given, "shape"):
                continue
            if target not in versions:
                versions[target] = [(given, target)]
                continue
            twin = next((each for other, each in versions[target] if _are_same(given, other)), None)
            if twin is None:
                twin = target.detach()
                if isinstance(target, Parameter):
                    twin = Parameter(twin, target.requires_grad)
                versions[target].append((given, twin))
            setattr(module, name, twin)


def _are_same(first: Any, second: Any) -> bool:
    one, other = _as_tensor(first), _as_tensor(second)
    if (one.shape, one.dtype, one.device) != (other.shape, other.dtype, other.device):
        return False
    return one.is_meta or first_alike([one, other]) == [0, 0] or one.equal(other)


def _load_weights(module: Module, args: object) -> None:
    """Left deferred, weights would be read again for each call, and defer its results too."""
    modules = list(module.modules())
    if load_deferred(x for each in modules for x in each._persistent_tensors().values()):
        for each in modules:
            hooks = each._forward_pre_hooks
            each._forward_pre_hooks = tuple([hook for hook in hooks if hook != _LOADING])


_LOADING = Hook(_load_weights, False)
