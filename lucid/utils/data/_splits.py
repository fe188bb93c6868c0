"""Dividing a data set for training and validation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import numpy.typing as npt

from lucid._core import Tensor, host
from lucid._core.api.arguments import as_int, as_real, describe
from lucid._core.api.decorators import op
from lucid._core.api.generator import Generator
from lucid._core.base.devices import CPU
from lucid._core.base.errors import InvalidArgument, warn
from lucid._core.base.limits import MAX_DIMENSION
from lucid._ops.random import randperm
from lucid.utils.data._arguments import as_count
from lucid.utils.data._datasets import Dataset, Sample, Subset, packed_subset, sized


@op(planned=False)
def random_split(
    dataset: Dataset[Sample], lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Sample]]:
    """Divide a data set at random into parts that do not overlap.

    Args:
        dataset: Anything with indices and a length.
        lengths: Counts that add up to its length, or fractions that add up to 1. What rounding
            the fractions down leaves over goes to the first parts, one sample each.
        generator: The source of the draws, or else the default generator.

    Returns:
        A `Subset` for each length.

    Raises:
        InvalidArgument: The lengths add up to something else.

    Example:
        >>> [len(part) for part in lucid.utils.data.random_split(range(10), [0.75, 0.25])]
        [8, 2]
    """
    size = _size(dataset)
    counts = _counts([as_real(length, "each of lengths") for length in lengths], size)
    order = host(randperm(size, generator, device=CPU))
    return [packed_subset(dataset, order[a:b]) for a, b in pairwise(accumulate(counts, initial=0))]


@op(planned=False)
def kfold(
    dataset: Dataset[Sample],
    k: int = 5,
    *,
    stratify: Tensor | npt.ArrayLike | None = None,
    shuffle: bool = True,
    generator: Generator | None = None,
) -> list[tuple[Subset[Sample], Subset[Sample]]]:
    """Return `k` pairs `(training, validation)`, in which each sample is validated exactly once.

    Args:
        dataset: The data set to divide. Each subset keeps its order.
        k: The number of folds. Their sizes differ by at most one.
        stratify: One class label per sample. The folds' counts of each class then differ by at
            most one too.
        shuffle: Assign samples to folds at random, and not in consecutive runs.
        generator: The source of that randomness.

    Raises:
        InvalidArgument: There are fewer samples than folds, or not one label for each sample.

    Example:
        >>> folds = lucid.utils.data.kfold(range(4), 2, shuffle=False)
        >>> [(training.indices, validation.indices) for training, validation in folds]
        [([2, 3], [0, 1]), ([0, 1], [2, 3])]
    """
    size, k = _size(dataset), as_count(k, "k", minimum=2)
    if k > size:
        raise InvalidArgument(f"{size} samples cannot fill {k} folds")
    classes = np.zeros(size, np.intp) if stratify is None else _classes(stratify, size)
    order = host(randperm(size, generator, device=CPU)) if shuffle else np.arange(size)
    order = order[np.argsort(classes[order], kind="stable")]
    # Dealing the samples out class by class settles how many of each class a fold gets. Sorting
    # the deal within each class then hands them over in runs.
    dealt = np.arange(size) % k
    folds = np.empty(size, np.intp)
    folds[order] = dealt[np.lexsort((dealt, classes[order]))]

    def subset(chosen: npt.NDArray[np.bool_]) -> Subset[Sample]:
        return packed_subset(dataset, np.flatnonzero(chosen))

    return [(subset(folds != fold), subset(folds == fold)) for fold in range(k)]


def _size(dataset: object) -> int:
    if (size := len(sized(dataset))) > MAX_DIMENSION:
        raise InvalidArgument(
            f"a split lists its indices, and {size} samples are more than 2**31 - 1; slice the "
            "tensors instead, or take Subset(dataset, range(start, stop))"
        )
    return size


def _counts(lengths: list[Any], size: int) -> list[int]:
    fractions = math.isclose(sum(lengths), 1)
    if min(lengths, default=0) < 0 or not (fractions or sum(lengths) == size):
        raise InvalidArgument(
            f"lengths must be at least 0 and add up to 1 or to the {size} samples, got {lengths}"
        )
    if not fractions:
        return [as_int(length, "each of lengths") for length in lengths]
    counts = [math.floor(size * fraction) for fraction in lengths]
    for part in range(size - sum(counts)):
        counts[part % len(counts)] += 1
    if 0 in counts:
        warn(f"part {counts.index(0)} of the split of {size} samples is empty")
    return counts


def _classes(stratify: Any, size: int) -> npt.NDArray[np.intp]:
    labels = host(stratify) if isinstance(stratify, Tensor) else np.asarray(stratify)
    if labels.shape != (size,):
        raise InvalidArgument(
            f"stratify must hold one label for each of the {size} samples, got {describe(labels)}"
        )
    if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
        raise InvalidArgument(
            "stratify must hold class labels; put continuous values in bins first"
        )
    return np.unique(labels, return_inverse=True)[1]
