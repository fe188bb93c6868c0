"""Variances and standard deviations."""

from __future__ import annotations

from functools import partial

import mlx.core as mx

from lucid._core import dtypes
from lucid._core.args import Dims, as_real
from lucid._core.casting import cast
from lucid._core.dispatch import apply
from lucid._core.entry import op
from lucid._core.errors import InvalidArgument
from lucid._core.promotion import widened
from lucid._core.summation import SHORT, accurate_sum, divided
from lucid._core.tensor import Tensor
from lucid._ops.axes import Reduction, fractional, plan_reduction
from lucid._ops.reduction import mean

# Deviations whose magnitudes sum to outside this range are rescaled, exactly, before squaring.
_TINY, _HUGE, _RESCALE = 2.0**-30, 2.0**50, 2.0**70
_MEAN_ERROR = 2.0**-16  # more than the relative error of an accurate mean of equal elements


@op
def var(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """Return the sum of squared deviations from the mean, divided by `count - correction`.

    `correction` is 1 by default; `unbiased=False` is another way to make it 0.
    """
    return _spread(input, dim, unbiased, keepdim, correction, root=False)


@op
def std(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """Return the square root of `var`. Where that is 0, so is the gradient."""
    return _spread(input, dim, unbiased, keepdim, correction, root=True)


@op
def var_mean(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Return `var` and `mean`."""
    spread = var(input, dim, unbiased, keepdim, correction=correction)
    return spread, mean(input, None if isinstance(dim, bool) else dim, keepdim)


@op
def std_mean(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Return `std` and `mean`."""
    spread = std(input, dim, unbiased, keepdim, correction=correction)
    return spread, mean(input, None if isinstance(dim, bool) else dim, keepdim)


def _spread(
    input: Tensor,
    dim: Dims | None,
    unbiased: bool | None,
    keepdim: bool,
    correction: float | None,
    root: bool,
) -> Tensor:
    if isinstance(dim, bool):  # PyTorch reads `x.var(False)` as `unbiased`
        dim, unbiased = None, dim
    if correction is None:
        correction = 1 if unbiased is None or unbiased else 0
    elif unbiased is not None:
        raise InvalidArgument("expected either correction or unbiased, got both")
    plan, dtype = plan_reduction(input, dim, keepdim), fractional(input.dtype)
    freedom = max(plan.length - as_real(correction, "correction"), 0)

    def kernel(deviations: mx.array) -> mx.array:
        sizes = mx.abs(deviations)
        total = accurate_sum(sizes, plan.axes, keepdims=True)
        scale = mx.where(total > _HUGE, 1 / _RESCALE, mx.where(total < _TINY, _RESCALE, 1.0))
        scaled = divided(accurate_sum(mx.square(sizes * scale), plan.axes, keepdims=True), freedom)
        return (mx.sqrt(scaled) / scale if root else scaled / scale / scale).reshape(plan.shape)

    def vjp(grad: mx.array, result: mx.array, deviations: mx.array) -> mx.array:
        grad, result = plan.restored(grad), plan.restored(result)
        if not root:
            return deviations * divided(grad, freedom / 2)
        flat = mx.equal(result, 0)
        return deviations / mx.where(flat, 1, result) * divided(mx.where(flat, 0, grad), freedom)

    centre = partial(_deviations, plan)  # a symmetric projection, and so its own derivative
    deviations = apply(centre, cast(input, widened(dtype)), vjp=centre, linear=True)
    return cast(apply(kernel, deviations, vjp=vjp), dtypes.float32 if dtype.is_complex else dtype)


def _deviations(plan: Reduction, array: mx.array) -> mx.array:
    """Subtract a pivot and then the mean of the rest, which a large offset cannot spoil.

    With the first element as the pivot, equal elements give exact zeros. In a long run it may be
    an outlier that swamps the others, so there it stands in only for a mean that is close to it.
    """
    if not array.size:
        return array

    def average(values: mx.array) -> mx.array:
        return divided(accurate_sum(values, plan.axes, keepdims=True), plan.length)

    pivot = array[tuple([slice(size) for size in plan.kept])]
    if plan.length > SHORT:
        rough = average(array)
        gap = mx.abs(rough - pivot)
        pivot = mx.where(mx.isfinite(gap) & (gap > _MEAN_ERROR * mx.abs(pivot)), rough, pivot)
    shifted = array - mx.stop_gradient(pivot)
    return shifted - average(shifted)
