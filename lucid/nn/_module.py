"""The base class of layers and models."""

from __future__ import annotations

import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, Self

from lucid._core import on_every_call
from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidArgument, InvalidType, LucidError
from lucid._ops.basics.creation import empty_like
from lucid._tensor import Tensor
from lucid.nn._hooks import Hook, RemovableHandle, call_with_hooks
from lucid.nn._parameter import Buffer, Parameter
from lucid.nn._state import (
    ASSIGN,
    EXTRA_STATE,
    IncompatibleKeys,
    convert_in_place,
    entries_under,
    load,
    load_tensor,
    start_optional_state,
    undone_on_failure,
)

_REGISTRIES: dict[str, type] = {"_parameters": Parameter, "_buffers": Tensor}


class Module:
    """A function with parameters. Subclass it, assign layers in `__init__`, and write `forward`.

    A `Parameter` or `Module` that is assigned to an attribute is registered under that name.
    """

    # Entries of this module's own state that a checkpoint may lack.
    _optional_state: ClassVar[tuple[str, ...]] = ()
    _version: ClassVar[int] = 1  # of the layout of that state, for `_load_from_state_dict`

    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Any]  # a module, or None
    _non_persistent: set[str]
    _forward_pre_hooks: tuple[Hook, ...] = ()
    _forward_hooks: tuple[Hook, ...] = ()

    def __init__(self) -> None:
        vars(self).update(
            training=True,
            _parameters={},
            _buffers={},
            _modules={},
            _non_persistent=set(),
        )

    def _no_forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the result. Call the module itself rather than this method."""
        raise NotImplementedError(f"{type(self).__name__} defines no forward method")

    forward: Callable[..., Any] = _no_forward  # typed so that a subclass may have any signature

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and any hooks."""
        if self._forward_hooks or self._forward_pre_hooks:
            return call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        own = self.__dict__
        for registry in _REGISTRIES:
            members = own.get(registry, ())
            if name in members:
                return members[name]
        return object.__getattribute__(self, name)  # raises, with a failing property's own message

    def __setattr__(self, name: str, value: Any) -> None:
        own = vars(self)
        if isinstance(value, Parameter | Module):
            self._register("_modules" if isinstance(value, Module) else "_parameters", name, value)
        elif isinstance(value, Buffer) and self._registry_of(name) in (None, "_buffers"):
            self.register_buffer(name, value, value.persistent)
        elif registry := self._registry_of(name):
            self._register(registry, name, value)
        elif name == "training" and name in own:
            switch = partial(object.__setattr__, self, name)
            on_every_call(partial(switch, value), lambda: partial(switch, own[name]))
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        if registry := self._registry_of(name):
            del vars(self)[registry][name]
            self._non_persistent.discard(name)
        else:
            object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        names = [*super().__dir__(), *self._parameters, *self._buffers, *self._modules]
        return [name for name in names if name.isidentifier()]

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        lines += [f"({name}): {child!r}" for name, child in self._modules.items()]
        body = "\n".join(lines)
        if self._modules or len(lines) > 1:
            body = f"\n{textwrap.indent(body, '  ')}\n"
        return f"{self._get_name()}({body})"

    def extra_repr(self) -> str:
        """Return the settings that printing the module shows."""
        return ""

    @op(planned=False)
    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name, and stays out of `state_dict`."""
        self._add("_parameters", name, param)

    @op(planned=False)
    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that moves with the module and is not trained.

        Only a `persistent` one is part of `state_dict`.
        """
        self._add("_buffers", name, tensor)
        (self._non_persistent.discard if persistent else self._non_persistent.add)(name)

    @op(planned=False)
    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child, as assigning to an attribute does."""
        self._add("_modules", name, module)

    register_module = add_module

    @op(planned=False)
    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`, until the result's `remove()` is called.

        Args:
            hook: Returns None, or the arguments to use instead.
            prepend: Run it before the hooks that are already there.
            with_kwargs: Call `hook(module, args, kwargs)`, which returns None or both.
        """
        return RemovableHandle(self, "_forward_pre_hooks", Hook(hook, with_kwargs), prepend)

    @op(planned=False)
    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`, until the result's `remove()`.

        Args:
            hook: Returns None, or the output to use instead.
            prepend: Run it before the hooks that are already there.
            with_kwargs: Call `hook(module, args, kwargs, output)`.
            always_call: Run it even if the call raises.
        """
        entry = Hook(hook, with_kwargs, always_call)
        return RemovableHandle(self, "_forward_hooks", entry, prepend)

    @op(planned=False)
    def get_submodule(self, target: str) -> Module:
        """Return the module at a dotted path such as `"encoder.0.linear1"`."""
        module = self
        for name in target.split(".") if target else ():
            if not isinstance(module := getattr(module, name), Module):
                raise AttributeError(f"{name!r} in {target!r} is not a module")
        return module

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """Yield this module and all below it, each with its dotted name."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _dotted(prefix, name), remove_duplicate)

    def modules(self) -> Iterator[Module]:
        """Yield this module and all below it, each once."""
        return (module for _, module in self.named_modules())

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Yield the modules directly below this one, with their names."""
        return self._named("_modules", "", recurse=False, remove_duplicate=True)

    def children(self) -> Iterator[Module]:
        """Yield the modules directly below this one."""
        return (child for _, child in self.named_children())

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yield the parameters with their dotted names."""
        return self._named("_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Yield the parameters, a shared one once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Yield the buffers with their dotted names."""
        return self._named("_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Yield the buffers, a shared one once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Return the parameters, persistent buffers and any extra state by dotted name.

        The tensors share the module's values, so they follow further training: clone to keep.

        Args:
            destination: A dict to add to and return. A parent passes its own to each child.
            prefix: What to put before each name.
            keep_vars: Give the parameters themselves, and not detached tensors.
        """
        if destination is None:
            destination = OrderedDict()
            vars(destination)["_metadata"] = {}
        if (metadata := getattr(destination, "_metadata", None)) is not None:
            metadata[prefix[:-1]] = {"version": self._version}
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(
                    destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars
                )
        return destination

    @op(planned=False)
    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy tensors or arrays into the parameters and buffers. A failure changes nothing.

        Args:
            state_dict: Values by dotted name, from Lucid, NumPy or PyTorch.
            strict: Raise for missing and unexpected keys instead of returning them.
            assign: Take on the dtype and device of each value as well. Its memory is not copied
                until one side is written. This is how a module on `"meta"` gets its values. Tensors
                from `lucid.open` stay deferred until the module is first called.

        Example:
            >>> import lucid
            >>> layer = lucid.nn.Linear(2, 1, bias=False, device="meta")
            >>> layer.load_state_dict({"weight": lucid.ones(1, 2)}, assign=True)
            <All keys matched successfully>
            >>> layer(lucid.ones(2)).item()
            2.0
        """
        with undone_on_failure(self):
            return load(self, state_dict, strict, assign)

    def get_extra_state(self) -> Any:
        """Override this, and `set_extra_state`, to keep more than tensors in `state_dict`.

        What it returns, such as `{"steps": self.steps}`, goes under the key `_extra_state`.
        """
        raise NotImplementedError(f"{type(self).__name__} defines no get_extra_state method")

    def set_extra_state(self, state: Any) -> None:
        """Override this to take back, in `load_state_dict`, what `get_extra_state` returned."""
        raise NotImplementedError(f"{type(self).__name__} defines no set_extra_state method")

    @op(planned=False)
    def train(self, mode: bool = True) -> Self:
        """Switch dropout and batch statistics on, or off, here and below."""
        if not isinstance(mode, bool):
            raise InvalidType(f"mode must be True or False, got {describe(mode)}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Do `train(False)`. To compute pending parameters, use `lucid.eval(module)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or fill it with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad.detach_().zero_()

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    @op(planned=False)
    def to(
        self,
        *targets: Tensor | DeviceLike | DTypeLike | None,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        non_blocking: bool = False,
    ) -> Self:
        """Move the parameters, their gradients and the buffers, and cast the floating ones.

        Each stays the same object, so an optimiser keeps working. A failure changes nothing.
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
    def to_empty(self, *, device: DeviceLike | None, recurse: bool = True) -> Self:
        """Give the parameters and buffers new memory on a device, without their present values.

        This takes a module off `"meta"`. They start as zeros, so initialise or load them next.

        Args:
            device: Where to. None leaves each on its own device.
            recurse: Do the same for the modules below this one.
        """
        with undone_on_failure(self):
            self._apply(partial(empty_like, device=device), *([] if recurse else [False]))
        return self

    def cpu(self) -> Self:
        """Do `to("cpu")`."""
        return self.to("cpu")

    def half(self) -> Self:
        """Do `to(lucid.float16)`."""
        return self.to(dtypes.float16)

    def bfloat16(self) -> Self:
        """Do `to(lucid.bfloat16)`."""
        return self.to(dtypes.bfloat16)

    def float(self) -> Self:
        """Do `to(lucid.float32)`."""
        return self.to(dtypes.float32)

    def double(self) -> Self:
        """Do `to(lucid.float64)`."""
        return self.to(dtypes.float64)

    # Subclasses override the methods from here to `_get_name`, with PyTorch's signatures.

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Give each parameter, gradient and buffer the data that `fn` makes of it."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        for tensor in (*self._parameters.values(), *self._buffers.values()):
            if tensor is not None:
                convert_in_place(tensor, fn)
        return self

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        """Add this module's own entries, without those of its children."""
        for name, tensor in self._persistent_tensors().items():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if type(self).get_extra_state is not Module.get_extra_state:
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this module's own entries, and add what does not fit to the three lists."""
        targets, assign = self._persistent_tensors(), local_metadata.get(ASSIGN, False)
        for name, target in targets.items():
            if (key := prefix + name) in state_dict:
                try:
                    load_tensor(target, state_dict[key], assign)
                except LucidError as error:
                    error_msgs.append(f"{key!r}: {error.args[0]}")
        if assign:
            start_optional_state(targets, self._optional_state)
        names = list(targets)
        if type(self).set_extra_state is not Module.set_extra_state:
            names.append(EXTRA_STATE)
            if prefix + EXTRA_STATE in state_dict:
                self.set_extra_state(state_dict[prefix + EXTRA_STATE])
        if strict:
            required = [prefix + name for name in names if name not in self._optional_state]
            missing_keys += [key for key in required if key not in state_dict]
            for key in entries_under(prefix, state_dict):
                name, dot, _ = str(key).removeprefix(prefix).partition(".")
                if self._modules.get(name) is None if dot else name not in names:
                    unexpected_keys.append(key)

    def _get_name(self) -> str:
        """Return what printing calls the module."""
        return type(self).__name__

    @property
    def _non_persistent_buffers_set(self) -> set[str]:  # the name that PyTorch's overrides use
        return self._non_persistent

    def _persistent_tensors(self) -> dict[str, Tensor]:
        return {
            name: tensor
            for name, tensor in (*self._parameters.items(), *self._buffers.items())
            if tensor is not None and name not in self._non_persistent
        }

    def _tensors(self) -> list[dict[str, Any]]:
        """Return the tree's own dicts of tensors, for `lucid.eval` and `lucid.compile`."""
        found: list[dict[str, Any]] = []
        modules, seen = [self], {id(self), id(None)}
        for module in modules:
            found += (module._parameters, module._buffers)
            for child in module._modules.values():
                if id(child) not in seen:
                    seen.add(id(child))
                    modules.append(child)
        return found

    def _named(
        self, registry: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        for path, module in owners:
            for name, member in vars(module)[registry].items():
                if member is not None and id(member) not in seen:
                    if remove_duplicate:
                        seen.add(id(member))
                    yield _dotted(path, name), member

    def _registry_of(self, name: str) -> str | None:
        return next((each for each in _REGISTRIES if name in vars(self).get(each, ())), None)

    def _add(self, registry: str, name: str, member: object) -> None:
        if isinstance(name, str) and hasattr(self, name) and self._registry_of(name) != registry:
            raise InvalidArgument(f"{type(self).__name__} already has an attribute {name!r}")
        self._register(registry, name, member)

    def _register(self, registry: str, name: str, member: object) -> None:
        own, kind, owner = vars(self), _REGISTRIES[registry], type(self).__name__
        if registry not in own:
            raise InvalidArgument(f"call super().__init__() before giving {owner} its {name!r}")
        if not isinstance(name, str) or not name or "." in name:
            raise InvalidArgument(f"a name must be a non-empty string without '.', got {name!r}")
        if member is not None and not isinstance(member, kind):
            raise InvalidType(
                f"{owner}.{name} must be a {kind.__name__} or None, got {describe(member)}"
            )
        if own[registry].get(name, self) is member:  # as after `self.total += x`
            return
        if name in own or self._registry_of(name) not in (None, registry):
            delattr(self, name)
        own[registry][name] = member


_REGISTRIES["_modules"] = Module


def _dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name
