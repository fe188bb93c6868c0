import itertools
from math import inf, nan

import numpy as np
import pytest

import lucid
from tests.support.table import Case, Data, DType, Fails, Index, T, table_test

CASES = [
    Case("diag", T(3)),
    Case("diag", Data([inf, nan]), -2).using(dtypes=("float32",)),
    Case("diag", T(3, 4), 1),
    Case("diag_embed", T(2, 3)).using(variants=("strided", "empty first", "empty last")),
    Case("diag_embed", T(2, 3), 1, 2, 0).using(variants=("strided", "empty last")),
    Case("diagflat", T(2, 2), -1),
    Case("tril", T(2, 3, 4)),
    Case("tril", T(4, 3), -1),
    Case("tril", T(2, 3), 2**40),
    Case("triu", T(2, 3, 4), 1),
    Case("triu", T(3, 2), diagonal=-(2**40)),
    Case("triu", Data([[1, inf], [nan, 2]])).using(dtypes=("float32",)),
    Case("tril_indices", 4, 3, -1).using(dtypes=("int64",)),
    Case("triu_indices", 3, 4, 1, dtype=DType("int32")).using(dtypes=("int64",)),
    Case("block_diag", T(2, 3), T(2), T(), Index([[1], [2]])).using(variants=("strided",)),
    Case("block_diag").using(dtypes=("float32",)),
    Fails("diag", T(2, 2, 2), match="diag_embed"),
    Fails("diag", T(2), 2**31, match=r"2\*\*31"),
    Fails("diag", T(2), 2**30, error=MemoryError),
    Fails("diag_embed", T(2), 0, 1, -1, match="twice"),
    Fails("diag_embed", T(), match="0-d"),
    Fails("tril", T(3), match="2 dimensions"),
    Fails("tril_indices", -1, 2),
    Fails("triu_indices", 2**20, 2**20, match=r"2\*\*31"),
    Fails("triu_indices", 2, 2, dtype=DType("float32"), error=TypeError),
    Fails("block_diag", T(2, 2, 2)),
]

test_table = table_test(CASES)


@pytest.mark.parametrize("name", ["tril_indices", "triu_indices"])
def test_triangle_indices_agree_with_numpy(device, name):
    for rows, columns, offset in itertools.product((0, 1, 4), (0, 1, 3), (-5, -2, 0, 1, 3)):
        expected = np.stack(getattr(np, name)(rows, offset, columns))
        assert getattr(lucid, name)(rows, columns, offset).tolist() == expected.tolist()


@pytest.mark.parametrize("make", [lambda x: x.expand(2, 2).tril(), lucid.diag])
def test_the_new_zeros_count_towards_a_known_range(device, make):
    index = make(lucid.tensor([-1, -1]))
    assert lucid.tensor([5, 6])[index][0].tolist() == [6, 5]
    low, high = index._storage.value.bounds
    assert (low, high) == (-1, 0)


def test_int4_passes_through(device):
    x = lucid.tensor([-8, 7], dtype=lucid.int4)
    result = lucid.block_diag(x.diag().triu(), x)
    assert result.dtype is lucid.int4
    assert result.tolist() == [[-8, 0, 0, 0], [0, 7, 0, 0], [0, 0, -8, 7]]


def test_an_empty_block_still_moves_the_next_one_along(device):
    x = lucid.tensor(1.0, requires_grad=True)
    result = lucid.block_diag(lucid.zeros(0, 2), lucid.zeros(0), x)
    result.backward(lucid.tensor([[1.0, 2, 3], [4, 5, 6]]))
    assert (result.tolist(), x.grad.item()) == ([[0, 0, 0], [0, 0, 1]], 6)
