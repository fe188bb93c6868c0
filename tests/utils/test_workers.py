"""Workers: order, errors, and that no thread outlives its loop."""

import dataclasses
import signal
import threading
import time

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid.utils import data
from tests.support.processes import run_python
from tests.utils.datasets import Numbers, Stream, numbers_in, table

either_kind = pytest.mark.parametrize("kind", [Numbers, Stream])


def workers():
    return [each for each in threading.enumerate() if each.name.startswith("lucid-loader")]


@pytest.fixture(autouse=True)
def _no_thread_is_left():
    yield
    assert not workers()


def test_workers_overlap_and_the_order_holds():
    later_batch_began = threading.Event()

    def on_lookup(index):
        if index == 0:
            assert later_batch_began.wait(30)
        if index == 4:
            later_batch_began.set()

    loader = data.DataLoader(Numbers(7, on_lookup), 2, num_workers=2)
    assert numbers_in(loader) == [[0, 1], [2, 3], [4, 5], [6]]


@either_kind
def test_prefetching_is_bounded(kind):
    seen, is_ahead = [], threading.Event()
    dataset = kind(10**4, lambda index: (seen.append(index), index == 3 and is_ahead.set()))
    batches = iter(data.DataLoader(dataset, num_workers=1, prefetch_factor=3))
    next(batches)
    assert is_ahead.wait(30)
    time.sleep(0.05)
    assert seen == [0, 1, 2, 3]


def test_tensor_data_starts_no_thread():
    for _ in data.DataLoader(table(4), num_workers=2):
        assert not workers()


def test_workers_inherit_the_device_and_the_grad_mode(device):
    weight = lucid.ones(1, requires_grad=True)
    loader = data.DataLoader(
        range(4), 2, num_workers=2, collate_fn=lambda b: lucid.tensor(b) * weight
    )
    with lucid.no_grad():
        assert [(batch.device, batch.requires_grad) for batch in loader] == [(device, False)] * 2


@either_kind
@pytest.mark.parametrize("error", [KeyError("sample 5"), SystemExit(3)])
def test_an_exception_reaches_the_caller_in_its_turn(kind, error):
    def on_lookup(index):
        if index == 5:
            raise error

    batches = iter(data.DataLoader(kind(20, on_lookup), 2, num_workers=2))
    assert numbers_in([next(batches), next(batches)]) == [[0, 1], [2, 3]]
    with pytest.raises(type(error)) as caught:
        next(batches)
    assert caught.value is error and caught.traceback[-1].name == "on_lookup"
    assert not workers()
    with pytest.raises(lucid.LucidError, match="ended in an error"):
        next(batches)


@pytest.mark.parametrize("count", [0, 2])
def test_a_stray_stop_iteration_does_not_end_the_epoch_quietly(count):
    with pytest.raises(lucid.LucidError, match="StopIteration"):
        list(data.DataLoader(Numbers(4, lambda _: next(iter([]))), num_workers=count))


@either_kind
def test_leaving_a_loop_stops_workers_within_a_batch(kind):
    seen = []
    dataset = kind(4000, lambda index: index < 1000 or (seen.append(index), time.sleep(0.01)))
    loader = data.DataLoader(dataset, 1000, num_workers=2)
    for _ in loader:
        assert workers()
        break
    assert not workers() and len(seen) < 1000


@either_kind
def test_an_error_in_the_loop_stops_the_workers(kind):
    with pytest.raises(ZeroDivisionError):
        for _ in data.DataLoader(kind(100), num_workers=2):
            raise ZeroDivisionError
    assert not workers()


@pytest.fixture
def interruptible():
    """A process that was started in the background ignores SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@either_kind
def test_an_interrupt_while_waiting_stops_the_workers_and_loses_no_batch(kind, interruptible):
    def on_lookup(index):
        if index == 100:
            waiting.wait(30)
        if index == 105:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.01 * (index >= 100))

    waiting = threading.Event()
    loader = data.DataLoader(kind(200, on_lookup), 100, num_workers=2)
    with pytest.raises(KeyboardInterrupt):
        for _ in loader:
            waiting.set()
    assert not workers()
    resumed = data.DataLoader(kind(200), 100)
    resumed.load_state_dict(loader.state_dict())
    assert numbers_in(resumed) == [list(range(100, 200))]


def test_timeout():
    loader = data.DataLoader(
        Numbers(99, lambda _: time.sleep(0.1)), 99, num_workers=1, timeout=0.01
    )
    with pytest.raises(lucid.LucidError, match="timeout"):
        list(loader)


def test_the_interpreter_exits_while_workers_evaluate():
    program = """
        class Busy(lucid.utils.data.IterableDataset):
            def __iter__(self):
                yield from range(10**4)
                while True:
                    yield int((lucid.ones(200, 200) @ lucid.ones(200, 200)).sum())

        batches = iter(lucid.utils.data.DataLoader(Busy(), 10**4, num_workers=1))
        print(len(next(batches)))
    """
    assert run_python(program) == "10000"


@dataclasses.dataclass(frozen=True)
class Boxed:
    value: object


class Walk(data.IterableDataset):
    """Gives one object again and again, and counts in it."""

    def __init__(self, make, wrap):
        self.make, self.wrap, self.finished = make, wrap, threading.Event()

    def __iter__(self):
        state = self.make([0])
        sample = self.wrap(state)
        for step in range(1, 5):
            state[0] = step
            yield sample
        state[0] = -1
        self.finished.set()


@pytest.mark.parametrize("make", [lucid.tensor, np.array, list])
@pytest.mark.parametrize(
    ("options", "wrap", "unwrap"),
    [
        ({}, lambda x: x, lambda x: x),
        ({}, lambda x: {"state": (x,)}, lambda x: x["state"][0]),
        ({"batch_size": None}, lambda x: x, lambda x: x),
        ({"batch_size": None}, lambda x: {"state": (x,)}, lambda x: x["state"][0]),
        ({"collate_fn": lambda samples: samples}, Boxed, lambda x: x[0].value),
    ],
)
def test_a_worker_takes_values_before_the_data_set_changes_them(
    device, make, options, wrap, unwrap
):
    dataset = Walk(make, wrap)
    batches = iter(data.DataLoader(dataset, num_workers=1, prefetch_factor=8, **options))
    first = next(batches)
    assert dataset.finished.wait(30)
    assert [lucid.tensor(unwrap(each)).item() for each in (first, *batches)] == [1, 2, 3, 4]


@pytest.mark.parametrize("batch_size", [None, 1])
@pytest.mark.parametrize("make", [lucid.tensor, np.array])
def test_a_sampler_may_reuse_its_key(make, batch_size):
    sampler = Walk(make, lambda x: x)

    class Echo(data.Dataset):
        def __getitem__(self, key):
            assert sampler.finished.wait(30)
            return int(key[0])

    loader = data.DataLoader(Echo(), batch_size, sampler=sampler, num_workers=1, prefetch_factor=8)
    assert [int(each) for each in loader] == [1, 2, 3, 4]


@pytest.mark.skipif(mx.metal.is_available(), reason="Metal's buffers do not survive a fork")
def test_a_started_pass_raises_in_a_forked_child_and_a_new_one_works():
    program = """
        import os, signal
        from tests.utils.datasets import Numbers, Stream

        for dataset in (Numbers(20), Stream(20)):
            loader = lucid.utils.data.DataLoader(dataset, 2, num_workers=2)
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
    """
    assert run_python(program).splitlines() == ["True 10", "0 9"] * 2
