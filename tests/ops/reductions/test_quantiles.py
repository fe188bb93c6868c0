from math import nan

import lucid
from tests.support.table import FLOATS, WIDE_FLOATS, Case, Data, Fails, T, table_test

GAPPY = Data([[3, nan, 1, 2], [4, 1, 3, 2], [nan, 5, 7, nan]])

CASES = [
    *[
        case
        for name in ("median", "nanmedian")
        for case in (
            Case(name, T(3, 4)).using(variants=("strided", "0-d")),
            Case(name, T(0)).using(dtypes=FLOATS, grad=0),
            Case(name, T(3, 4), 0, True),
            Case(name, T(2, 40), -1),
            Case(name, Data([1, 2, 2, 2, 3])),
            Case(name, GAPPY).using(dtypes=FLOATS),
            Case(name, GAPPY, 1).using(dtypes=FLOATS),
        )
    ],
    *[
        case.using(dtypes=WIDE_FLOATS)
        for name in ("quantile", "nanquantile")
        for case in (
            Case(name, T(3, 4), 0.3),
            Case(name, T(3, 4), T(2, low=0, high=1), keepdim=True),
            Case(name, T(3, 4, 2), T(5, low=0, high=1), 1),
            Case(name, GAPPY, Data([0, 0.4, 1]), 1, True),
            *[
                Case(name, T(6, 2), Data([0.1, 0.3, 0.75]), 0, interpolation=interpolation)
                for interpolation in ("lower", "higher", "midpoint", "nearest")
            ],
        )
    ],
    Case("nanquantile", Data([nan, nan]), 0.5).using(dtypes=WIDE_FLOATS, grad=0),
    Fails("quantile", T(3), 1.5, match="from 0 to 1, got 1.5"),
    Fails("quantile", T(3), Data([0.5, nan]), match="from 0 to 1, got nan"),
    Fails("quantile", T(3), 0.5, interpolation="cubic", match="interpolation"),
    Fails("quantile", T(3, dtype="int64"), 0.5, error=TypeError),
    Fails("median", T(0, dtype="int64"), match="no element"),
]

test_table = table_test(CASES)


def test_half_precision_middles_do_not_overflow(device):
    large = lucid.tensor([6e4, 6e4], dtype=lucid.float16)
    assert large.median().item() == large.quantile(0.5).item() == 60000
