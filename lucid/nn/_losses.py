"""Losses as layers. `lucid.nn.functional` defines each of them."""

from __future__ import annotations

from collections.abc import Sequence

from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._layer import Layer
from lucid.nn.functional._losses import chosen_reduction


class _Loss(Layer):
    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__()
        self.reduction = chosen_reduction(size_average, reduce, reduction)


class _WeightedLoss(_Loss):
    weight: Tensor | None

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)


class MSELoss(_Loss):
    """The squared difference, `(input - target) ** 2`.

    Args:
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.MSELoss()(lucid.tensor([1.0, 3.0]), lucid.zeros(2)).item()
        5.0
    """

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(input, target, reduction=self.reduction)


class L1Loss(_Loss):
    """The absolute difference, `abs(input - target)`.

    Args:
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.L1Loss()(lucid.tensor([1.0, -3.0]), lucid.zeros(2)).item()
        2.0
    """

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.l1_loss(input, target, reduction=self.reduction)


class SmoothL1Loss(_Loss):
    """For a difference `d`: `d ** 2 / (2 * beta)` near zero, and otherwise `abs(d) - beta / 2`.

    Args:
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.
        beta: The size of difference at which the parabola ends.

    Example:
        >>> lucid.nn.SmoothL1Loss()(lucid.tensor([3.0]), lucid.zeros(1)).item()
        2.5
    """

    def __init__(
        self,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        beta: float = 1.0,
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.beta = beta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class HuberLoss(_Loss):
    """For a difference `d`: `d ** 2 / 2` near zero, and otherwise `delta * (abs(d) - delta / 2)`.

    Args:
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.
        delta: The size of difference at which the parabola ends.

    Example:
        >>> lucid.nn.HuberLoss(delta=2)(lucid.tensor([3.0]), lucid.zeros(1)).item()
        4.0
    """

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.huber_loss(input, target, self.reduction, self.delta)


class KLDivLoss(_Loss):
    """`target * (log(target) - input)`, for an input that holds log-probabilities.

    Args:
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"batchmean"` for the mean Kullback-Leibler divergence of the rows; or `"mean"`,
            `"sum"` or `"none"`, over the elements.
        log_target: The target holds log-probabilities too.

    Example:
        >>> lucid.nn.KLDivLoss(reduction="batchmean")(-lucid.ones(2, 2), lucid.eye(2)).item()
        1.0
    """

    def __init__(
        self,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        log_target: bool = False,
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.log_target = log_target

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


class BCELoss(_WeightedLoss):
    """`-target * log(input) - (1 - target) * log(1 - input)`, for probabilities from 0 to 1.

    Args:
        weight: Factors that broadcast to the input's shape.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.BCELoss()(lucid.tensor([0.5]), lucid.tensor([1.0]))
        tensor(0.6931)
    """

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


class BCEWithLogitsLoss(_WeightedLoss):
    """`BCELoss` of `sigmoid(input)`, without its rounding.

    Args:
        weight: Factors that broadcast to the input's shape.
        size_average: Deprecated. False means `reduction="sum"`.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.
        pos_weight: Such factors for the term of a yes only.

    Example:
        >>> lucid.nn.BCEWithLogitsLoss()(lucid.tensor([0.0]), lucid.tensor([1.0]))
        tensor(0.6931)
    """

    pos_weight: Tensor | None

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.register_buffer("pos_weight", pos_weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class NLLLoss(_WeightedLoss):
    """Minus the log-probability of each label, for an input of shape `(batch, classes, ...)`.

    Args:
        weight: A factor for each class.
        size_average: Deprecated. False means `reduction="sum"`.
        ignore_index: A label that counts for nothing.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"sum"`, `"none"`, or `"mean"`, which divides by the labels' total weight.

    Example:
        >>> lucid.nn.NLLLoss()(lucid.tensor([[-0.5, -1.0]]), lucid.tensor([1])).item()
        1.0
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index = ignore_index

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


class CrossEntropyLoss(_WeightedLoss):
    """The cross entropy between `softmax(input)` and the target.

    The input holds scores of shape `(batch, classes, ...)`. The target holds integer labels, in
    that shape without the classes, or probabilities in that shape.

    Args:
        weight: A factor for each class.
        size_average: Deprecated. False means `reduction="sum"`.
        ignore_index: A label that counts for nothing.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"sum"`, `"none"`, or `"mean"`, which divides by the labels' total weight.
        label_smoothing: The share of each target to spread evenly over all classes.

    Example:
        >>> lucid.nn.CrossEntropyLoss()(lucid.zeros(1, 2), lucid.tensor([1]))
        tensor(0.6931)
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class PoissonNLLLoss(_Loss):
    """`rate - target * log(rate)`, the loss of counts under a Poisson distribution.

    Args:
        log_input: The input holds the logarithms of the rates, and not the rates.
        full: Add Stirling's approximation of `log(target!)` where the target exceeds 1.
        size_average: Deprecated. False means `reduction="sum"`.
        eps: Is added to a rate before its logarithm is taken.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.PoissonNLLLoss()(lucid.zeros(2), lucid.tensor([3, 0])).item()
        1.0
    """

    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        size_average: bool | None = None,
        eps: float = 1e-8,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.log_input, self.full = log_input, full
        self.eps = eps

    def forward(self, log_input: Tensor, target: Tensor) -> Tensor:
        return F.poisson_nll_loss(
            log_input, target, self.log_input, self.full, eps=self.eps, reduction=self.reduction
        )


class GaussianNLLLoss(_Loss):
    """`(log(var) + (input - target) ** 2 / var) / 2`, for predicted means and variances.

    Args:
        full: Add the constant `log(2 * pi) / 2`.
        eps: The least variance to use.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.GaussianNLLLoss()(lucid.zeros(1), lucid.tensor([2.0]), lucid.ones(1)).item()
        2.0
    """

    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.full, self.eps = full, eps

    def forward(self, input: Tensor, target: Tensor, var: Tensor | float) -> Tensor:
        return F.gaussian_nll_loss(
            input, target, var, full=self.full, eps=self.eps, reduction=self.reduction
        )


class CTCLoss(_Loss):
    """Minus the log-probability that a sequence of steps spells out its target.

    `functional.ctc_loss` explains the arguments of a call.

    Args:
        blank: The class that spells nothing.
        reduction: `"sum"`, `"none"`, or `"mean"`, which first divides by each target's length.
        zero_infinity: A target that its steps cannot spell gives 0 and no gradient, not infinity.

    Example:
        >>> lucid.nn.CTCLoss()(lucid.full((2, 1, 2), 0.5).log(), lucid.tensor([[1]]), [2], [1])
        tensor(0.2877)
    """

    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__(reduction=reduction)
        self.blank, self.zero_infinity = blank, zero_infinity

    def forward(
        self,
        log_probs: Tensor,
        targets: Tensor,
        input_lengths: Tensor | Sequence[int],
        target_lengths: Tensor | Sequence[int],
    ) -> Tensor:
        return F.ctc_loss(
            log_probs,
            targets,
            input_lengths,
            target_lengths,
            self.blank,
            self.reduction,
            self.zero_infinity,
        )
