"""The standard's set functions. The `unique` ones evaluate their input, and sort their result."""

from __future__ import annotations

from typing import Any, NamedTuple

from lucid._core import Tensor
from lucid._core.api.decorators import op
from lucid._ops.pointwise import comparison
from lucid._ops.pointwise.complex_numbers import complex
from lucid._ops.pointwise.elementwise import Operand
from lucid._ops.reductions.counting import unique
from lucid._ops.shapes.join import stack
from lucid.array_api._adapting import promoted


class UniqueAll(NamedTuple):
    """Distinct values, where each first occurs, which one each element is, and their counts."""

    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    """Distinct values, and how often each occurs."""

    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    """Distinct values, and which one each element is."""

    values: Tensor
    inverse_indices: Tensor


@op
def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> Tensor:
    """Tell which elements of `x1` occur in `x2`, or with `invert`, which do not.

    Args:
        x1: A tensor or a number. The result has its shape.
        x2: The values to look among.
        invert: Negate the result.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.isin(xp.arange(3), xp.asarray([2, 0]))
        tensor([ True, False,  True])
    """
    return comparison.isin(*promoted(x1, x2), invert=invert)


@op
def unique_all(x: Tensor, /) -> UniqueAll:
    """Return the distinct elements with their first positions, the inverse and the counts."""
    values, inverse, counts = _unique(x, return_inverse=True, return_counts=True)
    grouped = inverse.argsort(stable=True)
    return UniqueAll(values, grouped[counts.cumsum(0) - counts], inverse.reshape(x.shape), counts)


@op
def unique_counts(x: Tensor, /) -> UniqueCounts:
    """Return the distinct elements, and how often each occurs."""
    return UniqueCounts(*_unique(x, return_counts=True))


@op
def unique_inverse(x: Tensor, /) -> UniqueInverse:
    """Return the distinct elements, and the indices that rebuild `x` from them."""
    values, inverse = _unique(x, return_inverse=True)
    return UniqueInverse(values, inverse.reshape(x.shape))


@op
def unique_values(x: Tensor, /) -> Tensor:
    """Return the distinct elements. Each NaN is distinct."""
    return _unique(x)[0]


def _unique(x: Tensor, **wanted: Any) -> tuple[Tensor, ...]:
    """Call `unique` on the flattened tensor. Complex numbers go in as pairs of parts."""
    flat = x.reshape(-1)
    if x.dtype.is_complex:
        found = unique(stack([flat.real, flat.imag]), dim=1, **wanted)
    else:
        found = unique(flat, **wanted)
    values, *rest = found if wanted else (found,)
    return (complex(*values) if x.dtype.is_complex else values, *rest)
