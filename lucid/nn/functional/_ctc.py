"""Connectionist temporal classification: the loss of a sequence whose timing is not known."""

from __future__ import annotations

import math
from collections.abc import Sequence

import mlx.core as mx
import numpy as np

from lucid._core import (
    GENERAL,
    Op,
    Tensor,
    apply_recurring,
    as_index,
    cast,
    constant_table,
    require_range,
)
from lucid._core.api.arguments import as_int, as_ints
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument, InvalidIndex
from lucid._core.kernels.metal_math import unfused
from lucid._ops.basics.creation import arange
from lucid._ops.selection.fill_where import where
from lucid._ops.selection.gather import take_slices
from lucid.nn.functional._arguments import check_choice, wide
from lucid.nn.functional._losses import REDUCTIONS, reduced
from lucid.nn.functional._padding import pad

_NEVER = -1e30  # stands for log(0), whose derivatives would be NaN


@op
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Return minus the log-probability that a sequence of steps spells out its target.

    Steps spell what is left once repeats are merged and then blanks are removed. As in PyTorch,
    the gradient is meant to pass through a `log_softmax`: it includes `exp(log_probs)`, which that
    cancels.

    Args:
        log_probs: The `log_softmax` of scores of shape `(steps, batch, classes)`, or of one
            sequence without a batch.
        targets: Labels of shape `(batch, longest)`, padded with anything; or all of them in one
            vector, in which case `target_lengths` is evaluated.
        input_lengths: How many steps of each sequence count.
        target_lengths: How many labels each target has.
        blank: The class that spells nothing.
        reduction: `"sum"`, `"none"`, or `"mean"`, which first divides by each target's length.
        zero_infinity: A target that its steps cannot spell gives 0 and no gradient, not infinity.

    Example:
        >>> logs = lucid.full((2, 1, 2), 0.5).log()  # 1 1, 1 0 and 0 1 all spell [1]
        >>> loss = lucid.nn.functional.ctc_loss(logs, lucid.tensor([[1]]), [2], [1])
        >>> (-loss).exp()
        tensor(0.7500)
    """
    check_choice("reduction", reduction, REDUCTIONS)
    logs = wide(log_probs.unsqueeze(1) if log_probs.ndim == 2 else log_probs)
    if logs.ndim != 3 or 0 in logs.shape:
        raise InvalidArgument(
            f"expected a non-empty shape (steps, batch, classes), got {log_probs.shape}"
        )
    if not 0 <= (blank := as_int(blank, "blank")) < logs.shape[2]:
        raise InvalidArgument(f"blank must be from 0 to {logs.shape[2] - 1}, got {blank}")
    steps = _lengths("input_lengths", input_lengths, logs, len(logs))
    labels, counts = _labels(targets, target_lengths, logs, blank)
    is_live = (arange(len(logs), device=logs.device).unsqueeze(1) < steps).unsqueeze(2)
    logs = where(is_live, logs, _NEVER).clamp_min(_NEVER)
    losses = -_likelihoods(logs, labels, counts, is_live, blank)
    is_impossible = losses > -_NEVER / 2
    if logs.requires_grad:
        total = logs.exp().sum((0, 2))
        losses = losses + (total - total.detach())
    if zero_infinity:
        losses = losses.masked_fill(is_impossible, 0)
    else:  # a product, so that the gradient is not finite either
        losses = losses * where(is_impossible, math.inf, 1.0)
    losses = losses / counts.clamp_min(1) if reduction == "mean" else losses
    losses = losses.squeeze(0) if log_probs.ndim == 2 else losses
    return cast(reduced(losses, reduction), log_probs.dtype)


def _lengths(name: str, given: Tensor | Sequence[int], logs: Tensor, most: int) -> Tensor:
    if not isinstance(given, Tensor):
        given = constant_table(np.array(as_ints(given, name), np.int64), dtypes.int64, logs.device)
    if given.numel() != logs.shape[1]:
        raise InvalidArgument(f"{name} must have {logs.shape[1]} entries, got shape {given.shape}")
    return require_range(
        as_index(given, logs.device).reshape(-1).long(),
        0,
        most,
        lambda found: InvalidArgument(f"{name} must be from 0 to {most}, got {found}"),
    )


def _labels(
    targets: Tensor, lengths: Tensor | Sequence[int], logs: Tensor, blank: int
) -> tuple[Tensor, Tensor]:
    """Return the targets as rows that are padded with blanks, and their lengths."""
    (_, batch, classes), labels = logs.shape, as_index(targets, logs.device)
    if labels.ndim not in (1, 2) or labels.shape[:-1] not in ((), (batch,)):
        raise InvalidArgument(f"expected a vector of targets or {batch} rows, got {labels.shape}")
    counts = _lengths("target_lengths", lengths, logs, labels.shape[-1])
    if labels.ndim == 1:
        listed = counts.tolist() if isinstance(lengths, Tensor) else as_ints(lengths, "lengths")
        if batch > 1 and sum(listed) != len(labels):
            raise InvalidArgument(f"target_lengths add up to {sum(listed)}, not to {len(labels)}")
        places = (counts.cumsum(0) - counts).unsqueeze(1) + arange(max(listed), device=logs.device)
        labels = take_slices(labels, 0, places.clamp(0, max(len(labels) - 1, 0)))
    is_padding = arange(labels.shape[1], device=logs.device) >= counts.unsqueeze(1)
    valid = require_range(
        labels.masked_fill(is_padding, blank),
        0,
        classes - 1,
        lambda found: InvalidIndex(f"label {found} is out of range for {classes} classes"),
    )
    return valid, counts


def _likelihoods(
    logs: Tensor, labels: Tensor, counts: Tensor, is_live: Tensor, blank: int
) -> Tensor:
    """Sum over all paths through the states, which are the labels with a blank around each."""
    states = pad(pad(labels.unsqueeze(2), (1, 0), value=blank).flatten(1), (0, 1), value=blank)
    may_skip = states != pad(states, (2, 0), value=blank)[:, :-2]  # the blank before it
    emitted = logs.take_along_dim(states.unsqueeze(0), 2)
    places = arange(states.shape[1], device=logs.device).expand(states.shape)
    paths = logs.new_zeros(states.shape).masked_fill(places > 0, _NEVER)
    for scores, live in zip(emitted.unbind(0), is_live.unbind(0), strict=True):
        (paths,) = apply_recurring(_advancing, (), paths, scores, may_skip, live)
    last = 2 * counts.unsqueeze(1)
    return where((places == last) | (places == last - 1), paths, _NEVER).logsumexp(1)


def _advancing() -> Op:
    return Op(GENERAL, _advance)


def _advance(paths: mx.array, scores: mx.array, may_skip: mx.array, is_live: mx.array) -> mx.array:
    """Take one step: a path stays in its state, goes to the next, or skips a blank."""
    earlier = mx.concatenate([mx.full((len(paths), 2), _NEVER, paths.dtype), paths], 1)
    skipping = mx.where(may_skip, earlier[:, :-2], _NEVER)
    return mx.where(is_live, _log_add(_log_add(paths, earlier[:, 1:-1]), skipping) + scores, paths)


@unfused  # fused, Metal would approximate its logarithm
def _log_add(a: mx.array, b: mx.array) -> mx.array:
    return mx.logaddexp(a, b)
