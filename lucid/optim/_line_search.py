"""A search along a line for a step that meets the strong Wolfe conditions.

The method is that of Nocedal and Wright, *Numerical Optimization*, section 3.5: lengthen the step
until an interval holds an acceptable one, then narrow that interval by cubic interpolation.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from lucid._core import Tensor

_DECREASE, _CURVATURE = 1e-4, 0.9
_MARGIN = 0.1  # of an interval; trials that stay nearer to its ends would narrow it too slowly
_SMALLEST_MOVE = 1e-9


class Trial(NamedTuple):
    """What the loss is like after a step of some length."""

    length: float
    loss: float
    grad: Tensor
    slope: float


class WolfeSearch:
    """One search from `start`. `reach` is how far a step of length 1 moves any element."""

    def __init__(
        self, attempt: Callable[[float], Trial], start: Trial, reach: float, retries: int
    ) -> None:
        self._attempt, self._start, self._reach, self._retries = attempt, start, reach, retries
        self.trials = 0

    def run(self, length: float) -> Trial:
        """Return an acceptable trial, or else the best one, given the first length to try."""
        previous, trial = self._start, self._try(length)
        while self.trials <= self._retries:
            if self._is_too_high(trial) or (self.trials > 2 and trial.loss >= previous.loss):
                return self._narrow(previous, trial)
            if self._is_flat(trial):
                return trial
            if trial.slope >= 0:
                return self._narrow(previous, trial)
            least = trial.length + 0.01 * (trial.length - previous.length)
            length = _cubic_minimum(previous, trial, least, 10 * trial.length)
            previous, trial = trial, self._try(length)
        return _by_loss(self._start, trial)[0]

    def _narrow(self, one: Trial, other: Trial) -> Trial:
        (best, far), was_near_end = _by_loss(one, other), False
        while self.trials <= self._retries:
            low, high = sorted((best.length, far.length))
            if (high - low) * self._reach < _SMALLEST_MOVE:
                break
            length, margin = _cubic_minimum(best, far, low, high), _MARGIN * (high - low)
            is_near_end = min(high - length, length - low) < margin
            if is_near_end and (was_near_end or length in (low, high)):
                length, is_near_end = min(max(length, low + margin), high - margin), False
            trial, was_near_end = self._try(length), is_near_end
            if self._is_too_high(trial) or trial.loss >= best.loss:
                best, far = _by_loss(best, trial)
            elif self._is_flat(trial):
                return trial
            else:
                best, far = trial, best if trial.slope * (far.length - best.length) >= 0 else far
        return best

    def _try(self, length: float) -> Trial:
        self.trials += 1
        return self._attempt(length)

    def _is_too_high(self, trial: Trial) -> bool:
        return trial.loss > self._start.loss + _DECREASE * trial.length * self._start.slope

    def _is_flat(self, trial: Trial) -> bool:
        return abs(trial.slope) <= -_CURVATURE * self._start.slope


def _by_loss(one: Trial, other: Trial) -> tuple[Trial, Trial]:
    return (one, other) if one.loss <= other.loss else (other, one)


def _cubic_minimum(one: Trial, other: Trial, low: float, high: float) -> float:
    """Return where the cubic through two trials is lowest, within limits, or else their middle."""
    left, right = (one, other) if one.length <= other.length else (other, one)
    width = right.length - left.length
    try:
        bend = left.slope + right.slope - 3 * (right.loss - left.loss) / width
        root = math.sqrt(bend * bend - left.slope * right.slope)
        back = (right.slope + root - bend) / (right.slope - left.slope + 2 * root)
    except (ValueError, ZeroDivisionError):  # the cubic has no minimum
        back = math.nan
    return (
        (low + high) / 2 if math.isnan(back) else min(max(right.length - width * back, low), high)
    )
