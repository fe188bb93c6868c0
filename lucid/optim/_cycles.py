"""Schedules whose learning rates rise as well as fall."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lucid._core.api.arguments import as_int, as_real
from lucid._core.base.errors import InvalidArgument
from lucid.optim._optimizer import Group, Optimizer
from lucid.optim._schedule import (
    LRScheduler,
    attributes_to_save,
    falling_cosine,
    for_each_group,
    fraction,
    groups_of,
    one_of,
    positive,
)


class _WithMomentum(LRScheduler):
    def _start_momentum(
        self, optimizer: Optimizer, base: Any, top: Any, is_new: bool
    ) -> tuple[list[float], list[float]]:
        """Return each group's lowest and highest momentum, and note them in new groups."""
        if not {"momentum", "betas"} & set(optimizer.defaults):
            raise InvalidArgument(
                f"{type(optimizer).__name__} has no momentum to cycle; pass cycle_momentum=False"
            )
        self.use_beta1 = "betas" in optimizer.defaults
        lows = for_each_group(optimizer, base, "base_momentum")
        highs = for_each_group(optimizer, top, "max_momentum")
        if is_new:
            for group, low, high in zip(optimizer.param_groups, lows, highs, strict=True):
                group.update(base_momentum=low, max_momentum=high)
        return lows, highs

    def _set_momentum(self, group: Group, momentum: float) -> None:
        if self.use_beta1:
            group["betas"] = (momentum, *group["betas"][1:])
        else:
            group["momentum"] = momentum


class CyclicLR(_WithMomentum):
    """Moves the learning rates up and down along triangles. Step it after each batch.

    Args:
        optimizer: The optimiser whose groups get their `"lr"` from this schedule.
        base_lr: The lowest rate: one number, or one for each group.
        max_lr: The rate at the top of an unscaled triangle, likewise.
        step_size_up: The steps on the way up.
        step_size_down: The steps on the way down; by default as many.
        mode: `"triangular"` keeps the height, `"triangular2"` halves it in each cycle, and
            `"exp_range"` scales it by `gamma ** steps`.
        gamma: The factor of `"exp_range"`.
        scale_fn: A function that gives the scale of the height, in place of `mode`.
        scale_mode: What `scale_fn` gets: the `"cycle"`, counted from 1, or the `"iterations"`.
        cycle_momentum: Move the optimiser's `momentum`, or the first of its `betas`, against the
            rate.
        base_momentum: The momentum at the highest rate: one number, or one for each group.
        max_momentum: The momentum at the lowest rate: one number, or one for each group.
        last_epoch: To resume, the last step that was taken; the groups then need `"initial_lr"`.

    Raises:
        InvalidArgument: `cycle_momentum` is set, and the optimiser has no momentum.

    Example:
        >>> from lucid.optim import SGD, lr_scheduler
        >>> optimizer = SGD([lucid.ones(1)], lr=1.0)
        >>> schedule = lr_scheduler.CyclicLR(optimizer, 0.1, 0.5, step_size_up=2)
        >>> for _ in range(5):
        ...     print(round(schedule.get_last_lr()[0], 3), end=";")
        ...     schedule.step()
        0.1;0.3;0.5;0.3;0.1;
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | Sequence[float],
        max_lr: float | Sequence[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.8,
        max_momentum: float | Sequence[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        lows = for_each_group(optimizer, base_lr, "base_lr")
        self.max_lrs = for_each_group(optimizer, max_lr, "max_lr")
        up = float(positive(step_size_up, "step_size_up"))
        down = up if step_size_down is None else as_real(step_size_down, "step_size_down")
        self.total_size, self.step_ratio = up + down, up / (up + down)
        if scale_fn is None:
            one_of(mode, "mode", "triangular", "triangular2", "exp_range")
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self.mode, self.gamma, self._scale_fn_custom = mode, as_real(gamma, "gamma"), scale_fn
        self.scale_mode = one_of(scale_mode, "scale_mode", "cycle", "iterations")
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self.base_momentums, self.max_momentums = self._start_momentum(
                optimizer, base_momentum, max_momentum, last_epoch == -1
            )
        if last_epoch == -1:
            for group, lr in zip(optimizer.param_groups, lows, strict=True):
                group["lr"] = lr
        super().__init__(optimizer, last_epoch)
        self.base_lrs = lows

    def scale_fn(self, x: float) -> float:
        """Return the scale of the triangle's height in a cycle or at a step, by `scale_mode`."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "triangular":
            return 1.0
        return math.pow(0.5, x - 1) if self.mode == "triangular2" else math.pow(self.gamma, x)

    def get_lr(self) -> list[float]:
        """Compute the learning rates, and set the momentum that goes with them."""
        done, place = divmod(self.last_epoch / self.total_size, 1)
        peak = self.step_ratio
        height = place / peak if place <= peak else (1 - place) / (1 - peak)
        height *= self.scale_fn(int(done) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            limits = self.base_momentums, self.max_momentums
            for group, low, high in zip(self.optimizer.param_groups, *limits, strict=False):
                self._set_momentum(group, high - (high - low) * height)
        pairs = zip(self.base_lrs, self.max_lrs, strict=True)
        return [low + (high - low) * height for low, high in pairs]

    def state_dict(self) -> dict[str, Any]:
        """Return the state. It has the attributes of a callable object, but never a function."""
        return super().state_dict() | {
            "_scale_fn_custom": attributes_to_save(self._scale_fn_custom)
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from where `state_dict` was called, with this schedule's own `scale_fn`."""
        function = self._scale_fn_custom
        super().load_state_dict(state_dict)
        self._scale_fn_custom = function
        if attributes := state_dict["_scale_fn_custom"]:
            vars(function).update(attributes)


class OneCycleLR(_WithMomentum):
    """Raises the learning rates to `max_lr`, then lowers them far. Step it after each batch.

    Args:
        optimizer: The optimiser whose groups get their `"lr"` from this schedule.
        max_lr: The highest rate: one number, or one for each group.
        total_steps: The length of the cycle.
        epochs: With `steps_per_epoch`, another way to give that length.
        steps_per_epoch: The batches in an epoch.
        pct_start: The fraction of the cycle in which the rates rise.
        anneal_strategy: The shape of each phase: `"cos"` or `"linear"`.
        cycle_momentum: Move the optimiser's `momentum`, or the first of its `betas`, against the
            rate.
        base_momentum: The momentum at the highest rate: one number, or one for each group.
        max_momentum: The momentum at the lowest rate: one number, or one for each group.
        div_factor: The first rate is `max_lr / div_factor`.
        final_div_factor: The last rate is the first one divided by this.
        three_phase: Come back to the first rate as fast as it rose, and only then go lower.
        last_epoch: To resume, the last step that was taken; the groups then need `"initial_lr"`.

    Raises:
        InvalidArgument: No length is given, `cycle_momentum` is set and the optimiser has no
            momentum, or `step` is called more than `total_steps` times.

    Example:
        >>> from lucid.optim import SGD, lr_scheduler
        >>> optimizer = SGD([lucid.ones(1)], lr=1.0)
        >>> schedule = lr_scheduler.OneCycleLR(optimizer, 1.0, 6, pct_start=0.5, div_factor=5)
        >>> for _ in range(6):
        ...     print(round(schedule.get_last_lr()[0], 3), end=";")
        ...     schedule.step()
        0.2;0.6;1.0;0.75;0.25;0.0;
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        peaks = for_each_group(optimizer, max_lr, "max_lr")
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise InvalidArgument("give total_steps, or both epochs and steps_per_epoch")
            total_steps = _count(epochs, "epochs") * _count(steps_per_epoch, "steps_per_epoch")
        self.total_steps = _count(total_steps, "total_steps")
        top, last = fraction(pct_start, "pct_start") * self.total_steps - 1, self.total_steps - 1
        self._schedule_phases = [_phase(top, "initial_lr", "max_lr")]
        if three_phase:
            self._schedule_phases.append(_phase(2 * top, "max_lr", "initial_lr"))
        self._schedule_phases.append(_phase(last, self._schedule_phases[-1]["end_lr"], "min_lr"))
        self._anneal_func_type = one_of(anneal_strategy, "anneal_strategy", "cos", "linear")
        div_factor = positive(div_factor, "div_factor")
        final_div_factor = positive(final_div_factor, "final_div_factor")
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self._start_momentum(optimizer, base_momentum, max_momentum, last_epoch == -1)
        if last_epoch == -1:
            for group, peak in zip(groups_of(optimizer), peaks, strict=True):
                first = peak / div_factor
                group.update(initial_lr=first, max_lr=peak, min_lr=first / final_div_factor)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """Compute the learning rates, and set the momentum that goes with them."""
        if (step := self.last_epoch) > self.total_steps:
            raise InvalidArgument(
                f"the cycle has {self.total_steps} steps, and this is step {step}"
            )
        *earlier, phase = self._schedule_phases
        start = 0.0
        for each in earlier:
            if step <= each["end_step"]:
                phase = each
                break
            start = each["end_step"]
        length = phase["end_step"] - start
        progress = (step - start) / length if length else 1.0
        left = falling_cosine(progress) if self._anneal_func_type == "cos" else 1 - progress

        def between(group: Group, what: str) -> float:
            first, last = group[phase[f"start_{what}"]], group[phase[f"end_{what}"]]
            return float(last + (first - last) * left)

        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                self._set_momentum(group, between(group, "momentum"))
        return [between(group, "lr") for group in self.optimizer.param_groups]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lowers the learning rates along half a cosine wave, and then starts again from the top.

    `step` also takes a fractional epoch, as in `step(epoch + batch / batches)`.

    Args:
        optimizer: The optimiser whose groups get their `"lr"` from this schedule.
        T_0: The steps until the first restart.
        T_mult: How many times longer each wave is than the one before.
        eta_min: The rate that a wave approaches.
        last_epoch: To resume, the last step that was taken; the groups then need `"initial_lr"`.

    Example:
        >>> from lucid.optim import SGD, lr_scheduler
        >>> optimizer = SGD([lucid.ones(1)], lr=1.0)
        >>> schedule = lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 2)
        >>> for _ in range(4):
        ...     print(round(schedule.get_last_lr()[0], 3), end=";")
        ...     schedule.step()
        1.0;0.5;1.0;0.5;
    """

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        self.T_0 = self.T_i = _count(T_0, "T_0")
        self.T_mult = _count(T_mult, "T_mult")
        self.eta_min = as_real(eta_min, "eta_min")
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """Compute the learning rates at step `T_cur` of a wave of `T_i` steps."""
        height = falling_cosine(self.T_cur / self.T_i)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    def _update_lr(self, epoch: float | None = None) -> None:
        if epoch is None and self.last_epoch >= 0:
            self.last_epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        else:
            if not 0 <= (epoch := as_real(epoch or 0, "epoch")) < math.inf:
                raise InvalidArgument(f"epoch must be finite and at least 0, got {epoch}")
            self.last_epoch, self.T_i = math.floor(epoch), self.T_0
            self.T_cur = epoch % self.T_0 if self.T_mult == 1 else epoch
            while self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._set_rates(self.get_lr)


def _phase(end_step: float, start_lr: str, end_lr: str) -> dict[str, Any]:
    """Describe a phase by the keys of a group that it moves between, as PyTorch saves it."""
    start, end = ["base" if lr == "max_lr" else "max" for lr in (start_lr, end_lr)]
    return {
        "end_step": end_step,
        "start_lr": start_lr,
        "end_lr": end_lr,
        "start_momentum": f"{start}_momentum",
        "end_momentum": f"{end}_momentum",
    }


def _count(value: int, name: str) -> int:
    return int(positive(as_int(value, name), name))
