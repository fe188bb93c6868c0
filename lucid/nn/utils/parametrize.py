"""Computing a module's tensor from others on each use, to constrain it or to train it otherwise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base.context import GradMode
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._tensor import Tensor
from lucid.nn._containers import ModuleDict, ModuleList
from lucid.nn._module import Module
from lucid.nn._parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "type_before_parametrizations",
]

_AnyModule = TypeVar("_AnyModule", bound=Module)

_caches: list[dict[Module, Tensor]] = []  # one for each open `cached` block; the first is used


class ParametrizationList(ModuleList):
    """The steps that compute one tensor, and the tensors that they start from.

    `register_parametrization` makes one, as `module.parametrizations[name]`. It keeps what the
    first step takes as `original`, or as `original0`, `original1` and so on if that takes several.

    Args:
        modules: The steps, first to last.
        original: The tensor so far. The steps' `right_inverse` methods turn it into what is kept.
        unsafe: Do not check that the steps keep its shape and dtype.
    """

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not len(modules):
            raise InvalidArgument("ParametrizationList: expected at least one module")
        super().__init__(modules)
        self.unsafe = unsafe
        before = original.detach()
        start: Any = original
        with GradMode(False):
            for step in reversed(list(self)):
                with suppress(NotImplementedError):
                    start = step.right_inverse(start) if hasattr(step, "right_inverse") else start
        parts = _as_parts(start)
        self.is_tensor, self.ntensors = isinstance(start, Tensor), len(parts)
        if self.is_tensor:
            _check_replaces(original, start)
            original.data, parts = start, [original]
        elif isinstance(original, Parameter):
            parts = [Parameter(each, original.requires_grad) for each in parts]
        for name, part in zip(_original_names(self), parts, strict=True):
            _register(self, name, part)
        try:
            if not unsafe:
                _check_alike(before, self())
        except BaseException:
            original.data = before
            raise

    def forward(self) -> Tensor:
        """Compute the tensor."""
        first, *others = self
        result: Tensor = first(*[getattr(self, name) for name in _original_names(self)])
        for step in others:
            result = step(result)
        return result

    @GradMode(False)
    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that the steps give `value`. Assigning to the tensor calls this.

        Raises:
            InvalidArgument: If a step has no `right_inverse`, or that gives other tensors than it
                did at first.
        """
        for step in reversed(list(self)):
            if not hasattr(step, "right_inverse"):
                raise InvalidArgument(f"{type(step).__name__} has no right_inverse to assign with")
            value = step.right_inverse(value)
        parts, originals = _as_parts(value), [getattr(self, x) for x in _original_names(self)]
        if len(parts) != len(originals):
            raise InvalidArgument(f"right_inverse gave {len(parts)} tensors for {len(originals)}")
        for original, part in zip(originals, parts, strict=True):
            _check_replaces(original, part)
        for original, part in zip(originals, parts, strict=True):
            original.data = part


@op(planned=False)
def register_parametrization(
    module: _AnyModule, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> _AnyModule:
    """Make a parameter or buffer the result of `parametrization(original)`, on each read.

    What is trained and saved is then `module.parametrizations[tensor_name].original`. The module
    gets a subclass of its class. A further parametrization is applied to the result of the last.

    Args:
        module: Changed in place, and returned.
        tensor_name: The attribute to compute.
        parametrization: A module from tensor to tensor. If it has a method `right_inverse`, that
            gives the starting original, which may be several tensors, and lets the attribute be
            assigned.
        unsafe: Do not check that it keeps the tensor's shape and dtype.

    Raises:
        InvalidArgument: If there is no such tensor, or that check fails.

    Example:
        >>> from lucid.nn.utils import parametrize
        >>> layer = lucid.nn.Linear(2, 2, bias=False)
        >>> _ = parametrize.register_parametrization(layer, "weight", lucid.nn.Softplus())
        >>> bool((layer.weight > 0).all()), list(layer.state_dict())
        (True, ['parametrizations.weight.original'])
    """
    if not isinstance(parametrization, Module):
        raise InvalidType(f"parametrization must be a Module, got {describe(parametrization)}")
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        steps = module.parametrizations[tensor_name]
        if not unsafe:
            _check_alike(before := steps(), parametrization(before))
        steps.append(parametrization)
        steps.unsafe |= unsafe
        return module
    original = {**module._buffers, **module._parameters}.get(tensor_name)
    if original is None:
        raise InvalidArgument(f"{type(module).__name__} has no parameter or buffer {tensor_name!r}")
    steps = ParametrizationList([parametrization], original, unsafe)
    base = type_before_parametrizations(module)
    if not is_parametrized(module):
        module.add_module("parametrizations", ModuleDict())
    module.parametrizations[tensor_name] = steps
    delattr(module, tensor_name)
    module.__class__ = _class_for(base, list(module.parametrizations))
    return module


@op(planned=False)
def remove_parametrizations(
    module: _AnyModule, tensor_name: str, leave_parametrized: bool = True
) -> _AnyModule:
    """Make a computed tensor a plain parameter or buffer again.

    A single original stays the same object, so an optimiser keeps working.

    Args:
        module: Changed in place, and returned.
        tensor_name: The attribute that is computed.
        leave_parametrized: Give it the computed value, and not that of its original.

    Raises:
        InvalidArgument: If it is not parametrized, or has no single original to go back to.

    Example:
        >>> from lucid.nn.utils import parametrizations, parametrize
        >>> layer = parametrizations.weight_norm(lucid.nn.Linear(2, 3, bias=False))
        >>> list(parametrize.remove_parametrizations(layer, "weight").state_dict())
        ['weight']
    """
    if not is_parametrized(module, tensor_name):
        raise InvalidArgument(f"{type(module).__name__} has no parametrization of {tensor_name!r}")
    steps, base = module.parametrizations[tensor_name], type_before_parametrizations(module)
    if not (steps.is_tensor or leave_parametrized):
        raise InvalidArgument(f"{tensor_name!r} has several originals, so it must keep its value")
    if steps.is_tensor:
        plain = steps.original
        if leave_parametrized:
            plain.data = steps()
    elif isinstance(steps.original0, Parameter):
        plain = Parameter(steps(), any(each.requires_grad for each in steps.parameters()))
    else:
        plain = steps().detach()
    del module.parametrizations[tensor_name]
    if names := list(module.parametrizations):
        module.__class__ = _class_for(base, names)
    else:
        del module.parametrizations
        module.__class__ = base
    _register(module, tensor_name, plain)
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Tell whether a module computes the tensor of that name; or any, if no name is given."""
    found = getattr(module, "parametrizations", None)
    if not isinstance(found, ModuleDict):
        return False
    return len(found) > 0 if tensor_name is None else tensor_name in found


def type_before_parametrizations(module: Module) -> type:
    """Return the class that a module has without its parametrizations."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


@contextmanager
def cached() -> Iterator[None]:
    """Compute each parametrized tensor only once in a `with` block, as for a recurrent layer.

    Example:
        >>> layer = lucid.nn.utils.parametrizations.weight_norm(lucid.nn.Linear(2, 2))
        >>> with lucid.nn.utils.parametrize.cached():
        ...     layer.weight is layer.weight
        True
    """
    _caches.append({})
    try:
        yield
    finally:
        _caches.pop()


def _class_for(base: type, names: list[str]) -> Any:
    """Return a new subclass, since a copy of the module may share the one that it has."""
    members: dict[str, Any] = {x: property(partial(_get, x), partial(_set, x)) for x in names}
    members["__reduce_ex__"] = lambda self, _: (_blank, (base, names), self.__getstate__())
    return type(f"Parametrized{base.__name__}", (base,), members)


def _blank(base: type, names: list[str]) -> object:  # saved pickles call this
    return object.__new__(_class_for(base, names))


def _get(name: str, module: Module) -> Tensor:
    steps = module.parametrizations[name]
    cache = _caches[0] if _caches else {}
    if steps not in cache:
        cache[steps] = steps()
    return cache[steps]


def _set(name: str, module: Module, value: Tensor) -> None:
    module.parametrizations[name].right_inverse(value)


def _original_names(steps: ParametrizationList) -> list[str]:
    return ["original"] if steps.is_tensor else [f"original{i}" for i in range(steps.ntensors)]


def _register(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _as_parts(result: Any) -> list[Tensor]:
    parts = list(result) if isinstance(result, Sequence) else [result]
    if not parts or not all(isinstance(each, Tensor) for each in parts):
        raise InvalidType(f"right_inverse must give one or more tensors, got {describe(result)}")
    return parts


def _check_replaces(original: Tensor, new: Tensor) -> None:
    if (new.dtype, new.device) != (original.dtype, original.device):
        raise InvalidArgument(
            f"right_inverse must keep {original.dtype} on '{original.device}', "
            f"got {new.dtype} on '{new.device}'"
        )


def _check_alike(before: Tensor, after: object) -> None:
    if not isinstance(after, Tensor) or (after.shape, after.dtype) != (before.shape, before.dtype):
        raise InvalidArgument(
            f"a parametrization must keep shape {before.shape} and {before.dtype}, unless "
            f"unsafe=True; got {describe(after)}"
        )
