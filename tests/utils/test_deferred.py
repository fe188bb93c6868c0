"""Loading from deferred tensors: the same batches, for the reading of only their rows."""

import pickle
import signal
import threading
import time
from itertools import islice

import numpy as np
import pytest

import lucid
from lucid._core import is_deferred
from lucid.utils import data
from lucid.utils.data._long_permutation import LongPermutation
from tests.support.deferred import Computed, Watched, shrink_pieces
from tests.support.processes import needs_fork, run_python
from tests.utils.datasets import seeded

ROWS = np.arange(69, dtype=np.int32).reshape(23, 3)
LONG = 2**33 + 5


class Hooked(Watched):
    """Calls `on_read(rows)` before each read."""

    def __init__(self, on_read):
        super().__init__(ROWS)
        self.on_read = on_read

    def read(self, rows):
        self.on_read(list(rows))
        return super().read(rows)


def workers():
    return [each for each in threading.enumerate() if each.name.startswith("lucid-loader")]


@pytest.fixture(autouse=True)
def _no_thread_is_left():
    yield
    assert not workers()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def plain(batch):
    """Return a batch as Python data, once it is seen to be loaded."""
    if isinstance(batch, lucid.Tensor):
        assert not is_deferred(batch)
        return batch.tolist(), batch.dtype, batch.device
    return type(batch), [plain(each) for each in batch]


def noisy(samples):
    return data.default_collate(samples), lucid.rand(2)


class Drawing:
    """A sampler that draws as it goes."""

    def __iter__(self):
        return (lucid.randint(5, ()).item() for _ in range(9))


DATASETS = {
    "bare": lambda x: x * 2,
    "mixed": lambda x: data.TensorDataset(lucid.arange(23), x.float() / 4, x[:, 0].cpu()),
    "subsets": lambda x: data.Subset(data.Subset(x, range(22, 2, -1)), [3, -1, 0, 7, 7, 12]),
    "split": lambda x: data.random_split(data.TensorDataset(x), [0.7, 0.3])[0],
    "fold": lambda x: data.kfold(data.TensorDataset(x), 3, stratify=x[:, 0] % 2)[1][0],
    "windows": lambda x: x.flatten().unfold(0, 5, 2),
    "shards": lambda x: lucid.cat([x[10:], lucid.ones(2, 3).int(), x[:4]]),
    "joined": lambda x: data.ConcatDataset([data.Subset(x, [9, 2]), x[:0], x[3:], x[:1] + 1]),
    "joined to memory": lambda x: data.ConcatDataset(
        map(data.TensorDataset, [x, lucid.ones(2, 3).int()])
    ),
    "joined unlike": lambda x: data.ConcatDataset([x[:5], x[5:9].float()]),
    "columns": lambda x: x[:9].T.repeat(2, 1),
}
OPTIONS = {
    "in order": lambda _: {"batch_size": 4},
    "shuffled": lambda _: {"batch_size": 4, "shuffle": True, "drop_last": True, "num_workers": 2},
    "share": lambda x: {"batch_size": 2, "sampler": data.DistributedSampler(x, 2, 1)},
    "listed": lambda _: {"batch_sampler": [[4, -1, 4], [], lucid.tensor([[0, 1]]), np.array([2])]},
    "drawing": lambda _: {"batch_size": 2, "sampler": Drawing()},
    "collated": lambda _: {"batch_size": 5, "shuffle": True, "collate_fn": noisy},
    "single": lambda _: {"batch_size": None, "sampler": [3, [1, 0], -1]},
}


@pytest.mark.parametrize(
    ("dataset", "options"),
    [(name, "shuffled") for name in DATASETS] + [("mixed", name) for name in OPTIONS],
)
def test_the_batches_are_those_of_loaded_tensors(device, dataset, options):
    def epochs(x):
        lucid.manual_seed(1)
        samples = DATASETS[dataset](x)
        loader = data.DataLoader(samples, **OPTIONS[options](samples))
        return [(plain(batch), lucid.rand(()).item()) for _ in range(2) for batch in loader]

    assert epochs(Watched(ROWS).tensor()) == epochs(lucid.tensor(ROWS))


@pytest.mark.parametrize("collate_fn", [None, list])
def test_a_batch_is_one_read_of_its_rows_for_all_columns(device, collate_fn):
    source = Watched(ROWS)
    x = source.tensor()
    part = data.random_split(data.TensorDataset(x[:, 1:].float(), x[:, 0]), [10, 13])[0]
    assert len(list(data.DataLoader(part, 4, collate_fn=collate_fn))) == 3
    assert [*map(list, source.reads)] == [sorted(part.indices[at : at + 4]) for at in (0, 4, 8)]


def test_joined_data_sets_are_read_a_batch_at_a_time():
    sources = Watched(ROWS), Watched(-ROWS)
    joined = data.ConcatDataset([data.TensorDataset(each.tensor()) for each in sources])
    ((batch,),) = data.DataLoader(joined, batch_sampler=[[25, 1, -1, 7]])
    assert batch.tolist() == np.concatenate([ROWS, -ROWS])[[25, 1, -1, 7]].tolist()
    assert [[*map(list, each.reads)] for each in sources] == [[[1, 7]], [[2, 22]]]


def test_a_large_batch_is_made_in_pieces(device, monkeypatch):
    shrink_pieces(monkeypatch, 24)
    monkeypatch.setattr("lucid._core.deferred.loading._BATCH_BYTES", 24)
    source = Watched(ROWS)
    batches = data.DataLoader(source.tensor() + 1, 12)
    assert lucid.cat(list(batches)).tolist() == (ROWS + 1).tolist()
    assert max(map(len, source.reads)) <= 4


def test_a_data_set_of_ones_own_gives_loaded_batches(device):
    source = Watched(np.arange(100))
    tokens = source.tensor()
    windows = [tokens[start : start + 3] for start in (50, 7)]
    assert plain(next(iter(data.DataLoader(windows, 2))))[0] == [[50, 51, 52], [7, 8, 9]]
    assert source.rows_read() == [7, 8, 9, 50, 51, 52]


@pytest.mark.parametrize(("options", "ahead"), [({}, 2), ({"prefetch_factor": 5}, 5)])
def test_reading_goes_only_so_far_ahead_and_ends_with_the_loop(options, ahead):
    source = Watched(ROWS)
    for count, _ in enumerate(data.DataLoader(source.tensor(), 2, **options), 1):
        wait_until(lambda: len(source.reads) >= count + ahead)  # noqa: B023
        if count == 2:
            break
    assert not workers() and source.rows_read() == list(range(2 * (2 + ahead)))


@pytest.mark.parametrize("row", [0, 9])
def test_a_read_error_comes_at_its_batch(row):
    broken, seen = {row}, []

    def fail(rows):
        if broken & set(rows):
            raise OSError("bad sector")

    loader = data.DataLoader(Hooked(fail).tensor(), 2)
    with pytest.raises(lucid.LucidError, match=r"the watched array.*bad sector"):
        seen.extend(loader)
    assert len(seen) == row // 2
    broken.clear()
    assert lucid.cat(list(loader)).tolist() == ROWS.tolist()


def test_small_batches_share_reads_in_a_long_epoch(device, monkeypatch):
    monkeypatch.setattr("lucid.utils.data._samplers.PIECE", 100)
    monkeypatch.setattr("lucid.utils.data._reading._MOST_BYTES", 15 * 8)
    source = Watched(np.arange(301))
    dataset = data.TensorDataset(source.tensor(), lucid.arange(301))
    for place, (x, expected) in enumerate(data.DataLoader(dataset, 3)):
        assert x.tolist() == expected.tolist() == list(range(301)[3 * place :][:3])
        x.zero_()  # which leaves the other batches of its read alone
    assert max(map(len, source.reads)) == 15 and source.rows_read() == list(range(301))


def test_a_fault_in_a_shared_read_comes_at_its_batch():
    class Damaged(Computed):
        def read(self, rows):
            self.failed = self.failed or (70 in rows and list(rows))
            return super().read(rows)[: len(rows) - (70 in rows)]

    source, seen = Damaged(100), []
    source.failed = None
    with pytest.raises(lucid.LucidError, match="gave shape"):
        seen.extend(each.item() for each in data.DataLoader(source.tensor()))
    assert seen == list(range(70)) and source.failed[0] < 70


def test_a_bad_index_comes_at_its_batch():
    seen = []
    with pytest.raises(lucid.InvalidIndex, match="index 23"):
        seen.extend(data.DataLoader(Watched(ROWS).tensor(), batch_sampler=[[0], [1], [23], [2]]))
    assert len(seen) == 2


@pytest.mark.parametrize("is_in_statistics", [False, True])
def test_ctrl_c_stops_the_reading(monkeypatch, is_in_statistics):
    shrink_pieces(monkeypatch, 24)

    def interrupt(rows):
        if 4 in rows:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    source = Hooked(interrupt)
    x = source.tensor()
    with pytest.raises(KeyboardInterrupt):
        for _ in data.DataLoader(x - x.amax(0) if is_in_statistics else x, 2):
            time.sleep(0.05)
    assert not workers() and 22 not in source.rows_read()


def test_statistics_are_streamed_once(device):
    source = Watched(ROWS)
    x = source.tensor().float()
    loader = data.DataLoader((x - x.mean(0)) / x.std(0), 4, num_workers=3)
    for _ in range(2):
        found = lucid.cat(list(loader)).cpu().numpy()
        np.testing.assert_allclose(found, (ROWS - ROWS.mean(0)) / ROWS.std(0, ddof=1), atol=1e-6)
    assert source.rows_read() == sorted([*range(23)] * 3)


def test_threads_share_one_pass():
    source = Hooked(lambda rows: time.sleep(0.05 * (len(rows) > 1)))
    x = source.tensor()
    shifted = x - x.amin(0)

    class Own(data.Dataset):
        def __getitem__(self, index):
            return shifted[index]

    batches = data.DataLoader(Own(), sampler=range(4), num_workers=4)
    assert lucid.cat(list(batches)).tolist() == (ROWS - ROWS[0])[:4].tolist()
    assert len(source.rows_read()) == 23 + 4


def test_a_write_during_the_epoch_shows_in_the_next_batch(device):
    source = Watched(ROWS)
    x, labels = source.tensor(), lucid.arange(23)
    batches = iter(data.DataLoader(data.TensorDataset(x, labels), 2))
    next(batches)
    wait_until(lambda: len(source.reads) == 3)
    x[2], labels[3] = -1, -1
    assert [each.tolist() for each in next(batches)] == [[[-1] * 3, [9, 10, 11]], [2, -1]]


def test_gradients_reach_the_weights_of_a_plan(device):
    source, weight = Watched(ROWS), lucid.ones(3, requires_grad=True)
    for batch in data.DataLoader(source.tensor().float() * weight, batch_sampler=[[1, 5], [7]]):
        assert not is_deferred(batch)
        batch.sum().backward(retain_graph=True)
    assert weight.grad.tolist() == ROWS[[1, 5, 7]].sum(0).tolist()


@pytest.mark.parametrize("stop", [0, 2, 6])
def test_a_resumed_epoch_reads_only_the_rest(stop):
    def loader_of(x, seed):
        return data.DataLoader(x, 4, shuffle=True, generator=seeded(seed))

    first, source = loader_of(Watched(ROWS).tensor(), 0), Watched(ROWS)
    batches = iter(first)
    list(islice(batches, stop))
    state = pickle.loads(pickle.dumps(first.state_dict()))
    rest, following = ([each.tolist() for each in epoch] for epoch in (batches, first))
    for x in (lucid.tensor(ROWS), source.tensor()):
        second = loader_of(x, 1)
        second.load_state_dict(state)
        assert [each.tolist() for each in second] == rest
    assert source.rows_read() == sorted(row[0] // 3 for batch in rest for row in batch)
    assert [each.tolist() for each in second] == following


@pytest.mark.parametrize(
    "options",
    [
        lambda _: {},
        lambda _: {"shuffle": True},
        lambda x: {"sampler": data.RandomSampler(x, replacement=True)},
        lambda x: {"sampler": data.DistributedSampler(x, 3, 2)},
        lambda x: {"sampler": data.DistributedSampler(x, 3, 2, shuffle=False)},
    ],
)
def test_a_data_set_may_be_longer_than_any_tensor(device, options):
    source = Computed(LONG, 2)
    tail = data.Subset(source.tensor(), range(2**32, LONG))
    loader = data.DataLoader(tail, 8, **options(tail))
    lucid.manual_seed(2)
    indices = list(islice(loader.sampler, 16))
    lucid.manual_seed(2)
    found = lucid.cat(list(islice(loader, 2)))
    assert found[:, 1].tolist() == [(2**32 + index) % 251 for index in indices]
    assert len(set(indices)) == 16 and len(source.rows_read()) <= 32


@pytest.mark.parametrize("size", [1, 2, 1000, 1024, 1025])
def test_a_long_permutation_has_each_index_once(size):
    assert sorted(LongPermutation(size, None).at(np.arange(size))) == list(range(size))


def test_a_long_shuffle_is_even_and_new_each_epoch():
    sampler = data.RandomSampler(range(LONG))
    first, second = (np.array(list(islice(sampler, 16_000))) for _ in range(2))
    for numbers in (first * 16 // LONG, first % 16, np.diff(first) % 16, (first - second) % 16):
        assert abs(np.bincount(numbers) - 1000).max() < 150  # five standard deviations


def test_the_ranks_share_out_one_long_order():
    def start(ranks, rank):
        return list(islice(data.DistributedSampler(range(LONG), ranks, rank), 12 // ranks))

    assert [start(3, rank) for rank in range(3)] == [start(1, 0)[rank::3] for rank in range(3)]


@pytest.mark.parametrize("split", [data.kfold, lambda x: data.random_split(x, [0.5, 0.5])])
def test_a_split_of_too_many_samples_says_what_works(split):
    with pytest.raises(lucid.InvalidArgument, match=r"Subset\(dataset, range"):
        split(Computed(LONG).tensor())


def test_a_split_lists_its_indices_only_when_asked():
    part = data.random_split(lucid.arange(10), [6, 4])[0]
    values = part[:].tolist()
    assert [each.item() for each in data.DataLoader(part)] == values and part[1] == values[1]
    assert "indices" not in vars(part) and pickle.loads(pickle.dumps(part)).indices == values
    part.indices.pop()
    assert len(part) == 5 and next(iter(data.DataLoader(part, 9))).tolist() == values[:5]


@pytest.mark.parametrize(
    "batch_of",
    [
        lambda x, start: x[start : start + 4],
        lambda x, start: (x[:, None] + 0)[start : start + 4, 0],
        lambda x, start: x[lucid.arange(start, start + 4)],
    ],
)
def test_a_compiled_step_takes_a_deferred_batch(device, unfused, traces, batch_of):
    def train(select):
        lucid.manual_seed(0)
        model = lucid.nn.Linear(3, 1)
        optimizer = lucid.optim.SGD(model.parameters(), lr=0.1)

        def step(inputs):
            optimizer.zero_grad()
            loss = model(inputs).square().mean()
            loss.backward()
            optimizer.step()
            return loss.detach()

        compiled = lucid.compile(step, state=[model, optimizer])
        return [compiled(select(start)).item() for start in starts]

    def loaded(start):
        return (lucid.arange(start, start + 4) % 251)[:, None].repeat(1, 3).float() / 255

    source, starts = Computed(LONG, 3), (5, 2**32, 100)
    x = source.tensor().float() / 255
    expected, count = train(loaded), len(traces)
    assert train(lambda start: batch_of(x, start)) == expected and len(traces) == 2 * count
    assert source.rows_read() == sorted(start + row for start in starts for row in range(4))


def test_a_compiled_step_that_selects_from_too_many_rows_says_what_works():
    with pytest.raises(lucid.OutOfMemory, match="select rows outside the function"):
        lucid.compile(lambda x: x[:4].sum())(Computed(LONG).tensor())


@needs_fork
def test_fork_and_exit_in_the_middle_of_an_epoch():
    program = """
        import os, signal
        from tests.support.deferred import Computed

        loader = lucid.utils.data.DataLoader(Computed(20, 3).tensor().float(), 2)
        batches = iter(loader)
        next(batches)
        if not (child := os.fork()):
            signal.alarm(60)
            try:
                list(batches)
            except lucid.LucidError as error:
                print("fork" in str(error), len(list(loader)), flush=True)
            os._exit(0)
        print(os.waitpid(child, 0)[1], len(list(batches)), flush=True)
        unfinished = iter(loader)
        next(unfinished)
    """
    assert run_python(program).splitlines() == ["True 10", "0 9"]
