import math
from math import inf, nan

import numpy as np
import pytest

import lucid
from tests.support.table import FLOATS, Case, Data, DType, Fails, T, table_test

SPECIAL = [[-inf, 0, 1], [-inf, -inf, -inf], [inf, 0, 1], [nan, 0, 1], [1e4, 1e4, -1e4]]

CASES = [
    *[
        case
        for name in ("softmax", "log_softmax", "logsumexp")
        for case in (
            Case(name, T(3, 4), -1),
            Case(name, T(2, 3, 4), 1),
            Case(name, T(2, 300), 1).using(dtypes=("float32", "float64")),
            Case(name, Data(SPECIAL), 1).using(dtypes=FLOATS, grad=0),
            Case(name, Data(np.transpose(SPECIAL)), 0).using(dtypes=FLOATS, grad=0),
            Case(name, Data(np.tile(SPECIAL, 100)), 1).using(dtypes=("float32",), grad=0),
            Case(name, Data([-inf, 0, 1]), 0).using(dtypes=("float32",)),
        )
    ],
    Case("softmax", T(3, 4), 0, DType("float32")).using(dtypes=("float16", "int64")),
    Case("log_softmax", Data([1e9, 1e9]), 0).using(dtypes=("float32",)),
    Case("logsumexp", T(2, 3, 4), (0, 2), True),
    Fails("softmax", T(3, dtype="int64"), 0, error=TypeError, match="float"),
    Fails("log_softmax", T(3), 1, error=IndexError),
]

test_table = table_test(CASES)


@pytest.mark.parametrize("dtype", [lucid.float16, lucid.bfloat16])
def test_half_precision_shares_sum_to_one(dtype, device):
    shares = lucid.zeros(10000, dtype=dtype).softmax(0)
    assert shares.float().sum().item() == pytest.approx(1, rel=4e-3)


@pytest.mark.parametrize("dim", [0, 1])
def test_long_lanes_are_accurate(dim, device):
    length = 10**6
    logits = lucid.full((length, 2), -2.0)
    logits[0] = 0
    total = 1 + (length - 1) * math.exp(-2)
    logits = logits.movedim(0, dim).contiguous().requires_grad_()
    assert logits.softmax(dim)[0, 0].item() == pytest.approx(1 / total, rel=3e-6)
    assert logits.logsumexp(dim)[0].item() == pytest.approx(math.log(total), abs=3e-6)
    logs = logits.log_softmax(dim)
    assert logs[0, 0].item() == pytest.approx(-math.log(total), abs=3e-6)
    logs.backward(lucid.full_like(logs, 0.1))
    assert logits.grad[0, 0].item() == pytest.approx(0.1 - 0.1 * length / total, rel=1e-5)
