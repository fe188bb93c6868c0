import math

import numpy as np
import pytest

import lucid
from tests.support.table import Case, DType, Fails, T, table_test

DATA = [True, 3, 0.5, 1j, [], [[1, 2], [3, 4]], [1, 2.5], (True, 2), range(3), [np.float32(1), 2]]

CASES = [
    *[Case("tensor", data).using(dtypes=("float32",), variants=()) for data in DATA],
    Case("tensor", [1.9, -1.9], dtype=DType("int8")),
    Case("tensor", T(2, 3)),
    Case("tensor", [T(), T()]),
    Case("as_tensor", T(2, 3)),
    Case("from_numpy", np.arange(3.0)),
    Fails("tensor", [300], dtype="uint8", match="300 does not fit lucid.uint8"),
    Fails("tensor", [8], dtype="int4", match="-8 to 7"),
    Fails("tensor", [math.nan], dtype="int32", match="nan"),
    Fails("tensor", [2**63], match="does not fit"),
    Fails("tensor", [2**63, -1], match="does not fit"),
    Fails("tensor", [10**400, 1.0], match="too large"),
    Fails("tensor", [[1, 2], [3]], match="ragged"),
    Fails("tensor", [1, [2]], match="ragged"),
    Fails("tensor", ["1"], error=TypeError, match="expected numbers"),
    Fails("tensor", None, error=TypeError),
    Fails("tensor", {1}, error=TypeError),
    Fails("tensor", np.array([1], object), error=TypeError),
    Fails("tensor", np.array([1j]), error=TypeError, match="complex128"),
    Fails("tensor", np.ma.masked_equal([1, 2], 1), match="filled"),
    Fails("tensor", [1j], dtype="float32", error=TypeError),
    Fails("from_numpy", [1], error=TypeError),
]

test_table = table_test(CASES)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "array",
    [
        np.arange(4)[::-1],
        np.arange(6, dtype=">f4").reshape(2, 3).T,
        np.array([1 + 2j], ">c8"),
        np.broadcast_to(np.float16(2), (2, 3)),
        read_only(np.arange(3, dtype="uint16")),
        np.frombuffer(bytes(range(9)), "int32", offset=1),
        np.zeros((0, 2), bool),
        np.array(2**64 - 1, "uint64"),
    ],
    ids=lambda array: array.dtype.str,
)
def test_any_numpy_array_keeps_its_values_and_dtype(device, array):
    result = lucid.tensor(array)
    assert (result.tolist(), result.shape) == (array.tolist(), array.shape)
    assert result.dtype.name == array.dtype.name


def test_data_is_copied_in():
    array = np.zeros(100_000)
    tensors = [lucid.tensor(array), lucid.from_numpy(array), lucid.as_tensor(array)]
    array[:] = 1
    assert [each.sum().item() for each in tensors] == [0, 0, 0]


def test_numbers_arrive_exactly():
    assert lucid.tensor([0.7, 16777217.0], dtype="float64").tolist() == [0.7, 16777217.0]
    assert lucid.tensor([2**63, 1], dtype="uint64").tolist() == [2**63, 1]
    assert lucid.tensor([2**62 + 1, 1.0], dtype="int64").tolist() == [2**62 + 1, 1]
    assert lucid.tensor([10**20, 1.0]).tolist() == [float(np.float32(1e20)), 1]


@pytest.mark.parametrize("copies", [1, 2])
def test_a_list_that_contains_itself_raises(copies):
    data = []
    data += [data] * copies
    with pytest.raises(ValueError, match="contains itself"):
        lucid.tensor(data)
