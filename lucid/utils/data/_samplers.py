"""The orders in which samples are visited."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Sized
from functools import partial
from itertools import islice
from typing import Any, Generic, TypeGuard, TypeVar

from lucid._core import Tensor
from lucid._core.api.arguments import describe
from lucid._core.api.generator import Generator
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import MAX_DIMENSION
from lucid._ops.basics.creation import arange
from lucid._ops.basics.from_data import tensor
from lucid._ops.random import multinomial, randint, randperm
from lucid._ops.random_spans import multinomial_spans, randint_spans
from lucid._ops.selection.gather import gather
from lucid.utils.data._arguments import Indices, as_count, as_generator, as_positions
from lucid.utils.data._orders import (
    MOST_AT_ONCE,
    PIECE,
    Order,
    long_permutations,
    permutations,
    whole,
)

Key = TypeVar("Key", covariant=True)


class Sampler(Generic[Key]):
    """The indices of one epoch. A subclass defines `__iter__`, and `__len__` if it can.

    Example:
        >>> class Backwards(lucid.utils.data.Sampler):
        ...     def __iter__(self):
        ...         return iter([2, 1, 0])
        >>> list(lucid.utils.data.DataLoader([10, 20, 30], 3, sampler=Backwards()))
        [tensor([30, 20, 10])]
    """

    def __iter__(self) -> Iterator[Key]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class TensorSampler(Sampler[int]):
    """A sampler that draws its indices as tensors, which the loader never has to read."""

    def __iter__(self) -> Iterator[int]:
        return self._draw_epoch().indices()

    def _draw_epoch(self) -> Order:
        raise NotImplementedError


def draws_tensor(sampler: object) -> TypeGuard[TensorSampler]:
    """Tell whether `_draw_epoch` speaks for a sampler, as it does unless `__iter__` is replaced."""
    return isinstance(sampler, TensorSampler) and type(sampler).__iter__ is TensorSampler.__iter__


class SequentialSampler(TensorSampler):
    """Visits every sample in order.

    Args:
        data_source: The data set, of which only the length is used.

    Example:
        >>> list(lucid.utils.data.SequentialSampler("abc"))
        [0, 1, 2]
    """

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def _draw_epoch(self) -> Order:
        return Order(len(self.data_source), partial(arange, device=CPU), PIECE)


class RandomSampler(TensorSampler):
    """Visits samples in a new random order each epoch.

    Args:
        data_source: The data set, of which only the length is used.
        replacement: Draw each index on its own, so that some repeat and others are left out.
        num_samples: The indices in an epoch; by default the length. Without `replacement`, a larger
            number goes through further permutations.
        generator: The source of the draws, or else the default generator.

    Raises:
        InvalidArgument: The data set is empty.

    Example:
        >>> sorted(lucid.utils.data.RandomSampler("abc", num_samples=6))
        [0, 0, 1, 1, 2, 2]
    """

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = None if num_samples is None else as_count(num_samples, "num_samples")
        self.generator = as_generator(generator)
        self._population()

    @property
    def num_samples(self) -> int:
        """The number of indices in an epoch."""
        return self._num_samples or len(self.data_source)

    def __len__(self) -> int:
        return self.num_samples

    def _population(self) -> int:
        if not (size := len(self.data_source)):
            raise InvalidArgument("cannot draw random samples from an empty data set")
        return size

    def _draw_epoch(self) -> Order:
        size, count = self._population(), self.num_samples
        if not self.replacement:
            if size > MAX_DIMENSION:
                return long_permutations(size, count, self.generator)
            if count <= size:
                return whole(randperm(size, self.generator, device=CPU)[:count])
            return permutations(size, count, self.generator)
        if count <= MOST_AT_ONCE:
            return whole(randint(size, (count,), generator=self.generator, device=CPU))
        return Order(count, randint_spans(size, count, self.generator), PIECE)


class SubsetRandomSampler(TensorSampler):
    """Visits the given indices in a new random order each epoch.

    Args:
        indices: Integers, in a list, an array or a tensor.
        generator: The source of the draws, or else the default generator.

    Example:
        >>> sorted(lucid.utils.data.SubsetRandomSampler([7, 2, 4]))
        [2, 4, 7]
    """

    def __init__(self, indices: Indices, generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = as_generator(generator)

    def __len__(self) -> int:
        return len(self.indices)

    def _draw_epoch(self) -> Order:
        positions = as_positions(self.indices)
        return whole(gather(positions, 0, randperm(len(positions), self.generator, device=CPU)))


class WeightedRandomSampler(TensorSampler):
    """Draws indices, each in proportion to its weight.

    Args:
        weights: One number for each sample, at least 0. They need not add up to 1.
        num_samples: The indices in an epoch.
        replacement: Whether an index can be drawn again in the same epoch.
        generator: The source of the draws, or else the default generator.

    Example:
        >>> list(lucid.utils.data.WeightedRandomSampler([0, 5, 0], 3))
        [1, 1, 1]
    """

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        self.weights = tensor(weights, dtypes.float64, CPU)
        if self.weights.ndim != 1:
            raise InvalidArgument(f"expected one weight per sample, got {describe(self.weights)}")
        self.num_samples = as_count(num_samples, "num_samples")
        self.replacement = replacement
        self.generator = as_generator(generator)

    def __len__(self) -> int:
        return self.num_samples

    def _draw_epoch(self) -> Order:
        weights, count = self.weights, self.num_samples
        if count <= MOST_AT_ONCE or not self.replacement:
            return whole(multinomial(weights, count, self.replacement, generator=self.generator))
        spans = multinomial_spans(weights, count, self.generator)
        return Order(count, spans, max(PIECE, len(weights)))  # each piece adds up the weights


class BatchSampler(Sampler[list[int]]):
    """Groups another sampler's indices into lists.

    Args:
        sampler: A sampler, or any iterable of indices.
        batch_size: The length of each list.
        drop_last: Leave out a last list that is shorter.

    Example:
        >>> list(lucid.utils.data.BatchSampler(range(5), 2, drop_last=False))
        [[0, 1], [2, 3], [4]]
    """

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        self.sampler = sampler
        self.batch_size = as_count(batch_size, "batch_size")
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return batched(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return count_batches(self.sampler, self.batch_size, self.drop_last)


def batched(items: Iterable[Key], size: int, drop_last: bool) -> Iterator[list[Key]]:
    """Yield lists of `size` items, and unless `drop_last` a shorter one of what is left."""
    remaining = iter(items)
    while len(batch := list(islice(remaining, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


def count_batches(items: Any, size: int, drop_last: bool) -> int:
    """Return how many lists `batched` gives."""
    return len(items) // size if drop_last else -(-len(items) // size)
