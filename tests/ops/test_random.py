import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx
import numpy as np
import pytest

import lucid
from tests.support.peers import peer
from tests.support.table import FLOATS, REALS, Case, Data, Fails, T, table_test


def described(name):
    """Draws differ from PyTorch's, but their shape and dtype do not."""

    def call(xp, *args, **kwargs):
        result = getattr(xp.Tensor if name.endswith("_") else xp, name)(*args, **kwargs)
        return str(tuple(result.shape)), result.dtype

    return call


def draw(name, *args, **kwargs):
    return Case(name, *args, **kwargs).using(
        call=described(name), dtypes=FLOATS, grad=0, lenient=True
    )


CASES = [
    draw("randperm", 5),
    draw("rand", 2, 3),
    draw("randn", size=(0, 3)),
    draw("randint", 3, (2,)),
    draw("randint", low=-3, high=3, size=()),
    draw("rand_like", T(2, 3)),
    draw("randn_like", T(2, 3)),
    draw("randint_like", T(2, 3), 5),
    draw("normal", T(2, 3), T(2, 3, low=0)),
    draw("normal", 0.0, 2.0, (4,)),
    draw("normal_", T(2, 3), 1, 2),
    draw("uniform_", T(2, 3), -1, 1),
    draw("random_", T(2, 3), -2, 5).using(dtypes=(*FLOATS, "int64", "int8")),
    draw("random_", T(2, 3)).using(dtypes=REALS),
    draw("exponential_", T(2, 3), lambd=2),
    draw("bernoulli", T(2, 3, low=0, high=1)),
    draw("bernoulli_", T(2, 3), 0.3),
    draw("multinomial", T(2, 3, low=1), 2),
    draw("multinomial", T(3, low=1), 7, replacement=True),
    Fails("randperm", -1, match="^randperm: n must be from 0 .* got -1"),
    Fails("randperm", 2**31),
    Fails("randperm", 2.0, error=TypeError),
    Fails("randperm", 129, dtype="int8", match="129 .*int8; at most 128"),
    Fails("randperm", 2050, dtype="float16", match="at most 2049"),
    Fails("randperm", 9, dtype="int4", match="at most 8"),
    Fails("randperm", 2, dtype="bool", error=TypeError),
    Fails("randperm", 2, generator=7, error=TypeError, match="Generator"),
    Fails("rand", 2, dtype="int32", error=TypeError, match="use randint"),
    Fails("rand", 10**6, 10**6, error=MemoryError),
    Fails("randint", 5, 2, (3,), match="5 and 2"),
    Fails("randint", 0, 300, (3,), dtype="uint8"),
    Fails("randint", 0, 3, error=TypeError, match="tuple"),
    Fails("normal", 0, -1, (3,), match="std"),
    Fails("uniform_", T(2), 1, 0),
    Fails("random_", T(2), 0, match="0 and 0"),
    Fails("random_", T(2), 2**24 + 2, match="float32 does not hold"),
    Fails("random_", T(2), 1, 2, to=3, error=TypeError, match="two limits"),
    Fails("random_", T(2), 2.5, error=TypeError),
    *[Fails("exponential_", T(2), rate, match="positive") for rate in (0, -1, math.nan)],
    Fails("exponential_", T(2, dtype="int64"), error=TypeError, match="floating"),
    Fails("bernoulli", Data([0.5, 1.5]), match="0 to 1, got 1.5"),
    Fails("bernoulli", Data([0.5, math.nan]), match="nan"),
    Fails("multinomial", Data([math.nan, 1]), 1, match="finite"),
    Fails("multinomial", Data([-1, 2]), 1),
    Fails("multinomial", Data([[1, 1], [0, 0]]), 1, True),
    Fails("multinomial", Data([1, 0]), 2, match="2 or more above 0"),
    Fails("multinomial", Data([1, 1]), 3),
    Fails("manual_seed", 2**64),
    Fails("set_rng_state", T(16), match="16 uint8"),
]

test_table = table_test(CASES)


def assert_fair(counts, probabilities):
    """A chi-square test, which a fair sample fails less than once in ten thousand."""
    expected = np.sum(counts) * np.asarray(probabilities)
    statistic, freedom = ((counts - expected) ** 2 / expected).sum(), len(expected) - 1
    assert statistic < freedom * (1 - 2 / (9 * freedom) + 4 * math.sqrt(2 / (9 * freedom))) ** 3


def test_documented_examples(device):
    assert sorted(lucid.randperm(5).tolist()) == [0, 1, 2, 3, 4]
    data, index = lucid.arange(1024) * 2, lucid.randperm(1024)
    assert data[index].tolist() == [2 * each for each in index.tolist()]
    assert lucid.randperm(0).shape == (0,)
    assert lucid.randperm(1).tolist() == [0]


def test_randperm_takes_its_five_arguments_by_position(device):
    generator = lucid._C.engine.Generator().manual_seed(1)
    result = lucid.randperm(4, generator, lucid.int32, "cpu", True)
    assert (result.dtype, result.device, result.requires_grad) == (lucid.int32, "cpu", True)


@pytest.mark.parametrize(("dtype", "n"), [("int4", 8), ("uint8", 256), ("bfloat16", 257)])
def test_randperm_fills_a_dtype(device, dtype, n):
    assert sorted(lucid.randperm(n, dtype=dtype).tolist()) == list(range(n))


def test_only_a_floating_permutation_receives_a_gradient(device):
    integers, floats = (
        lucid.randperm(3, dtype=d, requires_grad=True) for d in ("int64", "float32")
    )
    (integers * floats).sum().backward()
    assert integers.grad is None
    assert floats.grad.tolist() == integers.tolist()


def test_every_order_of_four_is_equally_likely():
    orders = Counter(map(tuple, lucid.stack([lucid.randperm(4) for _ in range(4800)]).tolist()))
    assert len(orders) == 24
    assert_fair(np.array(list(orders.values())), [1 / 24] * 24)


def test_a_long_permutation_has_the_expected_ascents():
    n = 2_000_000  # float32 keys would be over 20 standard deviations off here
    ascents = (np.diff(lucid.randperm(n).numpy()) > 0).sum()
    assert abs(ascents - (n - 1) / 2) < 4 * math.sqrt((n + 1) / 12)


def test_a_seed_gives_the_same_integers_on_any_device_and_thread():
    def integers(device):
        lucid.manual_seed(7)
        draws = [lucid.randperm(50, device=device), lucid.randint(10**15, (9,), device=device)]
        return [each.tolist() for each in draws]

    with ThreadPoolExecutor(1) as pool:
        assert integers("cpu") == integers("metal") == pool.submit(integers, "cpu").result()


def test_mlx_global_state_is_neither_read_nor_advanced():
    mx.random.seed(1)
    expected = mx.random.uniform().item()
    mx.random.seed(1)
    first = lucid.rand(3).tolist()
    assert mx.random.uniform().item() == expected
    lucid.manual_seed(0)
    assert lucid.rand(3).tolist() == first


def test_states_resume_a_stream_and_generators_are_independent(device):
    generator = lucid.Generator().manual_seed(-5)
    lucid.rand(2, generator=generator)
    own, default = generator.get_state(), lucid.get_rng_state()
    first = lucid.randn(4, generator=generator).tolist()
    assert lucid.get_rng_state().tolist() == default.tolist()
    assert lucid.randn(4, generator=generator).tolist() != first
    assert lucid.randn(4, generator=generator.set_state(own)).tolist() == first
    lucid.set_rng_state(own)
    assert lucid.randn(4).tolist() == first
    assert lucid.initial_seed() == 2**64 - 5
    assert lucid.seed() == lucid.initial_seed() != lucid.seed()


def test_a_failed_draw_leaves_the_generator_alone():
    before = lucid.get_rng_state().tolist()
    with pytest.raises(TypeError, match="float64"):
        lucid.rand(2, dtype=lucid.float64, device="metal")
    assert lucid.get_rng_state().tolist() == before


@pytest.mark.parametrize(
    ("low", "high"),
    [(0, 2**30), (2**30, 2**30 + 10), (-(2**63), 2**63), (-(2**63), 2**62), (2**63 - 10, 2**63)],
)
def test_randint_is_even_in_its_high_and_low_digits(device, low, high):
    offsets = [value - low for value in lucid.randint(low, high, (20_000,)).tolist()]
    assert min(offsets) >= 0 and max(offsets) < high - low
    assert_fair(np.bincount([10 * each // (high - low) for each in offsets]), [0.1] * 10)
    assert_fair(np.bincount([each % 2 for each in offsets]), [0.5] * 2)


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_and_normal_draws_have_their_distributions(dtype):
    uniform = lucid.rand(100_000, dtype=dtype).double().numpy()
    assert uniform.min() >= 0 and uniform.max() < 1
    assert_fair(np.bincount((uniform * 16).astype(int)), [1 / 16] * 16)
    edges = [-math.inf, -3, -2, -1, 0, 1, 2, 3, math.inf]
    normal = (lucid.normal(5, 2, (20_000,), dtype=dtype).double().numpy() - 5) / 2
    assert_fair(np.histogram(normal, edges)[0], np.diff([math.erf(x / 2**0.5) / 2 for x in edges]))


def test_float64_draws_use_every_bit():
    for values in (
        lucid.rand(100, dtype="float64").numpy(),
        lucid.randn(100, dtype="float64").numpy(),
    ):
        assert (values != values.astype("float32")).all()


@pytest.mark.parametrize(("dtype", "low"), [("bfloat16", 1), ("float32", 100_000)])
def test_uniform_never_reaches_its_upper_end(device, dtype, low):
    values = lucid.empty(100_000, dtype=dtype).uniform_(low, low + 1).float().numpy()
    assert low <= values.min() < values.max() < low + 1


def test_bernoulli_follows_each_probability(device):
    shares = lucid.bernoulli(lucid.tensor([0, 0.25, 1]).expand(20_000, 3)).mean(0).tolist()
    assert shares == [0, pytest.approx(0.25, abs=0.013), 1]


def test_multinomial_with_replacement_follows_each_row(device):
    weights = np.array([[1, 0, 3, 4], [0, 2e-30, 6e-30, 0]], "float32")
    drawn = lucid.multinomial(lucid.tensor(weights), 20_000, replacement=True).numpy()
    for row, picks in zip(weights, drawn, strict=True):
        counts = np.bincount(picks, minlength=4)
        assert not counts[row == 0].any()
        assert_fair(counts[row > 0], row[row > 0] / row.sum())


def test_multinomial_without_replacement_follows_the_remaining_weights(device):
    weights = [1.0, 0.0, 2.0, 3.0]
    drawn = lucid.multinomial(lucid.tensor(weights).expand(20_000, 4), 2).tolist()
    pairs = Counter(map(tuple, drawn))
    assert len(pairs) == 6
    odds = [weights[a] / 6 * weights[b] / (6 - weights[a]) for a, b in pairs]
    assert_fair(np.array(list(pairs.values())), odds)


@pytest.mark.parametrize(
    ("dtype", "args", "kwargs"),
    [
        *[(dtype, (), {}) for dtype in ("bool", "uint8", "int8", "float16", "bfloat16")],
        ("int64", (5,), {}),
        ("float32", (-2, 3), {}),
        ("int32", (), {"to": 3}),
        ("int32", (1,), {"to": 3}),
        ("int8", (-7, None), {}),
    ],
)
def test_random_covers_pytorchs_range_evenly(device, dtype, args, kwargs):
    def counted(xp):
        drawn = xp.empty(60_000, dtype=getattr(xp, dtype)).random_(*args, **kwargs)
        return np.unique(drawn.long().numpy(), return_counts=True)

    (values, counts), (expected, _) = counted(lucid), counted(peer("torch"))
    assert values.tolist() == expected.tolist()
    assert_fair(counts, np.full(len(values), 1 / len(values)))


def test_random_gives_a_seed_of_63_bits(device):
    seeds = lucid.empty(100, dtype=lucid.int64).random_().tolist()
    assert min(seeds) >= 0 and max(seeds) > 2**62


@pytest.mark.parametrize("dtype", FLOATS)
def test_exponential_draws_have_their_distribution(dtype):
    edges = np.array([0, 2**-10, 0.125, 0.25, 0.5, 1, 2, 3, math.inf])
    drawn = lucid.empty(40_000, dtype=dtype).exponential_(2.5).double().numpy()
    assert_fair(np.histogram(drawn, edges)[0], -np.diff(np.exp(-2.5 * edges)))


def test_an_exponential_draw_is_zero_only_at_an_infinite_rate(device):
    assert lucid.empty(10_000, dtype=lucid.float16).exponential_(1e6).min() > 0
    assert not lucid.empty(9).exponential_(math.inf).any()
