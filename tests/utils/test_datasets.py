"""Data sets that are made of others, against PyTorch's."""

import numpy as np
import pytest

import lucid
from lucid.utils import data
from tests.support.peers import peer

torch = peer("torch")


def stream(data, *items):
    return type("Stream", (data.IterableDataset,), {"__iter__": lambda _: iter(items)})()


DATASETS = {
    "sum": lambda data: data.Subset([1, 2, 3], [2, 0]) + data.Subset([4, 5], [1]),
    "sum of streams": lambda data: stream(data, 1, 2, 3) + stream(data) + stream(data, 4, 5),
    "tuples": lambda data: data.StackDataset([1, 2, 3], data.Subset([4, 5, 6], [2, 1, 0])),
    "dicts": lambda data: data.StackDataset(x=[1, 2, 3], y=[np.arange(2)] * 3),
}


@pytest.mark.parametrize("name", DATASETS)
@pytest.mark.parametrize("batch_size", [None, 2])
def test_batches_match_pytorch(name, batch_size):
    ours, theirs = (
        list(each.DataLoader(DATASETS[name](each), batch_size)) for each in (data, torch.utils.data)
    )
    assert repr(ours) == repr(theirs)


def test_a_chain_leaves_an_iterator_of_streams_for_the_loop():
    assert list(data.ChainDataset(stream(data, each) for each in (1, 2))) == [1, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.StackDataset([1], [1, 2]), r"one length, got \[1, 2\]"),
        (lambda: data.StackDataset([1], x=[1]), "either by position or by name"),
        (lambda: next(iter(data.ChainDataset([[1]]))), "use ConcatDataset"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(lucid.InvalidArgument, match=message):
        call()
