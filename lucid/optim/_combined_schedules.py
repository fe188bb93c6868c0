"""Schedules that are made of other schedules."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lucid._core.api.arguments import as_int, describe
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid.optim._optimizer import Optimizer
from lucid.optim._plateau import ReduceLROnPlateau
from lucid.optim._schedule import LRScheduler


class _Combined(LRScheduler):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        self._schedulers = list(schedulers)
        if not self._schedulers:
            raise InvalidArgument("expected at least one schedule, got none")
        for each in self._schedulers:
            if isinstance(each, ReduceLROnPlateau) or not hasattr(each, "optimizer"):
                raise InvalidType(
                    f"expected schedules that step without an argument, got {describe(each)}"
                )
            if each.optimizer is not (optimizer := optimizer or each.optimizer):
                raise InvalidArgument("the schedules must all belong to the same optimiser")
            self.optimizer = optimizer

    def state_dict(self) -> dict[str, Any]:
        """Return the state, with that of each schedule."""
        parts = [each.state_dict() for each in self._schedulers]
        return super().state_dict() | {"_schedulers": parts}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from where `state_dict` was called. If that does not fit, nothing changes."""
        self._check_saved(state_dict)
        own, saved, undo = self._schedulers, state_dict["_schedulers"], self._save()
        if len(saved) != len(own):
            raise InvalidArgument(f"the state is that of {len(saved)} schedules, not of {len(own)}")
        try:
            for each, part in zip(own, saved, strict=True):
                each.load_state_dict(part)
        except BaseException:
            undo()
            raise
        super().load_state_dict(state_dict)
        self._schedulers = own

    def _advance(self, epoch: int | None) -> None:
        if epoch is not None:
            raise InvalidArgument(f"{type(self).__name__} cannot jump to an epoch; call step()")
        self._update_lr()

    def _save(self) -> Callable[[], None]:
        parts = [each._save() for each in self._schedulers if isinstance(each, LRScheduler)]
        parts.append(super()._save())

        def undo() -> None:
            for part in parts:
                part()

        return undo


class SequentialLR(_Combined):
    """Follows several schedules, one after another. Each starts from its own step 0.

    Args:
        optimizer: The optimiser whose groups get their `"lr"` from this schedule.
        schedulers: The schedules, in order.
        milestones: The step at which each schedule after the first takes over.
        last_epoch: To resume, the last step that was taken.

    Raises:
        InvalidArgument: A schedule belongs to another optimiser, or is a `ReduceLROnPlateau`.

    Example:
        >>> from lucid.optim import SGD, lr_scheduler
        >>> optimizer = SGD([lucid.ones(1)], lr=1.0)
        >>> parts = [lr_scheduler.ConstantLR(optimizer, 0.1, 2),
        ...          lr_scheduler.StepLR(optimizer, 1, 0.5)]
        >>> schedule = lr_scheduler.SequentialLR(optimizer, parts, [2])
        >>> for _ in range(4):
        ...     print(round(schedule.get_last_lr()[0], 3), end=";")
        ...     schedule.step()
        0.1;0.1;1.0;0.5;
    """

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(schedulers, optimizer)
        if len(milestones) != len(self._schedulers) - 1:
            raise InvalidArgument(
                f"{len(self._schedulers)} schedules need {len(self._schedulers) - 1} milestones, "
                f"got {len(milestones)}"
            )
        self._milestones = list(milestones)
        self.last_epoch = as_int(last_epoch, "last_epoch") + 1
        # Each schedule took a step when it was made, and only the first one's should count.
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"]
        _step_back(self)
        first = self._schedulers[bisect_right(self._milestones, 0)]
        first._initial_step()
        self._last_lr = first.get_last_lr()

    def _update_lr(self, epoch: int | None = None) -> None:
        if epoch is not None:
            raise InvalidArgument("a SequentialLR can only be the first part of another")
        now = self.last_epoch + 1
        current = self._schedulers[bisect_right(self._milestones, now)]
        if now in self._milestones:
            current._update_lr(0)
        else:
            current.step()
        self.last_epoch, self._last_lr = now, current.get_last_lr()


class ChainedScheduler(_Combined):
    """Steps several schedules together, so that their factors multiply.

    Args:
        schedulers: The schedules, in the order in which they step.
        optimizer: Their optimiser; by default that of the first.

    Raises:
        InvalidArgument: A schedule belongs to another optimiser, or is a `ReduceLROnPlateau`.

    Example:
        >>> from lucid.optim import SGD, lr_scheduler
        >>> optimizer = SGD([lucid.ones(1)], lr=1.0)
        >>> parts = [lr_scheduler.ConstantLR(optimizer, 0.1, 2),
        ...          lr_scheduler.StepLR(optimizer, 1, 0.5)]
        >>> schedule = lr_scheduler.ChainedScheduler(parts)
        >>> for _ in range(3):
        ...     print(round(schedule.get_last_lr()[0], 3), end=";")
        ...     schedule.step()
        0.1;0.05;0.25;
    """

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(schedulers, optimizer)
        self._last_lr = self._current_lrs()

    def _update_lr(self, epoch: int | None = None) -> None:
        if epoch is not None:
            raise InvalidArgument("a ChainedScheduler can only be the first part of a SequentialLR")
        for each in self._schedulers:
            each.step()
        self._last_lr = self._current_lrs()


def _step_back(schedule: LRScheduler) -> None:
    if isinstance(schedule, _Combined):
        for each in schedule._schedulers:
            _step_back(each)
    else:
        schedule.last_epoch -= 1
