from math import inf, nan

import numpy as np
import pytest

import lucid
from tests.support.table import FLOATS, REALS, Case, Data, Fails, Index, T, table_test

DISTINCT = Index([[2, 0, 1], [0, 3, 2]])
REPEATED = Index([[2, 0, 1], [2, 0, 2]])
MASK = Data([True, False, True], "bool")
REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")
COMPLEX_VALUES = {"dtypes": ("complex64",), "grad": 0, "variants": ()}  # PyTorch has no gradient

CASES = [
    Case("scatter", T(4, 3), 0, DISTINCT, T(2, 3)),
    Case("scatter", T(3, 4), -1, DISTINCT, T(3, 5)).using(grad=0),
    Case("scatter", T(4, 3), 0, REPEATED, 2),
    Case("scatter", T(4, 3), 0, Data([[1, 0]], "int32"), value=1),
    Case("scatter", T(4, 3), 0, REPEATED, 2, reduce="add").using(peer_gap="aten::scatter"),
    Case("scatter", T(4, 3), 0, REPEATED, T(2, 3), reduce="multiply").using(
        peer_gap="aten::scatter"
    ),
    Case("scatter", T(), 0, Index(0), T()),
    Case("scatter", T(2, 3), 0, Index(np.zeros((0, 3))), T(0, 3)).using(
        peer_gap="invalid gradient"
    ),
    Case("scatter_add", T(4, 3), 0, REPEATED, T(2, 3)),
    Case("scatter_add", T(2, 3, 2), 1, Index([[[2], [2]], [[0], [1]]]), T(2, 2, 1)),
    Case("scatter_add", T(40), 0, Index([7, 7]), T(2)),
    *[
        Case("scatter_reduce", T(4, 3), 0, REPEATED, T(2, 3), name, include_self=keep).using(**how)
        for name in REDUCTIONS
        for keep in (True, False)
        for how in ({"dtypes": REALS}, COMPLEX_VALUES)
        if name not in ("amax", "amin") or how is not COMPLEX_VALUES
    ],
    Case(
        "scatter_reduce", Data([3, 5, 1]), 0, Index([0, 0, 1, 1]), Data([5, 5, 5, 2]), "amax"
    ).using(dtypes=FLOATS),
    Case(
        "scatter_reduce",
        Data([2, 0, 3, 0]),
        0,
        Index([0, 0, 1, 2, 2, 3]),
        Data([0, 4, 5, 0, 0, 0]),
        "prod",
    ).using(dtypes=FLOATS, grad=1),
    Case("index_add", T(3, 4), 1, Index([3, 0, 3]), T(3, 3)),
    Case("index_add", T(3), 0, Index([1, 1]), T(2), alpha=2),
    Case("index_add", T(3, 2), 0, Index(1), T(1, 2), alpha=-0.5).using(dtypes=FLOATS),
    Case("index_add", T(), 0, Index([0]), T()),
    Case("index_copy", T(2, 4, 2), 1, Index([3, 0]), T(2, 2, 2)),
    Case("index_copy", T(4), 0, Index([3, 0]), T(2)),
    Case("index_fill", T(3, 4), 1, Index([-1, 0, 3]), 1),
    Case("index_fill", T(3, 4), 0, Index([2, 2]), T()),
    Case("index_put", T(3, 4), (Index([0, -1]), Index([[1], [2]])), T(2)),
    Case("index_put", T(3, 4), (Index([1, 1]),), T(2, 4), accumulate=True),
    Case("index_put", T(3, 4), (MASK,), T(), True),
    Case("masked_select", T(2, 3), MASK),
    Case("masked_select", T(2, 1), MASK),
    Case("masked_select", T(2), Data(False, "bool")),
    Case("masked_scatter", T(2, 3), MASK, T(5)),
    Case("masked_scatter", T(3), Data([[True], [False]], "bool"), T(3, 3)),
    Case("masked_scatter", T(3), Data(False, "bool"), T(0)),
    Fails("scatter", T(3), 0, Index([3]), 1.0, error=IndexError, match="index 3 .* size 3"),
    Fails("scatter", T(3), 0, Index([-1]), 1.0, error=IndexError),
    Fails("scatter", T(2, 2), 1, Index([[2]]), 1.0, error=IndexError),
    Fails("scatter", T(0), 0, Index([0]), 1.0, error=IndexError),
    Fails("scatter", T(3), 0, T(1), 1.0, error=TypeError, match="integer"),
    Fails("scatter", T(3), 0, Index([0]), error=TypeError),
    Fails("scatter", T(3), 0, Index([0]), Index([1]), error=TypeError, match="cast"),
    Fails("scatter", T(3), 0, Index([0]), 1.0, reduce="amax", match="scatter_reduce"),
    Fails("scatter_add", T(3), 0, Index([0, 1]), T(1), match="fit within"),
    Fails("scatter_add", T(3, 2), 0, DISTINCT, T(2, 3), match="fit within"),
    Fails("scatter_add", T(3, 2), 0, Index([0]), T(1), match="one rank"),
    Fails("scatter_reduce", T(3), 0, Index([0]), T(1), "median"),
    Fails("scatter_reduce", T(3), 0, Index([0]), T(1), "amax").using(dtypes=("complex64",)),
    Fails("index_add", T(3), 0, Index([3]), T(1), error=IndexError),
    Fails("index_add", T(3, 2), 0, Index([0, 1]), T(1, 2), match=r"shape \(2, 2\)"),
    Fails("index_add", Index([1]), 0, Index([0]), Index([1]), alpha=0.5, match="alpha"),
    Fails("index_copy", T(3), 0, Index([-1]), T(1), error=IndexError),
    Fails("index_fill", T(3), 0, Index([-4]), 0, error=IndexError),
    Fails("index_fill", T(3), 0, MASK, 0, error=TypeError),
    Fails("index_fill", T(3), 0, Index([[0]]), 0, error=IndexError, match="1-D"),
    Fails("index_put", T(3), (Index([3]),), T(1), error=IndexError),
    Fails("index_put", T(3), (MASK,), T(3), match="broadcast"),
    Fails("index_put", T(3), Index([0]), T(1), error=TypeError, match="tuple"),
    Fails("masked_select", T(3), Index([1, 0, 1]), error=TypeError, match="bool"),
    Fails("masked_select", T(2), MASK, match="broadcast"),
    Fails("masked_scatter", T(2, 3), MASK, T(3), match="selects 4 .* only 3"),
    Fails("masked_scatter", T(3), MASK, T(0), match="selects 2 .* only 0"),
]

test_table = table_test(CASES)


def into_one_slot(start, values, reduce, **options):
    index = lucid.zeros(len(values), dtype=lucid.int64)
    return start.scatter_reduce(0, index, values, reduce, **options)


@pytest.mark.parametrize("dtype", [lucid.float16, lucid.bfloat16])
def test_half_precision_is_accumulated_in_float32(device, dtype):
    start, ones = lucid.zeros(1, dtype=dtype), lucid.ones(4096, dtype=dtype)
    index = lucid.zeros(4096, dtype=lucid.int64)
    assert start.scatter_add(0, index, ones).item() == 4096
    assert start.index_add(0, index, ones, alpha=2).item() == 8192
    assert start.index_put((index,), ones, accumulate=True).item() == 4096
    assert into_one_slot(start, ones * 100, "mean", include_self=False).item() == 100


def test_an_integer_mean_does_not_wrap_and_rounds_down(device):
    values = lucid.tensor([-100, -100, -101], dtype=lucid.int8)
    assert into_one_slot(values[:1], values, "mean").item() == -101


@pytest.mark.parametrize("reduce", ["amax", "amin"])
@pytest.mark.parametrize("position", range(3))
def test_nan_wins_an_extreme_and_takes_its_gradient(device, reduce, position):
    x = lucid.tensor([nan if i == position else i for i in range(3)], requires_grad=True)
    result = into_one_slot(x[:1], x[1:], reduce)
    result.backward()
    assert np.isnan(result.item())
    assert x.grad.tolist() == [i == position for i in range(3)]


@pytest.mark.parametrize("value", [0.0, -inf])
def test_an_excluded_start_takes_no_share_of_a_tie(device, value):
    x = lucid.full((3,), value, requires_grad=True)
    into_one_slot(x[:1], x[1:], "amax", include_self=False).backward()
    assert x.grad.tolist() == [0, 0.5, 0.5]


def test_derivatives_of_a_product_of_zeros_are_right_at_every_order():
    x = lucid.tensor([5.0, 0, 0, 0], requires_grad=True)
    derivative = into_one_slot(x[:1], x[1:], "prod")
    for position, expected in [(1, [0, 0, 0, 0]), (2, [0, 0, 0, 0]), (3, [0, 0, 0, 5])]:
        (grad,) = lucid.autograd.grad(derivative, x, create_graph=True)
        assert grad.tolist() == expected
        derivative = grad[position]


def test_the_gradient_of_a_complex_product_is_conjugated(device):
    z = lucid.tensor([1 + 2j, 3j, 2], requires_grad=True)
    into_one_slot(z[:1], z[1:], "prod").real.backward()
    assert z.grad.tolist() == [-6j, 2 - 4j, -6 - 3j]


def test_the_unused_part_of_src_gets_a_zero_gradient(device):
    src = lucid.ones(3, requires_grad=True)
    lucid.zeros(2).scatter(0, lucid.tensor([1, 0]), src).backward(lucid.tensor([3.0, 4.0]))
    assert src.grad.tolist() == [4, 3, 0]


def test_a_failed_write_changes_nothing(device):
    x = lucid.zeros(3)
    for write in (x.scatter_, x.scatter_add_, x.index_add_, x.index_copy_):
        with pytest.raises(IndexError):
            write(0, lucid.tensor([0, 1]) + 2, lucid.ones(2))
    assert x.tolist() == [0, 0, 0]


def test_selections_keep_int4_and_stay_lazy(evaluations):
    x, new = lucid.zeros(4, dtype=lucid.int4), lucid.tensor([7, -8, 1, 2], dtype=lucid.int4)
    index = lucid.arange(2)
    x = x.scatter(0, index.flip(0), new).index_copy(0, index[:1], new[2:3])
    x = x.index_fill(0, [-1], 3).masked_scatter(lucid.arange(4) == 2, new)
    assert not evaluations
    assert (x.dtype, x.tolist()) == (lucid.int4, [1, 7, 7, 3])
    for reduce in REDUCTIONS:
        with pytest.raises(TypeError, match="int4"):
            x.scatter_reduce(0, index, new, reduce)
