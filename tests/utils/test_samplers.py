"""The samplers, against PyTorch's where they are not random."""

import numpy as np
import pytest

import lucid
from lucid.utils import data
from tests.support.peers import peer


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("size", [0, 2, 6, 7])
def test_batch_sampler_matches_pytorch(device, size, drop_last):
    ours, theirs = (
        module.BatchSampler(module.SequentialSampler(range(size)), 3, drop_last)
        for module in (data, peer("torch").utils.data)
    )
    assert (list(ours), len(ours)) == (list(theirs), len(theirs))


def test_random_sampler_goes_through_whole_permutations(device):
    sampler = data.RandomSampler(range(20), num_samples=45)
    drawn = list(sampler)
    assert len(drawn) == len(sampler) == 45 and len(set(drawn[40:])) == 5
    assert sorted(drawn[:20]) == sorted(drawn[20:40]) == list(range(20))
    assert drawn[:20] != drawn[20:40] and drawn != list(sampler)


def test_subset_random_sampler(device):
    drawn = list(data.SubsetRandomSampler(lucid.arange(5, 45, 2)))
    assert drawn != sorted(drawn) == list(range(5, 45, 2))


@pytest.mark.parametrize(
    ("sampler", "shares"),
    [
        (lambda: data.RandomSampler(range(4), True, 10_000), [0.25] * 4),
        (lambda: data.WeightedRandomSampler([1, 0, 3, 6], 10_000), [0.1, 0, 0.3, 0.6]),
        (lambda: data.WeightedRandomSampler(lucid.tensor([9, 0, 1]), 2, False), [0.5, 0, 0.5]),
    ],
)
def test_frequencies(device, sampler, shares):
    assert np.bincount(list(sampler())) / len(sampler()) == pytest.approx(shares, abs=0.02)


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("size", "replicas"), [(0, 2), (2, 5), (9, 3), (10, 4)])
def test_distributed_shares_match_pytorch(device, size, replicas, drop_last):
    for rank in range(replicas):
        ours, theirs = (
            module.DistributedSampler(range(size), replicas, rank, False, drop_last=drop_last)
            for module in (data, peer("torch").utils.data)
        )
        assert (list(ours), len(ours)) == (list(theirs), len(theirs))


def test_ranks_share_out_the_order_of_a_world_of_one(device):
    samplers = [data.DistributedSampler(range(30), 3, rank, seed=4) for rank in range(3)]
    whole, orders = data.DistributedSampler(range(30), seed=4), []
    for epoch in (0, 1, 0):
        for sampler in (whole, *samplers):
            sampler.set_epoch(epoch)
        orders.append([index for turn in zip(*samplers, strict=True) for index in turn])
        assert orders[-1] == list(whole) and sorted(whole) == list(range(30))
    assert orders[0] == orders[2] != orders[1]


def test_one_ranks_loader_state_serves_the_others():
    loaders = [
        data.DataLoader(range(12), 2, sampler=data.DistributedSampler(range(12), 2, rank))
        for rank in (0, 1, 1)
    ]
    for loader in loaders[:2]:
        loader.sampler.set_epoch(5)
    next(iter(loaders[0]))
    loaders[2].load_state_dict(loaders[0].state_dict())
    assert [each.tolist() for each in loaders[2]] == [each.tolist() for each in loaders[1]][1:]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.DistributedSampler(range(3), 2, 2), "rank must be from 0 to 1"),
        (lambda: data.RandomSampler(range(3), num_samples=0), "num_samples"),
        (lambda: data.WeightedRandomSampler([[1.0]], 1), "one weight per sample"),
        (lambda: list(data.WeightedRandomSampler([1, -1], 1)), "at least 0"),
        (lambda: data.BatchSampler([], 0, False), "batch_size"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(lucid.InvalidArgument, match=message):
        call()
