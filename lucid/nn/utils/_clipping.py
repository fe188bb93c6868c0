"""Limiting the size of gradients."""

from __future__ import annotations

import math
from collections.abc import Iterable

import mlx.core as mx

from lucid._core import require
from lucid._core.api.arguments import as_real, as_tensors
from lucid._core.api.decorators import op
from lucid._core.api.promotion import common_dtype, widened
from lucid._core.base.context import GradMode
from lucid._core.base.errors import InvalidArgument
from lucid._ops.basics.creation import zeros
from lucid._ops.linalg.norms import vector_norm
from lucid._ops.shapes.join import stack
from lucid._tensor import Tensor


@op(planned=False)
@GradMode(False)
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients down, in place, so that their joint norm is at most `max_norm`.

    Returns the norm that they had. `error_if_nonfinite` evaluates it, and raises instead of
    spreading a NaN. `foreach` has no effect.
    """
    if not as_real(max_norm, "max_norm") >= 0:
        raise InvalidArgument(f"max_norm must not be negative, got {max_norm}")
    grads = _gradients(parameters)
    if not grads:
        return zeros(())
    order, device = float(norm_type), grads[0].device
    norms = [vector_norm(grad.to(widened(grad.dtype)), order).to(device) for grad in grads]
    total = vector_norm(stack(norms), order)
    if error_if_nonfinite:
        require(lambda norm: (~(mx.abs(norm) < math.inf), norm), total, error=_nonfinite_error)
    factor = (max_norm / (total + 1e-6)).clamp(max=1.0)
    for grad in grads:
        grad.mul_(factor.to(grad.device))
    dtype = common_dtype(*grads)
    return total if dtype.is_complex else total.to(dtype)


@op(planned=False)
@GradMode(False)
def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamp each gradient, in place, to within `clip_value` of zero. `foreach` has no effect."""
    if not (limit := as_real(clip_value, "clip_value")) >= 0:
        raise InvalidArgument(f"clip_value must not be negative, got {clip_value}")
    clamped = [(grad, grad.clamp(-limit, limit)) for grad in _gradients(parameters)]
    for grad, new in clamped:
        grad.copy_(new)


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    distinct = {id(each): each for each in (as_tensors(listed) if listed else ())}.values()
    return [grad for each in distinct if (grad := each.grad) is not None and 0 not in grad.shape]


def _nonfinite_error(norm: float) -> InvalidArgument:
    return InvalidArgument(f"the norm of the gradients is {norm}, so they cannot be clipped")
