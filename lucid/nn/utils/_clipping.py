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

    Each is multiplied by `min(1, max_norm / (norm + 1e-6))`.

    Args:
        parameters: The tensors whose `.grad` to clip. One without a gradient is skipped, and a
            repeated one counts once.
        max_norm: The limit.
        norm_type: The order of the norm, which may be `inf`.
        error_if_nonfinite: Evaluate the norm, and raise instead of spreading a NaN.
        foreach: Has no effect.

    Returns:
        The norm that they had, as a 0-d tensor.

    Raises:
        InvalidArgument: If `max_norm` is negative, or as `error_if_nonfinite` asks.

    Example:
        >>> weight = lucid.zeros(2, requires_grad=True)
        >>> weight.grad = lucid.tensor([3.0, 4.0])
        >>> lucid.nn.utils.clip_grad_norm_(weight, 1.0), weight.grad
        (tensor(5.), tensor([0.6000, 0.8000]))
    """
    grads = _gradients(parameters)
    total = _wide_norm(grads, norm_type, error_if_nonfinite)
    _scale(grads, max_norm, total)
    return _narrowed(total, grads)


@op(planned=False)
@GradMode(False)
def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Return the norm of all the elements of some tensors, as a 0-d tensor without history.

    Args:
        tensors: The tensors themselves, such as gradients; their `.grad` is not read.
        norm_type: The order of the norm, which may be `inf`.
        error_if_nonfinite: Evaluate the norm, and raise `InvalidArgument` unless it is finite.
        foreach: Has no effect.

    Example:
        >>> lucid.nn.utils.get_total_norm([lucid.tensor([3.0]), lucid.tensor([4.0])])
        tensor(5.)
    """
    listed = [each for each in _listed(tensors) if 0 not in each.shape]
    return _narrowed(_wide_norm(listed, norm_type, error_if_nonfinite), listed)


@op(planned=False)
@GradMode(False)
def clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    total_norm: Tensor,
    foreach: bool | None = None,
) -> None:
    """Do `clip_grad_norm_` with a norm that is known already, say from several processes.

    Args:
        parameters: The tensors whose `.grad` to clip.
        max_norm: The limit.
        total_norm: The norm of the gradients, as from `get_total_norm`.
        foreach: Has no effect.

    Example:
        >>> p = lucid.zeros(2, requires_grad=True)
        >>> p.grad = lucid.tensor([3.0, 4.0])
        >>> lucid.nn.utils.clip_grads_with_norm_(p, 1.0, total_norm=lucid.tensor(10.0))
        >>> p.grad
        tensor([0.3000, 0.4000])
    """
    _scale(_gradients(parameters), max_norm, total_norm.to(widened(total_norm.dtype)))


@op(planned=False)
@GradMode(False)
def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamp each element of the gradients, in place, to within `clip_value` of zero.

    Args:
        parameters: The tensors whose `.grad` to clamp. One without a gradient is skipped.
        clip_value: The limit.
        foreach: Has no effect.

    Raises:
        InvalidArgument: If `clip_value` is negative.

    Example:
        >>> weight = lucid.zeros(2, requires_grad=True)
        >>> weight.grad = lucid.tensor([-3.0, 0.5])
        >>> lucid.nn.utils.clip_grad_value_(weight, 1.0)
        >>> weight.grad.tolist()
        [-1.0, 0.5]
    """
    if not (limit := as_real(clip_value, "clip_value")) >= 0:
        raise InvalidArgument(f"clip_value must not be negative, got {clip_value}")
    clamped = [(grad, grad.clamp(-limit, limit)) for grad in _gradients(parameters)]
    for grad, new in clamped:
        grad.copy_(new)


def _listed(tensors: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    return as_tensors(listed) if listed else []


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    distinct = {id(each): each for each in _listed(parameters)}.values()
    return [grad for each in distinct if (grad := each.grad) is not None and 0 not in grad.shape]


def _wide_norm(tensors: list[Tensor], norm_type: float, must_be_finite: bool) -> Tensor:
    """Return the joint norm in float32 or more, since half precision may not hold it."""
    if not tensors:
        return zeros(())
    order, device = float(norm_type), tensors[0].device
    norms = [vector_norm(each.to(widened(each.dtype)), order).to(device) for each in tensors]
    total = vector_norm(stack(norms), order)
    if must_be_finite:
        require(lambda norm: (~(mx.abs(norm) < math.inf), norm), total, error=_nonfinite_error)
    return total


def _narrowed(total: Tensor, tensors: list[Tensor]) -> Tensor:
    dtype = common_dtype(*tensors) if tensors else total.dtype
    return total if dtype.is_complex else total.to(dtype)


def _scale(grads: list[Tensor], max_norm: float, total: Tensor) -> None:
    if not as_real(max_norm, "max_norm") >= 0:
        raise InvalidArgument(f"max_norm must not be negative, got {max_norm}")
    factor = (max_norm / (total + 1e-6)).clamp(max=1.0)
    for grad in grads:
        grad.mul_(factor.to(grad.device))


def _nonfinite_error(norm: float) -> InvalidArgument:
    return InvalidArgument(f"the norm of the gradients is {norm}, so they cannot be clipped")
