"""Calling a module with other tensors in place of its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.tensor.base import Tensor

if TYPE_CHECKING:
    from lucid.nn import Module

_ABSENT = object()


def call_with_tensors(
    module: Module,
    dicts: list[Mapping[str, Tensor]],
    call: Callable[[], Any],
    tie_weights: bool,
    strict: bool,
) -> Any:
    """Return `call()`, during which the module holds the tensors of the dicts."""
    places = _places(module, dicts, tie_weights, strict)
    before = {name: holder.get(key, _ABSENT) for name, (holder, key, _) in places.items()}
    try:
        for holder, key, tensor in places.values():
            holder[key] = tensor
        return call()
    finally:
        for each in dicts:
            for name in each:
                holder, key, tensor = places[name]
                if isinstance(each, dict) and holder.get(key, tensor) is not tensor:
                    each[name] = holder[key]
        for name, (holder, key, _) in places.items():
            if before[name] is _ABSENT:
                holder.pop(key, None)
            else:
                holder[key] = before[name]


@op(name="functional_call", planned=False)
def _places(
    module: Module, dicts: list[Mapping[str, Tensor]], tie_weights: bool, strict: bool
) -> dict[str, tuple[dict[str, Any], str, Tensor]]:
    """Return for each name the dict that holds it, its key there, and the tensor to put there."""
    tensors = {name: tensor for each in dicts for name, tensor in each.items()}
    if len(tensors) < sum(map(len, dicts)):
        raise InvalidArgument("a name occurs in more than one of the dicts")
    own = dict(module.named_buffers(remove_duplicate=False))
    own.update(module.named_parameters(remove_duplicate=False))
    if tie_weights:
        tensors = _with_tied(tensors, own)
    if strict and tensors.keys() != own.keys():
        missing, unknown = sorted(own.keys() - tensors.keys()), sorted(tensors.keys() - own.keys())
        raise InvalidArgument(f"with strict=True, {missing} are missing and {unknown} are unknown")
    places = {}
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor | None):
            raise InvalidType(f"{name} must be a Tensor, got {describe(tensor)}")
        path, _, key = name.rpartition(".")
        attributes = vars(module.get_submodule(path))
        registries = attributes["_parameters"], attributes["_buffers"]
        places[name] = next((x for x in registries if key in x), attributes), key, tensor
    return places


def _with_tied(tensors: dict[str, Tensor], own: dict[str, Tensor]) -> dict[str, Tensor]:
    replacements: dict[int, Tensor] = {}
    for name, tensor in tensors.items():
        if name in own and replacements.setdefault(id(own[name]), tensor) is not tensor:
            raise InvalidArgument(
                f"{name} is tied to a name that gets another tensor; pass tie_weights=False"
            )
    return tensors | {name: replacements[id(x)] for name, x in own.items() if id(x) in replacements}
