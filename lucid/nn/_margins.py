"""Layers for the losses that ask for a margin."""

from __future__ import annotations

from collections.abc import Callable

from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._losses import _Loss, _WeightedLoss
from lucid.nn._pairs import PairwiseDistance


class MarginRankingLoss(_Loss):
    """`max(0, margin - target * (input1 - input2))`, for targets of 1 and -1.

    Args:
        margin: By how much one score should exceed the other.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.MarginRankingLoss()(*lucid.tensor([1.0, 3.0, 1.0])).item()
        2.0
    """

    def __init__(
        self,
        margin: float = 0.0,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.margin = margin

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return F.margin_ranking_loss(input1, input2, target, self.margin, reduction=self.reduction)


class HingeEmbeddingLoss(_Loss):
    """A distance itself where the target is 1, and `max(0, margin - distance)` where it is -1.

    Args:
        margin: How far apart an unlike pair should be.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.HingeEmbeddingLoss()(lucid.tensor([0.25]), lucid.tensor([-1])).item()
        0.75
    """

    def __init__(
        self,
        margin: float = 1.0,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.margin = margin

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.hinge_embedding_loss(input, target, self.margin, reduction=self.reduction)


class CosineEmbeddingLoss(_Loss):
    """For two rows: `1 - cosine` if their target is 1, and `max(0, cosine - margin)` if -1.

    Args:
        margin: The cosine up to which an unlike pair costs nothing.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.CosineEmbeddingLoss()(*lucid.eye(2), lucid.tensor(1)).item()
        1.0
    """

    def __init__(
        self,
        margin: float = 0.0,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.margin = margin

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return F.cosine_embedding_loss(
            input1, input2, target, self.margin, reduction=self.reduction
        )


class TripletMarginLoss(_Loss):
    """`max(0, margin + d(anchor, positive) - d(anchor, negative))`, for a distance `d`.

    Args:
        margin: How much farther the negative should be. It must be positive.
        p: The order of the norm that measures a distance along the last dimension.
        eps: Is added to each difference.
        swap: Measure the negative from the positive instead, where that is nearer.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.TripletMarginLoss(0.5, p=1, eps=0)(*lucid.eye(3)).item()
        0.5
    """

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        eps: float = 1e-6,
        swap: bool = False,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.margin, self.p = margin, p
        self.eps, self.swap = eps, swap

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return F.triplet_margin_loss(
            anchor,
            positive,
            negative,
            self.margin,
            self.p,
            self.eps,
            self.swap,
            reduction=self.reduction,
        )


class TripletMarginWithDistanceLoss(_Loss):
    """Like `TripletMarginLoss`, with any distance.

    Args:
        distance_function: Takes two tensors. By default it is `PairwiseDistance()`.
        margin: How much farther the negative should be. It must be positive.
        swap: Measure the negative from the positive instead, where that is nearer.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> loss = lucid.nn.TripletMarginWithDistanceLoss(distance_function=lambda a, b: abs(a - b))
        >>> loss(*lucid.tensor([0.0, 2.0, 1.0])).item()
        2.0
    """

    def __init__(
        self,
        *,
        distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: str = "mean",
    ) -> None:
        super().__init__(reduction=reduction)
        self.distance_function = (
            PairwiseDistance() if distance_function is None else distance_function
        )
        self.margin, self.swap = margin, swap

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return F.triplet_margin_with_distance_loss(
            anchor,
            positive,
            negative,
            distance_function=self.distance_function,
            margin=self.margin,
            swap=self.swap,
            reduction=self.reduction,
        )


class SoftMarginLoss(_Loss):
    """`log(1 + exp(-target * input))`, for targets of 1 and -1.

    Args:
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.SoftMarginLoss()(lucid.tensor([50.0]), lucid.tensor([-1])).item()
        50.0
    """

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.soft_margin_loss(input, target, reduction=self.reduction)


class MultiLabelSoftMarginLoss(_WeightedLoss):
    """Each example's mean of `BCEWithLogitsLoss` over its classes, along the last dimension.

    Args:
        weight: A factor for each class.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.MultiLabelSoftMarginLoss()(lucid.full((2, 2), 80.0), lucid.eye(2)).item()
        40.0
    """

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.multilabel_soft_margin_loss(input, target, self.weight, reduction=self.reduction)
