"""A schedule that follows a measure of progress, and not the number of steps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import SupportsFloat

from lucid._core.api.arguments import as_real
from lucid._core.base.errors import InvalidArgument
from lucid.optim._optimizer import Optimizer
from lucid.optim._schedule import LRScheduler, for_each_group, one_of


class ReduceLROnPlateau(LRScheduler):
    """Lowers the learning rates when a measure, such as the validation loss, stops improving.

    Its `step` takes that measure and reads its value, so call it outside a compiled function.

    Args:
        optimizer: The optimiser whose groups get their `"lr"` from this schedule.
        mode: `"min"` if lower is better, or `"max"`.
        factor: What the rates are multiplied by; below 1.
        patience: How many steps in a row may bring no improvement.
        threshold: The least change of the best value that counts as one.
        threshold_mode: Whether that is a fraction of the best value (`"rel"`) or an amount
            (`"abs"`).
        cooldown: The steps after a reduction that are not counted.
        min_lr: The lowest rate: one number, or one for each group.
        eps: A reduction by no more than this is left out.

    Example:
        >>> from lucid.optim import SGD, lr_scheduler
        >>> optimizer = SGD([lucid.ones(1)], lr=1.0)
        >>> schedule = lr_scheduler.ReduceLROnPlateau(optimizer, patience=0)
        >>> for loss in [3, 2, 2, 1]:
        ...     print(round(schedule.get_last_lr()[0], 3), end=";")
        ...     schedule.step(loss)
        1.0;1.0;1.0;0.1;
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self.min_lrs = for_each_group(optimizer, min_lr, "min_lr")
        self.default_min_lr = None if isinstance(min_lr, Sequence) else min_lr
        self.optimizer = optimizer
        self.factor = as_real(factor, "factor")
        if not 0 <= self.factor < 1:
            raise InvalidArgument(f"factor must be at least 0 and below 1, got {factor}")
        self.mode = one_of(mode, "mode", "min", "max")
        self.threshold = as_real(threshold, "threshold")
        self.threshold_mode = one_of(threshold_mode, "threshold_mode", "rel", "abs")
        self.patience, self.cooldown = as_real(patience, "patience"), as_real(cooldown, "cooldown")
        self.eps = as_real(eps, "eps")
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = 0
        self.cooldown_counter: float = 0
        self._last_lr = self._current_lrs()

    @property
    def in_cooldown(self) -> bool:
        """Whether the latest reduction is too recent for steps to be counted."""
        return self.cooldown_counter > 0

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take the latest value of the measure, and lower the rates if it is time.

        Args:
            metrics: A number, or a tensor with one element, which is read.
            epoch: What `last_epoch` becomes; by default one more.
        """
        value = float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._is_better(value, self.best):
            self.best, self.num_bad_epochs = value, 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = self._current_lrs()

    def _is_better(self, value: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        goal = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return value < goal if self.mode == "min" else value > goal

    def _reduce_lr(self, epoch: int) -> None:  # subclasses written for PyTorch expect the argument
        groups = self.optimizer.param_groups
        if len(self.min_lrs) != len(groups):  # one was added since
            floors = self.min_lrs if self.default_min_lr is None else self.default_min_lr
            self.min_lrs = for_each_group(self.optimizer, floors, "min_lr")
        for group, floor in zip(groups, self.min_lrs, strict=True):
            old = float(group["lr"])
            if old - (new := max(old * self.factor, floor)) > self.eps:
                group["lr"] = new
