from math import inf, nan

import pytest

import lucid
from tests.support.table import FLOATS, REALS, Case, Data, Fails, Index, T, table_test

STEPS = Data([0, 1, 1, 2, 2, 2, 4])
ROWS = Data([[0, 1, 1, 2, 4], [1, 1, 1, 3, 3]])
NUMBERS = tuple(name for name in REALS if name != "bool")

CASES = [
    Case("nonzero", T(3, 4, low=-1, high=2)),
    Case("nonzero", T(3, 4, low=-1, high=2), as_tuple=True),
    Case("nonzero", Data([0, nan, -0.0, inf])).using(dtypes=FLOATS),
    Case("nonzero", Data(0)),
    Case("argwhere", ROWS),
    *[
        case.using(dtypes=NUMBERS)
        for right in (False, True)
        for case in (
            Case("searchsorted", STEPS, T(3, 4, low=-1, high=6), right=right),
            Case("searchsorted", ROWS, T(2, 20, low=-1, high=6), right=right),
            Case("searchsorted", STEPS, 1.5, right=right),
            Case("bucketize", T(3, 4, low=-1, high=6), STEPS, right=right, out_int32=True),
        )
    ],
    Case("searchsorted", STEPS, 300).using(dtypes=("int8",)),
    Case("searchsorted", T(0), T(3)).using(variants=()),
    Case("searchsorted", ROWS, Data([[nan, inf], [-inf, nan]])).using(dtypes=FLOATS),
    Case("searchsorted", Data([2, 0, 1]), T(5), side="right", sorter=Index([1, 2, 0])),
    Case("bucketize", 2, STEPS).using(dtypes=NUMBERS),
    Fails("searchsorted", STEPS, T(2), side="left", right=True, match="side"),
    Fails("searchsorted", ROWS, T(3, 2), match="last dimension"),
    Fails("searchsorted", T(2), T(2), sorter=Index([0, 2]), error=IndexError),
    Fails("bucketize", T(2, 2), ROWS, match="1-D"),
]

test_table = table_test(CASES)


@pytest.mark.parametrize("shape", [(-1,), (1, -1)])
def test_nan_is_searched_where_sort_puts_it(shape, device):
    sequence = lucid.tensor([1, 2, nan, nan]).reshape(shape)
    values = lucid.tensor([2, inf, nan]).reshape(shape)
    assert lucid.searchsorted(sequence, values).flatten().tolist() == [1, 2, 2]
    assert lucid.searchsorted(sequence, values, right=True).flatten().tolist() == [2, 2, 4]
