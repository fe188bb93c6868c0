"""Schedules that scale the learning rates by a function of the step.

All but `LambdaLR` work out the next rates from the present ones, so that they combine.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from lucid._core.api.arguments import as_int, as_real, describe
from lucid._core.base.errors import InvalidArgument
from lucid.optim._optimizer import Optimizer
from lucid.optim._schedule import LRScheduler, attributes_to_save, fraction, groups_of, positive


class _Scaling(LRScheduler):
    def get_lr(self) -> list[float]:
        """Compute the next learning rates from the present ones, so that schedules combine."""
        change = self._change(self.last_epoch)
        return [lr * change for lr in self._current_lrs()]

    def _get_closed_form_lr(self) -> list[float]:
        return [lr * self._scale(self.last_epoch) for lr in self.base_lrs]

    def _scale(self, epoch: int) -> float:
        """Return the rate at a step, as a multiple of the first."""
        raise NotImplementedError

    def _change(self, epoch: int) -> float:
        """Return the rate at a step, as a multiple of the one before."""
        raise NotImplementedError


class StepLR(_Scaling):
    """Multiplies the learning rates by `gamma` once in every `step_size` steps.

    Args:
        optimizer: The optimiser whose groups get their `"lr"` from this schedule.
        step_size: The steps between two changes.
        gamma: The factor of each change.
        last_epoch: To resume, the last step that was taken; the groups then need `"initial_lr"`.

    Example:
        >>> from lucid.optim import SGD, lr_scheduler
        >>> optimizer = SGD([lucid.ones(1)], lr=1.0)
        >>> schedule = lr_scheduler.StepLR(optimizer, 2, 0.5)
        >>> for _ in range(5):
        ...     print(round(schedule.get_last_lr()[0], 3), end=";")
        ...     schedule.step()
        1.0;1.0;0.5;0.5;0.25;
    """

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size = positive(as_int(step_size, "step_size"), "step_size")
        self.gamma = as_real(gamma, "gamma")
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: int) -> float:
        return self.gamma ** int(epoch // self.step_size)

    def _change(self, epoch: int) -> float:
        return self.gamma if epoch > 0 and epoch % self.step_size == 0 else 1


class MultiStepLR(_Scaling):
    """Multiplies the learning rates by `gamma` at each milestone.

    Args:
        optimizer: The optimiser whose groups get their `"lr"` from this schedule.
        milestones: The steps at which the rates change. One that is listed twice counts twice.
        gamma: The factor of each change.
        last_epoch: To resume, the last step that was taken; the groups then need `"initial_lr"`.

    Example:
        >>> from lucid.optim import SGD, lr_scheduler
        >>> optimizer = SGD([lucid.ones(1)], lr=1.0)
        >>> schedule = lr_scheduler.MultiStepLR(optimizer, [1, 3], 0.5)
        >>> for _ in range(4):
        ...     print(round(schedule.get_last_lr()[0], 3), end=";")
        ...     schedule.step()
        1.0;0.5;0.5;0.25;
    """

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones = Counter(as_real(each, "a milestone") for each in milestones)
        self.gamma = as_real(gamma, "gamma")
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: int) -> float:
        return self.gamma ** sum(count for each, count in self.milestones.items() if each <= epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma ** self.milestones.get(epoch, 0)


class ExponentialLR(_Scaling):
    """Multiplies the learning rates by `gamma` at every step.

    Args:
        optimizer: The optimiser whose groups get their `"lr"` from this schedule.
        gamma: The factor of each step.
        last_epoch: To resume, the last step that was taken; the groups then need `"initial_lr"`.

    Example:
        >>> from lucid.optim import SGD, lr_scheduler
        >>> optimizer = SGD([lucid.ones(1)], lr=1.0)
        >>> schedule = lr_scheduler.ExponentialLR(optimizer, 0.5)
        >>> for _ in range(3):
        ...     print(round(schedule.get_last_lr()[0], 3), end=";")
        ...     schedule.step()
        1.0;0.5;0.25;
    """

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = as_real(gamma, "gamma")
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: int) -> float:
        return self.gamma**epoch

    def _change(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma


class ConstantLR(_Scaling):
    """Scales the learning rates by `factor` for the first `total_iters` steps.

    Args:
        optimizer: The optimiser whose groups get their `"lr"` from this schedule.
        factor: From 0 to 1.
        total_iters: The step at which the full rates return.
        last_epoch: To resume, the last step that was taken; the groups then need `"initial_lr"`.

    Example:
        >>> from lucid.optim import SGD, lr_scheduler
        >>> optimizer = SGD([lucid.ones(1)], lr=1.0)
        >>> schedule = lr_scheduler.ConstantLR(optimizer, 0.5, 2)
        >>> for _ in range(4):
        ...     print(round(schedule.get_last_lr()[0], 3), end=";")
        ...     schedule.step()
        0.5;0.5;1.0;1.0;
    """

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.factor = fraction(factor, "factor")
        self.total_iters = as_real(total_iters, "total_iters")
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1

    def _change(self, epoch: int) -> float:
        if epoch == 0:
            return self.factor
        return 1 / positive(self.factor, "a factor that ends") if epoch == self.total_iters else 1


class LinearLR(_Scaling):
    """Scales the learning rates by a factor that moves along a line, as for a warm-up.

    Args:
        optimizer: The optimiser whose groups get their `"lr"` from this schedule.
        start_factor: The first factor: above 0, and at most 1.
        end_factor: The last factor, from 0 to 1.
        total_iters: The step from which `end_factor` holds.
        last_epoch: To resume, the last step that was taken; the groups then need `"initial_lr"`.

    Example:
        >>> from lucid.optim import SGD, lr_scheduler
        >>> optimizer = SGD([lucid.ones(1)], lr=1.0)
        >>> schedule = lr_scheduler.LinearLR(optimizer, 0.5, total_iters=2)
        >>> for _ in range(4):
        ...     print(round(schedule.get_last_lr()[0], 3), end=";")
        ...     schedule.step()
        0.5;0.75;1.0;1.0;
    """

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.start_factor = fraction(positive(start_factor, "start_factor"), "start_factor")
        self.end_factor = fraction(end_factor, "end_factor")
        self.total_iters = as_real(total_iters, "total_iters")
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: int) -> float:
        progress = min(epoch / positive(self.total_iters, "total_iters"), 1)
        return self.start_factor + (self.end_factor - self.start_factor) * progress

    def _change(self, epoch: int) -> float:
        if epoch == 0:
            return self.start_factor
        is_still = self._is_initial or epoch > self.total_iters
        return 1 if is_still else self._scale(epoch) / self._scale(epoch - 1)


class PolynomialLR(_Scaling):
    """Scales the learning rates by `(1 - steps / total_iters) ** power`.

    Args:
        optimizer: The optimiser whose groups get their `"lr"` from this schedule.
        total_iters: The step from which the rates are 0.
        power: The exponent; 1 gives a line.
        last_epoch: To resume, the last step that was taken; the groups then need `"initial_lr"`.

    Example:
        >>> from lucid.optim import SGD, lr_scheduler
        >>> optimizer = SGD([lucid.ones(1)], lr=1.0)
        >>> schedule = lr_scheduler.PolynomialLR(optimizer, 2, power=2)
        >>> for _ in range(4):
        ...     print(round(schedule.get_last_lr()[0], 3), end=";")
        ...     schedule.step()
        1.0;0.25;0.0;0.0;
    """

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters = as_real(total_iters, "total_iters")
        self.power = as_real(power, "power")
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: int) -> float:
        return float(max(1 - epoch / positive(self.total_iters, "total_iters"), 0) ** self.power)

    def _change(self, epoch: int) -> float:
        left = self.total_iters - epoch
        return 1 if self._is_initial or left < 0 else float((left / (left + 1)) ** self.power)


class CosineAnnealingLR(LRScheduler):
    """Lowers the learning rates along half a cosine wave, after which they rise again.

        lr = eta_min + (first_lr - eta_min) * (1 + cos(pi * steps / T_max)) / 2

    Args:
        optimizer: The optimiser whose groups get their `"lr"` from this schedule.
        T_max: The step at which the rates are lowest.
        eta_min: The lowest rate.
        last_epoch: To resume, the last step that was taken; the groups then need `"initial_lr"`.

    Example:
        >>> from lucid.optim import SGD, lr_scheduler
        >>> optimizer = SGD([lucid.ones(1)], lr=1.0)
        >>> schedule = lr_scheduler.CosineAnnealingLR(optimizer, 3)
        >>> for _ in range(4):
        ...     print(round(schedule.get_last_lr()[0], 3), end=";")
        ...     schedule.step()
        1.0;0.75;0.25;0.0;
    """

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max = positive(T_max, "T_max")
        self.eta_min = as_real(eta_min, "eta_min")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """Compute the next learning rates from the present ones, so that schedules combine."""
        lrs, floor = self._current_lrs(), self.eta_min
        if self._is_initial:  # a new or resumed schedule starts from the optimiser's rates
            return lrs
        before, now = self._height(self.last_epoch - 1), self._height(self.last_epoch)
        if before == 0:  # no factor leads up from the bottom of the wave
            return [lr + (base - floor) * now for lr, base in zip(lrs, self.base_lrs, strict=False)]
        return [floor + (lr - floor) * now / before for lr in lrs]

    def _get_closed_form_lr(self) -> list[float]:
        floor, height = self.eta_min, self._height(self.last_epoch)
        return [floor + (base - floor) * height for base in self.base_lrs]

    def _height(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2


class _ByFunction(LRScheduler):
    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int) -> None:
        count = len(groups_of(optimizer))
        self.lr_lambdas = (
            list(lr_lambda) if isinstance(lr_lambda, Sequence) else [lr_lambda] * count
        )
        if len(self.lr_lambdas) != count or not all(map(callable, self.lr_lambdas)):
            raise InvalidArgument(
                f"lr_lambda must be a function or a list of {count}, got {describe(lr_lambda)}"
            )
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return the state. It has the attributes of a callable object, but never a function."""
        return {**super().state_dict(), "lr_lambdas": [*map(attributes_to_save, self.lr_lambdas)]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from where `state_dict` was called, with this schedule's own functions."""
        factors = self.lr_lambdas
        super().load_state_dict(state_dict)
        self.lr_lambdas = factors
        for factor, attributes in zip(factors, state_dict["lr_lambdas"], strict=True):
            if attributes:
                vars(factor).update(attributes)

    def _times_factors(self, lrs: list[float]) -> list[float]:
        pairs = zip(lrs, self.lr_lambdas, strict=False)
        return [lr * factor(self.last_epoch) for lr, factor in pairs]


class LambdaLR(_ByFunction):
    """Sets each learning rate to its first value times `lr_lambda(steps)`.

    Args:
        optimizer: The optimiser whose groups get their `"lr"` from this schedule.
        lr_lambda: A function of the number of steps, or a list with one for each group.
        last_epoch: To resume, the last step that was taken; the groups then need `"initial_lr"`.

    Example:
        >>> from lucid.optim import SGD, lr_scheduler
        >>> optimizer = SGD([lucid.ones(1)], lr=1.0)
        >>> schedule = lr_scheduler.LambdaLR(optimizer, lambda steps: 1 / (steps + 1))
        >>> for _ in range(3):
        ...     print(round(schedule.get_last_lr()[0], 3), end=";")
        ...     schedule.step()
        1.0;0.5;0.333;
    """

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, lr_lambda, last_epoch)

    def get_lr(self) -> list[float]:
        """Compute the learning rates from the first ones."""
        return self._times_factors(self.base_lrs)


class MultiplicativeLR(_ByFunction):
    """Multiplies each learning rate by `lr_lambda(steps)` at every step.

    Args:
        optimizer: The optimiser whose groups get their `"lr"` from this schedule.
        lr_lambda: A function of the number of steps, or a list with one for each group.
        last_epoch: To resume, the last step that was taken; the groups then need `"initial_lr"`.

    Example:
        >>> from lucid.optim import SGD, lr_scheduler
        >>> optimizer = SGD([lucid.ones(1)], lr=1.0)
        >>> schedule = lr_scheduler.MultiplicativeLR(optimizer, lambda steps: 1 / (steps + 1))
        >>> for _ in range(3):
        ...     print(round(schedule.get_last_lr()[0], 3), end=";")
        ...     schedule.step()
        1.0;0.5;0.167;
    """

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, lr_lambda, last_epoch)

    def get_lr(self) -> list[float]:
        """Compute the next learning rates from the present ones, so that schedules combine."""
        return self._current_lrs() if self._is_initial else self._times_factors(self._current_lrs())
