"""Where `nn.Module` and its containers mean something else in PyTorch."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partialmethod
from typing import Any, NoReturn

from lucid import nn
from lucid._core.base import dtypes
from lucid._core.base.context import GradMode
from lucid._core.base.errors import DeviceUnavailable, InvalidArgument, LucidError, warn
from lucid._tensor import Tensor
from lucid.nn import _conversion, _state
from lucid.nn._hook_handles import CALL_DICTS, STATE_DICTS
from lucid.nn._quantized import Quantized, UnpackedWeight
from lucid.torch import _compiling

_lucid_init, _lucid_copy = nn.Module.__init__, nn.Module.__copy__


def load_state_dict(
    self: nn.Module, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
) -> _state.IncompatibleKeys:
    """Load every entry that fits, and then raise for the others.

    With `assign`, the module takes the state's tensors themselves, as new parameters.
    """
    keys, errors = _state.load_tree(self, _state.copy_of_state(state_dict), assign)
    # Programs look for these words in the message.
    faults = [
        f"{kind} key(s) in state_dict: " + ", ".join(f'"{name}"' for name in names)
        for kind, names in zip(("Missing", "Unexpected"), keys, strict=True)
        if strict and names
    ]
    if faults := faults + errors:
        heading = f"Error(s) in loading state_dict for {type(self).__name__}:"
        raise InvalidArgument("\n\t".join([heading, *faults]))
    return keys


def _load_from_state_dict(
    self: nn.Module,
    state_dict: dict[str, Any],
    prefix: str,
    local_metadata: dict[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    lists = missing_keys, unexpected_keys, error_msgs
    _state.load_own(_load_member, self, state_dict, prefix, local_metadata, strict, *lists)
    if empty := tuple(f"{prefix}{name}." for name, x in self._modules.items() if x is None):
        unexpected_keys[:] = [key for key in unexpected_keys if not key.startswith(empty)]


def _load_member(module: nn.Module, name: str, given: Any, assign: bool) -> None:
    target = _state.member_of(module, name)
    source = given if isinstance(given, Tensor) else _state.as_tensor(given)
    if source.shape == (1,) and not target.shape:  # as very old checkpoints have their scalars
        source = source[0]
    if source.shape != target.shape:
        raise InvalidArgument(
            f"size mismatch: the checkpoint has shape {source.shape}, and the model {target.shape}"
        )
    if assign:
        if isinstance(target, nn.Parameter):
            kept = source if isinstance(source, nn.Parameter) else nn.Parameter(source, False)
            source = kept.requires_grad_(target.requires_grad)
        setattr(module, name, source)
    elif not target.is_meta:
        _state.load_member(module, name, source, False)
    elif not source.is_meta:
        warn(f"{name!r} is on 'meta', so copying into it does nothing; pass assign=True")


def _apply(self: nn.Module, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> nn.Module:
    """Replace each buffer, and each parameter that enters or leaves "meta", which undoes a tie."""
    for child in self.children() if recurse else ():
        child._apply(fn)
    for name, old in self._parameters.items():
        if old is not None:
            with GradMode(False):
                data, grad = fn(old), None if old.grad is None else fn(old.grad)
            new = old if data.is_meta == old.is_meta else nn.Parameter(data, old.requires_grad)
            if new is old and data is not old:
                old.data = data
            new.grad, self._parameters[name] = grad, new
    self._buffers.update({name: fn(x) for name, x in self._buffers.items() if x is not None})
    return self


def to(self: nn.Module, *args: Any, memory_format: object = None, **kwargs: Any) -> nn.Module:
    """Move and cast the module. A `memory_format` changes no value, and has no effect."""
    return _conversion.to(self, *args, **kwargs)


def _cast_floats(self: nn.Module, dtype: dtypes.dtype) -> nn.Module:
    """Cast the floating tensors without calling `to`, which libraries override."""
    return self._apply(lambda x: x.to(dtype) if x.is_floating_point() else x)


def cpu(self: nn.Module) -> nn.Module:
    """Move the module to the CPU."""
    return self._apply(Tensor.cpu)


def _to_missing_device(self: nn.Module, kind: str, /, device: object = None) -> NoReturn:
    raise DeviceUnavailable(f"there is no {kind} device; use .to('mps') or .to('cpu')")


def compile(self: nn.Module, *args: Any, **kwargs: Any) -> None:
    """Do `torch.compile` in place."""
    self._compiled_call_impl = _compiling.compile(self._call_impl, *args, **kwargs)


def register_backward_hook(self: nn.Module, hook: Callable[..., Any]) -> NoReturn:
    """Raise: this hook is given the gradients of PyTorch's last op, which Lucid's need not be."""
    raise LucidError("register_backward_hook is not supported; use register_full_backward_hook")


def _init(self: Any, *args: Any, **kwargs: Any) -> None:
    if type(self).call_super_init:
        _lucid_init(self)
        super(nn.Module, self).__init__(*args, **kwargs)
    else:
        _lucid_init(self, *args, **kwargs)


def _copy(self: nn.Module) -> nn.Module:
    """Return a module that shares its hooks, as well as its members, with this one."""
    twin = _lucid_copy(self)
    vars(twin).update({name: getattr(self, name) for name in (*CALL_DICTS, *STATE_DICTS)})
    return twin


def _project_result(self: nn.MultiheadAttention, merged: Tensor) -> Tensor:
    """PyTorch uses the weights of `out_proj` without calling it, so its hooks do not run."""
    layer: Any = self.out_proj
    is_packed = isinstance(layer, Quantized)
    return layer(merged) if is_packed else nn.functional.linear(merged, layer.weight, layer.bias)


def _keeping_class(kind: Any, pack: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
    """Return a `__getitem__` whose slices have the container's own class, and so its `forward`."""
    plain = kind.__getitem__

    def getitem(self: Any, idx: Any) -> Any:
        found = plain(self, idx)
        return type(self)(pack(found)) if isinstance(idx, slice) else found

    return getitem


MODULE_PATCHES: dict[str, Any] = {
    "__init__": _init,
    "__copy__": _copy,
    "call_super_init": False,
    "dump_patches": False,
    "load_state_dict": load_state_dict,
    "_load_from_state_dict": _load_from_state_dict,
    "_apply": _apply,
    "to": to,
    "cpu": cpu,
    "compile": compile,
    "register_backward_hook": register_backward_hook,
    "half": partialmethod(_cast_floats, dtypes.float16),
    "bfloat16": partialmethod(_cast_floats, dtypes.bfloat16),
    "float": partialmethod(_cast_floats, dtypes.float32),
    "double": partialmethod(_cast_floats, dtypes.float64),
    **{kind: partialmethod(_to_missing_device, kind) for kind in ("cuda", "xpu", "ipu", "mtia")},
}
# The same for subclasses.
SUBCLASS_PATCHES: dict[type, dict[str, Any]] = {
    nn.Sequential: {
        "__getitem__": _keeping_class(nn.Sequential, lambda part: OrderedDict(part._modules))
    },
    nn.MultiheadAttention: {"_project_result": _project_result},
    nn.TransformerEncoder: {"_may_skip_padding": True},
    nn.ModuleList: {"__getitem__": _keeping_class(nn.ModuleList, list)},
    # Models cast their input to `layer.weight.dtype`, or compute with the weight themselves.
    Quantized: {"weight": property(UnpackedWeight)},
}
