"""Cutting a tensor into views along one dimension."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from lucid._core import (
    Tensor,
    checked_index,
    index_error,
    is_evaluated,
    make_view,
    make_view_at,
    make_views,
)
from lucid._core.api.arguments import as_int, as_ints, existing_dim
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument, InvalidIndex
from lucid._core.base.limits import MAX_DIMENSION, check_allocation

_VIEW_BYTES = 512  # the Python objects behind one piece


@op
def tensor_split(
    input: Tensor, indices_or_sections: int | Sequence[int] | Tensor, dim: int = 0
) -> list[Tensor]:
    """Split into a number of nearly equal views, or at the given indices.

    With a number `k`, there are always `k` pieces. For a dimension of size `n`, the first `n % k`
    have `n // k + 1` positions and the others `n // k`, as in `numpy.array_split`. In `split`, by
    contrast, a number is the size of a piece.

    With indices, piece `i` is the slice from index `i - 1` to index `i`. So a negative index counts
    from the end, and one past either end stops there. An index below the one before it gives an
    empty piece, and the next piece starts from that index again.

    Args:
        input: The tensor to split, with at least one dimension.
        indices_or_sections: The number of pieces, or the positions to cut at. A 0-d tensor is a
            number, and a 1-D tensor holds positions; either is evaluated.
        dim: The dimension to cut along.

    Returns:
        A list of views. Unless an index falls, `cat(pieces, dim)` equals `input`.

    Raises:
        InvalidArgument: If the number of pieces is not positive.
        InvalidDimension: If `input` is 0-d, or has no dimension `dim`.

    Note:
        Splitting copies nothing and does not evaluate `input`. A write to a piece changes `input`,
        a piece sees later writes to `input`, and gradients flow back through every piece.

    Example:
        >>> x = lucid.arange(10)
        >>> [piece.tolist() for piece in lucid.tensor_split(x, 3)]
        [[0, 1, 2, 3], [4, 5, 6], [7, 8, 9]]
        >>> [piece.tolist() for piece in x.tensor_split([2, -3])]
        [[0, 1], [2, 3, 4, 5, 6], [7, 8, 9]]
        >>> [len(piece) for piece in x.tensor_split([6, 4, 99])]
        [6, 0, 6, 0]

        The pieces are views:

        >>> table = lucid.zeros(2, 3)
        >>> features, target = table.tensor_split([2], dim=1)
        >>> target += 1
        >>> table.tolist()
        [[0.0, 0.0, 1.0], [0.0, 0.0, 1.0]]
    """
    dim = existing_dim(input, dim)
    size = input.shape[dim]
    if _is_sequence(indices_or_sections):
        cuts = [None, *as_ints(indices_or_sections, "indices_or_sections"), None]
        spans = [range(size)[start:stop] for start, stop in pairwise(cuts)]
        starts, lengths = [span.start for span in spans], [len(span) for span in spans]
        return make_views(input, lambda layout: layout.pieces(dim, starts, lengths))
    (sections,) = as_ints(indices_or_sections, "indices_or_sections")
    smaller, larger_count = divmod(size, _piece_count(sections, "the number of sections"))
    sizes = [smaller + 1] * larger_count + [smaller] * (sections - larger_count)
    return _consecutive(input, dim, sizes)


@op
def split(
    tensor: Tensor, split_size_or_sections: int | Sequence[int] | Tensor, dim: int = 0
) -> list[Tensor]:
    """Split into views of one size, of which the last may be smaller, or of the listed sizes.

    To give the number of pieces, or the positions to cut at, use `tensor_split`.

    Args:
        tensor: The tensor to split, with at least one dimension.
        split_size_or_sections: The size of every piece but the last, or one size for each piece.
            Listed sizes may be 0, and must add up to the size of `dim`.
        dim: The dimension to cut along.

    Returns:
        A list of views, whose concatenation along `dim` equals `tensor`.

    Raises:
        InvalidArgument: If the one size is not positive, or the listed sizes do not add up.
        InvalidDimension: If `tensor` is 0-d, or has no dimension `dim`.

    Note:
        Splitting copies nothing and does not evaluate `tensor`. Writes to a piece reach `tensor`,
        and so do gradients.

    Example:
        >>> x = lucid.arange(7)
        >>> [piece.tolist() for piece in lucid.split(x, 3)]
        [[0, 1, 2], [3, 4, 5], [6]]
        >>> [piece.tolist() for piece in x.split([5, 0, 2])]
        [[0, 1, 2, 3, 4], [], [5, 6]]
        >>> [piece.shape for piece in lucid.zeros(4, 6).split(2, dim=1)]
        [(4, 2), (4, 2), (4, 2)]
    """
    dim = existing_dim(tensor, dim)
    size, sizes = tensor.shape[dim], as_ints(split_size_or_sections, "split_size_or_sections")
    if _is_sequence(split_size_or_sections):
        if sum(sizes) != size or min(sizes, default=0) < 0:
            raise InvalidArgument(
                f"sizes {list(sizes)} must be at least 0 and add up to {size}, "
                f"the size of dimension {dim}"
            )
        return _consecutive(tensor, dim, sizes)
    (length,) = sizes
    if length < min(size, 1):
        raise InvalidArgument(f"the piece size must be positive, got {length}")
    whole = _piece_count(-(-size // length) if size else 1, "the number of pieces") - 1
    return _consecutive(tensor, dim, [length] * whole + [size - whole * length])


@op
def chunk(input: Tensor, chunks: int, dim: int = 0) -> list[Tensor]:
    """Split into at most `chunks` views of one size, of which the last may be smaller.

    That size is the size of `dim` divided by `chunks` and rounded up, so there may be fewer pieces
    than were asked for. `tensor_split` always gives the full number.

    Args:
        input: The tensor to split, with at least one dimension.
        chunks: The largest number of pieces.
        dim: The dimension to cut along.

    Returns:
        A list of views, whose concatenation along `dim` equals `input`. Writes to a piece reach
        `input`, and so do gradients.

    Raises:
        InvalidArgument: If `chunks` is not positive.
        InvalidDimension: If `input` is 0-d, or has no dimension `dim`.

    Example:
        >>> [piece.tolist() for piece in lucid.arange(5).chunk(2)]
        [[0, 1, 2], [3, 4]]
        >>> [piece.tolist() for piece in lucid.arange(6).chunk(4)]
        [[0, 1], [2, 3], [4, 5]]
    """
    size, count = input.shape[existing_dim(input, dim)], as_int(chunks, "chunks")
    if count <= 0:
        raise InvalidArgument(f"chunks must be positive, got {count}")
    return split(input, -(-size // count), dim) if size else tensor_split(input, count, dim)


@op
def hsplit(input: Tensor, indices_or_sections: int | Sequence[int] | Tensor) -> list[Tensor]:
    """Split into views along dimension 1, or along dimension 0 of a vector.

    Args:
        input: A tensor with at least one dimension.
        indices_or_sections: A number of equal pieces, or positions to cut at as in `tensor_split`.

    Raises:
        InvalidArgument: If the number of pieces does not divide the size.

    Example:
        >>> [piece.tolist() for piece in lucid.arange(8).reshape(2, 4).hsplit(2)]
        [[[0, 1], [4, 5]], [[2, 3], [6, 7]]]
    """
    return _split_evenly(input, indices_or_sections, 0 if input.ndim == 1 else 1, 1)


@op
def vsplit(input: Tensor, indices_or_sections: int | Sequence[int] | Tensor) -> list[Tensor]:
    """Split into views along dimension 0.

    Args:
        input: A tensor with at least two dimensions.
        indices_or_sections: A number of equal pieces, or positions to cut at as in `tensor_split`.

    Raises:
        InvalidArgument: If the number of pieces does not divide the size.

    Example:
        >>> [piece.shape for piece in lucid.zeros(5, 2).vsplit([1, 3])]
        [(1, 2), (2, 2), (2, 2)]
    """
    return _split_evenly(input, indices_or_sections, 0, 2)


@op
def dsplit(input: Tensor, indices_or_sections: int | Sequence[int] | Tensor) -> list[Tensor]:
    """Split into views along dimension 2.

    Args:
        input: A tensor with at least three dimensions.
        indices_or_sections: A number of equal pieces, or positions to cut at as in `tensor_split`.

    Raises:
        InvalidArgument: If the number of pieces does not divide the size.

    Example:
        >>> colour, alpha = lucid.zeros(8, 8, 4).dsplit([3])
        >>> colour.shape, alpha.shape
        ((8, 8, 3), (8, 8, 1))
    """
    return _split_evenly(input, indices_or_sections, 2, 3)


@op
def unbind(input: Tensor, dim: int = 0) -> list[Tensor]:
    """Return a view of each position along a dimension, without that dimension.

    Args:
        input: A tensor with at least one dimension.
        dim: The dimension to remove.

    Returns:
        A list of `input.shape[dim]` views, which `stack(pieces, dim)` puts together again. Writes
        to a piece reach `input`, and so do gradients.

    Raises:
        InvalidDimension: If `input` is 0-d, or has no dimension `dim`.

    Example:
        >>> points = lucid.tensor([[1, 2], [3, 4], [5, 6]])
        >>> x, y = points.unbind(1)
        >>> x, y
        (tensor([1, 3, 5]), tensor([2, 4, 6]))
    """
    dim = existing_dim(input, dim)
    check_allocation((input.shape[dim],), _VIEW_BYTES)
    positions = range(input.shape[dim])
    return make_views(input, lambda layout: [layout.select(dim, each) for each in positions])


@op
def narrow(input: Tensor, dim: int, start: int | Tensor, length: int) -> Tensor:
    """Return a view of `length` positions from `start` along a dimension.

    Args:
        input: A tensor with at least one dimension.
        dim: The dimension to shorten.
        start: The first position. A negative one counts from the end, and a tensor is evaluated.
        length: How many positions to keep.

    Raises:
        InvalidIndex: If `start` is out of range.
        InvalidArgument: If `length` is negative or reaches past the end, where a slice would stop.

    Example:
        >>> lucid.arange(10).narrow(0, 2, 3)
        tensor([2, 3, 4])
        >>> lucid.arange(6).reshape(2, 3).narrow(1, -2, 2).tolist()
        [[1, 2], [4, 5]]
    """
    dim = existing_dim(input, dim)
    size, first, length = input.shape[dim], as_int(start, "start"), as_int(length, "length")
    if not -size <= first <= size:
        raise InvalidIndex(f"start {first} is out of range; expected {-size} to {size}")
    first += size if first < 0 else 0
    if not 0 <= length <= size - first:
        raise InvalidArgument(f"length {length} is out of range; expected 0 to {size - first}")
    return make_view(input, lambda layout: layout.narrow(dim, first, length))


@op
def select(input: Tensor, dim: int, index: int | Tensor) -> Tensor:
    """Return a view of one position along a dimension, without that dimension.

    `x.select(0, i)` is `x[i]`, and `x.select(2, i)` is `x[:, :, i]`.

    Args:
        input: A tensor with at least one dimension.
        dim: The dimension to pick from.
        index: The position, as an int or a 0-d tensor. A negative one counts from the end.

    Raises:
        InvalidIndex: If `index` is out of range.

    Example:
        >>> lucid.arange(6).reshape(2, 3).select(1, -1)
        tensor([2, 5])
    """
    dim = existing_dim(input, dim)
    size = input.shape[dim]
    if isinstance(index, Tensor) and not index.shape and not is_evaluated(index):
        position = checked_index(index, size, dim, input.device)
        return make_view_at(input, dim, position)
    fixed = resolve_position(as_int(index, "index"), size, dim)
    return make_view(input, lambda layout: layout.select(dim, fixed))


def resolve_position(position: int, size: int, dim: int) -> int:
    """Return a position along a dimension, counted from the front."""
    if not -size <= position < size:
        raise index_error(position, size, dim, -size)
    return position % size


def _is_sequence(cuts: object) -> bool:
    return bool(cuts.shape) if isinstance(cuts, Tensor | np.ndarray) else isinstance(cuts, Iterable)


def _piece_count(count: int, name: str) -> int:
    if not 0 < count <= MAX_DIMENSION:
        raise InvalidArgument(f"{name} must be from 1 to 2**31 - 1, got {count}")
    check_allocation((count,), _VIEW_BYTES)
    return count


def _split_evenly(
    input: Tensor, cuts: int | Sequence[int] | Tensor, dim: int, min_ndim: int
) -> list[Tensor]:
    if input.ndim < min_ndim:
        raise InvalidArgument(f"expected at least {min_ndim} dimensions, got shape {input.shape}")
    pieces = tensor_split(input, cuts, dim)
    if not _is_sequence(cuts) and input.shape[dim] % len(pieces):
        raise InvalidArgument(
            f"{len(pieces)} sections do not divide size {input.shape[dim]}; use tensor_split"
        )
    return pieces


def _consecutive(input: Tensor, dim: int, sizes: Sequence[int]) -> list[Tensor]:
    return make_views(input, lambda layout: layout.pieces(dim, accumulate(sizes, initial=0), sizes))
