"""Losses that are minus the log-likelihood of a target under a predicted distribution."""

from __future__ import annotations

import math

import mlx.core as mx

from lucid._core import Tensor, cast, require
from lucid._core.api.arguments import as_real
from lucid._core.api.decorators import op
from lucid._core.api.promotion import common_dtype
from lucid._core.base.errors import InvalidArgument
from lucid._ops.selection.fill_where import where
from lucid.nn.functional._arguments import at_least, wide
from lucid.nn.functional._losses import chosen_reduction, finish, reduced


@op
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return `rate - target * log(rate)`, the loss of counts under a Poisson distribution.

    Args:
        input: The logarithms of the rates.
        target: The counts.
        log_input: If False, `input` holds the rates themselves.
        full: Add Stirling's approximation of `log(target!)` where the target exceeds 1.
        size_average: Deprecated. False means `reduction="sum"`.
        eps: Is added to a rate before its logarithm is taken.
        reduce: Deprecated. False means `reduction="none"`.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.functional.poisson_nll_loss(lucid.zeros(2), lucid.tensor([3, 0])).item()
        1.0
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    x = wide(input)
    losses = x.exp() - target * x if log_input else x - target * (x + as_real(eps, "eps")).log()
    if full:
        counts = cast(target, losses.dtype).clamp_min(1)
        stirling = counts * counts.log() - counts + 0.5 * (math.tau * counts).log()
        losses = losses + where(counts <= 1, 0, stirling)
    return finish(losses, reduction, input, target)


@op
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """Return `(log(var) + (input - target) ** 2 / var) / 2`, the loss under a normal distribution.

    Args:
        input: The predicted means.
        target: The values that were seen.
        var: The predicted variances: a number, or a tensor shaped like the input, perhaps with
            one size of 1 or without the last dimension. Checking their sign evaluates them.
        full: Add the constant `log(2 * pi) / 2`.
        eps: The least variance to use. A smaller one gets the gradient of this.
        reduction: `"mean"`, `"sum"`, or `"none"` for every loss.

    Example:
        >>> lucid.nn.functional.gaussian_nll_loss(lucid.zeros(1), lucid.tensor([2.0]), 1.0).item()
        2.0
    """
    x = wide(input)
    if isinstance(var, Tensor):
        dtype, spread = common_dtype(input, target, var), _aligned(wide(var), input)
        if spread.numel():
            require(_find_negative, spread, error=_negative_error)
    elif (number := as_real(var, "var")) < 0:
        raise _negative_error(number)
    else:
        dtype, spread = common_dtype(input, target), x.new_full((), number)
    spread = at_least(spread, as_real(eps, "eps"))
    losses = 0.5 * (spread.log() + (x - target).square() / spread)
    return cast(reduced(losses + 0.5 * math.log(math.tau) if full else losses, reduction), dtype)


def _aligned(var: Tensor, input: Tensor) -> Tensor:
    """Return variances in the rank of the input."""
    if var.shape != input.shape and var.shape == input.shape[:-1]:
        return var.unsqueeze(-1)
    others = [ours for ours, theirs in zip(var.shape, input.shape, strict=False) if ours != theirs]
    if var.ndim != input.ndim or others not in ([], [1]):
        raise InvalidArgument(
            f"var must have shape {input.shape}, perhaps with one size of 1 or without the last "
            f"dimension, got {var.shape}"
        )
    return var


def _find_negative(var: mx.array) -> tuple[mx.array, mx.array]:
    lowest = mx.where(var < 0, var, 0).min()
    return lowest < 0, lowest


def _negative_error(found: float) -> InvalidArgument:
    return InvalidArgument(f"var must not be negative, got {found}")
