import pytest

import lucid
from tests.support.peers import peer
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


@pytest.mark.parametrize("name", ["FloatTensor", "LongTensor", "BoolTensor"])
def test_isinstance_tests_the_dtype(device, name):
    def answers(xp):
        tensors = [xp.ones(1, dtype=each) for each in (xp.float32, xp.int64, xp.int32, xp.bool)]
        others = [xp.nn.Parameter(xp.ones(1)), [1], 1.0]
        return [isinstance(each, getattr(xp, name)) for each in tensors + others]

    assert answers(lucid) == answers(peer("torch"))
