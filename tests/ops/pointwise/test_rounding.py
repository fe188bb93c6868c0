import pytest

import lucid
from tests.support.table import WIDE_FLOATS, Case, Data, Fails, T, table_test

CASES = [
    *[Case(name, T(2, 3)) for name in ("floor", "ceil", "trunc", "fix", "round", "frac")],
    Case("round", Data([0.5, 1.5, 2.5, -0.5, -1.5])).using(dtypes=("float32", "float16")),
    *[Case("round", T(8, high=900), decimals=n).using(dtypes=WIDE_FLOATS) for n in (2, -1, -3)],
    Fails("round", T(2), decimals=-3, match="digits").using(dtypes=("int8",)),
    Fails("round", T(2), decimals=0.5, error=TypeError, match="integer"),
]

test_table = table_test(CASES)


@pytest.mark.parametrize(
    ("dtype", "value", "decimals", "expected"),
    [
        ("int32", 1234567891, -1, 1234567890),
        ("int64", 2**62 + 1, -1, round(2**62 + 1, -1)),
        ("int64", 2**62 + 1, 3, 2**62 + 1),
        ("int8", -25, -1, -20),
        ("uint8", 35, -1, 40),
        ("float16", 1000, 2, 1000),
        ("float32", 2.0**100, 20, 2.0**100),
        ("float32", 2.5, 400, 2.5),
        ("float32", 2.5, -400, 0),
        ("float64", 0.123456, 3, 0.123),
    ],
)
def test_decimals(dtype, value, decimals, expected):
    x = lucid.tensor(value, dtype=dtype, device="cpu")
    assert x.round(decimals=decimals).item() == expected
