"""What is read, when and how often, and what happens to a tensor that does not fit."""

import copy
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid._core import is_deferred
from lucid._core.deferred import progress
from lucid.nn import functional as F
from tests.support.deferred import Computed, Watched, shrink_pieces

DATA = np.random.default_rng(0).normal(size=(200, 6)).astype(np.float32)
ALL = list(range(len(DATA)))
HUGE = 2**42  # rows, which no machine holds


@pytest.fixture
def source(device):
    return Watched(DATA)


@pytest.fixture
def small_pieces(monkeypatch):
    shrink_pieces(monkeypatch, 400)


def test_statistics_share_one_pass_and_are_kept(source, small_pieces):
    x = source.tensor()
    x = (x - x.mean(0)) / (x.std(0) + 1e-6)
    assert not source.reads
    expected = (DATA - DATA.mean(0)) / (DATA.std(0, ddof=1) + 1e-6)
    np.testing.assert_allclose(x[[7, 3]].numpy(), expected[[7, 3]], 1e-5)
    assert source.rows_read() == sorted([*ALL, 3, 7])
    np.testing.assert_allclose(x[10:12].numpy(), expected[10:12], 1e-5)
    assert source.rows_read() == [10, 11]


STREAMED = {
    "sum": lambda x: x.sum(0),
    "mean": lambda x: x.half().mean(),
    "var": lambda x: (x + 1e4).var(0, correction=0),
    "std of huge numbers": lambda x: (x * 1e30).std(),
    "extrema": lambda x: lucid.stack(x.aminmax(dim=0)),
    "any": lambda x: (x > 2.5).any(0),
    "all": lambda x: (x > -2.5).all(0),
    "argmax with ties": lambda x: x.round().argmax(0),
    "flat argmin": lambda x: x.round().argmin(),
    "argmax with NaN": lambda x: (x + 2).log().argmax(0, keepdim=True),
    "norm": lambda x: x.norm(dim=0),
    "logsumexp": lambda x: (x * 100).masked_fill(x < 1, -np.inf).logsumexp(0),
    "cross entropy": lambda x: F.cross_entropy(x, lucid.arange(len(x)) % 6, ignore_index=2),
    "weighted loss": lambda x: F.cross_entropy(x, x.argmin(1), lucid.arange(6.0)),
    "gram": lambda x: x.T @ x.tanh(),
    "integer product": lambda x: lucid.arange(len(x)) @ x.long(),
    "nonzero": lambda x: (x > 2).nonzero(),
}


@pytest.mark.parametrize("name", STREAMED)
def test_work_across_rows_takes_one_pass_of_small_pieces(source, small_pieces, name):
    x = source.tensor()
    found = STREAMED[name](x).eval()
    assert max(map(len, source.reads)) < 40
    assert source.rows_read() == ALL
    assert is_deferred(x)
    lucid.testing.assert_close(found, STREAMED[name](lucid.tensor(DATA)), rtol=2e-3, atol=1e-4)


def test_bincount_streams(source, small_pieces):
    x = source.tensor()[:, 0]
    bins = (x * 2).abs().long()
    expected = np.bincount(np.abs(DATA[:, 0] * 2).astype(int), DATA[:, 0])
    np.testing.assert_allclose(bins.bincount(x).numpy(), expected, 1e-4)
    assert bins.bincount().sum().item() == len(DATA)
    assert max(map(len, source.reads)) < 40


@pytest.mark.parametrize("use", [lambda x: x.T.cov(), lambda x: x.histc(5)])
def test_work_that_needs_statistics_first_streams(device, small_pieces, use):
    source = Watched(np.tile(DATA, (2, 1)) + 1000)
    lucid.testing.assert_close(use(source.tensor()), use(lucid.tensor(source.data)))
    assert max(map(len, source.reads)) < 40


def test_a_piece_is_small_however_many_sources_it_reads(small_pieces):
    sources = [Watched(DATA) for _ in range(10)]
    found = sum(each.tensor() for each in sources).amax(0)
    np.testing.assert_allclose(found.numpy(), DATA.max(0) * 10, 1e-5)
    assert max(map(len, sources[0].reads)) <= 3


@pytest.mark.parametrize(
    "twice", [lambda x: x.repeat(2, 1), lambda x: lucid.stack([x, x]).view(-1, 2)]
)
def test_rows_that_recur_are_selected(twice):
    source = Computed(HUGE, 2)
    found = twice(source.tensor())[[HUGE + 7, 7, 2 * HUGE - 1, 9]]
    assert found[:, 0].tolist() == [7, 7, (HUGE - 1) % 251, 9]
    assert source.rows_read() == [7, 9, HUGE - 1]


def test_filled_and_rolled_tensors_stay_deferred(device):
    x = Computed(HUGE, 2).tensor()
    found = lucid.where(x > 0, x, lucid.full_like(x, 9)).roll(1, 0)[:3, 0]
    assert found.tolist() == [(HUGE - 1) % 251, 9, 1]


def test_a_long_streamed_sum_is_accurate(monkeypatch):
    shrink_pieces(monkeypatch, 2**14)
    tenths = lucid.full((2**20,), 0.1).defer()
    assert tenths.sum().item() == pytest.approx(2**20 * 0.1, 1e-6)
    assert tenths.std().item() == 0


def test_a_training_step_reads_its_rows_once(source):
    model = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.LayerNorm(8), nn.Linear(8, 3))
    twin, rows = copy.deepcopy(model), lucid.randperm(len(DATA))
    for each, data in ((model, source.tensor()), (twin, lucid.tensor(DATA))):
        batch = data[rows].tensor_split(5)[1][:16]
        loss = each(batch).square().mean()
        loss.backward()
        loss.item()
    assert source.rows_read() == sorted(rows[40:56].tolist())
    lucid.testing.assert_close(model[0].weight.grad, twin[0].weight.grad)


LAYERS = {
    "norms": lambda: nn.Sequential(nn.BatchNorm1d(4), nn.LayerNorm(6), nn.GroupNorm(2, 4)),
    "mlp": lambda: nn.Sequential(nn.Flatten(), nn.Linear(24, 5), nn.GELU(), nn.Dropout()),
    "transformer": lambda: nn.TransformerEncoderLayer(6, 2, 8, batch_first=True),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("mode", [lucid.no_grad, lucid.enable_grad])
def test_layers_in_eval_mode_stay_deferred(name, mode):
    source, model = Computed(HUGE, 4, 6), LAYERS[name]().eval()
    with mode():
        x = source.tensor() * lucid.rand(4, 6)
        found = model(x)[[HUGE - 1, 5]].eval()
        assert source.rows_read() == [5, HUGE - 1]
        lucid.testing.assert_close(found, model(x[[HUGE - 1, 5]].eval()))


def test_windows_of_more_tokens_than_mlx_can_count():
    source = Computed(HUGE)
    starts = lucid.tensor([2**41 + 3, 17])
    batch = source.tensor().long().unfold(0, 4, 1)[starts]
    expected = [[(start + n) % 251 for n in range(4)] for start in starts.tolist()]
    assert batch.tolist() == expected
    assert len(source.rows_read()) == 8
    assert source.tensor().view(-1, 1024)[-1, -1].item() == (HUGE - 1) % 251


def test_shards_are_read_only_where_they_are_chosen(device):
    shards = [Watched(part) for part in np.split(DATA, [1, 50, 50, 120])]
    joined = lucid.cat([lucid.empty(0), *[each.tensor() for each in shards], lucid.ones(2, 6)])
    rows = [199, 0, 121, 201, 0]
    np.testing.assert_array_equal(joined[rows].numpy(), np.vstack([DATA, np.ones((2, 6))])[rows])
    assert [each.rows_read() for each in shards] == [[0], [], [], [], [1, 79]]


def test_an_index_may_be_deferred_too(source):
    order = Watched(np.arange(200)[::-1].copy())
    picked = source.tensor()[order.tensor()]
    np.testing.assert_array_equal(picked[:2].numpy(), DATA[[199, 198]])
    assert source.rows_read() == [198, 199]


@pytest.mark.parametrize("use", [lucid.isin, lucid.bucketize])
def test_a_table_as_long_as_the_rows_is_not_cut_with_them(use):
    values, table = lucid.tensor([6, 4, 3, 0]), lucid.tensor([0, 2, 4, 6])
    for rows in (values, values.defer()):
        assert use(rows, table.defer())[:2].tolist() == use(values, table)[:2].tolist()


def test_a_long_index_is_checked_in_pieces(monkeypatch):
    ids = Computed(2**23).tensor().long()
    with pytest.raises(lucid.InvalidIndex, match="250"):
        F.embedding(ids, lucid.ones(250, 2))
    assert is_deferred(F.embedding(ids, lucid.ones(251, 2)))


@pytest.mark.parametrize("as_index", [lambda x: x, lambda x: x.float().long()])
def test_an_index_that_changes_after_its_check_raises(as_index):
    ids = np.zeros(2**20, np.int64)
    picked = lucid.ones(3, 64)[as_index(lucid.open(ids))]
    assert picked[:4].sum().item() == 256
    ids[:] = 2**40
    with pytest.raises(lucid.LucidError, match="its source has changed"):
        picked[4:8].eval()


def test_a_source_that_is_used_twice_is_read_once(source):
    x = source.tensor()
    found = (x[1:] - x[:-1])[[4, 5, 50]] + x[[5, 50, 51]]
    np.testing.assert_allclose(found.numpy(), np.diff(DATA, axis=0)[[4, 5, 50]] + DATA[[5, 50, 51]])
    assert source.reads == [[4, 5, 6, 50, 51]]


def test_slices_of_one_row_share_a_read(source):
    x = source.tensor()
    found = lucid.cat([x[7:8], x[:1], x[:3]])[[1, 0, 0, 2]]
    np.testing.assert_array_equal(found.numpy(), DATA[[0, 7, 7, 0]])
    assert source.reads == [[0, 7]]


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_large_batch_keeps_the_order_that_was_asked_for(device, repeats):
    data = np.random.default_rng(0).integers(256, size=(900, 200), dtype=np.uint8)
    rows = np.random.default_rng(1).permutation(900)[:500].repeat(repeats)
    assert np.array_equal(lucid.open(data)[lucid.tensor(rows)].numpy(), data[rows])


def test_eval_loads_a_view_and_not_its_base(source):
    x = source.tensor()
    batch = x[10:20].eval()
    assert (is_deferred(batch), is_deferred(x)) == (False, True)
    assert (batch + 1).sum().item() == pytest.approx((DATA[10:20] + 1).sum(), 1e-5)
    assert source.rows_read() == ALL[10:20]


def test_printing_reads_the_rows_at_the_ends():
    source = Computed(HUGE, 2)
    assert f"shape=({HUGE}, 2)" in repr(source.tensor() + 1)
    assert source.rows_read() == [0, 1, 2, 3, *range(HUGE - 4, HUGE)]


def test_an_ordinary_tensor_counts_with_its_value_at_the_call(source):
    shift, rows = lucid.ones(200, 1), lucid.tensor([3, 4])
    planned = (source.tensor() + shift)[rows]
    shift += 1
    rows[0] = 0
    np.testing.assert_array_equal(planned.numpy(), DATA[3:5] + 1)


def test_a_draw_does_not_depend_on_the_selection(source):
    noisy = F.dropout(source.tensor()) + lucid.randn_like(source.tensor())
    assert noisy[[9, 2]].tolist() == [noisy[2:10][7].tolist(), noisy[2].tolist()]


def test_a_write_loads_and_reaches_views_but_not_the_source(source):
    x = source.tensor()
    row, doubled, kept = x[1], x * 2, DATA.copy()
    x[1] = 5
    assert (row.tolist(), is_deferred(x)) == ([5] * 6, False)
    np.testing.assert_array_equal(doubled.numpy(), kept * 2)
    np.testing.assert_array_equal(source.data, kept)
    assert not is_deferred(lucid.zeros(200, 6).copy_(source.tensor()))


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("cumsum", lambda x: x.cumsum(0)),
        ("sort", lambda x: x.sort(0)),
        ("eval", lambda x: x.eval()),
        ("index assignment", lambda x: x.__setitem__(0, 1)),
    ],
)
def test_what_cannot_fit_is_refused_by_name_before_any_read(name, use):
    source = Computed(2**31 - 1, 2**12)
    x = source.tensor()
    with pytest.raises(lucid.OutOfMemory, match=rf"^{name}: .*every row.*Select rows first"):
        use(x)
    assert not source.reads
    assert x[300, 0].item() == 49


def test_a_refusal_says_where_the_rows_lie(tmp_path):
    with pytest.raises(lucid.OutOfMemory, match=r"x.movedim\(1, 0\) puts them first"):
        lucid.save(Computed(2**31 - 1, 2**12).tensor().T, tmp_path / "turned.npy")


@pytest.mark.parametrize(
    ("fault", "message"),
    [(lambda rows: 1 / 0, "ZeroDivisionError"), (lambda rows: DATA[:1], r"shape \(1, 6\)")],
)
def test_a_failed_read_names_the_source_and_can_be_repeated(source, fault, message):
    x, source.read = source.tensor() + 1, fault
    with pytest.raises(lucid.LucidError, match=f"the watched array.*{message}"):
        x.sum(0).eval()
    del source.read
    np.testing.assert_allclose(x.numpy(), DATA + 1)


def test_ctrl_c_stops_a_pass_which_can_be_started_again(source, small_pieces):
    def interrupted(rows):
        if rows[0] > 100:
            signal.raise_signal(signal.SIGINT)
        return Watched.read(source, rows)

    mean, source.read = source.tensor().mean(0), interrupted
    with pytest.raises(KeyboardInterrupt):
        mean.eval()
    del source.read
    np.testing.assert_allclose(mean.numpy(), DATA.mean(0), 1e-4)


def test_threads_share_a_plan_and_its_one_pass(source, small_pieces):
    x = source.tensor()
    x = x - x.mean(0)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda row: x[row : row + 2].numpy(), range(0, 40, 2)))
    np.testing.assert_allclose(np.vstack(found), (DATA - DATA.mean(0))[:40], 1e-4, 1e-6)
    assert len(source.rows_read()) == 240


def test_a_copy_or_pickle_holds_the_values(source):
    batch = source.tensor()[:3] * 2
    for twin in (pickle.loads(pickle.dumps(batch)), copy.deepcopy(batch)):
        np.testing.assert_array_equal(twin.numpy(), DATA[:3] * 2)


def test_a_plan_may_be_deeper_than_pythons_stack():
    x, total = lucid.zeros(5).defer(), 0
    for _ in range(2 * sys.getrecursionlimit()):
        x = x + 1
    for _ in range(sys.getrecursionlimit()):
        total = total + lucid.ones(2).defer().sum()
    assert (x[3].item(), total.item()) == (2 * sys.getrecursionlimit(),) * 2


@pytest.mark.parametrize("transform", [lucid.compile, lucid.func.vmap])
def test_a_transform_takes_a_batch_of_a_huge_tensor(unfused, transform):
    source = Computed(HUGE, 2)
    assert transform(lambda x: x + 1)(source.tensor()[7:9]).tolist() == [[8, 8], [9, 9]]
    assert source.rows_read() == [7, 8]


@pytest.mark.parametrize(("is_terminal", "is_wanted"), [(True, True), (True, False), (False, True)])
def test_progress_shows_on_a_terminal(monkeypatch, capsys, small_pieces, is_terminal, is_wanted):
    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setattr(progress.Progress, "is_wanted", None)  # so that it is put back
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    lucid.set_progress_enabled(is_wanted)
    Watched(DATA).tensor().sum().item()
    assert ("/200" in capsys.readouterr().err) == (is_terminal and is_wanted)
