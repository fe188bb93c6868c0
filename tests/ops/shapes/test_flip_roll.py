import lucid
from tests.support.table import Case, Fails, T, table_test

CASES = [
    Case("flip", T(2, 3, 4), (0, -1)),
    Case("flip", T(1, 3), dims=[0]),
    Case("flip", T(2, 3), ()),
    Case("fliplr", T(2, 3, 2)),
    Case("flipud", T(3, 2)),
    Case("roll", T(3, 4), 5),
    Case("roll", T(3, 4), -1, 1),
    Case("roll", T(3, 4), 3, 0),
    Case("roll", T(3, 4), (1, 2**40 + 1, 1), (0, -1, 0)).using(variants=("strided",)),
    *[Case("rot90", T(2, 3, 4), k, (2, 0)) for k in (-1, 0, 1, 2)],
    Case("rot90", T(2, 3)),
    Fails("flip", T(2, 3), (0, -2), match="twice"),
    Fails("flip", T(2, 3), match="dimensions to reverse"),
    Fails("fliplr", T(3), error=IndexError),
    Fails("roll", T(2, 3), (1, 1), 0, match="one shift per dimension"),
    Fails("roll", T(2, 3), (1, 1)),
    Fails("rot90", T(2, 3, 4), 1, (0, 1, 2), match="two dimensions"),
]

test_table = table_test(CASES)


def test_results_are_copies_even_when_nothing_moves(device):
    x = lucid.zeros(1, 2)
    for result in (x.flip(0), x.flip(0, 1), x.roll(0), x.roll(2, 1), x.rot90(0), x.rot90()):
        assert result.is_contiguous()
        result.fill_(1)
    assert x.tolist() == [[0, 0]]


def test_int4_and_known_ranges_pass_through(evaluations):
    x = lucid.tensor([[1, -8], [7, 0]], dtype=lucid.int4)
    turned = x.flip(0).roll(1, 1).rot90()
    picked = lucid.arange(10, 14)[lucid.arange(4).flip(0).roll(1)]
    assert not evaluations
    assert (turned.dtype, turned.tolist()) == (lucid.int4, [[7, 1], [0, -8]])
    assert picked.tolist() == [10, 13, 12, 11]
