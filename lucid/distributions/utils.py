"""Helpers for writing a distribution."""

from __future__ import annotations

import functools
from collections.abc import Callable
from numbers import Real
from typing import Any, TypeVar

from lucid._core.api.arguments import describe
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidType
from lucid._core.base.type_info import finfo
from lucid._ops.basics.from_data import tensor
from lucid._ops.shapes.views import broadcast_tensors
from lucid._tensor import Tensor
from lucid.autograd import enable_grad

__all__ = ["broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits"]

_Result = TypeVar("_Result")


class lazy_property(functools.cached_property[_Result]):
    """A property that is computed once, with gradients even if its first use is under `no_grad`."""

    def __init__(self, wrapped: Callable[[Any], _Result]) -> None:
        super().__init__(enable_grad()(wrapped))


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Return tensors of one shape. A number gets the dtype and device of the first tensor."""
    for value in values:
        if not isinstance(value, Tensor | Real):
            raise InvalidType(f"expected a tensor or a real number, got {describe(value)}")
    first = next((each for each in values if isinstance(each, Tensor)), None)
    device, dtype = None if first is None else first.device, dtypes.get_default_dtype()
    if first is not None and first.is_floating_point():  # an integer dtype would cut off a fraction
        dtype = first.dtype
    return broadcast_tensors(
        *[x if isinstance(x, Tensor) else tensor(x, dtype=dtype, device=device) for x in values]
    )


def clamp_probs(probs: Tensor) -> Tensor:
    """Keep probabilities one rounding step away from 0 and 1, so that logarithms stay finite."""
    step = finfo(probs.dtype).eps
    return probs.clamp(step, 1 - step)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Return the softmax over the last dimension, or with `is_binary` the sigmoid."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """Return the logarithm of `clamp_probs(probs)`, or with `is_binary` that of its odds."""
    inside = clamp_probs(probs)
    return inside.log() - (-inside).log1p() if is_binary else inside.log()
