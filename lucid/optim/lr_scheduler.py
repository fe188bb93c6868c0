"""Schedules that change an optimiser's learning rates. They work inside a compiled step too."""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lucid._core import on_every_call
from lucid._core.api.arguments import as_int, as_real, describe
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid.optim._optimizer import Optimizer

__all__ = ["CosineAnnealingLR", "LRScheduler", "LambdaLR", "StepLR"]


class LRScheduler:
    """The base of all schedules. A subclass defines `get_lr`.

    Attributes:
        base_lrs: The learning rate that each group started with.
        last_epoch: How often `step` has been called.
    """

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        groups = _groups_of(optimizer)
        self.optimizer = optimizer
        self.last_epoch = as_int(last_epoch, "last_epoch")
        if self.last_epoch != -1 and not all("initial_lr" in group for group in groups):
            raise InvalidArgument(
                f"last_epoch={last_epoch} resumes a schedule, so every group needs an "
                "'initial_lr'; load the optimiser's state first"
            )
        self.base_lrs = [
            group.setdefault("initial_lr", as_real(group["lr"], "lr")) for group in groups
        ]
        self._step_count = 0
        self._last_lr: list[float] = []
        self._advance()

    def get_lr(self) -> list[float]:
        """Compute each group's learning rate for `last_epoch`. Only `step` should call this."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr()")

    def get_last_lr(self) -> list[float]:
        """Return the learning rates that this schedule set last."""
        return list(self._last_lr)

    def step(self) -> None:
        """Move on by one epoch or batch. Call it after the optimiser's `step`."""
        on_every_call(self._advance, save=self._save)

    def state_dict(self) -> dict[str, Any]:
        """Return everything but the optimiser, which saves the present learning rates itself."""
        return {key: copy.copy(value) for key, value in vars(self).items() if key != "optimizer"}

    @op(planned=False)
    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from where `state_dict` was called. Load the optimiser's state as well."""
        self._check_saved(state_dict)
        vars(self).update({key: copy.copy(value) for key, value in state_dict.items()})

    def _tensors(self) -> list[Any]:
        """Let `compile` list a schedule as state, although it holds only Python numbers."""
        return []

    def _check_saved(self, state_dict: Mapping[str, Any]) -> None:
        if not isinstance(state_dict, Mapping):
            raise InvalidType(f"expected a dict, got {describe(state_dict)}")
        if missing := [key for key in self.state_dict() if key not in state_dict]:
            raise InvalidArgument(
                f"the saved state lacks {missing}; was it saved by {type(self).__name__}?"
            )
        if (count := len(state_dict["base_lrs"])) != len(self.optimizer.param_groups):
            raise InvalidArgument(
                f"the saved schedule has {count} groups, "
                f"but the optimiser has {len(self.optimizer.param_groups)}"
            )

    def _current_lrs(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _advance(self) -> None:
        undo, groups = self._save(), self.optimizer.param_groups
        try:
            self.last_epoch += 1
            self._step_count += 1
            self._last_lr = [as_real(lr, "a learning rate") for lr in self.get_lr()]
            if len(self._last_lr) != len(groups):
                raise InvalidArgument(
                    f"the schedule covers {len(self._last_lr)} groups, but the optimiser has "
                    f"{len(groups)}; make a new schedule after add_param_group"
                )
        except BaseException:
            undo()
            raise
        for group, lr in zip(groups, self._last_lr, strict=True):
            group["lr"] = lr

    def _save(self) -> Callable[[], None]:
        attributes, lrs = dict(vars(self)), self._current_lrs()

        def undo() -> None:
            vars(self).update(attributes)
            for group, lr in zip(self.optimizer.param_groups, lrs, strict=True):
                group["lr"] = lr

        return undo


class StepLR(LRScheduler):
    """Multiplies the learning rates by `gamma` once in every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size = _positive(as_int(step_size, "step_size"), "step_size")
        self.gamma = as_real(gamma, "gamma")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """Compute the next learning rates from the present ones, so that schedules combine."""
        due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return [lr * self.gamma if due else lr for lr in self._current_lrs()]


class CosineAnnealingLR(LRScheduler):
    """Lowers the learning rates to `eta_min` along half a cosine wave of `T_max` steps."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max = _positive(as_real(T_max, "T_max"), "T_max")
        self.eta_min = as_real(eta_min, "eta_min")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """Compute the next learning rates from the present ones, so that schedules combine."""
        lrs, floor = self._current_lrs(), self.eta_min
        if self._step_count == 1:  # a new or resumed schedule starts from the optimiser's rates
            return lrs
        before, now = self._height(self.last_epoch - 1), self._height(self.last_epoch)
        if before == 0:  # no factor leads up from the bottom of the wave
            return [lr + (base - floor) * now for lr, base in zip(lrs, self.base_lrs, strict=False)]
        return [floor + (lr - floor) * now / before for lr in lrs]

    def _height(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2


class LambdaLR(LRScheduler):
    """Sets each learning rate to its first value times `lr_lambda(steps)`.

    `lr_lambda` is one function, or a list with one for each group.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        count = len(_groups_of(optimizer))
        self.lr_lambdas = (
            list(lr_lambda) if isinstance(lr_lambda, Sequence) else [lr_lambda] * count
        )
        if len(self.lr_lambdas) != count or not all(map(callable, self.lr_lambdas)):
            raise InvalidArgument(
                f"lr_lambda must be a function or a list of {count}, got {describe(lr_lambda)}"
            )
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """Compute the learning rates from the first ones."""
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * factor(self.last_epoch) for base, factor in pairs]

    def state_dict(self) -> dict[str, Any]:
        """Return the state. It has the attributes of a callable object, but never a function."""
        attributes = [
            None if inspect.isroutine(factor) else dict(getattr(factor, "__dict__", {}))
            for factor in self.lr_lambdas
        ]
        return {**super().state_dict(), "lr_lambdas": attributes}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from where `state_dict` was called, with this schedule's own functions."""
        factors = self.lr_lambdas
        super().load_state_dict(state_dict)
        self.lr_lambdas = factors
        for factor, attributes in zip(factors, state_dict["lr_lambdas"], strict=True):
            if attributes:
                vars(factor).update(attributes)


def _groups_of(optimizer: Optimizer) -> list[dict[str, Any]]:
    if not isinstance(optimizer, Optimizer):
        raise InvalidType(f"expected a lucid.optim.Optimizer, got {describe(optimizer)}")
    return optimizer.param_groups


def _positive(value: float, name: str) -> float:
    if not value > 0:
        raise InvalidArgument(f"{name} must be positive, got {value}")
    return value
