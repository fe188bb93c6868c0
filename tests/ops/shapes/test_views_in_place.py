import pytest

import lucid
from tests.support.table import Case, T, table_test


def then_written(name):
    def call(xp, x, *args):
        base = x.clone().contiguous()
        view = base[...]
        assert getattr(view, name)(*args) is view
        view[0] = 1
        return view, base

    return call


CASES = [
    Case(name, T(2, 1), *args).using(call=then_written(name), variants=("strided",))
    for name, args in {"squeeze_": (), "unsqueeze_": (1,), "transpose_": (0, 1), "t_": ()}.items()
]

test_table = table_test(CASES)


def test_a_leaf_changes_shape_only_under_no_grad(device):
    x = lucid.ones(2, requires_grad=True)
    with pytest.raises(lucid.AutogradError, match="no_grad"):
        x.unsqueeze_(0)
    with lucid.no_grad():
        x.unsqueeze_(0)
    x.sum().backward()
    assert x.grad.tolist() == [[1, 1]]


def test_earlier_views_keep_their_place_in_the_history(device):
    x = lucid.ones(2, 2, requires_grad=True)
    y = x * 1
    row = y[0]
    y.t_()
    row *= 2
    y *= 3
    (y.sum() + row.sum()).backward()
    assert x.grad.tolist() == [[12, 12], [3, 3]]
