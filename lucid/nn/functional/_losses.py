"""Losses that compare an input with a target element by element."""

from __future__ import annotations

import mlx.core as mx

from lucid._core import POINTWISE, Op, Tensor, apply, cast, check_broadcast, require
from lucid._core.api.arguments import as_real, broadcast_shapes
from lucid._core.api.decorators import op
from lucid._core.api.promotion import common_dtype, widened
from lucid._core.base.errors import InvalidArgument, warn
from lucid._core.kernels.metal_math import log1p
from lucid._ops.reductions.axes import fractional
from lucid._ops.selection.fill_where import where
from lucid.nn.functional._activations import logsigmoid
from lucid.nn.functional._arguments import check_choice, check_shape_of, wide

REDUCTIONS = ("mean", "sum", "none")
_LOWEST_LOG = -100  # keeps the loss of a certain, wrong answer finite
_LEAST_VARIANCE = 1e-12  # and its gradient


@op
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Return the squared difference, `(input - target) ** 2`.

    Args:
        input: The predictions.
        target: What they should be. Another shape broadcasts, with a warning.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.
        weight: A factor for each element. The mean then divides by the total weight.

    Example:
        >>> lucid.nn.functional.mse_loss(lucid.tensor([1.0, 3.0]), lucid.zeros(2)).item()
        5.0
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    return finish(_difference(input, target).square(), reduction, input, target, weight)


@op
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Return the absolute difference, weighted and reduced as in `mse_loss`.

    Example:
        >>> lucid.nn.functional.l1_loss(lucid.tensor([1.0, -3.0]), lucid.zeros(2)).item()
        2.0
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    return finish(_difference(input, target).abs(), reduction, input, target, weight)


@op
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Return half the squared difference up to `delta`, continued by a straight line.

    Args:
        input: The predictions.
        target: What they should be. Another shape broadcasts, with a warning.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.
        delta: A positive size of difference, past which the loss is `delta * (size - delta / 2)`.
        weight: A factor for each element. The mean still divides by their number.

    Example:
        >>> lucid.nn.functional.huber_loss(lucid.tensor([3.0]), lucid.zeros(1), delta=2).item()
        4.0
    """
    if not (delta := as_real(delta, "delta")) > 0:
        raise InvalidArgument(f"delta must be positive, got {delta}")
    losses = _huber(_difference(input, target), delta)
    return finish(weighted(losses, weight), reduction, input, target)


@op
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """Return `huber_loss` divided by its threshold, `beta`. At 0 that is `l1_loss`.

    Args:
        input: The predictions.
        target: What they should be. Another shape broadcasts, with a warning.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.
        beta: The size of difference at which the parabola ends.

    Example:
        >>> lucid.nn.functional.smooth_l1_loss(lucid.tensor([3.0]), lucid.zeros(1)).item()
        2.5
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    if not (beta := as_real(beta, "beta")) >= 0:
        raise InvalidArgument(f"beta must not be negative, got {beta}")
    difference = _difference(input, target)
    losses = _huber(difference, beta) / beta if beta else difference.abs()
    return finish(losses, reduction, input, target)


@op
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """Return `target * (log(target) - input)`, for log-probabilities `input`.

    The reduction `"batchmean"` gives the mean Kullback-Leibler divergence of the rows.

    Args:
        input: The logarithms of the predicted probabilities.
        target: The true probabilities.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"batchmean"`; or `"mean"`, `"sum"` or `"none"`, over the elements.
        log_target: The target holds log-probabilities too.

    Example:
        >>> lucid.nn.functional.kl_div(-lucid.ones(2, 2), lucid.eye(2), reduction="batchmean")
        tensor(1.)
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    check_choice("reduction", reduction, (*REDUCTIONS, "batchmean"))
    logs, given = wide(input), wide(target)
    losses = given.exp() * (given - logs) if log_target else given.xlogy(given) - given * logs
    if reduction == "batchmean":
        losses, reduction = losses.sum() / (input.shape[0] if input.shape else 1), "none"
    return finish(losses, reduction, input, target)


@op
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return the cross entropy of yes-or-no probabilities. Checking their range evaluates them.

    That is `-target * log(input) - (1 - target) * log(1 - input)`, with no logarithm below -100.

    Args:
        input: The predicted probabilities of a yes. One outside 0 to 1 raises.
        target: The true ones, of the same shape.
        weight: Factors that broadcast to that shape.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.functional.binary_cross_entropy(lucid.tensor([0.5]), lucid.ones(1))
        tensor(0.6931)
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    check_shape_of("target", target, input.shape)
    operands = wide(input), wide(target)
    if 0 not in input.shape:
        require(_find_improbable, *operands, error=_improbable_error)
    losses = apply(Op(POINTWISE, _binary_entropy, vjp=_binary_entropy_vjp), *operands)
    return finish(weighted(losses, weight), reduction, input, target)


@op
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Return `binary_cross_entropy` of `sigmoid(input)`, without its rounding.

    Args:
        input: The scores of a yes.
        target: The true probabilities, of the same shape.
        weight: Factors that broadcast to that shape.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.
        pos_weight: Such factors for the term of a yes only.

    Example:
        >>> lucid.nn.functional.binary_cross_entropy_with_logits(lucid.zeros(1), lucid.ones(1))
        tensor(0.6931)
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    check_shape_of("target", target, input.shape)
    logits, yes = wide(input), wide(target)
    losses = (yes - 1) * logsigmoid(-logits) - weighted(yes * logsigmoid(logits), pos_weight)
    return finish(weighted(losses, weight), reduction, input, target)


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """Return the reduction, which the two deprecated arguments override if either is given."""
    if size_average is None and reduce is None:
        return reduction
    averages, reduces = (each is None or bool(each) for each in (size_average, reduce))
    meant = "none" if not reduces else "mean" if averages else "sum"
    warn(f"size_average and reduce are deprecated; pass reduction={meant!r} by name instead")
    return meant


def reduced(losses: Tensor, reduction: str) -> Tensor:
    """Return the mean of the losses, their sum, or themselves."""
    check_choice("reduction", reduction, REDUCTIONS)
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()


def finish(
    losses: Tensor, reduction: str, input: Tensor, target: Tensor, weight: Tensor | None = None
) -> Tensor:
    """Reduce the losses, perhaps by a weighted mean, and give them the dtype of the operands."""
    check_shape_of("weight", weight, losses.shape)
    result = reduced(weighted(losses, weight), reduction)
    if weight is not None and reduction == "mean":
        result = result / cast(weight, result.dtype).mean()
    return cast(result, common_dtype(input, target))


def _difference(input: Tensor, target: Tensor) -> Tensor:
    if input.shape != target.shape:
        warn(
            f"an input of shape {input.shape} and a target of shape {target.shape} broadcast to "
            f"{broadcast_shapes(input.shape, target.shape)}, which is seldom meant in a loss"
        )
    working = widened(fractional(common_dtype(input, target), or_complex=False))
    return cast(input, working) - cast(target, working)


def weighted(losses: Tensor, weight: Tensor | None) -> Tensor:
    """Scale the losses by any weight, which must not enlarge them."""
    if weight is None:
        return losses
    check_broadcast(weight.shape, losses.shape)
    return losses * weight


def _huber(difference: Tensor, delta: float) -> Tensor:
    size = difference.abs()
    inner = difference.clamp(-delta, delta)  # so that the branch not taken cannot overflow
    return where(size < delta, 0.5 * inner * inner, delta * (size - 0.5 * delta))


def _find_improbable(*arrays: mx.array) -> tuple[mx.array, mx.array]:
    both = mx.stack(list(arrays))
    worst = mx.where(both.min() < 0, both.min(), both.max())
    return ~((worst >= 0) & (worst <= 1)), worst


def _improbable_error(found: float) -> InvalidArgument:
    return InvalidArgument(
        f"input and target must be probabilities from 0 to 1, got {found}; "
        "for raw scores use binary_cross_entropy_with_logits"
    )


def _logs(p: mx.array) -> tuple[mx.array, mx.array]:
    return mx.maximum(mx.log(p), _LOWEST_LOG), mx.maximum(log1p(-p), _LOWEST_LOG)


def _binary_entropy(p: mx.array, yes: mx.array) -> mx.array:
    log_yes, log_no = _logs(p)
    return (yes - 1) * log_no - yes * log_yes


def _binary_entropy_vjp(
    grad: mx.array, result: mx.array, p: mx.array, yes: mx.array
) -> tuple[mx.array, mx.array]:
    log_yes, log_no = _logs(p)
    return grad * (p - yes) / mx.maximum(p * (1 - p), _LEAST_VARIANCE), grad * (log_no - log_yes)
