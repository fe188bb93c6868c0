"""Registering, finding and listing a module's parameters, buffers and children.

The functions that take `self` are methods of `Module`. The others stay off the class, where they
would clash with a user's attributes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._tensor import Tensor
from lucid.nn._parameter import Buffer, Parameter

if TYPE_CHECKING:
    from lucid.nn._module import Module

# The dicts that hold a module's members, and what each takes. `Module` adds itself.
REGISTRIES: dict[str, type] = {"_parameters": Parameter, "_buffers": Tensor}


class InvalidName(InvalidArgument, KeyError):
    """A name for a parameter, buffer or child is taken, empty or has a dot."""

    def __str__(self) -> str:  # `KeyError` would put it in quotes
        return f"{self.op}: {self.args[0]}" if self.op else str(self.args[0])


@op(planned=False)
def register_parameter(self: Module, name: str, param: Parameter | None) -> None:
    """Add a parameter, as assigning it to an attribute does.

    Args:
        name: The attribute that gives it.
        param: The parameter. None reserves the name, and stays out of `state_dict`.

    Raises:
        InvalidArgument: If `name` is empty, has a dot or belongs to another kind of attribute. That
            error is a `KeyError` too.
    """
    _add(self, "_parameters", name, param)


@op(planned=False)
def register_buffer(
    self: Module, name: str, tensor: Tensor | None, persistent: bool = True
) -> None:
    """Add a tensor that moves with the module and is not trained.

    Args:
        name: The attribute that gives it, under the rules of `register_parameter`.
        tensor: The buffer. None reserves the name, and stays out of `state_dict`.
        persistent: Whether it is part of `state_dict`.

    Example:
        >>> module = lucid.nn.Module()
        >>> module.register_buffer("steps", lucid.tensor(0))
        >>> module.state_dict()["steps"]
        tensor(0)
    """
    _add(self, "_buffers", name, tensor)
    left_out = self._non_persistent_buffers_set
    (left_out.discard if persistent else left_out.add)(name)


@op(planned=False)
def add_module(self: Module, name: str, module: Module | None) -> None:
    """Add a child, as assigning it to an attribute does.

    Args:
        name: The attribute that gives it, under the rules of `register_parameter`.
        module: The child. None reserves the name.
    """
    _add(self, "_modules", name, module)


@op(planned=False)
def get_submodule(self: Module, target: str) -> Module:
    """Return the module at a dotted path such as `"encoder.0.linear1"`, or this one for `""`.

    Raises:
        AttributeError: If a step of the path is missing, or is not a module.
    """
    module = self
    for name in target.split(".") if target else ():
        if not isinstance(module := getattr(module, name), REGISTRIES["_modules"]):
            raise AttributeError(f"{name!r} in {target!r} is not a module")
    return module


@op(planned=False)
def set_submodule(self: Module, target: str, module: Module, strict: bool = False) -> None:
    """Put a module at a dotted path.

    Args:
        target: The path. All but its last name must exist.
        module: What to put there.
        strict: Only replace a module that is there already.

    Raises:
        AttributeError: If the path is missing, or leads to something other than a module.

    Example:
        >>> model = lucid.nn.Sequential(lucid.nn.Sequential(lucid.nn.ReLU()))
        >>> model.set_submodule("0.0", lucid.nn.Tanh())
        >>> model.get_submodule("0.0")
        Tanh()
    """
    if not target:
        raise InvalidArgument("target must name a module below this one, got ''")
    if not isinstance(module, REGISTRIES["_modules"]):
        raise InvalidType(f"module must be a Module, got {describe(module)}")
    path, _, name = target.rpartition(".")
    parent = self.get_submodule(path)
    if strict or hasattr(parent, name):
        parent.get_submodule(name)
    setattr(parent, name, module)


@op(planned=False)
def get_parameter(self: Module, target: str) -> Parameter:
    """Return the parameter at a dotted path such as `"head.weight"`.

    Raises:
        AttributeError: If there is no parameter there.
    """
    path, _, name = target.rpartition(".")
    if not isinstance(found := getattr(self.get_submodule(path), name), Parameter):
        raise AttributeError(f"{target!r} is not a parameter")
    return found


@op(planned=False)
def get_buffer(self: Module, target: str) -> Tensor:
    """Return the buffer at a dotted path such as `"norm.running_mean"`.

    Raises:
        AttributeError: If there is no buffer there.
    """
    path, _, name = target.rpartition(".")
    owner = self.get_submodule(path)
    if name not in owner._buffers:
        raise AttributeError(f"{target!r} is not a buffer")
    return owner._buffers[name]  # type: ignore[return-value]


def named_modules(
    self: Module, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
) -> Iterator[tuple[str, Module]]:
    """Yield this module and all below it, parents first, each with its dotted name.

    Args:
        memo: Modules to leave out, with all below them. It gains those that are yielded.
        prefix: The name of this module, which the others' names start with.
        remove_duplicate: Yield a module that is in several places under its first name only.

    Example:
        >>> [name for name, _ in lucid.nn.Sequential(lucid.nn.ReLU()).named_modules(prefix="net")]
        ['net', 'net.0']
    """
    memo = set() if memo is None else memo
    if self in memo:
        return
    if remove_duplicate:
        memo.add(self)
    yield prefix, self
    for name, child in self._modules.items():
        if child is not None:
            yield from child.named_modules(memo, dotted(prefix, name), remove_duplicate)


def modules(self: Module, remove_duplicate: bool = True) -> Iterator[Module]:
    """Yield this module and all below it; a shared one once, unless `remove_duplicate` is False."""
    return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))


def named_children(self: Module) -> Iterator[tuple[str, Module]]:
    """Yield the modules directly below this one, each once, with their names."""
    return self._named_members(lambda module: module._modules.items(), recurse=False)


def children(self: Module) -> Iterator[Module]:
    """Yield the modules directly below this one, each once."""
    return (child for _, child in self.named_children())


def named_parameters(
    self: Module, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
) -> Iterator[tuple[str, Parameter]]:
    """Yield the parameters with their dotted names.

    Args:
        prefix: The name of this module, which each name starts with.
        recurse: Include those of the modules below this one.
        remove_duplicate: Yield a tied parameter under its first name only.

    Example:
        >>> [name for name, _ in lucid.nn.Sequential(lucid.nn.Linear(2, 3)).named_parameters()]
        ['0.weight', '0.bias']
    """
    return self._named_members(
        lambda module: module._parameters.items(), prefix, recurse, remove_duplicate
    )


def parameters(self: Module, recurse: bool = True) -> Iterator[Parameter]:
    """Yield the parameters, a tied one once. `recurse` includes those of the modules below."""
    return (parameter for _, parameter in self.named_parameters(recurse=recurse))


def named_buffers(
    self: Module, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
) -> Iterator[tuple[str, Tensor]]:
    """Yield the buffers with their dotted names. The arguments are those of `named_parameters`."""
    return self._named_members(
        lambda module: module._buffers.items(), prefix, recurse, remove_duplicate
    )


def buffers(self: Module, recurse: bool = True) -> Iterator[Tensor]:
    """Yield the buffers, a shared one once. `recurse` includes those of the modules below."""
    return (buffer for _, buffer in self.named_buffers(recurse=recurse))


def named_members(
    self: Module,
    get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
    prefix: str = "",
    recurse: bool = True,
    remove_duplicate: bool = True,
) -> Iterator[tuple[str, Any]]:
    """Yield what a function lists for each module, by dotted name."""
    seen = set()
    owners: Iterable[tuple[str, Module]] = [(prefix, self)]
    if recurse:
        owners = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
    for path, module in owners:
        for name, member in get_members_fn(module):
            if member is not None and id(member) not in seen:
                if remove_duplicate:
                    seen.add(id(member))
                yield dotted(path, name), member


def dotted(prefix: str, name: str) -> str:
    """Return the path of a member."""
    return f"{prefix}.{name}" if prefix else name


def registry_of(module: Module, name: str) -> str | None:
    """Return which of a module's dicts holds a name."""
    own = vars(module)
    for registry in REGISTRIES:
        if name in own.get(registry, ()):
            return registry
    return None


def assign(module: Module, registry: str, name: str, member: Any) -> None:
    """Make an attribute a member, whatever it was before."""
    _check(module, registry, name, member)
    own = vars(module)
    if own[registry].get(name, module) is member:  # as after `self.total += x`
        return
    if name in own or registry_of(module, name) not in (None, registry):
        delattr(module, name)
    # Libraries replace these two methods, say to build a model without memory.
    if registry == "_parameters":
        module.register_parameter(name, member)
    elif registry == "_modules":
        own[registry][name] = member
    elif _is_persistent(module, name, member):
        module.register_buffer(name, member)
    else:
        module.register_buffer(name, member, False)


def persistent_tensors(module: Module) -> dict[str, Tensor]:
    """Return a module's own parameters and buffers that are part of its state."""
    left_out = module._non_persistent_buffers_set
    saved_buffers = [pair for pair in module._buffers.items() if pair[0] not in left_out]
    pairs = (*module._parameters.items(), *saved_buffers)
    return {name: tensor for name, tensor in pairs if tensor is not None}


def _is_persistent(module: Module, name: str, buffer: Tensor | None) -> bool:
    if isinstance(buffer, Buffer):
        return buffer.persistent
    return name not in module._non_persistent_buffers_set


def _add(module: Module, registry: str, name: str, member: object) -> None:
    _check(module, registry, name, member)
    members = vars(module)[registry]
    if name not in members and hasattr(module, name):
        raise InvalidName(f"{type(module).__name__} already has an attribute {name!r}")
    members[name] = member


def _check(module: Module, registry: str, name: str, member: object) -> None:
    kind, owner = REGISTRIES[registry], type(module).__name__
    if registry not in vars(module):
        raise InvalidArgument(f"call super().__init__() before giving {owner} its {name!r}")
    if not isinstance(name, str) or not name or "." in name:
        error = InvalidName if isinstance(name, str) else InvalidType
        raise error(f"a name must be a non-empty string without '.', got {name!r}")
    if member is not None and not isinstance(member, kind):
        raise InvalidType(
            f"{owner}.{name} must be a {kind.__name__} or None, got {describe(member)}"
        )
