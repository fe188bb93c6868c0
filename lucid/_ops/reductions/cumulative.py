"""Running sums, products and extremes along a dimension, and differences."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import partial

import mlx.core as mx

from lucid._core import LANEWISE, ArrayKernel, Op, Tensor, apply, cast
from lucid._core.api.arguments import as_int, existing_dim, resolve_dim
from lucid._core.api.decorators import op
from lucid._core.api.promotion import widened
from lucid._core.base import dtypes
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.situations import UNEXPORTED
from lucid._core.kernels.batches import Batchwise
from lucid._core.kernels.summation import (
    SHORT,
    accurate_cumsum,
    delayed,
    finite_or_zero,
    scan_in_blocks,
)
from lucid._ops.reductions.axes import (
    ValuesAndIndices,
    find_positions,
    fractional,
    pick,
    same_value,
    total_dtype,
)
from lucid._ops.shapes.join import cat
from lucid._ops.shapes.split import narrow

_HIGH_HALF = -(2**12)  # masks a float32 down to 12 significant bits, so that products are exact


@op
def cumsum(input: Tensor, dim: int, *, dtype: DTypeLike | None = None) -> Tensor:
    """Return running sums along `dim`. Bool and integer input is summed as int64.

    Args:
        input: The tensor to run through.
        dim: The dimension to run along.
        dtype: The dtype of the result, to which the input is cast first.

    Example:
        >>> lucid.tensor([1, 2, 3, 4]).cumsum(0)
        tensor([ 1,  3,  6, 10])
    """
    return _scan(accurate_cumsum, _cumsum_vjp, input, dim, total_dtype(input, dtype), linear=True)


@op
def cumprod(input: Tensor, dim: int, *, dtype: DTypeLike | None = None) -> Tensor:
    """Return running products along `dim`. Bool and integer input is multiplied as int64.

    Args:
        input: The tensor to run through.
        dim: The dimension to run along.
        dtype: The dtype of the result, to which the input is cast first.

    Example:
        >>> lucid.tensor([1, 2, 3, 4]).cumprod(0)
        tensor([ 1,  2,  6, 24])
    """
    return _scan(_cumprod, _cumprod_vjp, input, dim, total_dtype(input, dtype))


@op
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """Return `log(cumsum(exp(input)))` along `dim`, without overflow."""
    portable, native = (
        partial(scan_in_blocks, scan, mx.logaddexp, -math.inf)
        for scan in (_logcumsumexp_by_doubling, mx.logcumsumexp)  # MLX cannot export its own
    )
    dtype = fractional(input.dtype)
    return _scan(portable, _logcumsumexp_vjp, input, dim, dtype, unexported=native)


@op
def cummax(input: Tensor, dim: int) -> ValuesAndIndices:
    """Return `(values, indices)` of the largest element so far along `dim`; the latest of ties.

    Example:
        >>> values, indices = lucid.tensor([2, 1, 3, 0]).cummax(0)
        >>> values, indices
        (tensor([2, 2, 3, 3]), tensor([0, 0, 2, 2]))
    """
    return _running_extreme(mx.cummax, input, dim)


@op
def cummin(input: Tensor, dim: int) -> ValuesAndIndices:
    """Return `(values, indices)` of the smallest element so far along `dim`; the latest of ties.

    Example:
        >>> values, indices = lucid.tensor([2, 1, 3, 0]).cummin(0)
        >>> values, indices
        (tensor([2, 1, 1, 0]), tensor([0, 1, 1, 3]))
    """
    return _running_extreme(mx.cummin, input, dim)


@op
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """Subtract each element from the next along `dim`, `n` times over. Bools give `!=`.

    `prepend` and `append` are joined to the input first, unless `n` is 0.

    Args:
        input: A tensor with at least one dimension.
        n: How many times to take differences. Each time, `dim` gets one shorter.
        dim: The dimension to take them along.
        prepend: What to put before `input`. Its shape may differ only in `dim`.
        append: What to put after `input`, likewise.

    Example:
        >>> x = lucid.tensor([1, 4, 9, 16])
        >>> x.diff(), x.diff(2), x.diff(prepend=lucid.tensor([0]))
        (tensor([3, 5, 7]), tensor([2, 2]), tensor([1, 3, 5, 7]))
    """
    axis, n = existing_dim(input, dim), as_int(n, "n")
    if n < 0:
        raise InvalidArgument(f"n must not be negative, got {n}")
    if not n or (prepend is None and append is None and not input.shape[axis]):
        return input.clone()
    if prepend is not None or append is not None:
        input = cat([part for part in (prepend, input, append) if part is not None], axis)
    for length in range(input.shape[axis] - 1, -1, -1)[:n]:
        later, earlier = narrow(input, axis, 1, length), narrow(input, axis, 0, length)
        input = later.ne(earlier) if input.dtype is dtypes.bool_ else later - earlier
    return input


def _scan(
    kernel: ArrayKernel,
    vjp: ArrayKernel,
    input: Tensor,
    dim: int,
    dtype: dtypes.dtype,
    linear: bool = False,
    unexported: ArrayKernel | None = None,
) -> Tensor:
    """Apply a scan and its rule, both written for the last axis of arrays that are not empty."""
    axis = resolve_dim(dim, input.ndim)
    from_end = axis - input.ndim

    def along_axis(function: ArrayKernel, *arrays: mx.array) -> mx.array:
        if not from_end or not arrays[0].size:
            return arrays[0]
        return function(*[array.swapaxes(from_end, -1) for array in arrays]).swapaxes(from_end, -1)

    wide = cast(cast(input, dtype), widened(dtype))
    result = apply(
        Op(
            LANEWISE,
            Batchwise(along_axis, kernel),
            vjp=partial(along_axis, vjp),
            linear=linear,
            axes=(axis,),
            routes=unexported and {UNEXPORTED: Batchwise(along_axis, unexported)},
        ),
        wide,
    )
    return cast(result, dtype)


def _cumsum_vjp(grad: mx.array) -> mx.array:
    return accurate_cumsum(grad[..., ::-1])[..., ::-1]


def _cumprod(lanes: mx.array) -> mx.array:
    """Correct a long float32 product by the relative errors of its steps, each found exactly."""
    rough = mx.cumprod(lanes, -1)
    if lanes.shape[-1] <= SHORT or lanes.dtype != mx.float32:
        return rough
    (a_high, a_low), (b_high, b_low) = _halves(delayed(rough, 1)), _halves(lanes)
    lost = a_high * b_high - rough + a_high * b_low + a_low * b_high + a_low * b_low
    drift = scan_in_blocks(mx.cumsum, mx.add, 0, finite_or_zero(lost / rough))
    return rough + finite_or_zero(rough * mx.expm1(drift))


def _halves(array: mx.array) -> tuple[mx.array, mx.array]:
    high = (array.view(mx.int32) & _HIGH_HALF).view(mx.float32)
    return high, array - high


def _cumprod_vjp(grad: mx.array, result: mx.array, lanes: mx.array) -> mx.array:
    # There is no division here, so zeros need no special case at any order.
    def products_between() -> Iterator[mx.array]:
        products = lanes[..., 1:].conj()
        for step in _doubling_steps(lanes):
            yield products
            products = products[..., :-step] * products[..., step:]

    return delayed(result, 1).conj() * _weighted_suffix_sums(grad, products_between())


def _logcumsumexp_by_doubling(lanes: mx.array, _: int) -> mx.array:
    for step in _doubling_steps(lanes):
        reached = mx.logaddexp(lanes[..., :-step], lanes[..., step:])
        lanes = mx.concatenate([lanes[..., :step], reached], -1)
    return lanes


def _logcumsumexp_vjp(grad: mx.array, result: mx.array, lanes: mx.array) -> mx.array:
    # A large result keeps few digits after the point, so work from the running peak instead.
    real = mx.stop_gradient(lanes.real)
    peak = mx.cummax(mx.maximum(real, mx.array(mx.finfo(real.dtype).min, real.dtype)), -1)
    ratios = [mx.exp(peak[..., :-n] - peak[..., n:]) for n in _doubling_steps(lanes)]
    terms = mx.exp(lanes - peak).conj()
    totals = _weighted_suffix_sums(terms[..., ::-1], [each[..., ::-1] for each in ratios])
    return terms * _weighted_suffix_sums(grad / totals[..., ::-1], ratios)


def _doubling_steps(lanes: mx.array) -> list[int]:
    return [2**power for power in range((lanes.shape[-1] - 1).bit_length())]


def _weighted_suffix_sums(lanes: mx.array, weights: Iterable[mx.array]) -> mx.array:
    """Add to each element all later ones. `weights` carry an element back 1, 2, 4, ... places."""
    for step, weight in zip(_doubling_steps(lanes), weights, strict=False):
        reached = lanes[..., :-step] + weight * lanes[..., step:]
        lanes = mx.concatenate([reached, lanes[..., -step:]], -1)
    return lanes


def _running_extreme(scan: ArrayKernel, input: Tensor, dim: int) -> ValuesAndIndices:
    def latest_record(lanes: mx.array) -> mx.array:
        is_record = same_value(lanes, scan(lanes, -1))
        return mx.cummax(mx.where(is_record, mx.arange(lanes.shape[-1]), 0), -1)

    return pick(input, dim, find_positions(input, resolve_dim(dim, input.ndim), latest_record))
