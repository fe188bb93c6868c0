"""Writing or combining values into the slots of a target, for the scatter ops.

A slot is a position along dimension 0 of the target. Every function here takes the target, a
checked 1-D index of slots, and one value per entry of that index, in the target's dtype.
"""

from __future__ import annotations

from functools import partial

import mlx.core as mx

from lucid._core import GENERAL, LANEWISE, Op, Tensor, apply, cast, rearrange
from lucid._core.api.promotion import widened
from lucid._core.base import dtypes
from lucid._core.base.dtypes import Kind
from lucid._core.base.errors import InvalidType
from lucid._core.base.situations import ON_CPU
from lucid._core.base.streams import scatter_stream
from lucid._core.kernels import strided
from lucid._core.kernels.scattering import add_rows_on_cpu, slot_sums

# A pass over this many elements of the target costs about as much as one general scatter update.
_ELEMENTS_PER_UPDATE = 16


def assign(target: Tensor, slots: Tensor, values: Tensor) -> Tensor:
    """Replace the slots. Of several values for one slot, any may win."""
    return rearrange(
        lambda old, new, at: _assigned(old, at, new), target, values, by=[slots], axes=(0,)
    )


def total(target: Tensor, slots: Tensor, values: Tensor, include_self: bool = True) -> Tensor:
    """Add up each slot's values."""

    def kernel(old: mx.array, at: mx.array, new: mx.array) -> mx.array:
        return _added(old if include_self else _reset(old, at, 0), at, new)

    wide = widened(target.dtype)
    routes = {ON_CPU: add_rows_on_cpu} if target.ndim > 1 and include_self else None
    adding = Op(LANEWISE, kernel, linear=True, axes=(0,), routes=routes)
    sums = apply(adding, cast(target, wide), slots, cast(values, wide))
    return cast(sums, target.dtype)


def mean(target: Tensor, slots: Tensor, values: Tensor, include_self: bool) -> Tensor:
    """Average each slot's values, in a 1-D target. An integer mean is rounded down."""
    dtype = target.dtype
    if dtype is dtypes.bool_:
        raise InvalidType("a mean is not defined for lucid.bool; cast first, as with .float()")
    integer = dtype._kind is Kind.INTEGER

    def divided(sums: mx.array, at: mx.array) -> mx.array:
        counts = mx.maximum(_count(sums, at, mx.ones(at.shape, mx.bool_)) + include_self, 1)
        divisor = counts.astype(sums.dtype)
        return sums // divisor if integer else sums / divisor

    wide = dtypes.int64 if integer and dtype.itemsize in (1, 2, 4) else widened(dtype)
    if dtype is dtypes.int4:
        wide = dtype  # so that it is refused, like all arithmetic
    sums = total(cast(target, wide), slots, cast(values, wide), include_self)
    return cast(apply(Op(GENERAL, divided, linear=True), sums, slots), dtype)


def product(target: Tensor, slots: Tensor, values: Tensor, include_self: bool) -> Tensor:
    """Multiply each slot's values, in a 1-D target."""

    def kernel(old: mx.array, at: mx.array, new: mx.array) -> mx.array:
        with scatter_stream(old.dtype):
            return old.at[at].multiply(new)

    def vjp(
        grad: mx.array, _: mx.array, old: mx.array, at: mx.array, new: mx.array
    ) -> tuple[mx.array | None, ...]:
        owners = mx.concatenate([mx.arange(old.size, dtype=at.dtype), at])
        others = _product_of_others(mx.concatenate([old, new]), owners)
        parts = _picked(grad, owners) * others.conj()
        return parts[: old.size], None, parts[old.size :]

    wide = widened(target.dtype)
    start = cast(target, wide)
    if not include_self:
        start = apply(Op(GENERAL, lambda old, at: _reset(old, at, 1), linear=True), start, slots)
    return cast(apply(Op(GENERAL, kernel, vjp=vjp), start, slots, cast(values, wide)), target.dtype)


def _extreme(
    largest: bool, target: Tensor, slots: Tensor, values: Tensor, include_self: bool
) -> Tensor:
    """Keep each slot's extreme value, in a 1-D target. Ties share the gradient; NaN wins."""
    if target.dtype.is_complex:
        raise InvalidType("complex numbers have no order; reduce their abs() or real part")

    def kernel(old: mx.array, at: mx.array, new: mx.array) -> mx.array:
        start = old if include_self else _assigned(old, at, new)
        with scatter_stream(old.dtype):
            result = start.at[at].maximum(new) if largest else start.at[at].minimum(new)
        if not mx.issubdtype(old.dtype, mx.floating):
            return result
        # MLX's scatter loses a NaN, always on Metal and depending on the order on the CPU.
        return mx.where(mx.isnan(start) | (_count(old, at, mx.isnan(new)) > 0), mx.nan, result)

    def vjp(
        grad: mx.array, result: mx.array, old: mx.array, at: mx.array, new: mx.array
    ) -> tuple[mx.array | None, ...]:
        old_won = (old == result) | mx.isnan(old)
        new_won = (new == _picked(result, at)) | mx.isnan(new)
        if not include_self:
            old_won = _reset(old_won, at, False)
        winners = mx.stop_gradient(_count(old, at, new_won) + old_won)
        share = grad / mx.maximum(winners, 1).astype(mx.float32)
        return mx.where(old_won, share, 0), None, mx.where(new_won, _picked(share, at), 0)

    return apply(Op(GENERAL, kernel, vjp=vjp), target, slots, values)


maximum, minimum = partial(_extreme, True), partial(_extreme, False)


def _picked(array: mx.array, slots: mx.array) -> mx.array:
    return mx.take_along_axis(array, slots, 0)


def _assigned(array: mx.array, slots: mx.array, values: mx.array) -> mx.array:
    with scatter_stream(array.dtype):
        if array.ndim == 1:
            return mx.put_along_axis(array, slots, values, 0)
        array = strided.own_handle(array)
        array[slots] = values
        return array


def _reset(array: mx.array, slots: mx.array, value: int) -> mx.array:
    return _assigned(array, slots, mx.full(slots.shape, value, array.dtype))


def _added(array: mx.array, slots: mx.array, values: mx.array) -> mx.array:
    with scatter_stream(array.dtype):
        if array.ndim > 1 or array.size > slots.size * _ELEMENTS_PER_UPDATE:
            return array.at[slots].add(values)
        sums = slot_sums(array.size, slots, values)
    return array + sums


def _count(array: mx.array, slots: mx.array, flags: mx.array) -> mx.array:
    """Count the true flags of each slot of `array`."""
    return _added(mx.zeros(array.shape, mx.int32), slots, mx.stop_gradient(flags.astype(mx.int32)))


def _product_of_others(factors: mx.array, owners: mx.array) -> mx.array:
    """Give each factor the product of the other factors that have its owner.

    This divides by nothing, so derivatives of every order are right where a factor is zero.
    """
    order = mx.stop_gradient(mx.argsort(owners))
    factors, owners = _picked(factors, order), _picked(owners, order)
    after = _product_of_earlier(factors[::-1], owners[::-1])[::-1]
    others = _product_of_earlier(factors, owners) * after
    return _picked(others, mx.stop_gradient(mx.argsort(order)))


def _product_of_earlier(factors: mx.array, owners: mx.array) -> mx.array:
    """Take the exclusive running product within each run of one owner, by doubling."""

    def from_earlier(array: mx.array, distance: int) -> mx.array:
        moved = mx.where(owners[distance:] == owners[:-distance], array[:-distance], 1)
        return mx.concatenate([mx.ones(distance, array.dtype), moved])

    products, distance = from_earlier(factors, 1), 1
    while distance < factors.size:
        products, distance = products * from_earlier(products, distance), 2 * distance
    return products
