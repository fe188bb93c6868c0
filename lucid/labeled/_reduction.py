"""Sums, means and spreads over sample dimensions."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lucid._core import Tensor, from_host
from lucid._core.api.promotion import widened
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidType
from lucid._core.kernels.summation import SHORT
from lucid.labeled._arguments import Names, as_names, operation
from lucid.labeled._block import TensorBlock
from lucid.labeled._calculus import chain, per_gradient_row, require_first_order
from lucid.labeled._labels import Labels
from lucid.labeled._map import TensorMap
from lucid.labeled._rearranging import renumbered, take
from lucid.labeled._rows import Positions, group_rows, inverse

Reduction = Callable[[TensorBlock, Labels, Positions], TensorBlock]


@operation
def sum_over_samples(tensor: TensorMap, sample_names: Names) -> TensorMap:
    """Add up the samples that differ only in `sample_names`. Integers are summed as int64.

    The result has the other sample dimensions, sorted, or a single `_` if there are none.

    Args:
        tensor: The map to reduce, block by block.
        sample_names: The sample dimensions to remove.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[[1.0], [3.0]], [[2.0], [8.0]]], ["system", "atom"])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.sum_over_samples(tensor, "atom")[0].values.tolist()
        [[4.0], [10.0]]
    """
    return tensor._map(lambda block: sum_over_samples_block(block, sample_names))


@operation
def mean_over_samples(tensor: TensorMap, sample_names: Names) -> TensorMap:
    """Like `sum_over_samples`, divided by each group's size. A missing gradient row counts as 0.

    Args:
        tensor: The map to reduce, block by block.
        sample_names: The sample dimensions to remove.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[[1.0], [3.0]], [[2.0], [8.0]]], ["system", "atom"])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.mean_over_samples(tensor, "atom")[0].values.tolist()
        [[2.0], [5.0]]
    """
    return tensor._map(lambda block: mean_over_samples_block(block, sample_names))


@operation
def var_over_samples(tensor: TensorMap, sample_names: Names) -> TensorMap:
    """Like `mean_over_samples`, for the squared distance from the mean (no Bessel correction).

    Args:
        tensor: The map to reduce, block by block.
        sample_names: The sample dimensions to remove.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[[1.0], [3.0]], [[2.0], [8.0]]], ["system", "atom"])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.var_over_samples(tensor, "atom")[0].values.tolist()
        [[1.0], [9.0]]
    """
    return tensor._map(lambda block: var_over_samples_block(block, sample_names))


@operation
def std_over_samples(tensor: TensorMap, sample_names: Names) -> TensorMap:
    """Return the square root of `var_over_samples`. Where it is 0, so are its gradients.

    Args:
        tensor: The map to reduce, block by block.
        sample_names: The sample dimensions to remove.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[[1.0], [3.0]], [[2.0], [8.0]]], ["system", "atom"])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.std_over_samples(tensor, "atom")[0].values.tolist()
        [[1.0], [3.0]]
    """
    return tensor._map(lambda block: std_over_samples_block(block, sample_names))


@operation
def sum_over_samples_block(block: TensorBlock, sample_names: Names) -> TensorBlock:
    """Like `sum_over_samples`, for one block."""
    summable = block if block.dtype._differentiable else block.to(dtypes.int64)
    return _reduce(summable, sample_names, _sum)


@operation
def mean_over_samples_block(block: TensorBlock, sample_names: Names) -> TensorBlock:
    """Like `mean_over_samples`, for one block."""
    return _reduce(block if block.dtype.is_complex else _floating(block), sample_names, _mean)


@operation
def var_over_samples_block(block: TensorBlock, sample_names: Names) -> TensorBlock:
    """Like `var_over_samples`, for one block."""
    return _reduce(_floating(block), sample_names, _variance)


@operation
def std_over_samples_block(block: TensorBlock, sample_names: Names) -> TensorBlock:
    """Like `std_over_samples`, for one block."""
    return _reduce(_floating(block), sample_names, _deviation)


def _floating(block: TensorBlock) -> TensorBlock:
    if not block.dtype.is_floating_point:
        raise InvalidType(f"expected a floating dtype, got {block.dtype}; use .to(lucid.float32)")
    return block


def _reduce(block: TensorBlock, sample_names: Names, reduction: Reduction) -> TensorBlock:
    kept = block.samples._names_without(as_names(sample_names, "sample_names"))
    samples, groups = block.samples._grouped(kept, sort=True)
    return reduction(block.to(widened(block.dtype)), samples, groups).to(block.dtype)


def _sum(block: TensorBlock, samples: Labels, groups: Positions) -> TensorBlock:
    def summed(gradient: TensorBlock) -> TensorBlock:
        rows, gradient_groups = group_rows(renumbered(gradient, groups), sort=True)
        return _sum(gradient, gradient.samples._with_rows(rows), gradient_groups)

    values = _group_sums(block.values, groups, len(samples))
    return block._replace(values, samples=samples, gradients=block._each_gradient(summed))


def _mean(block: TensorBlock, samples: Labels, groups: Positions) -> TensorBlock:
    return _divide_rows(_sum(block, samples, groups), np.bincount(groups))


def _variance(block: TensorBlock, samples: Labels, groups: Positions) -> TensorBlock:
    require_first_order(block)
    # Measuring from one member of each group keeps a constant group at exactly 0.
    members = inverse(groups, len(samples))
    shifted = block.values - take(block.values.detach(), 0, members[groups])
    means = _mean(block._replace(shifted, gradients={}), samples, groups).values
    centred = shifted - take(means, 0, groups)
    # The mean's own gradient drops out, because the distances from it sum to 0.
    squares = chain(
        block, centred * centred, lambda g, _: 2 * g.values * per_gradient_row(centred, g)
    )
    return _mean(squares, samples, groups)


def _deviation(block: TensorBlock, samples: Labels, groups: Positions) -> TensorBlock:
    variance = _variance(block, samples, groups)
    flat = variance.values == 0
    root = variance.values.masked_fill(flat, 1).sqrt()  # so that no derivative divides by 0
    return chain(
        variance, root.masked_fill(flat, 0), lambda g, _: g.values / per_gradient_row(2 * root, g)
    )


def _divide_rows(block: TensorBlock, counts: Positions) -> TensorBlock:
    upright = counts.reshape(len(block), *(1,) * (len(block.shape) - 1))
    values = block.values / from_host(upright, dtypes.int32, block.device)
    gradients = block._each_gradient(lambda g: _divide_rows(g, counts[g._parent_rows]))
    return block._replace(values, gradients=gradients)


def _group_sums(values: Tensor, groups: Positions, count: int) -> Tensor:
    """Sum the rows of each group. A scatter adds one by one, so long groups go in short runs."""
    if count == 1:
        return values.sum(0, keepdim=True)
    sizes = np.bincount(groups)
    if values.dtype._differentiable and sizes.max(initial=0) > SHORT:
        rank = inverse(np.argsort(groups, kind="stable"), len(groups)) - _starts(sizes)[groups]
        runs = -(-sizes // SHORT)
        partial_sums = _group_sums(values, _starts(runs)[groups] + rank // SHORT, int(runs.sum()))
        return _group_sums(partial_sums, np.repeat(np.arange(count), runs), count)
    index = from_host(groups, dtypes.int32, values.device)
    return values.new_zeros((count, *values.shape[1:])).index_add(0, index, values)


def _starts(sizes: Positions) -> Positions:
    return np.cumsum(sizes) - sizes
