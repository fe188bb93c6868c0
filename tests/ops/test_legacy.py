import pytest

import lucid
from tests.support.table import Case, table_test

CASES = [Case(name, [[1, 0]]) for name in ("FloatTensor", "LongTensor", "BoolTensor")]

test_table = table_test(CASES)


def test_ints_are_sizes():
    assert lucid.Tensor(2, 3).tolist() == lucid.LongTensor(2, 3).tolist() == [[0] * 3] * 2
    assert lucid.Tensor().shape == lucid.Size([0])
    with pytest.raises(TypeError, match="either sizes"):
        lucid.Tensor(1.5, 2)
