"""A loader that loads a state goes on exactly as the one that saved it."""

import itertools
import random

import pytest

import lucid
from lucid.utils import data
from tests.utils.datasets import Numbers, Stream, numbers_in, seeded, table


class Endless(data.Sampler):
    """Draws as it goes, so workers take its generator ahead of the loop."""

    def __init__(self, seed):
        self.generator = seeded(seed)

    def __iter__(self):
        while True:
            yield lucid.randint(10, (), generator=self.generator).item()


class Stateful(data.Sampler):
    def __init__(self, seed):
        self.random = random.Random(seed)

    def __iter__(self):
        return iter(self.random.sample(range(10), 10))

    def state_dict(self):
        return {"random": self.random.getstate()}

    def load_state_dict(self, state):
        self.random.setstate(state["random"])


class Noise(data.IterableDataset):
    def __init__(self, seed):
        self.generator = seeded(seed)

    def __iter__(self):
        return ((lucid.randint(1000, (), generator=self.generator),) for _ in range(10))


class ShuffledStream(data.IterableDataset):
    def __iter__(self):
        return ((index,) for index in lucid.randperm(10).tolist())


# Each takes a seed, which differs between the loader that saves and the one that loads.
SETUPS = {
    "sequential": lambda seed: {"dataset": table(10)},
    "tensors": lambda seed: {"dataset": table(10), "shuffle": True},
    "own generator": lambda seed: {
        "dataset": table(10),
        "shuffle": True,
        "generator": seeded(seed),
    },
    "lookups": lambda seed: {"dataset": Numbers(10), "shuffle": True, "drop_last": True},
    "single samples": lambda seed: {"dataset": Numbers(4), "shuffle": True, "batch_size": None},
    "weighted": lambda seed: {
        "dataset": table(3),
        "sampler": data.WeightedRandomSampler([1, 2, 3], 10, generator=seeded(seed)),
    },
    "endless sampler": lambda seed: {"dataset": Numbers(10), "sampler": Endless(seed)},
    "stateful sampler": lambda seed: {"dataset": table(10), "sampler": Stateful(seed)},
    "stream": lambda seed: {"dataset": Stream(10)},
    "random stream": lambda seed: {"dataset": Noise(seed)},
    "shuffled stream": lambda seed: {"dataset": ShuffledStream()},
}


def build(setup, seed, workers):
    lucid.manual_seed(seed)
    return data.DataLoader(**{"batch_size": 3, "num_workers": workers, **SETUPS[setup](seed)})


def through_a_file(state, folder):
    lucid.save(state, folder / "state")
    return lucid.load(folder / "state")


def the_rest(batches, loader):
    """Finish an epoch and run one more, unless the first never ends."""
    found = numbers_in(itertools.islice(batches, 12))
    return found if len(found) == 12 else (found, numbers_in(loader))


@pytest.mark.parametrize(("saver_workers", "loader_workers"), [(0, 0), (2, 0), (1, 3)])
@pytest.mark.parametrize("setup", SETUPS)
def test_resuming_at_each_batch(tmp_path, setup, saver_workers, loader_workers):
    for stop in range(5):
        original = build(setup, 1, saver_workers)
        batches = iter(original)
        for _ in itertools.islice(batches, stop):
            lucid.rand(1)  # as dropout would
        ended = stop == 4 and setup == "lookups"  # it has three batches
        state = through_a_file(original.state_dict(), tmp_path)
        expected = the_rest(iter(original) if ended else batches, original)
        for seed in (2, 3):  # the second time from the state of a loader that has just loaded
            resumed = build(setup, seed, loader_workers)
            resumed.load_state_dict(state)
            state = resumed.state_dict()
            assert the_rest(iter(resumed), resumed) == expected


@pytest.mark.parametrize("setup", [name for name in SETUPS if name != "endless sampler"])
def test_resuming_after_every_batch_and_epoch(tmp_path, setup):
    original = build(setup, 1, 2)
    expected = [numbers_in(original) for _ in range(2)]
    state, found = build(setup, 1, 2).state_dict(), [[]]
    while len(found) <= 2:
        loader = build(setup, 2, 2)
        loader.load_state_dict(through_a_file(state, tmp_path))
        if batch := numbers_in(itertools.islice(loader, 1)):
            found[-1] += batch
        else:
            found.append([])
        state = loader.state_dict()
    assert found[:2] == expected


def test_a_loop_after_a_break_starts_again():
    loader = data.DataLoader(table(4), 2)
    next(iter(loader))
    assert numbers_in(loader) == [[0, 1], [2, 3]]


def test_resuming_looks_up_no_skipped_sample():
    seen = []
    loader = data.DataLoader(Numbers(6, seen.append), 2)
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    list(loader)
    assert seen == list(range(6))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"dataset": table(4), "sampler": [0, 1, 2]}, {"dataset": table(4), "sampler": [1, 0, 2]}),
        ({"dataset": Stream(4)}, {"dataset": Stream(1)}),
    ],
)
def test_an_epoch_that_does_not_repeat_raises(first, second):
    original, resumed = data.DataLoader(**first), data.DataLoader(**second)
    list(itertools.islice(original, 2))
    resumed.load_state_dict(original.state_dict())
    with pytest.raises(lucid.InvalidArgument, match="does not repeat"):
        iter(resumed)


@pytest.mark.parametrize(
    "change", [{"dataset": table(9)}, {"batch_size": 3}, {"shuffle": False}, {"drop_last": True}]
)
def test_the_state_of_another_loader_is_refused(change):
    options = {"dataset": table(8), "batch_size": 2, "shuffle": True}
    with pytest.raises(lucid.InvalidArgument, match="was saved with"):
        data.DataLoader(**options | change).load_state_dict(data.DataLoader(**options).state_dict())
