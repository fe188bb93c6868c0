"""The range of an integer result, from the ranges of its operands.

An index whose range is known needs no evaluation to be checked, so `x[perm + 1]` stays lazy.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from functools import lru_cache

from lucid._core import Bounds, BoundsRule
from lucid._core.base import dtypes


def unless_wrapped(rule: BoundsRule, dtype: dtypes.dtype) -> BoundsRule:
    """Return a rule for results of this dtype. Nothing is known of one that may wrap around."""

    @lru_cache(maxsize=16)
    def checked(*ranges: Bounds) -> Bounds | None:
        bounds = rule(*ranges)
        return bounds if bounds and dtypes.holds(dtype, *bounds) else None

    return checked


def at_corners(function: Callable[..., int]) -> BoundsRule:
    """Return the rule of a function that is monotonic in each argument while the rest are fixed."""

    def rule(*ranges: Bounds) -> Bounds:
        values = list(itertools.starmap(function, itertools.product(*ranges)))
        return min(values), max(values)

    return rule


of_sum = at_corners(operator.add)
of_difference = at_corners(operator.sub)
of_product = at_corners(operator.mul)
of_negation = at_corners(operator.neg)
of_scaled_sum = at_corners(lambda first, second, scale: first + scale * second)
of_maximum = at_corners(max)
of_minimum = at_corners(min)
of_clamp = at_corners(lambda value, low, high: min(max(value, low), high))


def of_magnitude(operand: Bounds) -> Bounds:
    """Bound `abs(operand)`."""
    low, high = operand
    return max(low, -high, 0), max(-low, high)


def of_floor_quotient(dividend: Bounds, divisor: Bounds) -> Bounds | None:
    """Bound `dividend // divisor`."""
    return None if has_zero(divisor) else at_corners(operator.floordiv)(dividend, divisor)


def of_truncated_quotient(dividend: Bounds, divisor: Bounds) -> Bounds | None:
    """Bound a quotient that is rounded towards zero, which raises a negative floor by up to one."""
    floors = of_floor_quotient(dividend, divisor)
    return floors and (floors[0], floors[1] + (floors[1] < 0))


def of_remainder(dividend: Bounds, divisor: Bounds) -> Bounds:
    """Bound `dividend % divisor`, which lies between zero and the divisor."""
    if dividend[0] >= 0 and divisor[0] > 0:
        return 0, min(dividend[1], divisor[1] - 1)
    return min(divisor[0] + 1, 0), max(divisor[1] - 1, 0)


def of_fmod(dividend: Bounds, divisor: Bounds) -> Bounds:
    """Bound a remainder that has the sign of the dividend."""
    largest = max(of_magnitude(divisor)[1] - 1, 0)
    return max(min(dividend[0], 0), -largest), min(max(dividend[1], 0), largest)


def of_bitwise_and(first: Bounds, second: Bounds) -> Bounds | None:
    """Bound `first & second`, which cannot exceed an operand that is not negative."""
    limits = [high for low, high in (first, second) if low >= 0]
    return (0, min(limits)) if limits else None


def has_zero(bounds: Bounds) -> bool:
    """Tell whether a range includes zero."""
    return bounds[0] <= 0 <= bounds[1]
