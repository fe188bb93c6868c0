"""From scores to probabilities. Unlike the top-level functions, these may guess the dimension."""

from __future__ import annotations

from lucid._core import Tensor, cast
from lucid._core.api.arguments import as_real, resolve_dim
from lucid._core.api.decorators import op
from lucid._core.base.dtypes import DTypeLike, as_dtype
from lucid._core.base.errors import InvalidArgument, warn
from lucid._core.base.type_info import finfo
from lucid._ops.basics.creation import arange
from lucid._ops.random import rand
from lucid.nn.functional._arguments import wide


@op
def softmax(
    input: Tensor, dim: int | None = None, dtype: DTypeLike | None = None, *, _stacklevel: int = 3
) -> Tensor:
    """Return `exp(x) / sum(exp(x))` along a dimension.

    Args:
        input: The scores.
        dim: The dimension that is to sum to 1. Leaving it out gives a warning, and means 0 for an
            input of 0, 1 or 3 dimensions, and otherwise 1.
        dtype: Cast the input to this first.
        _stacklevel: Has no effect: the warning always points at the caller's line.

    Example:
        >>> lucid.nn.functional.softmax(lucid.zeros(1, 4), dim=1).tolist()
        [[0.25, 0.25, 0.25, 0.25]]
    """
    return input.softmax(_chosen(input, dim), dtype)


@op
def log_softmax(
    input: Tensor, dim: int | None = None, dtype: DTypeLike | None = None, *, _stacklevel: int = 3
) -> Tensor:
    """Return the logarithm of `softmax`, which stays finite where that would round to 0."""
    return input.log_softmax(_chosen(input, dim), dtype)


@op
def softmin(
    input: Tensor, dim: int | None = None, dtype: DTypeLike | None = None, *, _stacklevel: int = 3
) -> Tensor:
    """Return the `softmax` of `-input`."""
    return (-cast(input, as_dtype(dtype, input.dtype))).softmax(_chosen(input, dim))


@op
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """Draw classes in a way that has a gradient: `softmax((logits + noise) / tau)`.

    The noise has the Gumbel distribution, so a class gets the largest share with the probability
    `softmax(logits)`.

    Args:
        logits: The scores of the classes.
        tau: A positive temperature. The lower it is, the nearer the result is to one-hot.
        hard: Return the one-hot vector of the largest share, with the gradient of the shares.
        eps: Has no effect.
        dim: The dimension of the classes.

    Example:
        >>> lucid.nn.functional.gumbel_softmax(lucid.tensor([0.0, 99.0]), hard=True).tolist()
        [0.0, 1.0]
    """
    if not (temperature := as_real(tau, "tau")) > 0:
        raise InvalidArgument(f"tau must be positive, got {tau}")
    x, axis = wide(logits), resolve_dim(dim, logits.ndim)
    uniform = rand(x.shape, dtype=x.dtype, device=x.device).clamp_min(finfo(x.dtype).tiny)
    shares = ((x - (-uniform.log()).log()) / temperature).softmax(axis)
    if hard and x.shape:
        classes = arange(x.shape[axis], device=x.device).reshape(-1, *[1] * (x.ndim - axis - 1))
        shares = (shares - shares.detach()) + (classes == shares.argmax(axis, keepdim=True))
    return cast(shares, logits.dtype)


def _chosen(input: Tensor, dim: int | None) -> int:
    if dim is None:
        dim = 0 if input.ndim in (0, 1, 3) else 1
        warn(f"a softmax without dim takes dim={dim} for shape {input.shape}; pass dim")
    return dim
