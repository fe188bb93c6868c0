from math import inf

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core.kernels import attention
from lucid.nn import functional as F
from tests.nn.cases import case, fails, once
from tests.support.gpu_kernels import as_on_gpu  # noqa: F401
from tests.support.peers import peer
from tests.support.table import Data, T, assert_matches, table_test

NAME = "scaled_dot_product_attention"
Q, K, V = (T(*shape, low=-1, high=1) for shape in ((2, 4, 3, 5), (2, 4, 6, 5), (2, 4, 6, 2)))
SHOWN = Data([[1, 0, 1, 1, 0, 1], [0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1]], "bool")
ADDED = Data([[0, -inf, 1, 2, 0, 0], [-inf] * 6, [-1e4] * 6])


def multi_head(query, key, value, packed, extra, **kwargs):
    weights = packed, T(12), extra, extra, True, 0.5, T(3, 4), T(3), False
    row = once("multi_head_attention_forward", query, key, value, 4, 2, *weights, **kwargs)
    return row.using(tolerance=10)


CASES = [
    # Without gradients, the fused kernel runs.
    *[
        row.using(grad=grad, variants=("strided",))
        for grad in (0, 2)
        for row in (
            case(NAME, Q, K, V),
            case(NAME, Q, K, V, SHOWN, scale=0.7),
            case(NAME, Q, K, V, T(2, 1, 1, 6)),
            case(NAME, Q, K, V, Data(ADDED.data[:2, None, None])),
            case(NAME, Q, K, V, is_causal=True),
            case(NAME, K, Q, Q, is_causal=True).using(peer_gap="flash_attention" if grad else None),
            case(NAME, Q, T(2, 2, 6, 5), T(2, 2, 6, 2), enable_gqa=True),
            case(NAME, Q, T(2, 2, 6, 5), T(2, 1, 6, 2), T(4, 3, 6), enable_gqa=True),
            case(NAME, Q, T(2, 2, 3, 5), T(2, 2, 3, 2), is_causal=True, enable_gqa=True),
            case(NAME, Q, T(2, 2, 6, 5), T(2, 2, 6, 2), SHOWN, enable_gqa=True),
            *[
                case(NAME, T(2, 6, 1, 5), T(2, 2, 4, 5), T(2, 2, 4, 2), *mask, enable_gqa=True)
                for mask in ([], [T(6, 1, 4)], [T(2, 6, 1, 4)], [T(2, 1, 1, 4)])
            ],
            case(NAME, T(4, 3, 5), T(1, 6, 5), T(1, 6, 2)),
            case(NAME, Q, T(1, 6, 5), T(6, 2)),
            case(NAME, T(3, 5), T(6, 5), T(6, 2), SHOWN),
            case(NAME, T(1, 1, 3, 5), T(1, 1, 0, 5), T(1, 1, 0, 2)),
            case(NAME, Q, K, V, dropout_p=1.0),
        )
    ],
    fails(NAME, Q, V, V, match="features"),
    fails(NAME, Q, K, Q, match="keys"),
    fails(NAME, Q, K, V, T(3, 5), match="broadcast"),
    fails(NAME, Q, K, V, T(3, 6, dtype="int64"), error=TypeError, match="bool"),
    fails(NAME, Q, T(2, 3, 6, 5), T(2, 3, 6, 2), enable_gqa=True, match="divide"),
    fails(NAME, Q, K, T(2, 4, 6, 2, dtype="float16"), error=TypeError, match="one dtype"),
    fails(NAME, Q, K, V, dropout_p=-1, match="from 0 to 1"),
]
DETAILS = [
    multi_head(T(3, 2, 4), T(2, 2, 4), T(2, 2, 4), T(12, 4), T(1, 1, 4), attn_mask=T(3, 2)),
    multi_head(T(3, 4), T(2, 4), T(2, 4), T(12, 4), None, static_k=T(2, 5, 2), static_v=T(2, 5, 2)),
    multi_head(
        T(3, 1, 4),
        T(2, 1, 3),
        T(2, 1, 5),
        None,
        None,
        use_separate_proj_weight=True,
        q_proj_weight=T(4, 4),
        k_proj_weight=T(4, 3),
        v_proj_weight=T(4, 5),
        average_attn_weights=False,
    ),
]

test_table = table_test([*CASES, *DETAILS])


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.float16])
def test_many_keys_and_large_scores_average_accurately(dtype, device):
    query = lucid.full((1, 1, 1, 4), 300, dtype=dtype)
    keys = query.expand(1, 1, 10**5, 4)
    result = F.scaled_dot_product_attention(query, keys, keys)
    assert result.flatten().tolist() == pytest.approx([300] * 4, rel=1e-5)


@pytest.fixture
def fused_calls(monkeypatch, as_on_gpu):  # noqa: F811
    """Take every fused route, and list each call's arguments. Without Metal, MLX composes it."""
    calls, real = [], mx.fast.scaled_dot_product_attention

    def attend(q, k, v, *, force_fused=False, **options):
        calls.append((q, k, options["mask"]))
        return real(q, k, v, **options)

    monkeypatch.setattr(mx.fast, "scaled_dot_product_attention", attend)
    if not mx.metal.is_available():
        monkeypatch.setattr(attention, "_trains_fused", lambda *_: True)
    return calls


@pytest.mark.parametrize("row", CASES, ids=repr)
def test_the_fused_routes_give_the_same(row, fused_calls):
    row.using(dtypes=("float32",), variants=()).check("metal")


def drawn(xp, *shapes, dtype="float32", scale=1):
    rng = np.random.default_rng(0)
    draws = [scale * rng.standard_normal(shape, "f") for shape in shapes]
    return [xp.tensor(each).to(getattr(xp, dtype)) for each in draws]


def test_a_gpu_gets_half_precision_grouped_heads_and_no_dense_causal_mask(fused_calls):
    arrays = drawn(lucid, (1, 4, 3, 64), (1, 2, 5, 64), (1, 2, 5, 64), dtype="bfloat16")
    F.scaled_dot_product_attention(*arrays, is_causal=True, enable_gqa=True)
    ((q, k, mask),) = fused_calls
    assert (q.dtype, k.dtype, k.shape, mask) == (mx.bfloat16, mx.bfloat16, (1, 2, 3, 64), "causal")


@pytest.mark.usefixtures("as_on_gpu")
@pytest.mark.parametrize("features", [6, 64])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_large_scores_keep_their_digits_in_half_precision(dtype, features):
    torch, shapes = peer("torch"), [(1, 2, 12, features)] * 3
    got = F.scaled_dot_product_attention(*drawn(lucid, *shapes, dtype=dtype, scale=6))
    exact = [each.double() for each in drawn(torch, *shapes, dtype=dtype, scale=6)]
    want = torch.nn.functional.scaled_dot_product_attention(*exact)
    assert_matches(got, want.to(getattr(torch, dtype)), 0)


@pytest.mark.parametrize("queries", [2, 12])
def test_a_row_masked_by_the_lowest_number_averages_its_values(queries, fused_calls):
    q, k, v = drawn(lucid, (1, 1, queries, 64), (1, 1, 12, 64), (1, 1, 12, 64))
    mask = lucid.full((queries, 12), lucid.finfo(lucid.float32).min)
    result = F.scaled_dot_product_attention(q, k, v, mask)
    np.testing.assert_allclose(result[0, 0, -1].numpy(), v.numpy().mean(2)[0, 0], atol=1e-6)
    assert np.isfinite(np.array(fused_calls[0][2]) * np.float32(np.log2(np.e))).all()


@pytest.mark.usefixtures("unfused", "fused_calls")
def test_the_fused_routes_train_under_every_transform(tmp_path):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    def slope(q, k, v):
        return lucid.func.grad(lambda q: attend(q, k, v).square().sum())(q)

    torch, shapes = peer("torch"), [(2, 4, 9, 64), (2, 2, 9, 64), (2, 2, 9, 64)]
    q, k, v = drawn(torch, *shapes)
    result = torch.nn.functional.scaled_dot_product_attention(
        q.requires_grad_(), k, v, is_causal=True, enable_gqa=True
    )
    wanted = {attend: result, slope: torch.autograd.grad(result.square().sum(), q)[0]}
    inputs, path = drawn(lucid, *shapes), tmp_path / "attention.mlxfn"
    for function, want in wanted.items():
        lucid.export(function, inputs, path)
        for form in (lucid.compile(function), lucid.vmap(function), lucid.load_exported(path)):
            assert_matches(form(*inputs), want, 1e-4)


def peak_of(function):
    start = lucid.get_active_memory()
    lucid.reset_peak_memory()
    lucid.eval(function())
    return lucid.get_peak_memory() - start


def test_a_token_neither_repeats_nor_widens_a_long_cache_whole(device):
    (part,) = drawn(lucid, (1, 2, 1000, 64), dtype="bfloat16")
    cache, query = part.repeat(1, 1, 100, 1), part[:, :, :4].reshape(1, 8, 1, 64)
    lucid.eval(cache)
    results = []

    def attend(keys):
        results.append(F.scaled_dot_product_attention(query, keys, keys, enable_gqa=True))
        return results[-1]

    assert peak_of(lambda: attend(cache)) < 1.5 * cache.nbytes
    np.testing.assert_allclose(results[0].float().numpy(), attend(part).float().numpy(), atol=0.02)


def test_the_start_of_a_large_cache_is_not_copied(fused_calls):
    cache = lucid.ones(1, 2, 4096, 64).eval()
    F.scaled_dot_product_attention(cache[:, :, :1], cache[:, :, :100], cache[:, :, :100])
    assert "Contiguous" not in attention.pending_primitives(fused_calls[0][1])


def test_keys_that_a_batch_shares_get_one_gradient(device):
    q, k = lucid.ones(256, 2, 1, 64), lucid.ones(1, 2, 512, 64, requires_grad=True)

    def gradient():
        return lucid.autograd.grad(F.scaled_dot_product_attention(q, k, k).sum(), k)[0]

    assert peak_of(gradient) < 2**24  # one for each sample would be 2**26
    np.testing.assert_allclose(gradient().numpy(), 0.5, rtol=1e-5)


@pytest.mark.parametrize("trains", [False, True])
def test_scores_that_cannot_fit_raise(trains, device):
    x = lucid.ones(1, 1, 2**21, 2, requires_grad=trains)
    with pytest.raises(lucid.OutOfMemory):
        F.scaled_dot_product_attention(x, x, x, is_causal=True)
