"""The products that live in `lucid.linalg`, and its form of `diagonal`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from lucid._core import Tensor, cast
from lucid._core.api.arguments import as_int, as_tensors, broadcast_shapes, existing_dim
from lucid._core.api.decorators import op
from lucid._core.api.promotion import widened
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.linalg.checks import check_matrices, identity_like
from lucid._ops.linalg.matmul import check_same_dtype
from lucid._ops.linalg.systems import inv
from lucid._ops.shapes.join import stack


@op
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """Return the cross products of the 3-vectors along `dim`. The other dimensions broadcast.

    Args:
        input: The vectors on the left.
        other: The vectors on the right, of the same dtype and rank.
        dim: The dimension of size 3.

    Example:
        >>> lucid.linalg.cross(lucid.tensor([1, 0, 0]), lucid.tensor([0, 1, 0]))
        tensor([0, 0, 1])
    """
    check_same_dtype(input, other)
    axis = existing_dim(input, dim)
    if input.ndim != other.ndim or (input.shape[axis], other.shape[axis]) != (3, 3):
        raise InvalidArgument(
            f"expected equally many dimensions and size 3 in dimension {dim}, "
            f"got shapes {input.shape} and {other.shape}"
        )
    broadcast_shapes(input.shape, other.shape)
    a, b = (cast(each, widened(each.dtype)).unbind(axis) for each in (input, other))
    parts = [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return cast(stack(parts, axis), input.dtype)


@op
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """Return the dot products along `dim` of two broadcast tensors, with `x` conjugated.

    Args:
        x: Floating or complex vectors.
        y: Vectors of the same dtype.
        dim: The dimension to sum over.

    Example:
        >>> lucid.linalg.vecdot(lucid.tensor([[1.0, 2.0], [3.0, 4.0]]), lucid.tensor([1.0, 10.0]))
        tensor([21., 43.])
    """
    check_same_dtype(x, y)
    if not x.dtype._differentiable:
        raise InvalidType(f"expected a floating or complex dtype, got {x.dtype}; use .float()")
    working = widened(x.dtype)
    return cast((cast(x, working).conj() * cast(y, working)).sum(as_int(dim, "dim")), x.dtype)


@op
def matrix_power(A: Tensor, n: int) -> Tensor:
    """Multiply each square matrix by itself `n` times. A negative `n` uses the inverse."""
    check_matrices(A, square=True)
    exponent = as_int(n, "n")
    if exponent == 0:  # selected from A, so that the result has a gradient, of zero
        return identity_like(A).where(A.new_ones((), dtype=bool), A)
    base = inv(A) if exponent < 0 else A.clone()
    result = base
    for bit in f"{abs(exponent):b}"[1:]:
        result = result @ result
        if bit == "1":
            result = result @ base
    return result


@op
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """Multiply a chain of matrices in the cheapest order. The first and last may be vectors.

    Example:
        >>> lucid.linalg.multi_dot([lucid.ones(2), lucid.ones(2, 3), lucid.ones(3, 2)])
        tensor([6., 6.])
    """
    chain = as_tensors(tensors)
    shapes = [each.shape for each in chain]
    ends, middle = (shapes[0], shapes[-1]), shapes[1:-1]
    if len(chain) < 2 or {*map(len, ends)} - {1, 2} or {*map(len, middle)} - {2}:
        raise InvalidArgument(
            f"expected two or more matrices, or vectors at the ends, got shapes {shapes}"
        )
    if any(left[-1] != right[0] for left, right in itertools.pairwise(shapes)):
        raise InvalidArgument(f"shapes {shapes} cannot be multiplied in a chain")
    sizes = [(1, *shapes[0])[-2], *[shape[0] for shape in shapes[1:]], (*shapes[-1], 1)[1]]
    splits = _cheapest_splits(sizes)

    def product(start: int, stop: int) -> Tensor:
        if stop - start == 1:
            return chain[start]
        return product(start, splits[start, stop]) @ product(splits[start, stop], stop)

    return product(0, len(chain))


@op
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Like `lucid.diagonal`, but of the last two dimensions by default.

    Args:
        A: A tensor with at least two dimensions.
        offset: Which diagonal: 0 is the main one, and a positive one is above it.
        dim1: The dimension of the rows.
        dim2: The dimension of the columns.

    Example:
        >>> lucid.linalg.diagonal(lucid.arange(8).reshape(2, 2, 2)).tolist()
        [[0, 3], [4, 7]]
    """
    return A.diagonal(offset, dim1, dim2)


def _cheapest_splits(sizes: list[int]) -> dict[tuple[int, int], int]:
    """Return where to split each run of a chain whose matrix `i` is `sizes[i]` by `sizes[i+1]`."""
    costs = {(start, start + 1): 0 for start in range(len(sizes) - 1)}
    splits = {}
    for length in range(2, len(sizes)):
        for start, stop in enumerate(range(length, len(sizes))):
            costs[start, stop], splits[start, stop] = min(
                (costs[start, at] + costs[at, stop] + sizes[start] * sizes[at] * sizes[stop], at)
                for at in range(start + 1, stop)
            )
    return splits
