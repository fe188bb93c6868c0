"""Variances, standard deviations and covariances."""

from __future__ import annotations

import math
from functools import partial

import mlx.core as mx

from lucid._core import (
    LANEWISE,
    REDUCTION,
    Fold,
    Op,
    Shares,
    State,
    Tensor,
    apply,
    cast,
    is_deferred,
    require,
)
from lucid._core.api.arguments import Dims, as_int, as_real, describe
from lucid._core.api.decorators import op
from lucid._core.api.promotion import floating, widened
from lucid._core.base import dtypes
from lucid._core.base.dtypes import Kind
from lucid._core.base.errors import InvalidArgument
from lucid._core.kernels.summation import SHORT, divided, sum_of, widen
from lucid._ops.reductions.axes import Reduction, fractional, plan_reduction, reduction_of
from lucid._ops.reductions.sums import mean
from lucid._ops.shapes.views import reshape

# If the magnitudes sum to outside this range, deviations are rescaled, exactly, before squaring.
_TINY, _HUGE, _RESCALE = 2.0**-10, 2.0**62, 2.0**70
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

    Args:
        input: A floating or complex tensor.
        dim: The dimension or dimensions to reduce. If None, all of them.
        unbiased: True is a `correction` of 1, and False one of 0.
        keepdim: Keep the reduced dimensions, with size 1.
        correction: What to subtract from the count before dividing by it. If None, 1.

    Example:
        >>> x = lucid.tensor([1.0, 3.0])
        >>> x.var(), x.var(correction=0)
        (tensor(2.), tensor(1.))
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
    """Return the square root of `var`. Where that is 0, so is the gradient.

    Args:
        input: A floating or complex tensor.
        dim: The dimension or dimensions to reduce. If None, all of them.
        unbiased: True is a `correction` of 1, and False one of 0.
        keepdim: Keep the reduced dimensions, with size 1.
        correction: What to subtract from the count before dividing by it. If None, 1.

    Example:
        >>> x = lucid.tensor([1.0, 3.0])
        >>> x.std(), x.std(correction=0)
        (tensor(1.4142), tensor(1.))
    """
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
    """Return `var` and `mean`.

    Args:
        input: A floating or complex tensor.
        dim: The dimension or dimensions to reduce. If None, all of them.
        unbiased: True is a `correction` of 1, and False one of 0.
        keepdim: Keep the reduced dimensions, with size 1.
        correction: What to subtract from the count before dividing by it. If None, 1.

    Example:
        >>> x = lucid.tensor([1.0, 3.0])
        >>> lucid.var_mean(x)
        (tensor(2.), tensor(2.))
    """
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
    """Return `std` and `mean`.

    Args:
        input: A floating or complex tensor.
        dim: The dimension or dimensions to reduce. If None, all of them.
        unbiased: True is a `correction` of 1, and False one of 0.
        keepdim: Keep the reduced dimensions, with size 1.
        correction: What to subtract from the count before dividing by it. If None, 1.

    Example:
        >>> x = lucid.tensor([1.0, 3.0])
        >>> lucid.std_mean(x, correction=0)
        (tensor(1.), tensor(2.))
    """
    spread = std(input, dim, unbiased, keepdim, correction=correction)
    return spread, mean(input, None if isinstance(dim, bool) else dim, keepdim)


@op
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """Return the covariance matrix of variables, one a row, whose columns are observations.

    Args:
        input: A matrix, or a vector for one variable, which gives a 0-d result.
        correction: What to subtract from the number of observations before dividing by it.
        fweights: Integers that count how often each observation occurred.
        aweights: Floats that say how much each matters. Weights are evaluated, to check them.

    Example:
        >>> lucid.cov(lucid.tensor([[0, 1, 2], [4, 2, 0]])).tolist()
        [[1.0, -2.0], [-2.0, 4.0]]
    """
    if input.ndim > 2 or input.dtype is dtypes.bool_:
        raise InvalidArgument(f"expected numbers in at most 2 dimensions, got {describe(input)}")
    dtype, correction = floating(input.dtype), as_int(correction, "correction")
    rows = cast(input if input.ndim == 2 else reshape(input, 1, -1), widened(dtype))
    plan = plan_reduction(rows, 1)
    if fweights is None and aweights is None:
        deviations = _centred(plan, rows)
        matrix = deviations @ deviations.conj().t() / max(plan.length - correction, 0)
    else:
        frequency = _checked_weights(fweights, "fweights", Kind.INTEGER, rows)
        importance = _checked_weights(aweights, "aweights", Kind.FLOAT, rows)
        weights = frequency * importance
        total = weights.sum()
        require(lambda array: [mx.equal(array, 0)], total, error=_zero_weights_error)
        deviations = rows
        for _ in range(2):  # the second pass takes off what the first mean missed by rounding
            deviations = deviations - (deviations * weights).sum(1, keepdim=True) / total
        freedom = total - correction * (weights * importance).sum() / total
        matrix = deviations @ (deviations * weights).conj().t() / freedom.clamp(min=0)
    return cast(matrix.squeeze(), dtype)


@op
def corrcoef(input: Tensor) -> Tensor:
    """Return the correlation matrix of variables, one a row, whose columns are observations.

    Example:
        >>> lucid.corrcoef(lucid.tensor([[0, 1, 2], [4, 2, 0]])).tolist()
        [[1.0, -1.0], [-1.0, 1.0]]
    """
    matrix = cov(cast(input, widened(input.dtype)))
    if not matrix.shape:
        return cast(matrix / matrix, floating(input.dtype))
    spread = matrix.diagonal().real.sqrt()
    matrix = matrix / spread.unsqueeze(1) / spread
    if matrix.dtype.is_complex:
        return matrix.real.clamp(-1, 1) + 1j * matrix.imag.clamp(-1, 1)
    return cast(matrix.clamp(-1, 1), floating(input.dtype))


def _centred(plan: Reduction, rows: Tensor) -> Tensor:
    if plan.length > SHORT and is_deferred(rows):  # means can be streamed
        rough = rows - mean(rows, 1, keepdim=True)
        return rough - mean(rough, 1, keepdim=True)  # what the first missed by rounding
    centre = partial(_deviations, plan)  # a symmetric projection, and so its own derivative
    return apply(Op(LANEWISE, centre, vjp=centre, linear=True, axes=plan.axes), rows)


def _checked_weights(weights: Tensor | None, name: str, kind: Kind, rows: Tensor) -> Tensor:
    dtype = _real_dtype(rows.dtype)
    if weights is None:
        return rows.new_ones(rows.shape[1], dtype=dtype)
    if weights.dtype._kind is not kind or weights.ndim > 1 or weights.numel() != rows.shape[1]:
        raise InvalidArgument(
            f"{name} must hold one {kind.name.lower()} for each of {rows.shape[1]} observations, "
            f"got {describe(weights)}"
        )
    negative = partial(InvalidArgument, f"{name} must not be negative")
    require(lambda array: [mx.any(array < 0)], weights, error=negative)
    return cast(weights, dtype)


def _zero_weights_error() -> InvalidArgument:
    return InvalidArgument("the weights sum to zero; at least one observation must count")


def _real_dtype(dtype: dtypes.dtype) -> dtypes.dtype:
    return dtypes.float32 if dtype.is_complex else dtype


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

    def kernel(array: mx.array) -> mx.array:
        if not array.size:
            return mx.full(plan.shape, math.nan, widen(array).real.dtype)
        return finish(*_moments(plan, 0, array))

    def finish(pivot: mx.array, offset: mx.array, squares: mx.array, scale: mx.array) -> mx.array:
        scaled = divided(squares, freedom)
        return plan.finished(mx.sqrt(scaled) / scale if root else scaled / scale / scale)

    def vjp(grad: mx.array, result: mx.array, array: mx.array) -> mx.array:
        grad, result = plan.restored(grad), plan.restored(result)
        deviations = _deviations(plan, array)
        if not root:
            return deviations * divided(grad, freedom / 2)
        flat = mx.equal(result, 0)
        return deviations / mx.where(flat, 1, result) * divided(mx.where(flat, 0, grad), freedom)

    fold = Fold(partial(_merged_moments, plan), partial(_moments, plan), finish)
    spread = apply(Op(REDUCTION, kernel, vjp=vjp, axes=plan.axes, across=fold), input)
    return cast(spread, _real_dtype(dtype))


def _moments(plan: Reduction, _: int, array: mx.array) -> State:
    """Return the mean in two parts, the sum of the squared, scaled deviations, and that scale."""
    pivot, offset = _centre(plan.axes, array)
    size = sum_of(lambda piece: mx.abs(widen(piece)), plan.axes, array)
    scale = mx.where(size > _HUGE, 1 / _RESCALE, mx.where(size < _TINY, _RESCALE, 1.0))
    return pivot, offset, sum_of(_scaled_square, plan.axes, array, pivot, offset, scale), scale


def _merged_moments(plan: Reduction, earlier: State, later: State, shares: Shares) -> State:
    """Add the two sums of squares, and what the distance between the two means contributes."""
    (pivot, offset, _, _), (first, second) = earlier, shares
    gap = (later[0] - pivot) + (later[1] - offset)
    scale = mx.minimum(earlier[3], later[3])  # the one for the larger numbers
    own = [squares * (scale / old) * (scale / old) for _, _, squares, old in (earlier, later)]
    weight = mx.array(plan.length * first * second / (first + second), own[0].dtype)
    between = mx.square(mx.abs(gap) * scale) * weight
    moved = gap * mx.array(second / (first + second), own[0].dtype)
    # The pivot follows the mean, or the offset would grow and lose the digits that it is there for.
    centre = pivot + (offset + moved)
    return centre, (pivot - centre) + offset + moved, own[0] + own[1] + between, scale


def _scaled_square(array: mx.array, pivot: mx.array, offset: mx.array, scale: mx.array) -> mx.array:
    scaled = (array - pivot - offset) * scale
    return mx.square(mx.abs(scaled) if scaled.dtype == mx.complex64 else scaled)


def _deviations(plan: Reduction, array: mx.array) -> mx.array:
    if not array.size:
        return array
    pivot, offset = _centre(plan.axes, array)
    return array - pivot - offset


def _centre(axes: tuple[int, ...], array: mx.array) -> tuple[mx.array, mx.array]:
    """Return the mean as a pivot and an offset from it, which together hold twice the digits.

    With the first element as the pivot, equal elements deviate by exactly 0. In a long run it may
    be an outlier that swamps the others, so there it only stands in for a mean that is close to it.
    """
    plan = reduction_of(array.shape, axes, True)
    pivot = widen(array[tuple([slice(size) for size in plan.kept])])
    if plan.length > SHORT:
        rough = divided(sum_of(widen, plan.axes, array), plan.length)
        gap = mx.abs(rough - pivot)
        pivot = mx.where(mx.isfinite(gap) & (gap > _MEAN_ERROR * mx.abs(pivot)), rough, pivot)
    pivot = mx.stop_gradient(pivot)
    return pivot, divided(sum_of(mx.subtract, plan.axes, array, pivot), plan.length)
