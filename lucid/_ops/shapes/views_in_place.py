"""Shape ops that turn a tensor itself into the view that they would return."""

from __future__ import annotations

from collections.abc import Callable

from lucid._core.api.arguments import Dims
from lucid._core.api.decorators import op
from lucid._core.base.context import context
from lucid._core.base.errors import AutogradError
from lucid._core.dispatch.views import rebind, retire
from lucid._core.tensor.base import Tensor
from lucid._core.tensor.history import edge_of
from lucid._ops.basics.gradients import set_data
from lucid._ops.shapes.views import squeeze, t, transpose, unsqueeze


@op(planned=False)
def squeeze_(input: Tensor, dim: Dims | None = None) -> Tensor:
    """Like `squeeze`, but change this tensor's shape."""
    return _become(input, lambda old: squeeze(old, dim))


@op(planned=False)
def unsqueeze_(input: Tensor, dim: int) -> Tensor:
    """Like `unsqueeze`, but change this tensor's shape."""
    return _become(input, lambda old: unsqueeze(old, dim))


@op(planned=False)
def transpose_(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Like `transpose`, but change this tensor's shape."""
    return _become(input, lambda old: transpose(old, dim0, dim1))


@op(planned=False)
def t_(input: Tensor) -> Tensor:
    """Like `t`, but change this tensor's shape."""
    return _become(input, t)


def _become(input: Tensor, view: Callable[[Tensor], Tensor]) -> Tensor:
    result = view(retire(input))
    if edge_of(input) is not None and not context.grad_enabled:
        set_data(input, result)
    elif edge_of(input) is not None and input.is_leaf:
        raise AutogradError("a leaf that requires grad can change its shape only under no_grad")
    else:
        rebind(input, result)
    return input
