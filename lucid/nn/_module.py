"""The base class of layers and models."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

from lucid._core import on_every_call
from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidType, LucidError
from lucid._tensor import Tensor
from lucid._transforms.compile import compile as compile_function
from lucid.nn import (
    _backward_hooks as backward_hooks,
    _conversion,
    _hooks,
    _members,
    _state,
    _state_hooks,
)
from lucid.nn._hook_handles import (
    CALL_DICTS,
    GLOBAL_HOOKS,
    STATE_DICTS,
    HookDict,
    adopt_released_hooks,
    leave_fast_path,
)
from lucid.nn._members import REGISTRIES, assign, registry_of
from lucid.nn._parameter import Buffer, Parameter

_CHANGE_THE_CALL = frozenset({*CALL_DICTS, "_call_impl", "_compiled_call_impl"})


class _ReleasedSet:
    """Finds `_non_persistent_buffers_set` under the name that it has in pickles of Lucid 0.1.0."""

    def __get__(self, module: object, owner: type | None = None) -> Any:
        if module is None:
            return self
        own = vars(module)
        return own.setdefault("_non_persistent_buffers_set", own.pop("_non_persistent", set()))


class Module:
    """A function with parameters. Subclass it, assign layers in `__init__`, and write `forward`.

    A `Parameter`, `Buffer` or `Module` that is assigned to an attribute is registered under that
    name, so `parameters`, `state_dict` and `to` find it. Call `super().__init__()` first.

    Attributes:
        training: Whether dropout and batch statistics are on. `train` and `eval` switch it.

    Example:
        >>> class Scale(lucid.nn.Module):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.factor = lucid.nn.Parameter(lucid.tensor(2.0))
        ...
        ...     def forward(self, x):
        ...         return x * self.factor
        >>> Scale()(lucid.ones(2)).tolist(), list(Scale().state_dict())
        ([2.0, 2.0], ['factor'])
    """

    # The private names here are PyTorch's, which subclasses and libraries use. Any other would
    # clash with a user's attribute, so helpers are plain functions.
    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Any]  # a module, or None
    _non_persistent_buffers_set: Any = _ReleasedSet()
    _version: ClassVar[int] = 1  # of the layout of its state, for `_load_from_state_dict`
    _compiled_call_impl: Callable[..., Any] | None = None

    _forward_pre_hooks = HookDict()
    _forward_pre_hooks_with_kwargs = HookDict()
    _forward_hooks = HookDict()
    _forward_hooks_with_kwargs = HookDict()
    _forward_hooks_always_called = HookDict()
    _backward_pre_hooks = HookDict()
    _backward_hooks = HookDict()
    _state_dict_pre_hooks = HookDict()
    _state_dict_hooks = HookDict()
    _load_state_dict_pre_hooks = HookDict()
    _load_state_dict_post_hooks = HookDict()

    def __init__(self) -> None:
        vars(self).update(
            training=True,
            _parameters={},
            _buffers={},
            _modules={},
            _non_persistent_buffers_set=set(),
        )
        if type(self)._call_impl is not _hooks.call_impl:
            leave_fast_path(self)

    def _no_forward(self, *args: Any, **kwargs: Any) -> Any:  # released pickles have this name
        """Compute the result. Call the module itself rather than this method."""
        raise NotImplementedError(f"{type(self).__name__} defines no forward method")

    forward: Callable[..., Any] = _no_forward  # typed so that a subclass may have any signature

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and any hooks."""
        own = self.__dict__
        if "_forward_hooks" in own or "_forward_pre_hooks" in own or GLOBAL_HOOKS:
            return (self._compiled_call_impl or self._call_impl)(*args, **kwargs)
        return self.forward(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        own = self.__dict__
        for registry in REGISTRIES:
            members = own.get(registry, ())
            if name in members:
                return members[name]
        if hasattr(packed := own.get("_modules", {}).get(f"{name}_packed"), "_unpacked_weight"):
            return packed._unpacked_weight()  # `nn.quantize` has put it in place of a parameter
        return object.__getattribute__(self, name)  # raises, with a failing property's own message

    def __setattr__(self, name: str, value: Any) -> None:
        own = vars(self)
        if isinstance(value, Parameter | Module):
            assign(self, "_modules" if isinstance(value, Module) else "_parameters", name, value)
        elif (registry := registry_of(self, name)) or isinstance(value, Buffer):
            assign(self, registry or "_buffers", name, value)
        elif name == "training" and name in own:
            switch = partial(object.__setattr__, self, name)
            on_every_call(partial(switch, value), lambda: partial(switch, own[name]))
        else:
            object.__setattr__(self, name, value)
            if name in _CHANGE_THE_CALL:
                leave_fast_path(self)

    def __delattr__(self, name: str) -> None:
        if registry := registry_of(self, name):
            del vars(self)[registry][name]
            self._non_persistent_buffers_set.discard(name)
        else:
            object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        names = [*super().__dir__(), *self._parameters, *self._buffers, *self._modules]
        return [name for name in names if name.isidentifier()]

    def __getstate__(self) -> Any:
        state = {name: x for name, x in vars(self).items() if name != "_compiled_call_impl"}
        default = super().__getstate__()
        return (state, default[1]) if isinstance(default, tuple) else state  # with any slots

    def __setstate__(self, state: Any) -> None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        attributes = dict(attributes)
        adopt_released_hooks(self, attributes)
        vars(self).update(attributes)
        for name, value in slots.items():
            object.__setattr__(self, name, value)

    def __copy__(self) -> Self:
        """Return a module with the same members. Hooks that either gains are its own."""
        twin = type(self).__new__(type(self))
        twin.__setstate__(self.__getstate__())
        own = vars(twin)
        own.update({name: own[name].copy() for name in (*CALL_DICTS, *STATE_DICTS) if name in own})
        return twin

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

    def _get_name(self) -> str:
        """Return what printing calls the module."""
        return type(self).__name__

    register_parameter = _members.register_parameter
    register_buffer = _members.register_buffer
    add_module = _members.add_module
    register_module = _members.add_module
    get_submodule = _members.get_submodule
    set_submodule = _members.set_submodule
    get_parameter = _members.get_parameter
    get_buffer = _members.get_buffer
    named_modules = _members.named_modules
    modules = _members.modules
    named_children = _members.named_children
    children = _members.children
    named_parameters = _members.named_parameters
    parameters = _members.parameters
    named_buffers = _members.named_buffers
    buffers = _members.buffers
    _named_members = _members.named_members

    register_forward_pre_hook = _hooks.register_forward_pre_hook
    register_forward_hook = _hooks.register_forward_hook
    register_full_backward_pre_hook = backward_hooks.register_full_backward_pre_hook
    register_full_backward_hook = backward_hooks.register_full_backward_hook
    register_state_dict_pre_hook = _state_hooks.register_state_dict_pre_hook
    register_state_dict_post_hook = _state_hooks.register_state_dict_post_hook
    register_load_state_dict_pre_hook = _state_hooks.register_load_state_dict_pre_hook
    register_load_state_dict_post_hook = _state_hooks.register_load_state_dict_post_hook
    _register_state_dict_hook = _state_hooks.register_replacing_hook
    _register_load_state_dict_pre_hook = _state_hooks.register_loading_hook
    _call_impl = _hooks.call_impl

    state_dict = _state.state_dict
    load_state_dict = _state.load_state_dict
    _save_to_state_dict = _state.save_to_state_dict
    _load_from_state_dict = _state.load_from_state_dict

    to = _conversion.to
    to_empty = _conversion.to_empty
    type = _conversion.cast_all
    _apply = _conversion.apply_to_tensors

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
        """Switch dropout and batch statistics on or off, here and below, and return the module.

        Args:
            mode: The new value of `training`.
        """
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
        """Unfreeze every parameter, or with False freeze it, and return the module."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or with `set_to_none=False` fill it with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad.detach_().zero_()

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module, children first, and return this one.

        Example:
            >>> names = []
            >>> _ = lucid.nn.Sequential(lucid.nn.ReLU()).apply(lambda m: names.append(type(m)))
            >>> [each.__name__ for each in names]
            ['ReLU', 'Sequential']
        """
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def compile(self, state: Any = ()) -> None:
        """Make this module's own calls compiled, as `lucid.compile` does for a new object.

        A copy or a pickle of the module is not compiled.

        Args:
            state: What `forward` and the hooks change, besides the module and the arguments.

        Example:
            >>> layer = lucid.nn.ReLU()
            >>> layer.compile()
            >>> layer(lucid.tensor([-1.0, 2.0]))
            tensor([0., 2.])
        """
        self._compiled_call_impl = compile_function(self._call_impl, [self, state])

    def share_memory(self) -> Self:
        """Raise, since processes cannot share a tensor, and each would train its own copy."""
        raise LucidError(
            "share_memory: processes cannot see each other's writes to a tensor; pass the module "
            "to give each a copy, or train them together with lucid.distributed"
        )

    def cpu(self) -> Self:
        """Do `to("cpu")`."""
        return self.to("cpu")

    def half(self) -> Self:
        """Cast the floating parameters and buffers to float16, and return the module."""
        return _conversion.cast_floats(self, dtypes.float16)

    def bfloat16(self) -> Self:
        """Cast the floating parameters and buffers to bfloat16, and return the module."""
        return _conversion.cast_floats(self, dtypes.bfloat16)

    def float(self) -> Self:
        """Cast the floating parameters and buffers to float32, and return the module."""
        return _conversion.cast_floats(self, dtypes.float32)

    def double(self) -> Self:
        """Cast the floating parameters and buffers to float64, and return the module."""
        return _conversion.cast_floats(self, dtypes.float64)

    def __lucid_tensors__(self) -> list[dict[str, Any]]:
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


REGISTRIES["_modules"] = Module
