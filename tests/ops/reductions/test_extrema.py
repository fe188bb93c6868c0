from math import inf, nan

import pytest

import lucid
from tests.support.table import FLOATS, Case, Data, Fails, T, table_test

TIES = Data([[1, 3, 3, 1], [2, 2, 2, 2], [0, 1, 0, 1]])
SPECIAL = Data([[1, nan, nan], [-inf, -inf, -inf], [inf, 0, nan], [inf, inf, -inf]])

CASES = [
    *[
        case.using(lenient=name.startswith("arg"))  # PyTorch's argmax refuses bool
        for name in ("max", "min", "amax", "amin", "argmax", "argmin")
        for case in (
            Case(name, T(3, 4)),
            Case(name, T(2, 3, 4), 1),
            Case(name, T(3, 4), -1, True),
            Case(name, TIES),
            Case(name, TIES, 1),
            Case(name, SPECIAL, 1).using(dtypes=FLOATS, grad=0),
        )
    ],
    Case("max", SPECIAL).using(dtypes=FLOATS),
    Case("min", SPECIAL, 0).using(dtypes=FLOATS),
    Case("max", T(3, 4), T(4)),
    Case("min", T(3, 4), other=T(4)),
    Case("amax", T(2, 3, 4), (0, 2)),
    Case("amin", T(2, 3, 4), (0, 2), keepdim=True),
    Case("argmax", T(3, 4), keepdim=True).using(dtypes=FLOATS),
    Case("aminmax", T(3, 4)),
    Case("aminmax", TIES, dim=0, keepdim=True),
    Fails("max", T(0, 3), 0, error=IndexError, match="no element"),
    Fails("max", T(3), 0, other=T(3), match="both"),
    Fails("argmin", T(3, dtype="complex64"), error=TypeError, match="no order"),
]

test_table = table_test(CASES)


@pytest.mark.parametrize("reduce", [lucid.max, lucid.amax])
def test_the_gradient_goes_to_a_nan(reduce, device):
    x = lucid.tensor([1, nan], requires_grad=True)
    reduce(x).backward()
    assert x.grad.tolist() == [0, 1]


def test_argmax_finds_the_first_true(device):
    assert lucid.tensor([False, True, True]).argmax().item() == 1


def test_positions_are_signed(device):
    assert (lucid.tensor([1, 2]).argmax() - 2).item() == -1


def test_indexing_with_positions_evaluates_nothing(evaluations):
    x = lucid.randn(5, 5) * 2
    found = [x.argmax(0), x.argmin(1), x.max(1).indices, x.min(0).indices, x.argsort()]
    found += [x.topk(2).indices, x.sort().indices, x.median(0).indices, x.cummax(0).indices]
    picked = [x[positions] for positions in found]
    assert not evaluations
    lucid.eval(picked)
    assert evaluations
