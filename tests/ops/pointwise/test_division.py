import itertools
import math
import operator

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._ops.pointwise import division
from tests.support.table import Case, Data, T, table_test

CASES = [
    Case(name, T(2, 3, low=-20, high=20), by).using(dtypes=dtypes, peer_gap=gap)
    for name, gap in [("floor_divide", "aten::floor_divide"), ("remainder", None), ("fmod", None)]
    for by, dtypes in [
        (T(3, low=1), ("float32", "float64", "int64", "uint8", "bool", "complex64")),
        (T(2, 1, low=-5, high=-1), ("float32", "int64", "int8")),
        (2.5, ("float32", "float16", "bfloat16", "int64")),
        (Data(4, "int64"), ("int32", "float32")),
    ]
]

test_table = table_test(CASES)


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


EXACT = [
    (lucid.floor_divide, operator.floordiv),
    (lucid.remainder, operator.mod),
    (lucid.fmod, lambda a, b: a - b * truncated(a, b)),
    (lambda a, b: lucid.div(a, b, rounding_mode="trunc"), truncated),
]
DIVISIONS = [function for function, _ in EXACT]


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64", "uint8", "uint32", "uint64"])
@pytest.mark.parametrize(("function", "exact"), EXACT)
def test_integers_are_exact_up_to_their_extremes(function, exact, dtype, device):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    values = [n for n in (low, low + 1, -7, -2, -1, 0, 1, 2, 7, high - 1, high) if n >= low]
    pairs = [(a, b) for a, b in itertools.product(values, values) if b]
    a, b = lucid.tensor(np.array(pairs, dtype)).unbind(1)
    wrapped = [(exact(*pair) - low) % (high - low + 1) + low for pair in pairs]
    assert function(a, b).tolist() == wrapped


@pytest.mark.parametrize("function", DIVISIONS)
def test_an_integer_zero_raises_at_the_call(function, device):
    x = lucid.tensor([5, 6])
    for zero in (0, False, lucid.tensor([1, 0]), (x > 5).long(), x > 5):
        with pytest.raises(ZeroDivisionError, match="integer division by zero"):
            function(x, zero)
    assert function(x[:0], 0).shape == (0,)


@pytest.mark.parametrize("function", DIVISIONS)
def test_a_divisor_that_cannot_be_zero_stays_lazy(function, evaluations):
    x = lucid.arange(5)
    function(x, 3), function(x, -1), function(x, x + 1), function(x.float(), x)
    with pytest.raises(ZeroDivisionError):
        function(x, 0)
    assert not evaluations


@pytest.mark.parametrize(
    "kernel",
    [division._floor_quotient, division._truncated_quotient, division._remainder, division._fmod],
)
def test_kernels_survive_a_zero_whose_check_is_deferred(kernel):
    assert (
        kernel(mx.array([5]), mx.array([0])).tolist()
        == kernel(mx.array([5]), mx.array([1])).tolist()
    )


def test_floats_floor_the_exact_quotient(device):
    a, b = lucid.tensor([1.0, 1.0, math.inf, 0.0]), lucid.tensor([0.1, -math.inf, 0.1, -1.0])
    assert str((a // b).tolist()) == "[9.0, -1.0, nan, -0.0]"
