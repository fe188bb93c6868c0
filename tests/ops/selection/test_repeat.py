import pytest

import lucid
from tests.support.table import Case, Data, Fails, Index, T, table_test

CASES = [
    Case("repeat", T(2, 3), 2, 1, 3),
    Case("repeat", T(2, 3), (0, 2)),
    Case("repeat", T(), ()),
    Case("tile", T(2, 3), (2,)),
    Case("tile", T(3), dims=(2, 2)),
    Case("repeat_interleave", T(2, 3), 2),
    Case("repeat_interleave", T(2, 3), 3, 0, output_size=6).using(variants=("strided",)),
    Case("repeat_interleave", T(2, 3), 0, -1),
    Case("repeat_interleave", T(2, 5), Index([0, 2, 0, 3, 0]), 1),
    Case("repeat_interleave", T(2, 2), Index([1, 0, 2, 1]), output_size=4),
    Case("repeat_interleave", T(2, 3), Index([2]), dim=0),
    Case("repeat_interleave", T(2, 3), Index(2), dim=1),
    Case("repeat_interleave", T(2), Index([0, 0])),
    Case("repeat_interleave", Data([2, 0, 1])).using(
        dtypes=("int64", "int32", "float32"), call=lambda xp, counts: xp.repeat_interleave(counts)
    ),
    Case("meshgrid", T(2), T(3), T(), indexing="ij"),
    Case("meshgrid", [T(2), T(3), T(4)], indexing="xy"),
    Case("meshgrid", T(2), indexing="xy"),
    Case("cartesian_prod", T(2), T(3), T(2)),
    Case("cartesian_prod", T(2)),
    Fails("repeat", T(2, 3), 2, match="tile"),
    Fails("repeat", T(0), -1, match="negative"),
    Fails("repeat", T(2), 2**30, match=r"2\*\*31"),
    Fails("tile", T(2), (2**29, 2**29), error=MemoryError),
    Fails("repeat_interleave", T(2), -1, match="negative"),
    Fails("repeat_interleave", T(2), 1.5, error=TypeError),
    Fails("repeat_interleave", T(2), 2, output_size=3, match="add up to 4"),
    Fails("repeat_interleave", T(2), Index([3, -1]), match="got -1"),
    Fails("repeat_interleave", T(2), Index([1, 2]), output_size=9, match="add up to 3"),
    Fails("repeat_interleave", T(4), Index([2**62] * 4), output_size=0, match=r"2\*\*31"),
    Fails("repeat_interleave", T(2), Index([1, 2, 3]), match="one count, or 2"),
    Fails("meshgrid", T(2, 2), match="1-D"),
    Fails("meshgrid", T(2), Index([1]), error=TypeError),
    Fails("meshgrid", T(2), indexing="ji"),
    Fails("cartesian_prod", T(2), T()),
]

test_table = table_test(CASES)


@pytest.mark.parametrize("name", ["repeat", "repeat_interleave"])
def test_the_gradient_of_many_half_precision_copies_is_accurate(device, name):
    x = lucid.ones(2, dtype=lucid.bfloat16, requires_grad=True)
    copies = getattr(x, name)(4096)
    copies.backward(lucid.ones_like(copies))
    assert x.grad.tolist() == [4096, 4096]


def test_int4_and_known_ranges_pass_through(evaluations):
    small = lucid.tensor([-8, 7], dtype=lucid.int4).repeat_interleave(2).tile(2)
    picked = lucid.arange(5, 7)[lucid.cartesian_prod(lucid.arange(2), lucid.arange(1).repeat(1))]
    assert not evaluations
    assert (small.dtype, small.tolist()) == (lucid.int4, [-8, -8, 7, 7] * 2)
    assert picked.tolist() == [[5, 5], [6, 5]]
