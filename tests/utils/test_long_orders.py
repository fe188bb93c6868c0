"""Orders that are drawn a piece at a time."""

from itertools import islice

import numpy as np
import pytest

import lucid
from lucid.utils import data
from lucid.utils.data import _orders, _samplers
from tests.utils.datasets import Numbers, numbers_in, seeded, table

WEIGHTS = [1.0, 0.0, 2.5, 4.0, 0.5]


def rounds(count, generator):
    return lucid.cat([lucid.randperm(5, generator) for _ in range(0, count, 5)])[:count]


# For a length and a generator: the sampler, and the one draw that it stands for.
KINDS = {
    "with replacement": (
        lambda n, g: data.RandomSampler(range(5), True, n, g),
        lambda n, g: lucid.randint(5, (n,), generator=g),
    ),
    "from a power of two": (
        lambda n, g: data.RandomSampler(range(4), True, n, g),
        lambda n, g: lucid.randint(4, (n,), generator=g),
    ),
    "permutations": (lambda n, g: data.RandomSampler(range(5), False, n, g), rounds),
    "weighted": (
        lambda n, g: data.WeightedRandomSampler(WEIGHTS, n, generator=g),
        lambda n, g: lucid.multinomial(
            lucid.tensor(WEIGHTS, "float64", "cpu"), n, True, generator=g
        ),
    ),
}


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(_samplers, "MOST_AT_ONCE", 0)
    for module in (_samplers, _orders):
        monkeypatch.setattr(module, "PIECE", 11)


@pytest.mark.parametrize("length", [1, 37, 48])
@pytest.mark.parametrize("kind", KINDS)
def test_pieces_give_the_numbers_of_one_draw(device, small_pieces, kind, length):
    sampler, draw = KINDS[kind]
    reference = seeded(3)
    expected = draw(length, reference).tolist()
    for dataset in (table(5), Numbers(5)):
        generator = seeded(3)
        batches = iter(data.DataLoader(dataset, 4, sampler=sampler(length, generator)))
        first = next(batches)
        assert lucid.equal(generator.get_state(), reference.get_state())
        generator.manual_seed(9)
        assert numbers_in([first, *batches]) == [expected[i : i + 4] for i in range(0, length, 4)]


@pytest.mark.parametrize("dataset", [table, Numbers])
@pytest.mark.parametrize("kind", KINDS)
def test_an_endless_sampler_starts_and_resumes(device, small_pieces, kind, dataset):
    saved, resumed = (
        data.DataLoader(dataset(5), 4, sampler=KINDS[kind][0](10**10, seeded(seed)), num_workers=1)
        for seed in (0, 1)
    )
    assert len(saved) == 10**10 // 4
    batches = iter(saved)
    assert len(list(islice(batches, 5))) == 5
    resumed.load_state_dict(saved.state_dict())
    assert numbers_in(islice(resumed, 5)) == numbers_in(islice(batches, 5))


@pytest.mark.parametrize("length", [2**31 - 1, 10**10])
def test_the_far_end_of_a_long_order_is_fair_and_no_repeat(length):
    order = data.WeightedRandomSampler(WEIGHTS, length, generator=seeded())._draw_epoch()
    start = length - 4000
    last = order.span(start, length).numpy()
    np.testing.assert_allclose(np.bincount(last) / 4000, np.divide(WEIGHTS, 8), atol=0.03)
    assert (last != order.span(start % 2**30, start % 2**30 + 4000).numpy()).mean() > 0.5


def test_a_data_set_may_be_practically_endless():
    assert numbers_in(islice(data.DataLoader(Numbers(10**12), 2), 2)) == [[0, 1], [2, 3]]


def test_bad_weights_raise_as_an_endless_epoch_starts():
    with pytest.raises(lucid.InvalidArgument, match="weights must be finite"):
        iter(data.WeightedRandomSampler([1, -1], 10**10))
