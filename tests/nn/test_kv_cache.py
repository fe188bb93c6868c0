"""Decoding through a cache gives what PyTorch's causal attention gives for the whole sequence."""

import copy
import itertools

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.nn import functional as F
from tests.support.peak import with_peak
from tests.support.peers import peer

pytestmark = pytest.mark.usefixtures("unfused")

LENGTH = 14
ONE_BY_ONE, UNEVEN = [1] * LENGTH, [5, 1, 0, 1, 6, 1]


@pytest.fixture
def sequence(device):
    return lucid.randn(2, 4, LENGTH, 6), lucid.randn(2, 2, LENGTH, 6), lucid.randn(2, 2, LENGTH, 3)


def step(cache, q, k, v, *mask):
    return cache(F.rope(q, cache.offset), F.rope(k, cache.offset), v, *mask)


def decoded(step, cache, sequence, counts, *mask):
    pieces = zip(*[each.split(counts, 2) for each in sequence], strict=True)
    return lucid.cat([step(cache, *map(lucid.clone, each), *mask) for each in pieces], 2)


def assert_right(result, sequence, shown=True):
    torch, (q, k, v) = peer("torch"), sequence
    mask = torch.tensor(np.tri(LENGTH, dtype=bool) & shown)
    tensors = [torch.tensor(np.array(each)) for each in (F.rope(q), F.rope(k), v)]
    expected = torch.nn.functional.scaled_dot_product_attention(*tensors, mask, enable_gqa=True)
    np.testing.assert_allclose(result.numpy(), expected, atol=1e-5)


@pytest.mark.parametrize("counts", [ONE_BY_ONE, UNEVEN], ids=["one by one", "uneven"])
@pytest.mark.parametrize("wrap", [lambda f: f, lucid.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("has_padding", [False, True])
def test_decoding(sequence, counts, wrap, has_padding):
    cache, shown = nn.KVCache(4), np.arange(LENGTH) >= np.array([0, 3]).reshape(2, 1, 1, 1)
    mask = [lucid.tensor(shown)] if has_padding else []
    result = decoded(wrap(step), cache, sequence, counts, *mask)
    assert_right(result, sequence, shown if has_padding else True)
    assert (cache.length, cache.offset.item(), cache.state_dict()) == (LENGTH, LENGTH, {})


def test_one_trace_for_each_block_and_none_once_it_has_grown(sequence, traces, evaluations):
    cache, counts = nn.KVCache(4), []
    compiled = lucid.compile(lambda _, *new: step(cache, *new), state=[cache])
    for _ in range(3):
        cache.truncate()
        evaluations.clear()
        result = decoded(compiled, None, sequence, ONE_BY_ONE)
        assert "eval" not in evaluations
        assert_right(result, sequence)
        counts.append(len(traces))
    assert counts == [4, 7, 7]


def test_a_compiled_step_reads_only_the_blocks_that_are_filled(device):
    cache, compiled, token = nn.KVCache(4), lucid.compile(step), lucid.ones(3, 1, 1, 1, 2)
    cache.update(*lucid.ones(2, 1, 1, 40, 2))
    cache._values[:, :, 8:] = np.nan
    cache._cursor.move(-35)
    np.testing.assert_allclose(compiled(cache, *token.unbind()).numpy(), 1, rtol=1e-6)


def test_a_compiled_step_tells_caches_apart_and_mixes_with_eager_ones(sequence):
    compiled = lucid.compile(step)
    turns = itertools.cycle([compiled, compiled, step])
    for cache in (nn.KVCache(8), nn.KVCache(8)):
        assert_right(decoded(lambda *x: next(turns)(*x), cache, sequence, ONE_BY_ONE), sequence)


def test_caches_that_move_in_step_share_their_mask(device):
    caches, x = [nn.KVCache() for _ in range(3)], lucid.ones(1, 1, 1, 2)
    total = lucid.compile(lambda: sum(cache(x, x, x) for cache in caches), caches)()
    assert lucid.explain(total).dot.count("LessEqual") == 1
    np.testing.assert_allclose(total.numpy(), 3, rtol=1e-6)


def test_caches_that_fall_out_of_step_keep_their_own_positions(device):
    caches, x = [nn.KVCache(), nn.KVCache()], lucid.ones(1, 1, 1, 2)
    both = lucid.compile(lambda: [(each(x, x, x), each.offset + 0)[1] for each in caches], caches)
    assert [lucid.stack(both()).tolist() for _ in range(2)] == [[1, 1], [2, 2]]
    caches[1].truncate(1)
    assert lucid.stack(both()).tolist() == [3, 2]


def test_a_cache_that_is_used_twice_in_a_call(sequence):
    compiled = lucid.compile(lambda cache, *new: decoded(step, cache, new, [1, 1]))
    assert_right(decoded(compiled, nn.KVCache(5), sequence, [2] * 7), sequence)


def test_a_cache_that_a_compiled_function_makes_is_new_each_time(sequence, traces):
    compiled = lucid.compile(lambda *all: decoded(step, nn.KVCache(4), all, UNEVEN))
    for _ in range(3):
        assert_right(compiled(*sequence), sequence)
    assert len(traces) == 1


def test_update_gives_all_so_far_even_in_a_compiled_function(device):
    def total(cache, new):
        return sum(each.mean() * each.shape[2] for each in cache.update(new, new))

    cache, compiled, new = nn.KVCache(), lucid.compile(total), lucid.ones(1, 1, 1, 2)
    with pytest.warns(lucid.LucidWarning, match="length of a KVCache keeps changing"):
        assert [compiled(cache, new).item() for _ in range(20)] == [*range(2, 42, 2)]


@pytest.mark.parametrize("wrap", [lambda f: f, lucid.compile], ids=["eager", "compiled"])
def test_truncating_leaves_nothing_of_the_rest(sequence, wrap):
    cache, decode = nn.KVCache(), wrap(step)
    start = decoded(decode, cache, [x[:, :, :4] for x in sequence], [4])
    decoded(decode, cache, [x[:, :, :6] * np.nan for x in sequence], [6])
    cache.truncate(4)
    rest = decoded(decode, copy.deepcopy(cache), [x[:, :, 4:] for x in sequence], ONE_BY_ONE[4:])
    assert_right(lucid.cat([start, rest], 2), sequence)
    assert cache.length == 4


@pytest.mark.parametrize("drafts", [0, 1])
@pytest.mark.filterwarnings("ignore:.*keeps changing")
def test_it_grows_in_a_compiled_call_that_has_rolled_it_back(sequence, drafts):
    def with_rejected_drafts(cache, *new):
        length = cache.length
        if drafts:
            step(cache, *[x[:, :, :drafts] for x in new])
        cache.truncate(length)
        return step(cache, *new)

    compiled = lucid.compile(with_rejected_drafts)
    assert_right(decoded(compiled, nn.KVCache(4), sequence, [2, 3, 9]), sequence)


def test_it_grows_in_a_compiled_call_that_has_touched_its_buffers(device, sequence):
    compiled = lucid.compile(lambda cache, *new: step(cache.to(device), *new))
    cache = nn.KVCache(4).to(device)
    assert_right(decoded(compiled, cache, sequence, ONE_BY_ONE), sequence)


@pytest.mark.parametrize("wrap", [lambda f: f, lucid.compile], ids=["eager", "compiled"])
def test_the_rest_of_a_long_mask_is_not_read(sequence, wrap):
    mask = lucid.cat([lucid.zeros(LENGTH), lucid.full((9,), np.nan)])
    assert_right(decoded(wrap(step), nn.KVCache(4), sequence, UNEVEN, mask), sequence)


@pytest.mark.parametrize("wrap", [lambda f: f, lucid.compile], ids=["eager", "compiled"])
def test_autocast_lowers_it_as_it_does_attention(device, sequence, wrap):
    q, k, v = sequence
    with lucid.autocast(device, lucid.bfloat16):
        result = wrap(lambda cache, *new: cache(*new))(nn.KVCache(), q, k, v.bfloat16())
        expected = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    lucid.testing.assert_close(result, expected, atol=0.02, rtol=0.02)


def test_an_emptied_cache_has_no_history(sequence):
    cache, leaves, grads = nn.KVCache(), [each.requires_grad_() for each in sequence], []
    for _ in range(2):
        grads.append(lucid.autograd.grad(step(cache, *[x.tanh() for x in leaves]).sum(), leaves))
        cache.truncate()
    lucid.testing.assert_close(*grads)


def test_a_compiled_call_that_fails_does_not_count(sequence):
    def checked(cache, index):
        return step(cache, *[x[:, :, index] for x in sequence])

    cache, compiled = nn.KVCache(), lucid.compile(checked)
    results = [compiled(cache, lucid.arange(7))]
    with pytest.raises(IndexError):
        compiled(cache, lucid.arange(7) + 100)
    results.append(compiled(cache, lucid.arange(7) + 7))
    assert_right(lucid.cat(results, 2), sequence)


def test_gradients_reach_earlier_tokens(sequence):
    leaves = [each.requires_grad_() for each in sequence]
    grads = [
        lucid.autograd.grad(decoded(step, nn.KVCache(4), leaves, counts).square().sum(), leaves)
        for counts in ([LENGTH], UNEVEN)
    ]
    lucid.testing.assert_close(*grads, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("wrap", [lambda f: f, lucid.compile], ids=["eager", "compiled"])
def test_a_token_is_written_in_place(device, wrap):
    cache, decode = nn.KVCache(), wrap(step)
    lucid.eval(cache.update(*lucid.zeros(2, 1, 2, 1100, 64).unbind()))
    token = [lucid.ones(1, 2, 1, 64) for _ in range(3)]
    peaks = [with_peak(lambda: decode(cache, *token))[1] for _ in range(3)]
    assert peaks[-1] < cache._keys.nbytes / 4


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda cache, x: cache(x, x[0], x), r"shape \(batch, heads, positions, features\)"),
        (lambda cache, x: cache(x[:, :, :1], x, x), "a query for each of the 2 new positions"),
        (lambda cache, x: cache(*[x.half()] * 3), r"holds \(1, 2, positions, 4\) of lucid.float32"),
        (lambda cache, x: cache(x[:, :1], x, x), "must divide"),
        (lambda cache, x: cache(x, x, x, lucid.ones(3).bool()), "must cover 4 positions"),
        (lambda cache, x: cache.truncate(3), "from 0 to 2"),
        (lambda cache, x: nn.KVCache(0), "at least 1"),
        (lambda cache, x: lucid.vmap(lambda y: cache(y, y, y))(x[None]), "cannot use a KVCache"),
    ],
)
def test_misuse_is_refused_and_changes_nothing(device, use, message):
    cache, x = nn.KVCache(), lucid.ones(1, 2, 2, 4)
    cache(x, x, x)
    with pytest.raises(lucid.LucidError, match=message):
        use(cache, x)
    assert cache.length == 2 and not cache._values[:, :, 2:].any()
