"""What workers tell a data set, and what `worker_init_fn` may and may not change."""

import inspect
import random

import numpy as np
import pytest

import lucid
from lucid.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info
from tests.support.peers import peer


class Sharded(IterableDataset):
    def __iter__(self):
        worker = get_worker_info()
        return iter(range(worker.id, 7, worker.num_workers) if worker else range(7))


class Seeds(IterableDataset):
    def __iter__(self):
        yield from [get_worker_info().seed] * 3


class Reporting(Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return get_worker_info()


def test_the_loader_has_pytorchs_parameters_and_attributes():
    theirs = peer("torch").utils.data.DataLoader
    signatures = [inspect.signature(each).parameters.values() for each in (DataLoader, theirs)]
    ours, expected = [[(x.name, x.kind, x.default) for x in each] for each in signatures]
    assert ours == expected
    loader = DataLoader([1])
    assert [
        name for name in vars(theirs([1])) if name[0] != "_" and not hasattr(loader, name)
    ] == []


@pytest.mark.parametrize("workers", [0, 1, 3])
def test_a_stream_that_shards_itself_gives_every_item(workers):
    assert list(DataLoader(Sharded(), None, num_workers=workers)) == list(range(7))
    assert get_worker_info() is None


def test_workers_know_themselves():
    dataset = Reporting()
    for worker in DataLoader(dataset, None, num_workers=2):
        assert worker.id in (0, 1) and worker.num_workers == 2 and worker.dataset is dataset
    assert list(DataLoader(dataset, None)) == [None] * 6


@pytest.mark.parametrize(("persistent", "epochs"), [(False, 2), (True, 1)])
def test_each_worker_is_initialised_with_a_seed_of_its_own(persistent, epochs):
    seen = []

    def note(number):
        assert lucid.initial_seed() == get_worker_info().seed
        seen.append((number, get_worker_info().seed))

    loader = DataLoader([1, 2], num_workers=2, worker_init_fn=note, persistent_workers=persistent)
    assert len([*loader, *loader]) == 4
    assert [number for number, _ in seen] == [0, 1] * epochs
    assert len({seed for _, seed in seen}) == len(seen)


def test_seeding_a_worker_leaves_the_programs_draws_alone():
    def seed(value):
        lucid.manual_seed(value), random.seed(value), np.random.seed(value)

    def draws(init):
        seed(5)
        loader = DataLoader(list(range(9)), 9, shuffle=True, num_workers=2, worker_init_fn=init)
        orders = [batch.tolist() for _ in range(2) for batch in loader]
        return orders, lucid.initial_seed(), random.random(), np.random.rand()

    assert draws(seed) == draws(None)


def test_a_resumed_epoch_has_the_same_seed():
    first, second = (DataLoader(Seeds(), None, num_workers=1) for _ in range(2))
    list(first)
    seed = next(iter(first))
    second.load_state_dict(first.state_dict())
    assert list(second) == [seed] * 2
