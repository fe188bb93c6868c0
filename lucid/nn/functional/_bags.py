"""Pooling the embeddings of groups of ids."""

from __future__ import annotations

from functools import partial

import mlx.core as mx

from lucid._core import Tensor, as_index, cast, require
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._ops.basics.creation import arange
from lucid._ops.linalg.matmul import check_same_dtype
from lucid._ops.reductions.searching import searchsorted
from lucid._ops.selection import scatter_rules
from lucid._ops.selection.fill_where import where
from lucid._ops.selection.gather import take_slices
from lucid.nn.functional._arguments import check_choice, check_shape_of, wide
from lucid.nn.functional._embedding import embedding, padding_row
from lucid.nn.functional._padding import pad

BAG_MODES = ("sum", "mean", "max")


@op
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """Look up bags of ids as `embedding` does, and pool each into one row. An empty bag gives 0.

    Args:
        input: A matrix with one bag in each row, or a vector with the bags one after another.
        weight: One row per id.
        offsets: For a vector, where each bag starts, rising from 0. Checking them evaluates them.
        max_norm: First shrink the rows that are used to this norm, in place, if they exceed it.
        norm_type: The order of that norm.
        scale_grad_by_freq: Must be False.
        mode: `"sum"`, `"mean"` or `"max"`.
        sparse: Must be False, since gradients are dense.
        per_sample_weights: For `"sum"`, a factor for each id, shaped like `input`.
        include_last_offset: `offsets` has one more entry, which is the length of `input`.
        padding_idx: An id that counts as absent.

    Returns:
        Shape `(bags, features)`.

    Example:
        >>> ids, starts = lucid.tensor([0, 1, 1]), lucid.tensor([0, 2])
        >>> lucid.nn.functional.embedding_bag(ids, lucid.eye(2), starts).tolist()
        [[0.5, 0.5], [0.0, 1.0]]
    """
    check_choice("mode", mode, BAG_MODES)
    if scale_grad_by_freq:  # PyTorch divides by the counts of other ids, so no answer would do
        raise InvalidArgument(
            "scale_grad_by_freq is not supported; use embedding, and pool its rows"
        )
    ids = as_index(input, weight.device)
    bags, count = _bags(ids, offsets, include_last_offset)
    ids = ids.flatten()
    rows = wide(embedding(ids, weight, None, max_norm, norm_type, sparse=sparse))
    if per_sample_weights is not None:
        if mode != "sum":
            raise InvalidArgument(f"per_sample_weights needs mode 'sum', got {mode!r}")
        check_shape_of("per_sample_weights", per_sample_weights, input.shape)
        check_same_dtype(weight, per_sample_weights)
        rows = rows * per_sample_weights.reshape(len(ids), 1)
    if padding_idx is not None:  # it goes to a spare bag
        bags = bags.masked_fill(ids == padding_row(padding_idx, len(weight)), count)
    blank = rows.new_zeros((count + 1, rows.shape[1]))
    pooled = (
        _largest(blank, bags, rows) if mode == "max" else scatter_rules.total(blank, bags, rows)
    )
    if mode == "mean":
        sizes = scatter_rules.total(bags.new_zeros(count + 1), bags, bags.new_ones(len(bags)))
        pooled = pooled / sizes.clamp_min(1).unsqueeze(1)
    return cast(pooled[:count].clone(), weight.dtype)


def _bags(ids: Tensor, offsets: Tensor | None, has_end: bool) -> tuple[Tensor, int]:
    """Return the bag of each id, and the number of bags."""
    if ids.ndim == 2 and offsets is None:
        return arange(len(ids), device=ids.device)[:, None].expand(ids.shape).flatten(), len(ids)
    if ids.ndim != 1 or offsets is None or offsets.ndim != 1 or len(offsets) < has_end:
        raise InvalidArgument(
            "expected a matrix of ids without offsets, or a vector of ids with a vector of "
            f"offsets; got shapes {ids.shape} and {None if offsets is None else offsets.shape}"
        )
    starts, length = as_index(offsets, ids.device).long(), len(ids)
    message = f"offsets must start at 0, never fall, and {'end at' if has_end else 'not exceed'}"
    if len(starts):
        find_fault = partial(_find_disorder, length, has_end)
        require(find_fault, starts, error=lambda: InvalidArgument(f"{message} {length}"))
    bags = searchsorted(starts[1:], arange(length, device=ids.device), right=True)
    return bags, len(starts) - has_end


def _find_disorder(length: int, has_end: bool, starts: mx.array) -> list[mx.array]:
    sizes = mx.concatenate([starts[1:], mx.array([length], starts.dtype)]) - starts
    is_faulty = (starts[0] != 0) | (sizes < 0).any()
    return [is_faulty | (sizes[-1] != 0) if has_end else is_faulty]


def _largest(blank: Tensor, bags: Tensor, rows: Tensor) -> Tensor:
    """Return each bag's largest features. Of equal ones, the first gets the gradient."""
    values, slots = rows.detach(), bags.unsqueeze(1).expand(rows.shape)
    peaks = blank.scatter_reduce(0, slots, values, "amax", include_self=False)
    is_peak = (values == take_slices(peaks, 0, bags)) | values.isnan()
    # Ranks count from the last row as 1, so that an empty bag keeps 0. Metal scatters int32 itself.
    ranks = arange(len(rows), 0, -1, device=rows.device).int().unsqueeze(1)
    best = ranks.new_zeros(blank.shape).scatter_reduce(0, slots, where(is_peak, ranks, 0), "amax")
    return pad(rows, (0, 0, 0, 1)).take_along_dim(len(rows) - best, 0)
