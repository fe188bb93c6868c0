"""Losses over classes, which lie along dimension 1 (or 0 for a single example)."""

from __future__ import annotations

from functools import cache, partial

import mlx.core as mx

from lucid._core import (
    GENERAL,
    REDUCTION,
    ArrayKernel,
    Fold,
    Op,
    RoutedRule,
    Shares,
    State,
    Tensor,
    apart_from,
    apply,
    apply_recurring,
    as_index,
    cast,
    every_call,
    known_bounds,
    learn_gaps,
    needs_grad,
    require_range,
    within,
)
from lucid._core.api.arguments import as_int
from lucid._core.api.decorators import op
from lucid._core.base.dtypes import bool_, holds
from lucid._core.base.errors import AutogradError, InvalidArgument, InvalidIndex, InvalidType
from lucid._core.base.situations import EAGER, MAY_COMPACT, ON_GPU
from lucid._core.kernels import softmax
from lucid._core.kernels.fusing import fused_in_float32, pending_primitives, widen
from lucid._core.kernels.softmax import fused_softmax, fuses_on_gpu
from lucid._core.kernels.summation import accurate_sum
from lucid._ops.reductions.softmax import log_softmax
from lucid.nn.functional._arguments import (
    as_fraction,
    check_choice,
    check_shape_of,
    on_gpu,
    present,
    wide,
    working_dtype,
)
from lucid.nn.functional._losses import REDUCTIONS, chosen_reduction, reduced

_NO_LABEL = -100
_MANY_CLASSES = 2**11


@op
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = _NO_LABEL,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Like `cross_entropy` with class labels, for an input that holds log-probabilities.

    Example:
        >>> lucid.nn.functional.nll_loss(lucid.tensor([[-0.5, -1.0]]), lucid.tensor([1])).item()
        1.0
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    axis = _class_axis(input, weight)
    losses = _label_loss(wide(input), axis, target, weight, ignore_index, reduction, 0)
    return cast(losses, input.dtype)


@op
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = _NO_LABEL,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return the cross entropy between `softmax(input)` and the target.

    Args:
        input: Scores of shape `(classes,)` or `(batch, classes, ...)`.
        target: Integer labels, shaped like the input without its classes, or probabilities
            shaped like the input. A label out of range raises.
        weight: A factor for each class.
        size_average: Deprecated. False means `reduction="sum"`.
        ignore_index: A label that counts for nothing.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"sum"`, `"none"`, or `"mean"`, which divides by the labels' total weight.
        label_smoothing: The share of each target to spread evenly over all classes.

    Example:
        >>> lucid.nn.functional.cross_entropy(lucid.zeros(1, 2), lucid.tensor([1]))
        tensor(0.6931)
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    axis, smoothing = _class_axis(input, weight), as_fraction(label_smoothing, "label_smoothing")
    has_labels = not (target.dtype.is_floating_point and target.shape == input.shape)
    if has_labels and not smoothing and _is_one_op(input, axis):
        dtype = working_dtype(input)
        labels, ignored = _as_labels(input, axis, target, weight, ignore_index, reduction)
        weights = [cast(wide(each), dtype) for each in present(weight)]
        losses = _loss_of_scores(input, labels, *weights, ignored=ignored, reduction=reduction)
        return cast(losses, input.dtype)
    logs = log_softmax(wide(input), axis)
    if has_labels:
        losses = _label_loss(logs, axis, target, weight, ignore_index, reduction, smoothing)
        return cast(losses, input.dtype)
    if as_int(ignore_index, "ignore_index") >= 0:
        raise InvalidArgument("ignore_index needs class labels, and the target holds probabilities")
    shares = wide(target)
    if smoothing:
        shares = shares * (1 - smoothing) + smoothing / max(input.shape[axis], 1)
    if weight is not None:
        shares = shares * weight.reshape(_upright(input.shape, axis))
    return cast(reduced(-(logs * shares).sum(axis), reduction), input.dtype)


def _is_one_op(scores: Tensor, axis: int) -> bool:
    """Tell whether `_loss_of_scores` pays. On the CPU it saves copies of a vocabulary's scores."""
    if on_gpu(scores):
        return fuses_on_gpu(scores.shape, (axis,))
    return axis == scores.ndim - 1 and 0 not in scores.shape and scores.shape[axis] >= _MANY_CLASSES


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


def _as_labels(
    scores: Tensor,
    axis: int,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
) -> tuple[Tensor, int]:
    """Check all but the labels' values, and return them as an index, with the ignored label."""
    check_choice("reduction", reduction, REDUCTIONS)
    ignored, shape = as_int(ignore_index, "ignore_index"), scores.shape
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
    labels = as_index(target, scores.device)
    if not holds(labels.dtype, ignored, ignored):
        raise InvalidArgument(f"ignore_index {ignored} does not fit labels of dtype {labels.dtype}")
    return labels, ignored


def _label_loss(
    logs: Tensor,
    axis: int,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Tensor:
    labels, ignored = _as_labels(logs, axis, target, weight, ignore_index, reduction)
    operands = [logs, labels, _valid_labels(labels, logs.shape[axis], ignored)]
    if weight is not None:
        operands.append(cast(wide(weight), logs.dtype))
    settings = (axis, ignored, reduction, smoothing)
    kernel, vjp = partial(_loss, *settings), partial(_loss_vjp, *settings)
    if reduction == "none":
        if weight is not None and logs.ndim == 2:  # the weights would pass for one per example
            return apply(Op(GENERAL, kernel, vjp), *operands)
        return apply(Op(REDUCTION, kernel, vjp, axes=(axis,)), *operands)
    summed = partial(_loss, axis, ignored, "sum", smoothing)
    fold = _over_examples(summed, ignored, reduction, weight is not None) if axis else None
    return apply(Op(REDUCTION, kernel, vjp, axes=tuple(range(logs.ndim)), across=fold), *operands)


def _over_examples(
    summed: ArrayKernel, ignored: int | None, reduction: str, is_weighted: bool
) -> Fold:
    """Return how a total or mean loss streams through a deferred batch."""

    def begin(
        _: int, scores: mx.array, labels: mx.array, valid: mx.array, *weight: mx.array
    ) -> State:
        kept = mx.ones(labels.shape, mx.bool_) if ignored is None else mx.not_equal(labels, ignored)
        total = summed(scores, labels, valid, *weight)
        return total, _total_weight(kept, valid, weight).astype(total.dtype)

    def merge(earlier: State, later: State, _: Shares) -> State:
        return [*map(mx.add, earlier, later)]

    def finish(total: mx.array, weight: mx.array) -> mx.array:
        return total if reduction == "sum" else total / weight

    return Fold(merge, begin, finish, (0, 0, 0, None) if is_weighted else (0, 0, 0))


@every_call
def _valid_labels(labels: Tensor, classes: int, ignored: int) -> Tensor:
    """Return labels that are safe to index with: class 0 stands in for the ignored ones."""
    if within(known_bounds(labels), 0, classes - 1):
        return labels
    learn_gaps(labels)
    valid = labels.masked_fill(labels == ignored, 0)
    if within(apart_from(known_bounds(labels), ignored), 0, classes - 1):
        return valid
    return require_range(
        valid,
        0,
        classes - 1,
        lambda found: InvalidIndex(
            f"label {found} is out of range for {classes} classes; "
            f"expected 0 to {classes - 1}, or ignore_index ({ignored})"
        ),
    )


@every_call
def _loss_of_scores(
    scores: Tensor, labels: Tensor, *weight: Tensor, ignored: int, reduction: str
) -> Tensor:
    """Do `log_softmax` and `_label_loss` as one op, for classes along the last axis."""
    classes = scores.shape[-1]
    valid, known = _valid_labels(labels, classes, ignored), known_bounds(labels)
    keeps_all = known is not None and not known[0] <= ignored <= known[1]
    ignored_if_any = None if keeps_all else ignored
    settings = (ignored_if_any, reduction, scores.ndim - 1, bool(weight), on_gpu(scores))
    return apply_recurring(_scoring, settings, scores, labels, valid, *weight)[0]


def _scoring(ignored: int | None, reduction: str, axis: int, is_weighted: bool, fuses: bool) -> Op:
    """Return the op of `_loss_of_scores`. Without `ignored`, every label counts."""

    def kernel(
        loss_of: ArrayKernel, scores: mx.array, labels: mx.array, valid: mx.array, *weight: mx.array
    ) -> mx.array:
        losses = loss_of(scores, valid)
        losses = losses * weight[0][valid] if weight else losses
        losses = losses if ignored is None else mx.where(labels != ignored, losses, 0)
        if reduction == "none":
            return losses
        total = _total(losses)
        return total if reduction == "sum" else total / count(labels, valid, weight)

    def count(labels: mx.array, valid: mx.array, weight: tuple[mx.array, ...]) -> mx.array | int:
        if ignored is None:
            return _total(weight[0][valid]) if weight else labels.size
        return _total_weight(labels != ignored, valid, weight)

    # MLX's own derivative measures scores from the label's, which may be -inf in an ignored row.
    def vjp(
        pull: ArrayKernel,
        grad: mx.array,
        result: mx.array,
        scores: mx.array,
        labels: mx.array,
        valid: mx.array,
        *weight: mx.array,
    ) -> tuple[mx.array | None, ...]:
        grad = grad / count(labels, valid, weight) if reduction == "mean" else grad
        grad = grad * weight[0][valid] if weight else grad
        grad = grad if ignored is None else mx.where(labels != ignored, grad, 0)
        wide, classes = widen(scores), mx.arange(scores.shape[-1])
        shares = fused_softmax(wide) if fuses else softmax.softmax((scores.ndim - 1,), wide)
        return pull(shares, classes, valid[..., None], grad[..., None]), None, None, None

    fused_vjp = partial(vjp, partial(fused_in_float32, _pull))
    axes = (axis,) if reduction == "none" else tuple(range(axis + 1))
    is_ambiguous = is_weighted and axes == (1,)  # the weights would pass for one per example
    fold = None
    if axis and reduction != "none":
        each = _scoring(ignored, "none", axis, is_weighted, fuses).kernel
        fold = _over_examples(lambda *piece: _total(each(*piece)), ignored, reduction, is_weighted)
    return Op(
        GENERAL if is_ambiguous else REDUCTION,
        partial(kernel, partial(_label_losses, fuses=fuses)),
        RoutedRule(partial(vjp, _pull), {ON_GPU | EAGER: fused_vjp}),
        routes={ON_GPU | MAY_COMPACT: partial(kernel, _fused_label_losses)},
        axes=None if is_ambiguous else axes,
        across=fold,
    )


def _label_losses(scores: mx.array, labels: mx.array, fuses: bool = True) -> mx.array:
    logs = softmax.log_softmax((scores.ndim - 1,), widen(scores), fuses)
    return -mx.take_along_axis(logs, labels[..., None], -1).squeeze(-1)


def _fused_label_losses(scores: mx.array, labels: mx.array) -> mx.array:
    fused = _has_fused_loss(mx.default_device().type)
    return (mx.fast.cross_entropy if fused else _label_losses)(scores, labels)


@cache
def _has_fused_loss(device_type: mx.DeviceType) -> bool:
    """Tell whether MLX has the kernel there. Its fallback loses the digits of large scores."""
    sample = mx.fast.cross_entropy(mx.zeros((1, 2)), mx.zeros(1, mx.int32))
    return "CrossEntropy" in pending_primitives(sample)


def _pull(shares: mx.array, classes: mx.array, labels: mx.array, grad: mx.array) -> mx.array:
    return (shares - (classes == labels)) * grad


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
