"""The kinds of data set."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sized
from functools import cached_property
from itertools import accumulate
from typing import Any, Generic, TypeVar, cast

import numpy as np
import numpy.typing as npt

from lucid._core import Tensor
from lucid._core.api.arguments import as_int, as_tensors, describe
from lucid._core.base.errors import InvalidArgument, InvalidIndex, InvalidType
from lucid.utils.data._arguments import Indices

Sample = TypeVar("Sample", covariant=True)


class Dataset(Generic[Sample]):
    """Samples that are looked up by index. A subclass defines `__getitem__` and `__len__`.

    If it also defines `__getitems__(indices)`, a loader gets each batch's samples from that.
    `first + second` is their `ConcatDataset`.

    Example:
        >>> class Squares(lucid.utils.data.Dataset):
        ...     def __len__(self):
        ...         return 3
        ...     def __getitem__(self, index):
        ...         return index**2
        >>> list(lucid.utils.data.DataLoader(Squares(), batch_size=3))
        [tensor([0, 1, 4])]
    """

    def __getitem__(self, index: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: Dataset[Sample]) -> Dataset[Sample]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Sample]):
    """Samples that come as a stream. A subclass defines `__iter__`.

    A loader reads it once in each epoch, in its own order. `first + second` is a `ChainDataset`.

    Example:
        >>> class Countdown(lucid.utils.data.IterableDataset):
        ...     def __iter__(self):
        ...         yield from (3, 2, 1)
        >>> list(lucid.utils.data.DataLoader(Countdown(), batch_size=2))
        [tensor([3, 2]), tensor([1])]
    """

    def __iter__(self) -> Iterator[Sample]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __add__(self, other: Dataset[Sample]) -> Dataset[Sample]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Tensors of one length. Sample `i` is the tuple of their rows `i`.

    A loader gathers each batch from them at once. They may be deferred, as from `lucid.open`.

    Args:
        *tensors: The columns, such as inputs and labels.

    Raises:
        InvalidArgument: Their sizes in dimension 0 differ.

    Example:
        >>> lucid.utils.data.TensorDataset(lucid.eye(2), lucid.tensor([7, 8]))[1]
        (tensor([0., 1.]), tensor(8))
    """

    def __init__(self, *tensors: Tensor) -> None:
        shapes = [each.shape for each in as_tensors(tensors)]
        if not all(shape and shape[0] == shapes[0][0] for shape in shapes):
            raise InvalidArgument(
                f"the tensors of a data set must have one size in dimension 0, got shapes {shapes}"
            )
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([each[index] for each in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


class ConcatDataset(Dataset[Sample]):
    """The samples of several data sets, one after another.

    Args:
        datasets: At least one data set with indices and a length. For streams, use `ChainDataset`.

    Example:
        >>> lucid.utils.data.ConcatDataset([[1, 2], [3]])[2]
        3
    """

    def __init__(self, datasets: Iterable[Dataset[Sample]]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise InvalidArgument("expected at least one data set, got none")
        self.cumulative_sizes = list(accumulate(len(sized(each)) for each in self.datasets))

    def __getitem__(self, index: Any) -> Sample:
        index, size = as_int(index, "index"), len(self)
        if not -size <= index < size:
            raise InvalidIndex(f"index {index} is out of range for {size} samples")
        place = bisect_right(self.cumulative_sizes, index % size)
        return self.datasets[place][index % size - (place and self.cumulative_sizes[place - 1])]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Sample]):
    """The samples of several streams, one after another.

    Args:
        datasets: The `IterableDataset`s. Each is started when the one before it has ended.

    Example:
        >>> class Pair(lucid.utils.data.IterableDataset):
        ...     def __iter__(self):
        ...         yield from (0, 1)
        >>> list(lucid.utils.data.ChainDataset([Pair(), Pair()]))
        [0, 1, 0, 1]
    """

    def __init__(self, datasets: Iterable[Dataset[Sample]]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[Sample]:
        for each in self.datasets:
            if not isinstance(each, IterableDataset):
                raise InvalidType(
                    f"ChainDataset joins IterableDatasets, got {describe(each)}; use ConcatDataset"
                )
            yield from each

    def __len__(self) -> int:
        if isinstance(self.datasets, Iterator):  # `list(chain)` asks, and counting would use it up
            raise InvalidType("a chain of data sets that come from an iterator has no length")
        return sum(len(cast(Sized, each)) for each in self.datasets)


class StackDataset(Dataset[Any]):
    """Data sets of one length, side by side. Sample `i` holds the sample `i` of each.

    Args:
        *args: Data sets whose samples form a tuple.
        **kwargs: Data sets whose samples form a dict with these keys.

    Raises:
        InvalidArgument: The lengths differ, or there are data sets of both forms or of neither.

    Example:
        >>> lucid.utils.data.StackDataset(word=["no", "yes"], label=[0, 1])[1]
        {'word': 'yes', 'label': 1}
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise InvalidArgument("give data sets either by position or by name")
        self.datasets: Any = args or kwargs
        lengths = [len(sized(each)) for each in args or kwargs.values()]
        if len(set(lengths)) > 1:
            raise InvalidArgument(f"the data sets must have one length, got {lengths}")
        self._length = lengths[0]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.datasets, dict):
            return {name: each[index] for name, each in self.datasets.items()}
        return tuple([each[index] for each in self.datasets])

    def __getitems__(self, indices: list[int]) -> list[Any]:
        named = self.datasets if isinstance(self.datasets, dict) else None
        columns = [
            each.__getitems__(indices) if fetches_batches(each) else [each[i] for i in indices]
            for each in (named.values() if named else self.datasets)
        ]
        rows = zip(*columns, strict=True)
        return [dict(zip(named, row, strict=True)) for row in rows] if named else list(rows)

    def __len__(self) -> int:
        return self._length


class Subset(Dataset[Sample]):
    """Some of the samples of a data set, which is not copied.

    Args:
        dataset: The whole data set.
        indices: The positions to keep, in order: a list, an array or a tensor.

    Example:
        >>> lucid.utils.data.Subset(["a", "b", "c"], [2, 0])[0]
        'c'
    """

    _packed: Any  # an `array` of a split's indices

    def __init__(self, dataset: Dataset[Sample], indices: Indices) -> None:
        self.dataset = dataset
        self.indices = indices

    @cached_property
    def indices(self) -> Indices:
        """The indices as they were given. Those of a split are a list."""
        return list(self._packed)

    def __getitem__(self, index: Any) -> Sample:
        indices = indices_of(self)
        if isinstance(index, list):
            return self.dataset[[_plain(indices[each]) for each in index]]
        return self.dataset[_plain(indices[index])]

    def __getitems__(self, indices: list[int]) -> Any:
        if _passes_indices_on(self) and fetches_batches(self.dataset):
            inner: Any = self.dataset
            return inner.__getitems__([_plain(indices_of(self)[each]) for each in indices])
        return [self[each] for each in indices]

    def __len__(self) -> int:
        return len(indices_of(self))


def packed_subset(dataset: Dataset[Sample], indices: npt.NDArray[Any]) -> Subset[Sample]:
    """Return a subset that makes its list of indices, ten times their size, only if it is asked."""
    subset: Subset[Sample] = Subset.__new__(Subset)
    subset.dataset, subset._packed = dataset, array("i", indices.astype(np.intc).tobytes())
    return subset


def indices_of(subset: Subset[Any]) -> Indices:
    """Return a subset's indices, without unpacking them."""
    fields = vars(subset)
    return subset._packed if "_packed" in fields and "indices" not in fields else subset.indices


def fetches_batches(dataset: Any) -> bool:
    """Tell whether a data set has a `__getitems__` that does more than look up each sample."""
    if isinstance(dataset, Subset) and type(dataset).__getitems__ is Subset.__getitems__:
        return _passes_indices_on(dataset) and fetches_batches(dataset.dataset)
    return callable(getattr(dataset, "__getitems__", None))


def _passes_indices_on(subset: Subset[Any]) -> bool:
    return type(subset).__getitem__ is Subset.__getitem__


def sized(dataset: object) -> Sized:
    """Return a data set whose samples can be counted and looked up, and refuse any other."""
    if isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized):
        raise InvalidType(f"expected a data set with indices and a length, got {describe(dataset)}")
    return dataset


def _plain(key: Any) -> Any:
    """Turn a tensor into Python numbers, which any data set can look up."""
    return key.tolist() if isinstance(key, (Tensor, array)) else key
