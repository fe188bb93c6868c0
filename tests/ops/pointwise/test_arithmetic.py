import numpy as np
import pytest

import lucid
from tests.support.table import INTEGERS, Case, Fails, T, table_test

INEXACT = ("float32", "float64", "float16", "complex64")
DIVISOR = T(2, 1, low=1)

CASES = [
    *[Case(name, T(2, 3), T(3)) for name in ("add", "sub", "subtract", "rsub")],
    *[Case(name, T(2, 3), T(2, 1)) for name in ("mul", "multiply")],
    *[Case(name, T(2, 3), DIVISOR) for name in ("div", "divide", "true_divide")],
    *[Case(name, T(2, 3)) for name in ("neg", "negative", "positive")],
    *[Case(name, T(4), n) for name in ("add", "sub", "rsub", "mul", "div") for n in (3, -2.5)],
    *[Case(name, T(4), 1 + 2j).using(dtypes=("complex64", "float32")) for name in ("mul", "div")],
    *[Case(name, T(2, 3), T(3), alpha=3) for name in ("add", "sub", "rsub")],
    *[Case(name, T(3), T(3), alpha=-0.5) for name in ("add", "sub")],
    Case("sub", T(3), T(3), alpha=2j).using(dtypes=("complex64", "float32")),
    Case("mul", T(3), T(dtype="float32")),
    Case("add", T(3), T(3, dtype="int32")),
    *[
        Case("div", T(2, 3, low=-20, high=20), by, rounding_mode=mode).using(
            dtypes=("float32", "float64", *INTEGERS, "complex64")
        )
        for mode in ("trunc", "floor")
        for by in (DIVISOR, 3)
    ],
    Case("addcmul", T(2, 3), T(3), T(2, 1), value=2.5),
    Case("addcdiv", T(2, 3), T(3), DIVISOR, value=-2),
    Case("lerp", T(2, 3), T(3), T(2, 1)),
    Case("lerp", T(2, 3), T(3), 0.3).using(dtypes=INEXACT),
    Fails("add", T(2), T(3), match="broadcast"),
    Fails("add", T(2), "1", error=TypeError, match="tensor or a number"),
    Fails("add", T(2), T(2), alpha=0.5, match="alpha").using(dtypes=("int64",)),
    Fails("sub", 1, T(2, dtype="bool"), error=TypeError, match="~"),
    Fails("div", T(2), 2, rounding_mode="up", match="rounding_mode"),
    Fails("neg", 2.0, error=TypeError, match="must be a Tensor"),
]

test_table = table_test(CASES)


def test_operators_take_a_number_or_an_array_on_either_side(device):
    x = lucid.tensor([1.0, 4.0])
    results = [2 + x, 2 - x, 2 * x, 2 / x, 2**x, 9 // x, 9 % x, np.float32([2, 3]) * x]
    expected = [[3, 6], [1, -2], [2, 8], [2, 0.5], [2, 16], [9, 2], [0, 1], [2, 12]]
    assert [each.tolist() for each in results] == expected


def test_a_number_is_not_rounded_to_half_precision_first(device):
    assert (lucid.tensor([1e-3]).half() * 1e5).item() == 100.0625
    assert (lucid.tensor([1e4]).half() / 1e5).item() == np.float16(0.1)
    assert lucid.add(lucid.zeros(1).half(), lucid.tensor([1e-3]).half(), alpha=1e5) == 100.0625


def test_numbers_beyond_the_dtype_keep_their_value(device):
    assert (lucid.tensor([1], dtype=lucid.uint8) / 256).item() == 1 / 256
    assert (lucid.ones(1) * 10**20).item() == np.float32(1e20)
    assert (lucid.tensor([1, 2]).argmax() - 2).item() == -1


@pytest.mark.parametrize(
    ("dtype", "dividend", "at", "expected"),
    [("float16", 1000, 300.0, -1 / 90), ("float32", 1e-25, 1e-25, -1e25)],
)
def test_the_gradient_of_a_divisor_does_not_overflow(dtype, dividend, at, expected, device):
    x = lucid.tensor(at, dtype=dtype, requires_grad=True)
    (dividend / x).backward()
    assert x.grad.item() == pytest.approx(expected, rel=2e-3)


def test_scaling_keeps_float64_in_the_gradient():
    x = lucid.ones(1, dtype=lucid.float64, device="cpu", requires_grad=True)
    (x * 0.1 / 0.7).backward()
    assert x.grad.item() == 1 / 0.7 * 0.1


def test_lerp_is_exact_at_its_ends(device):
    start, end = lucid.tensor([1e8, 1e8]), lucid.tensor([0.1, 0.1])
    assert lucid.lerp(start, end, lucid.tensor([0.0, 1.0])).tolist() == [1e8, np.float32(0.1)]
