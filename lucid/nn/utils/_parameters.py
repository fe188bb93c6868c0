"""Handling all of a model's parameters at once."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any, TypeVar

from lucid._core.api.arguments import as_tensors, describe
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.shapes.join import cat
from lucid._tensor import Tensor
from lucid.nn._module import Module

AnyModule = TypeVar("AnyModule", bound=Module)


@op(planned=False)
def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """Flatten tensors and join them into one vector, through which gradients reach them.

    Example:
        >>> lucid.nn.utils.parameters_to_vector(lucid.nn.Linear(4, 3).parameters()).shape
        (15,)
    """
    return cat([each.reshape(-1) for each in as_tensors(list(parameters))])


@op(planned=False)
def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Undo `parameters_to_vector`: have each tensor share the values of its part of a vector.

    Args:
        vec: The values, whose dtype and device the tensors take on. Any surplus is ignored.
        parameters: The tensors, in the order of their parts.

    Raises:
        InvalidArgument: If `vec` is too short, or is not a vector. Nothing has changed then.

    Example:
        >>> layer = lucid.nn.Linear(2, 1)
        >>> lucid.nn.utils.vector_to_parameters(lucid.arange(3.0), layer.parameters())
        >>> layer.weight.tolist(), layer.bias.tolist()
        ([[0.0, 1.0]], [2.0])
    """
    listed = list(parameters)
    sizes = [each.numel() for each in listed]
    if vec.ndim != 1 or len(vec) < sum(sizes):
        raise InvalidArgument(f"expected a vector of {sum(sizes)} elements, got shape {vec.shape}")
    start, values = 0, vec.detach()
    for parameter, size in zip(listed, sizes, strict=True):
        parameter.data = values[start : start + size].view(parameter.shape)
        start += size


def skip_init(module_cls: type[AnyModule], *args: Any, **kwargs: Any) -> AnyModule:
    """Build a module without drawing its starting values. Its tensors are all zeros.

    Args:
        module_cls: A class whose constructor takes `device`, and makes its tensors there.
        *args: For the constructor.
        **kwargs: For the constructor. `device` is by default `"cpu"`.

    Raises:
        InvalidType: If the class is not a module's, or takes no `device`.

    Example:
        >>> lucid.nn.utils.skip_init(lucid.nn.Linear, 2, 1).weight.tolist()
        [[0.0, 0.0]]
    """
    is_module = isinstance(module_cls, type) and issubclass(module_cls, Module)
    if not is_module or "device" not in inspect.signature(module_cls).parameters:
        raise InvalidType(
            f"skip_init: expected a module class that takes device=, got {describe(module_cls)}"
        )
    on_meta = module_cls(*args, **{**kwargs, "device": "meta"})
    return on_meta.to_empty(device=kwargs.get("device", "cpu"))
