import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as hnp

import lucid
from tests.support.strategies import numbered
from tests.support.table import Case, Fails, Index, T, table_test

CASES = [
    Case("tensor_split", T(7, 2), 3),
    Case("tensor_split", T(2, 3), 5, dim=-1),
    Case("tensor_split", T(7, 2), [5, -5, 12]),
    Case("tensor_split", T(7, 2), Index([1, 3])),
    Case("tensor_split", T(7, 2), Index(2)),
    Case("split", T(7, 2), 3),
    Case("split", T(2, 5), [1, 0, 4], 1),
    Case("chunk", T(6, 2), 4),
    Case("chunk", T(2, 5), 2, -1),
    Case("hsplit", T(2, 6), 3),
    Case("hsplit", T(5), [2]),
    Case("vsplit", T(4, 2), 2),
    Case("dsplit", T(1, 2, 4), [1, 3]),
    Case("unbind", T(3, 2)),
    Case("unbind", T(3, 2), -1),
    Case("narrow", T(5, 2), 0, 1, 3),
    Case("narrow", T(2, 5), -1, Index(-2), 2),
    Case("select", T(3, 4), 1, -1),
    Fails("tensor_split", T(), 2, error=lucid._C.engine.InvalidArgument, match="0-d"),
    Fails("tensor_split", T(4), 0, error=lucid._C.engine.InvalidArgument, match="got 0"),
    Fails("tensor_split", T(4), -1, match="^tensor_split: .*from 1 .* got -1"),
    Fails("tensor_split", T(4), 2**31 - 1, error=MemoryError),
    Fails("tensor_split", T(4), 2, dim=1, error=IndexError, match="dim 1 .* -1 to 0"),
    Fails("tensor_split", T(4), 2.0, error=TypeError),
    Fails("tensor_split", T(4), [1.5], error=TypeError),
    Fails("tensor_split", T(4), [[1]], error=TypeError),
    Fails("split", T(5), [2, 2], match=r"\[2, 2\] .* add up to 5"),
    Fails("split", T(5), [6, -1]),
    Fails("split", T(5), 0, match="positive"),
    Fails("chunk", T(5), 0, match="positive"),
    Fails("hsplit", T(2, 5), 2, match="use tensor_split"),
    Fails("vsplit", T(4), 2),
    Fails("narrow", T(5), 0, 6, 0, error=IndexError),
    Fails("narrow", T(5), 0, 3, 3, match="0 to 2"),
    Fails("select", T(5), 0, 5, error=IndexError),
]

test_table = table_test(CASES)


@pytest.mark.parametrize(
    ("cuts", "expected"),
    [(3, [(4,), (3,), (3,)]), ([2, 5], [(2,), (3,), (5,)]), ([5, 2, 12], [(5,), (0,), (8,), (0,)])],
)
def test_documented_examples(device, cuts, expected):
    pieces = lucid.tensor_split(lucid.arange(10), cuts)
    assert type(pieces) is list
    assert [piece.shape for piece in pieces] == expected


@given(
    st.data(),
    hnp.array_shapes(min_side=0, max_side=7),
    st.integers(1, 9) | st.lists(st.integers(-10, 10), max_size=4),
)
def test_tensor_split_is_numpy_array_split(device, data, shape, cuts):
    array, dim = numbered(shape), data.draw(st.integers(-len(shape), len(shape) - 1))
    pieces = lucid.tensor_split(lucid.tensor(array), cuts, dim)
    for piece, expected in zip(pieces, np.array_split(array, cuts, dim), strict=True):
        np.testing.assert_array_equal(piece.numpy(), expected, strict=True)


def test_pieces_write_through_and_see_their_base(device):
    x = lucid.zeros(5)
    first, second = x.tensor_split(2)
    second += 1
    x *= 3
    assert (first.tolist(), second.tolist(), x.tolist()) == ([0, 0, 0], [3, 3], [0, 0, 0, 3, 3])
