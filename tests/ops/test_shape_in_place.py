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
