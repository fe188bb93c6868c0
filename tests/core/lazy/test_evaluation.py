"""Laziness, and the memory that it may hold. Work and bytes are counted; nothing is timed."""

import gc

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core.lazy.ledger import ledger
from lucid._core.lazy.values import MAX_DEPTH

MB = 2**20
BATCH = np.ones(MB, np.float32)


@pytest.fixture
def peak_growth():
    """Give a function that tells how far MLX's memory has risen since the test began."""
    gc.collect()
    lucid.synchronize()
    lucid.reset_peak_memory()
    start = lucid.get_active_memory()
    return lambda: lucid.get_peak_memory() - start


def test_a_shuffle_split_gather_slice_pipeline_evaluates_nothing_until_it_is_read(evaluations):
    data, labels = lucid.iota((60, 4), requires_grad=True), lucid.tensor(np.arange(60) % 3)
    folds = lucid.tensor_split(lucid.randperm(60), 3)
    rows = lucid.cat(folds[1:])[lucid.randint(40, (10,))]
    batch = lucid.gather(data, 0, rows)[:, ::-2].take_along_dim(
        lucid.zeros(10, 1).argmax(1, True), 1
    )
    block = lucid.TensorBlock(
        batch * lucid.arange(3)[labels[rows], None],
        samples=lucid.Labels.range("row", 10),
        components=[],
        properties=lucid.Labels.range("p", 1),
    )
    kept = lucid.slice_block(block, "samples", lucid.Labels(["row"], np.array([[7], [2]])))
    kept.values.sum().backward()
    assert not evaluations
    picked = [rows[7].item(), rows[2].item()]
    assert kept.values.tolist() == [[row * (row % 3)] for row in picked]


def test_an_index_of_unknown_range_is_evaluated_once_and_alone(evaluations):
    data, index = lucid.arange(5) * 2, (lucid.rand(3) * 5).long()
    data[index], data[index[1:]]
    assert len(evaluations) == 1
    assert lucid.explain(data).ops


def test_a_long_chain_keeps_a_short_graph():
    x = lucid.zeros(1)
    for _ in range(3 * MAX_DEPTH + 500):
        x = x + 1
    assert lucid.explain(x).ops.count("Add") <= MAX_DEPTH
    assert x.item() == 3 * MAX_DEPTH + 500


@pytest.mark.parametrize("batch", [lambda: lucid.tensor(BATCH), lambda: lucid.ones(MB)])
@pytest.mark.parametrize("summary", [lucid.mean, lambda batch: batch])
def test_a_running_total_lets_go_of_its_batches(device, peak_growth, batch, summary):
    total = lucid.zeros(())
    for _ in range(150):
        total = total + summary(batch())
    assert total.max().item() == 150
    assert peak_growth() < 200 * MB


def test_unread_results_in_a_list_let_go_of_their_batches(device, peak_growth):
    means = [lucid.tensor(BATCH).mean() for _ in range(150)]
    assert peak_growth() < 200 * MB
    assert lucid.stack(means).sum().item() == 150


BRANCHES = {
    "stacked": lambda x: lucid.stack([(x * n).max() for n in range(60)]).sum(),
    "added up": lambda x: sum((x * n).max() for n in range(60)),
    "added up whole": lambda x: sum(x * n for n in range(60))[0],
    "between reads": lambda x: sum([(x * n).max() * (x[0] + 0).item() for n in range(60)]),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_the_temporaries_of_many_branches_are_not_held_at_once(peak_growth, name):
    ledger.finish_all()
    assert BRANCHES[name](lucid.ones(4 * MB)).item() == 1770
    assert peak_growth() < 16 * 16 * MB


@pytest.mark.parametrize("wrap", [lambda step, state: step, lucid.compile])
def test_a_training_loop_that_never_reads_its_loss_stays_flat(device, peak_growth, unfused, wrap):
    weights, losses = lucid.zeros(1024, requires_grad=True), []

    def step(batch):
        loss = ((batch * weights).sum(1) - 1).square().mean()
        loss.backward()
        with lucid.no_grad():
            weights.sub_(1e-4 * weights.grad)
        weights.grad = None
        return loss

    step = wrap(step, state=[weights])
    losses = [step(lucid.tensor(BATCH).view(1024, 1024)) for _ in range(150)]
    assert losses[-1].item() < 1e-6
    assert peak_growth() < 200 * MB


@pytest.mark.parametrize("make", [lambda: lucid.ones(50 * MB), lambda: lucid.ones(50 * MB).eval()])
def test_a_few_ops_on_a_large_tensor_stay_lazy(monkeypatch, make):
    ledger.finish_all()
    x, calls = make(), []
    monkeypatch.setattr(mx, "eval", calls.append)
    monkeypatch.setattr(mx, "async_eval", calls.append)
    x = x * 2 + 1
    x[:10] = 0
    total = (x[::2].sqrt() - x[1::2]).sum() * 2
    (x + total).abs()
    assert not calls


ROW_LOOPS = {
    "assign": ("x[i] = row", 2),
    "add": ("x[i] += row", 3),
    "multiply": ("x[i] *= 4", 4),
    "chained": ("x[i][1] = 5", 5),
    "recurrence": ("x[i] = x[i - 1] + 1", 201),
    "copy": ("x[i] = x[i - 1]", 1),
    "transposed": ("x.T[:, i] = row", 2),
    "by list": ("x[[i]] += row", 3),
    "read as well": ("seen.append(x[i].sum()); x[i] = row", 2),
}


@pytest.mark.parametrize("name", ROW_LOOPS)
def test_row_by_row_writes_reuse_the_buffer(device, peak_growth, name):
    statement, expected = ROW_LOOPS[name]
    x = lucid.ones(200, 2**13)
    scope, addresses = {"x": x, "row": lucid.full((2**13,), 2.0), "seen": []}, []
    for scope["i"] in range(200):
        exec(statement, scope)
        if scope["i"] >= 20 and scope["i"] % 7 == 0:
            addresses.append(x.numpy().ctypes.data)
    assert x[-1, 1].item() == expected
    assert len(set(addresses)) == 1  # a copy of the base would move it
    assert peak_growth() < 12 * x.nbytes


@pytest.mark.parametrize("statement", ["x[i] = row", "x[i][1] = 5", "x[[i]] = row"])
def test_writes_that_nobody_reads_never_copy_a_large_base(device, peak_growth, statement):
    x = lucid.zeros(1200, 2**13).eval()  # so large that every write sets off a sweep
    scope = {"x": x, "row": lucid.ones(2**13)}
    for scope["i"] in range(1200):
        exec(statement, scope)
    assert x[-1, 1].item() > 0
    assert peak_growth() < 1.5 * x.nbytes


def test_a_view_does_not_pin_an_old_value(peak_growth):
    x = lucid.zeros(100, 2**14)
    rows = x.unbind()
    for row in rows:
        row += 1
        row.tolist()
    assert peak_growth() < 4 * x.nbytes


def test_async_eval_schedules_work_that_reads_and_synchronize_wait_for(device):
    x = lucid.ones(MB) * 2
    lucid.async_eval({"x": x})
    assert not lucid.explain(x).ops
    lucid.synchronize(device)
    assert lucid.get_peak_memory() >= lucid.get_active_memory() >= x.nbytes
    assert x.sum().item() == 2 * MB


@pytest.mark.parametrize("keep", [lucid.tensor, lucid.Tensor.numpy, lambda x: lucid.stack([x])])
def test_a_small_part_does_not_keep_its_large_base(peak_growth, keep):
    kept = []
    for _ in range(30):
        kept.append(keep(lucid.from_numpy(BATCH)[:4]))
        assert kept[-1].tolist()
    assert peak_growth() < 20 * MB
