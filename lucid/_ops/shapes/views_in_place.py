"""Shape ops that turn a tensor itself into the view that they would return."""

from __future__ import annotations

from lucid._core import Tensor
from lucid._core.api.arguments import Dims
from lucid._core.api.decorators import op
from lucid._ops.basics.gradients import become
from lucid._ops.shapes.views import squeeze, t, transpose, unsqueeze


@op(planned=False)
def squeeze_(input: Tensor, dim: Dims | None = None) -> Tensor:
    """Like `squeeze`, but change this tensor's shape."""
    return become(input, lambda old: squeeze(old, dim))


@op(planned=False)
def unsqueeze_(input: Tensor, dim: int) -> Tensor:
    """Like `unsqueeze`, but change this tensor's shape."""
    return become(input, lambda old: unsqueeze(old, dim))


@op(planned=False)
def transpose_(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Like `transpose`, but change this tensor's shape."""
    return become(input, lambda old: transpose(old, dim0, dim1))


@op(planned=False)
def t_(input: Tensor) -> Tensor:
    """Like `t`, but change this tensor's shape."""
    return become(input, t)
