import pytest

import lucid
from tests.support.table import Case, table_test

CASES = [Case(name, [[1, 0]]) for name in ("FloatTensor", "LongTensor", "BoolTensor")]

test_table = table_test(CASES)


@pytest.mark.parametrize("make", [lucid.FloatTensor, lucid.LongTensor, lucid.BoolTensor])
def test_a_constructor_stands_for_its_dtype(device, make):
    converted = lucid.tensor([1, 0], dtype=lucid.int8).type(make)
    assert (converted.dtype, converted.tolist()) == (make([1]).dtype, [1, 0])


def test_ints_are_sizes():
    assert lucid.Tensor(2, 3).tolist() == lucid.LongTensor(2, 3).tolist() == [[0] * 3] * 2
    assert lucid.Tensor().shape == lucid.Size([0])
    with pytest.raises(TypeError, match="either sizes"):
        lucid.Tensor(1.5, 2)
