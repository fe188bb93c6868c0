"""Losses that ask for a score or a distance to be better than another by a margin."""

from __future__ import annotations

from collections.abc import Callable

from lucid._core import Tensor, cast
from lucid._core.api.arguments import as_real, broadcast_shapes
from lucid._core.api.decorators import op
from lucid._core.api.promotion import common_dtype
from lucid._core.base.errors import InvalidArgument
from lucid._ops.selection.fill_where import where
from lucid.nn.functional._activations import logsigmoid
from lucid.nn.functional._arguments import wide
from lucid.nn.functional._losses import chosen_reduction, finish, reduced
from lucid.nn.functional._normalisation import pairwise_distance

_LEAST_SQUARE = 1e-12  # keeps the cosine of a vector of zeros finite


@op
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return `max(0, margin - target * (input1 - input2))`.

    Args:
        input1: Scores.
        input2: The scores to compare them with, of the same rank.
        target: 1 where the first should be higher, and -1 where the second should.
        margin: By how much.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.functional.margin_ranking_loss(*lucid.tensor([1.0, 3.0, 1.0])).item()
        2.0
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    _check_ranks(input1, input2, target)
    losses = as_real(margin, "margin") - target * (wide(input1) - wide(input2))
    return cast(reduced(losses.clamp_min(0), reduction), common_dtype(input1, input2, target))


@op
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return `input` where the target is 1, and `max(0, margin - input)` where it is -1.

    Args:
        input: The distances within pairs.
        target: 1 for a pair that should be near, and -1 for one that should be apart.
        margin: How far apart.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.functional.hinge_embedding_loss(lucid.tensor(0.25), lucid.tensor(-1)).item()
        0.75
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    x = wide(input)
    shortfall = (as_real(margin, "margin") - x).clamp_min(0)
    losses = where(target != 1, shortfall, 0) + where(target != -1, x, 0)
    return cast(reduced(losses, reduction), input.dtype)


@op
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return `1 - cosine` where the target is 1, and `max(0, cosine - margin)` where it is -1.

    Args:
        input1: Vectors of shape `(batch, features)`, or one vector.
        input2: The vectors to compare them with.
        target: For each pair, 1 if it should be alike and -1 if not.
        margin: The cosine up to which an unlike pair costs nothing.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.functional.cosine_embedding_loss(*lucid.eye(2), lucid.tensor(1)).item()
        1.0
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    if not input1.ndim == input2.ndim == target.ndim + 1 <= 2:
        raise InvalidArgument(
            "expected shapes (batch, features) twice and (batch,), or those without the batch; "
            f"got {input1.shape}, {input2.shape} and {target.shape}"
        )
    a, b = wide(input1), wide(input2)
    first, second = ((each.square().sum(-1) + _LEAST_SQUARE).sqrt() for each in (a, b))
    cosine = (a * b).sum(-1) / (first * second)
    excess = (cosine - as_real(margin, "margin")).clamp_min(0)
    losses = where(target == 1, 1 - cosine, where(target == -1, excess, 0))
    return finish(losses, reduction, input1, input2)


@op
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return `max(0, margin + d(anchor, positive) - d(anchor, negative))`.

    Args:
        anchor: Vectors along the last dimension.
        positive: For each, one that should be near it.
        negative: One that should be farther from it.
        margin: How much farther. It must be positive.
        p: The order of the distance `d`, which is `pairwise_distance`.
        eps: Is added to each difference.
        swap: Measure the negative from the positive instead, where that is nearer.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.functional.triplet_margin_loss(*lucid.eye(3), margin=0.5, eps=0, p=1).item()
        0.5
    """
    losses = triplet_margin_with_distance_loss(
        wide(anchor),
        wide(positive),
        wide(negative),
        distance_function=lambda x1, x2: pairwise_distance(x1, x2, p, eps),
        margin=margin,
        swap=swap,
        reduction=chosen_reduction(size_average, reduce, reduction),
    )
    return cast(losses, common_dtype(anchor, positive, negative))


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """Return `max(d(anchor, positive) - d(anchor, negative) + margin, 0)`, for any distance `d`.

    Args:
        anchor: The samples to measure from.
        positive: What each should be near to, of the same rank.
        negative: What each should be far from, likewise.
        distance_function: Takes two tensors. By default it is `pairwise_distance`.
        margin: How much farther the negative should be. It must be positive.
        swap: Measure the negative from the positive instead, where that is nearer.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> loss = lucid.nn.functional.triplet_margin_with_distance_loss
        >>> loss(*lucid.tensor([0.0, 2.0, 1.0]), distance_function=lambda a, b: abs(a - b)).item()
        2.0
    """
    if not as_real(margin, "margin") > 0:
        raise InvalidArgument(f"margin must be positive, got {margin}")
    _check_ranks(anchor, positive, negative)
    distance = pairwise_distance if distance_function is None else distance_function
    near, far = distance(anchor, positive), distance(anchor, negative)
    far = far.minimum(distance(positive, negative)) if swap else far
    return reduced((margin + near - far).clamp_min(0), reduction)


@op
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return `log(1 + exp(-target * input))`.

    Args:
        input: Scores.
        target: 1 where a score should be positive, and -1 where it should be negative.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.functional.soft_margin_loss(lucid.tensor(50.0), lucid.tensor(-1)).item()
        50.0
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    if broadcast_shapes(input.shape, target.shape) != input.shape:
        raise InvalidArgument(f"expected a target of shape {input.shape}, got {target.shape}")
    return cast(reduced(-logsigmoid(wide(input) * target), reduction), input.dtype)


@op
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return each example's mean of `binary_cross_entropy_with_logits` over its classes.

    Args:
        input: Scores, with the classes along the last dimension.
        target: 1 for each class that an example has, and 0 for the others.
        weight: A factor for each class.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> scores, classes = lucid.tensor([[80.0, 80.0]]), lucid.tensor([[1, 0]])
        >>> lucid.nn.functional.multilabel_soft_margin_loss(scores, classes).item()
        40.0
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    x = wide(input)
    yes = cast(target, x.dtype)
    losses = (yes - 1) * logsigmoid(-x) - yes * logsigmoid(x)
    return finish(
        (losses if weight is None else losses * weight).mean(-1), reduction, input, target
    )


def _check_ranks(*tensors: Tensor) -> None:
    if len({each.ndim for each in tensors}) > 1:
        shapes = ", ".join(str(each.shape) for each in tensors)
        raise InvalidArgument(f"expected three tensors of one rank, got shapes {shapes}")
