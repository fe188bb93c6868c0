"""Losses over classes, which lie along dimension 1 (or 0 for a single example)."""

from __future__ import annotations

from functools import partial

import mlx.core as mx

from lucid._core import (
    GENERAL,
    REDUCTION,
    Op,
    Tensor,
    apply,
    as_index,
    cast,
    every_call,
    known_bounds,
    needs_grad,
    require_range,
    within,
)
from lucid._core.api.arguments import as_int
from lucid._core.api.decorators import op
from lucid._core.base.dtypes import bool_, holds
from lucid._core.base.errors import AutogradError, InvalidArgument, InvalidIndex, InvalidType
from lucid._core.kernels.summation import accurate_sum
from lucid._ops.reductions.softmax import log_softmax
from lucid.nn.functional._arguments import as_fraction, check_choice, check_shape_of, wide
from lucid.nn.functional._losses import REDUCTIONS, reduce

_NO_LABEL = -100


@op
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = _NO_LABEL,
    reduction: str = "mean",
) -> Tensor:
    """Like `cross_entropy` with class labels, for an input that holds log-probabilities."""
    axis = _class_axis(input, weight)
    losses = _label_loss(wide(input), axis, target, weight, ignore_index, reduction, 0)
    return cast(losses, input.dtype)


@op
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = _NO_LABEL,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return the cross entropy between `softmax(input)` and the target.

    Args:
        input: Scores of shape `(classes,)` or `(batch, classes, ...)`.
        target: Integer labels, shaped like the input without its classes, or probabilities
            shaped like the input. A label out of range raises.
        weight: A factor for each class.
        ignore_index: A label that counts for nothing.
        reduction: `"sum"`, `"none"`, or `"mean"`, which divides by the labels' total weight.
        label_smoothing: The share of each target to spread evenly over all classes.
    """
    axis, smoothing = _class_axis(input, weight), as_fraction(label_smoothing, "label_smoothing")
    logs = log_softmax(wide(input), axis)
    if not (target.dtype.is_floating_point and target.shape == input.shape):
        losses = _label_loss(logs, axis, target, weight, ignore_index, reduction, smoothing)
        return cast(losses, input.dtype)
    if as_int(ignore_index, "ignore_index") >= 0:
        raise InvalidArgument("ignore_index needs class labels, and the target holds probabilities")
    shares = wide(target)
    if smoothing:
        shares = shares * (1 - smoothing) + smoothing / max(input.shape[axis], 1)
    if weight is not None:
        shares = shares * weight.reshape(_upright(input.shape, axis))
    return cast(reduce(-(logs * shares).sum(axis), reduction), input.dtype)


def _class_axis(input: Tensor, weight: Tensor | None) -> int:
    if not input.shape:
        raise InvalidArgument(
            "expected scores of shape (classes,) or (batch, classes, ...), got ()"
        )
    axis = min(input.ndim - 1, 1)
    check_shape_of("weight", weight, (input.shape[axis],))
    return axis


def _upright(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    """Return the shape in which one value per class broadcasts against the scores."""
    return (shape[axis],) + (1,) * (len(shape) - axis - 1)


def _label_loss(
    logs: Tensor,
    axis: int,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Tensor:
    check_choice("reduction", reduction, REDUCTIONS)
    ignored, shape = as_int(ignore_index, "ignore_index"), logs.shape
    if not axis and target.shape == (1,):
        target = target.reshape(())
    if target.shape != shape[:axis] + shape[axis + 1 :]:
        raise InvalidArgument(
            f"scores of shape {shape}, with the classes along dimension {axis}, need labels of "
            f"shape {shape[:axis] + shape[axis + 1 :]}, got {target.shape}"
        )
    if weight is not None and needs_grad(weight):
        raise AutogradError("with class labels, weight gets no gradient; pass weight.detach()")
    if not shape[axis] and 0 not in target.shape:
        raise InvalidArgument(f"scores of shape {shape} have no classes")
    if target.dtype._differentiable or target.dtype is bool_:
        raise InvalidType(f"class labels must be integers, got {target.dtype}; use target.long()")
    labels = as_index(target, logs.device)
    if not holds(labels.dtype, ignored, ignored):
        raise InvalidArgument(f"ignore_index {ignored} does not fit labels of dtype {labels.dtype}")
    operands = [logs, labels, _valid_labels(labels, shape[axis], ignored)]
    if weight is not None:
        operands.append(cast(wide(weight), logs.dtype))
    settings = (axis, ignored, reduction, smoothing)
    kernel, vjp = partial(_loss, *settings), partial(_loss_vjp, *settings)
    if reduction != "none":
        return apply(Op(REDUCTION, kernel, vjp, axes=tuple(range(logs.ndim))), *operands)
    if weight is not None and logs.ndim == 2:  # the weights would pass for one per example
        return apply(Op(GENERAL, kernel, vjp), *operands)
    return apply(Op(REDUCTION, kernel, vjp, axes=(axis,)), *operands)


@every_call
def _valid_labels(labels: Tensor, classes: int, ignored: int) -> Tensor:
    """Return labels that are safe to index with: class 0 stands in for the ignored ones."""
    if not within(known_bounds(labels), 0, classes - 1):
        labels = labels.masked_fill(labels == ignored, 0)
    return require_range(
        labels,
        0,
        classes - 1,
        lambda found: InvalidIndex(
            f"label {found} is out of range for {classes} classes; "
            f"expected 0 to {classes - 1}, or ignore_index ({ignored})"
        ),
    )


def _total(array: mx.array) -> mx.array:
    return accurate_sum(array, range(array.ndim))


def _total_weight(kept: mx.array, valid: mx.array, weight: tuple[mx.array, ...]) -> mx.array:
    return _total(mx.where(kept, weight[0][valid], 0)) if weight else kept.sum()


def _loss(
    axis: int,
    ignored: int,
    reduction: str,
    smoothing: float,
    logs: mx.array,
    labels: mx.array,
    valid: mx.array,
    *weight: mx.array,
) -> mx.array:
    if not logs.size:
        losses = mx.zeros(labels.shape, logs.dtype)
        return losses if reduction == "none" else losses.sum() / (reduction == "sum")
    kept = labels != ignored
    terms = logs * weight[0].reshape(_upright(logs.shape, axis)) if weight else logs
    picked = mx.take_along_axis(terms, mx.expand_dims(valid, axis), axis).squeeze(axis)
    if smoothing:
        spread = accurate_sum(terms, [axis]) * (smoothing / logs.shape[axis])
        picked = picked * (1 - smoothing) + spread
    losses = mx.where(kept, -picked, 0)
    if reduction == "none":
        return losses
    total = _total(losses)
    return total if reduction == "sum" else total / _total_weight(kept, valid, weight)


def _loss_vjp(
    axis: int,
    ignored: int,
    reduction: str,
    smoothing: float,
    grad: mx.array,
    result: mx.array,
    logs: mx.array,
    labels: mx.array,
    valid: mx.array,
    *weight: mx.array,
) -> tuple[mx.array | None, ...]:
    if not logs.size:
        return None, None, None, None
    kept, upright = labels != ignored, _upright(logs.shape, axis)
    if reduction == "mean":
        grad = grad / _total_weight(kept, valid, weight)
    rows = mx.expand_dims(mx.where(kept, -grad, 0), axis)
    chosen = mx.arange(upright[0]).reshape(upright) == mx.expand_dims(valid, axis)
    pulled = mx.where(chosen, rows, 0)
    if smoothing:
        pulled = pulled * (1 - smoothing) + rows * (smoothing / upright[0])
    return pulled * weight[0].reshape(upright) if weight else pulled, None, None, None
