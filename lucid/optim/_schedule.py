"""What every learning-rate schedule has."""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from lucid._core import on_every_call
from lucid._core.api.arguments import as_int, as_real, describe
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid.optim._optimizer import Optimizer

_FLAGS = ("_is_initial", "_get_lr_called_within_step")  # which older checkpoints lack
_SCHEDULED = ("lr", "momentum", "betas")


class LRScheduler:
    """The base of all schedules. A subclass defines `get_lr`.

    Making a schedule sets the first rates. Call `step` after the optimiser's, once in each epoch or
    batch. `base_lrs` holds the rate that each group started with, and `last_epoch` counts the
    steps.

    Args:
        optimizer: The optimiser whose groups get their `"lr"` from this schedule.
        last_epoch: To resume, the last step that was taken; the groups then need `"initial_lr"`.

    Example:
        >>> class Harmonic(lucid.optim.lr_scheduler.LRScheduler):
        ...     def get_lr(self):
        ...         return [lr / (1 + self.last_epoch) for lr in self.base_lrs]
        >>> schedule = Harmonic(lucid.optim.SGD([lucid.ones(1)], lr=1.0))
        >>> schedule.step()
        >>> schedule.get_last_lr()
        [0.5]
    """

    _is_initial = _get_lr_called_within_step = False  # subclasses written for PyTorch read these
    _step_count = 0

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        groups = groups_of(optimizer)
        self.optimizer = optimizer
        self.last_epoch = as_int(last_epoch, "last_epoch")
        if self.last_epoch != -1 and not all("initial_lr" in group for group in groups):
            raise InvalidArgument(
                f"last_epoch={last_epoch} resumes a schedule, so every group needs an "
                "'initial_lr'; load the optimiser's state first"
            )
        for group in groups:  # an optimiser that chooses its own rate has None
            group.setdefault(
                "initial_lr", None if group["lr"] is None else as_real(group["lr"], "lr")
            )
        self.base_lrs = [group["initial_lr"] for group in groups]
        self._last_lr: list[float] = []
        self._initial_step()

    def get_lr(self) -> list[float]:
        """Compute each group's learning rate for `last_epoch`. Only `step` should call this."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr()")

    def get_last_lr(self) -> list[float]:
        """Return the learning rates that this schedule set last."""
        return list(self._last_lr)

    def step(self, epoch: int | None = None) -> None:
        """Move on by one epoch or batch. Call it after the optimiser's `step`.

        Args:
            epoch: Jump to this step. The rates are then worked out from `base_lrs` where the
                schedule has a formula for that, which undoes what other schedules did.
        """
        on_every_call(partial(self._advance, epoch), save=self._save)

    def state_dict(self) -> dict[str, Any]:
        """Return everything but the optimiser, which saves the present learning rates itself."""
        return {key: copy.copy(value) for key, value in vars(self).items() if key != "optimizer"}

    @op(planned=False)
    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from where `state_dict` was called. Load the optimiser's state as well."""
        self._check_saved(state_dict)
        vars(self).update({key: copy.copy(value) for key, value in state_dict.items()})

    def __lucid_tensors__(self) -> list[Any]:
        """Let `compile` list a schedule as state, although it holds only Python numbers."""
        return []

    def _check_saved(self, state_dict: Mapping[str, Any]) -> None:
        if not isinstance(state_dict, Mapping):
            raise InvalidType(f"expected a dict, got {describe(state_dict)}")
        if missing := [key for key in self.state_dict() if key not in (*state_dict, *_FLAGS)]:
            raise InvalidArgument(
                f"the saved state lacks {missing}; was it saved by {type(self).__name__}?"
            )
        groups = self.optimizer.param_groups
        if (count := len(state_dict.get("base_lrs", groups))) != len(groups):
            raise InvalidArgument(
                f"the saved schedule has {count} groups, but the optimiser has {len(groups)}"
            )

    def _current_lrs(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            if type(self).step is LRScheduler.step:  # a compiled function must not repeat it
                self._advance(None)
            else:
                self.step()
        finally:
            self._is_initial = False

    def _advance(self, epoch: int | None) -> None:
        undo = self._save()
        try:
            self._step_count += 1
            self._update_lr(epoch)
        except BaseException:
            undo()
            raise

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else as_real(epoch, "epoch")  # type: ignore[assignment]
        self._set_rates(
            self.get_lr if epoch is None else getattr(self, "_get_closed_form_lr", self.get_lr)
        )

    def _set_rates(self, compute: Callable[[], list[float]]) -> None:
        groups, self._get_lr_called_within_step = self.optimizer.param_groups, True
        try:
            rates = [as_real(lr, "a learning rate") for lr in compute()]
        finally:
            self._get_lr_called_within_step = False
        if len(rates) != len(groups):
            raise InvalidArgument(
                f"the schedule covers {len(rates)} groups, but the optimiser has "
                f"{len(groups)}; make a new schedule after add_param_group"
            )
        self._last_lr = rates
        for group, lr in zip(groups, rates, strict=True):
            group["lr"] = lr

    def _save(self) -> Callable[[], None]:
        attributes, groups = dict(vars(self)), self.optimizer.param_groups
        settings = [{key: group[key] for key in _SCHEDULED if key in group} for group in groups]

        def undo() -> None:
            vars(self).update(attributes)
            for group, before in zip(groups, settings, strict=True):
                group.update(before)

        return undo


def groups_of(optimizer: Optimizer) -> list[dict[str, Any]]:
    """Return the groups of an `optimizer` argument."""
    if not isinstance(optimizer, Optimizer):
        raise InvalidType(f"expected a lucid.optim.Optimizer, got {describe(optimizer)}")
    return optimizer.param_groups


def for_each_group(optimizer: Optimizer, value: float | Sequence[float], name: str) -> list[float]:
    """Return an argument that is one number, or a list with one for each group."""
    count = len(groups_of(optimizer))
    values = value if isinstance(value, Sequence) else [value] * count
    if len(values) != count:
        raise InvalidArgument(f"{name} must be a number or a list of {count}, got {len(values)}")
    return [as_real(each, name) for each in values]


def positive(value: float, name: str) -> float:
    """Return an argument that must be above 0."""
    if not (number := as_real(value, name)) > 0:
        raise InvalidArgument(f"{name} must be positive, got {value}")
    return number


def fraction(value: float, name: str) -> float:
    """Return an argument that must lie between 0 and 1."""
    if not 0 <= (number := as_real(value, name)) <= 1:
        raise InvalidArgument(f"{name} must be from 0 to 1, got {value}")
    return number


def one_of(value: str, name: str, *choices: str) -> str:
    """Return an argument that names one of some choices."""
    if value not in choices:
        raise InvalidArgument(f"{name} must be one of {choices}, got {value!r}")
    return value


def attributes_to_save(function: object) -> dict[str, Any] | None:
    """Return the attributes of a callable object. A function has none that a checkpoint holds."""
    is_object = function is not None and not inspect.isroutine(function)
    return dict(getattr(function, "__dict__", {})) if is_object else None


def falling_cosine(progress: float) -> float:
    """Return the height of a cosine wave that falls from 1 to 0 as `progress` goes from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2
