"""Taking a module's state, and loading one: all of it, or none."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from lucid._core import (
    cast_and_move,
    first_alike,
    is_deferred,
    layout_of,
    load_deferred,
    snapshot,
    write,
)
from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base.context import GradMode
from lucid._core.base.errors import InvalidArgument, InvalidType, LucidError
from lucid._ops.basics.creation import zeros_like
from lucid._ops.basics.from_data import tensor
from lucid._tensor import Tensor
from lucid.nn._conversion import undone_on_failure
from lucid.nn._hook_handles import hooks_in
from lucid.nn._members import REGISTRIES, dotted, persistent_tensors
from lucid.nn._parameter import Parameter
from lucid.nn._state_hooks import call_for_effect

if TYPE_CHECKING:
    from lucid.nn._module import Module

EXTRA_STATE = "_extra_state"  # the key of what `get_extra_state` returns
_ASSIGN = "assign_to_params_buffers"  # how a module's metadata passes on `assign=True`
_LOADING = -1  # the id of the pre-hook that reads deferred weights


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


def state_dict(
    self: Module,
    destination: dict[str, Any] | None = None,
    prefix: str = "",
    keep_vars: bool = False,
) -> dict[str, Any]:
    """Return the parameters, persistent buffers and any extra state by dotted name.

    The tensors share the module's values, so they follow further training: clone to keep.

    Args:
        destination: A dict to add to and return. A parent passes its own to each child.
        prefix: What to put before each name.
        keep_vars: Give the parameters themselves, and not detached tensors.

    Example:
        >>> list(lucid.nn.Sequential(lucid.nn.Linear(2, 3)).state_dict())
        ['0.weight', '0.bias']
    """
    state: dict[str, Any] = OrderedDict() if destination is None else destination
    if destination is None:
        vars(state)["_metadata"] = {}
    own_metadata = {"version": self._version}
    if (metadata := getattr(state, "_metadata", None)) is not None:
        metadata[prefix[:-1]] = own_metadata
    for hook in _hooks(self, "_state_dict_pre_hooks"):
        hook(self, prefix, keep_vars)
    self._save_to_state_dict(state, prefix, keep_vars)
    for name, child in self._modules.items():
        if child is not None:
            child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
    for hook in _hooks(self, "_state_dict_hooks"):
        if (other := hook(self, state, prefix, own_metadata)) is not None:
            state = other
    return state


def save_to_state_dict(
    self: Module, destination: dict[str, Any], prefix: str, keep_vars: bool
) -> None:
    """Add this module's own entries, without those of its children."""
    for name, member in persistent_tensors(self).items():
        destination[prefix + name] = member if keep_vars else member.detach()
    if _overrides(self, "get_extra_state"):
        destination[prefix + EXTRA_STATE] = self.get_extra_state()


@op(planned=False)
def load_state_dict(
    self: Module, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
) -> IncompatibleKeys:
    """Copy tensors or arrays into the parameters and buffers. A failure changes nothing.

    Args:
        state_dict: Values by dotted name, from Lucid, NumPy or PyTorch.
        strict: Raise for missing and unexpected keys instead of returning them.
        assign: Take on the dtype and device of each value as well. Its memory is not copied
            until one side is written. This is how a module on `"meta"` gets its values. Tensors
            from `lucid.open` stay deferred until the module is first called.

    Returns:
        A named tuple of the lists `missing_keys` and `unexpected_keys`.

    Raises:
        InvalidArgument: With every entry that does not fit.

    Example:
        >>> layer = lucid.nn.Linear(2, 1, bias=False, device="meta")
        >>> layer.load_state_dict({"weight": lucid.ones(1, 2)}, assign=True)
        <All keys matched successfully>
        >>> layer(lucid.ones(2)).item()
        2.0
    """
    # The state may hold the very tensors that are about to be written, or given other data.
    entries = copy_of_state(state_dict)
    entries.update({key: snapshot(x) for key, x in entries.items() if isinstance(x, Tensor)})
    with undone_on_failure(self):
        if assign:
            _untie_where_they_differ(self, entries)
        keys, errors = load_tree(self, entries, assign)
        faults = [
            f"{kind} keys: {', '.join(map(repr, names))}"
            for kind, names in zip(("missing", "unexpected"), keys, strict=True)
            if strict and names
        ]
        if faults := faults + errors:
            raise InvalidArgument(
                "\n  ".join(["the state does not fit; nothing was loaded", *faults])
            )
    return keys


def load_from_state_dict(
    self: Module,
    state_dict: dict[str, Any],
    prefix: str,
    local_metadata: dict[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    """Load this module's own entries, and add what does not fit to the three lists."""
    lists = missing_keys, unexpected_keys, error_msgs
    load_own(load_member, self, state_dict, prefix, local_metadata, strict, *lists)


def copy_of_state(state: Mapping[str, Any]) -> dict[str, Any]:
    """Return a state with its metadata, as a dict that hooks and overrides may change."""
    if not isinstance(state, Mapping):
        raise InvalidType(f"expected a mapping from names to tensors, got {describe(state)}")
    entries = OrderedDict(state)
    vars(entries)["_metadata"] = getattr(state, "_metadata", None) or {}
    return entries


def load_tree(
    root: Module, state: dict[str, Any], assign: bool
) -> tuple[IncompatibleKeys, list[str]]:
    """Have each module load its part of a `copy_of_state`, and return what did not fit."""
    metadata, keys = vars(state)["_metadata"], IncompatibleKeys([], [])
    errors: list[str] = []

    def visit(module: Module, prefix: str, entries: dict[str, Any]) -> None:
        own = {**metadata.get(prefix[:-1], {}), **({_ASSIGN: True} if assign else {})}
        missing, unexpected = keys
        module._load_from_state_dict(entries, prefix, own, True, missing, unexpected, errors)
        for name, child in module._modules.items():
            if child is not None:
                visit(child, f"{prefix}{name}.", _entries_under(f"{prefix}{name}.", entries))
        for hook in _hooks(module, "_load_state_dict_post_hooks"):
            call_for_effect(hook, module, keys)

    visit(root, "", state)
    if assign and any(is_deferred(x) for x in state.values() if isinstance(x, Tensor)):
        for module in root.modules():
            hooks = vars(module).setdefault("_forward_pre_hooks", OrderedDict())
            hooks[_LOADING] = load_weights
            hooks.move_to_end(_LOADING, last=False)
    return keys, errors


def load_own(
    load: Callable[[Module, str, Any, bool], None],
    module: Module,
    state_dict: dict[str, Any],
    prefix: str,
    local_metadata: dict[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    """Do `_load_from_state_dict`, with `load(module, name, entry, assign)` for a tensor."""
    for hook in _hooks(module, "_load_state_dict_pre_hooks"):
        hook(state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
    names, optional = list(persistent_tensors(module)), _optional_names(module)
    assign = local_metadata.get(_ASSIGN, False)
    for name in names:
        if (key := prefix + name) in state_dict:
            try:
                load(module, name, state_dict[key], assign)
            except LucidError as error:
                error_msgs.append(f"{key!r}: {error.args[0]}")
    if assign and optional:
        _start_optional_state(persistent_tensors(module), optional)
    if _overrides(module, "set_extra_state"):
        names.append(EXTRA_STATE)
        if prefix + EXTRA_STATE in state_dict:
            module.set_extra_state(state_dict[prefix + EXTRA_STATE])
    if strict:
        required = [prefix + name for name in names if name not in optional]
        missing_keys += [key for key in required if key not in state_dict]
        for key in _entries_under(prefix, state_dict):
            name, dot, _ = str(key).removeprefix(prefix).partition(".")
            if module._modules.get(name) is None if dot else name not in names:
                unexpected_keys.append(key)


def load_weights(module: Module, args: object) -> None:
    """Read deferred weights now, or each call would read them again, and defer its results too."""
    modules = list(module.modules())
    if load_deferred(x for each in modules for x in persistent_tensors(each).values()):
        for own in map(vars, modules):
            hooks = own.get("_forward_pre_hooks", {})
            if hooks.pop(_LOADING, None) and not hooks and "_forward_hooks" not in own:
                del own["_forward_pre_hooks"]  # which puts its calls back on the fast path


def _hooks(module: Module, name: str) -> list[Callable[..., Any]]:
    return list(hooks_in(module, name).values())


def _overrides(module: Module, method: str) -> bool:
    return getattr(type(module), method) is not getattr(REGISTRIES["_modules"], method)


def _optional_names(module: Module) -> Collection[str]:
    """Return the entries that a checkpoint may lack, which only Lucid's own layers can name."""
    layers = [kind for kind in type(module).__mro__ if kind.__module__.startswith("lucid.")]
    return [name for kind in layers for name in vars(kind).get("_optional_state", ())]


def _entries_under(prefix: str, state: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of a state that belongs to one module and those below it."""
    return {key: entry for key, entry in state.items() if str(key).startswith(prefix)}


def load_member(module: Module, name: str, given: Any, assign: bool) -> None:
    """Give a parameter or buffer the values of an entry."""
    target = member_of(module, name)
    source = _prepared(given, target, assign)
    with GradMode(False):
        if not assign:
            write(target, source)
            return
        grad, target.data = target.grad, source
        if grad is not None:
            moved = None if grad.is_meta else cast_and_move(grad, source.dtype, source.device)
            target.grad = moved


def _start_optional_state(tensors: Mapping[str, Tensor], optional: Collection[str]) -> None:
    """Set to zero the counters that a state left on "meta", once the module's others are real."""
    real = [each for each in tensors.values() if not each.is_meta]
    for name in optional if real else ():
        if name in tensors and tensors[name].is_meta:
            tensors[name].data = zeros_like(tensors[name], device=real[0].device)


def _prepared(given: Any, target: Tensor, assign: bool) -> Tensor:
    source = as_tensor(given)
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


def member_of(module: Module, name: str) -> Tensor:
    """Return a parameter or buffer, even if a property has the same name."""
    found: Tensor = vars(module)["_parameters" if name in module._parameters else "_buffers"][name]
    return found


def as_tensor(given: Any) -> Tensor:
    """Return an entry of a state as a tensor without history."""
    if not hasattr(given, "shape"):
        raise InvalidType(f"expected a tensor or an array, got {describe(given)}")
    return given.detach() if isinstance(given, Tensor) else tensor(given, device="cpu")


def _untie_where_they_differ(root: Module, state: Mapping[str, Any]) -> None:
    """Give a tied tensor a twin for each other value that the state has under its names."""
    versions: dict[Tensor, list[tuple[Any, Tensor]]] = {}
    for path, module in root.named_modules():
        for name, target in persistent_tensors(module).items():
            given = state.get(dotted(path, name))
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
    one, other = as_tensor(first), as_tensor(second)
    if (one.shape, one.dtype, one.device) != (other.shape, other.dtype, other.device):
        return False
    return one.is_meta or first_alike([one, other]) == [0, 0] or one.equal(other)
