import math

import pytest

import lucid
from tests.support.table import FLOATS, INTEGERS, Case, Data, Fails, T, table_test

RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")
ALIASES = ("not_equal", "less", "less_equal", "greater", "greater_equal")
KINDS = ("isnan", "isinf", "isfinite", "isposinf", "isneginf", "isreal")
SPECIAL = Data([0, 1, math.nan, math.inf, -math.inf])
NEARBY = Data([1e-9, 1.001, math.nan, math.inf, math.inf])

CASES = [
    *[Case(name, Data([0, 1, 2]), Data([[1], [0]])) for name in RELATIONS + ALIASES],
    *[Case(name, Data([0.1, 0.3]), 0.1).using(dtypes=FLOATS) for name in RELATIONS],
    *[Case(name, T(2, 3)) for name in KINDS],
    *[Case(name, SPECIAL).using(dtypes=(*FLOATS, "complex64")) for name in KINDS],
    Case("equal", Data([1, 2]), Data([1, 2], "int32")),
    Case("equal", T(2), T(2)),
    Case("equal", Data([1]), Data([[1]])),
    *[Case(name, T(4, 3), T(3), 0.3, 1) for name in ("isclose", "allclose")],
    *[
        Case("isclose", SPECIAL, NEARBY, equal_nan=flag).using(dtypes=("float32", "complex64"))
        for flag in (False, True)
    ],
    *[
        Case("isin", T(3, 4, high=9), T(size, high=9), invert=flag).using(dtypes=INTEGERS)
        for size in (2, 9)
        for flag in (False, True)
    ],
    Case("isin", SPECIAL, SPECIAL).using(dtypes=FLOATS),
    Case("isin", T(5), 1).using(dtypes=INTEGERS),
    Case("isin", 1, T(9)).using(dtypes=INTEGERS),
    Fails("isclose", T(2), T(2), rtol=-1, match="rtol=-1"),
]

test_table = table_test(CASES)


@pytest.mark.parametrize(
    ("dtype", "a", "b", "atol", "expected"),
    [
        ("uint8", 5, 6, 2, True),
        ("int8", -128, 127, 2, False),
        ("int64", 2**60, 2**60 + 3, 2, False),
        ("float64", 1e-60, 2e-60, 1e-50, True),
        ("float64", 1e-60, 2e-60, 1e-70, False),
    ],
)
def test_closeness_is_measured_without_wrapping_or_rounding(dtype, a, b, atol, expected):
    a, b = (lucid.tensor([each], dtype=dtype, device="cpu") for each in (a, b))
    assert lucid.allclose(a, b, rtol=0, atol=atol) is expected


def test_a_number_beyond_the_dtype_is_compared_by_its_value(device):
    x = lucid.tensor([200], dtype=lucid.uint8)
    assert [bool(each) for each in (x > 300, x == -56, x > -1)] == [False, False, True]
