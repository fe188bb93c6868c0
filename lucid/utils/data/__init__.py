"""Data sets, ways to split and sample them, and the loader that batches them."""

from lucid.utils.data._collate import default_collate
from lucid.utils.data._datasets import (
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
)
from lucid.utils.data._distributed_sampler import DistributedSampler
from lucid.utils.data._loader import DataLoader
from lucid.utils.data._samplers import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from lucid.utils.data._splits import kfold, random_split

__all__ = [
    "BatchSampler",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "kfold",
    "random_split",
]
