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

Cuts = int | Sequence[int] | Tensor

_VIEW_BYTES = 512  # the Python objects behind one piece


@op
def tensor_split(input: Tensor, indices_or_sections: Cuts, dim: int = 0) -> list[Tensor]:
    """Split into a number of nearly equal views, or at the given indices.

    With a number `k`, the first `size % k` pieces get one extra element. With indices, piece `i`
    is the slice from index `i - 1` to index `i`, so negative indices count from the end, indices
    past an end stop there, and a falling index gives an empty piece.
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
def split(tensor: Tensor, split_size_or_sections: Cuts, dim: int = 0) -> list[Tensor]:
    """Split into views of one size, of which the last may be smaller, or of the listed sizes."""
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
    """Split into at most `chunks` views of one size, of which the last may be smaller."""
    size, count = input.shape[existing_dim(input, dim)], as_int(chunks, "chunks")
    if count <= 0:
        raise InvalidArgument(f"chunks must be positive, got {count}")
    return split(input, -(-size // count), dim) if size else tensor_split(input, count, dim)


@op
def hsplit(input: Tensor, indices_or_sections: Cuts) -> list[Tensor]:
    """Like `tensor_split` along columns, but a number of sections must divide them evenly."""
    return _split_evenly(input, indices_or_sections, 0 if input.ndim == 1 else 1, 1)


@op
def vsplit(input: Tensor, indices_or_sections: Cuts) -> list[Tensor]:
    """Like `tensor_split` along rows, but a number of sections must divide them evenly."""
    return _split_evenly(input, indices_or_sections, 0, 2)


@op
def dsplit(input: Tensor, indices_or_sections: Cuts) -> list[Tensor]:
    """Like `tensor_split` along dimension 2, but a number of sections must divide it evenly."""
    return _split_evenly(input, indices_or_sections, 2, 3)


@op
def unbind(input: Tensor, dim: int = 0) -> list[Tensor]:
    """Return a view of each position along a dimension, without that dimension."""
    dim = existing_dim(input, dim)
    check_allocation((input.shape[dim],), _VIEW_BYTES)
    positions = range(input.shape[dim])
    return make_views(input, lambda layout: [layout.select(dim, each) for each in positions])


@op
def narrow(input: Tensor, dim: int, start: int | Tensor, length: int) -> Tensor:
    """Return a view of `length` positions from `start` along a dimension."""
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
    """Return a view of one position along a dimension, without that dimension."""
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


def _split_evenly(input: Tensor, cuts: Cuts, dim: int, min_ndim: int) -> list[Tensor]:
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
