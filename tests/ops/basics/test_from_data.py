import array as stdlib_array
import math
from collections import deque

import mlx.core as mx
import numpy as np
import pytest

import lucid
from tests.support.peers import peer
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
    Fails("tensor", [2**62, math.nan, 1], dtype="int64", match="nan"),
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
    Fails("tensor", np.array(["2020"], "datetime64[Y]"), error=TypeError, match="datetime64"),
    Fails("tensor", np.zeros(2, "i4,f4"), error=TypeError, match="expected numbers"),
    Fails("tensor", [np.ma.masked_equal([1, 2], 1)], match="filled"),
    Fails("tensor", [np.zeros(2), np.zeros(3)], match="ragged"),
    Fails("tensor", range(10**30), match="sizes go from"),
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
        np.array(True),
        np.ma.masked_array([1, 2], mask=False),
        np.zeros(3, "i1,f4")["f1"],
        np.float16(1.5),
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
    mixed = [np.array([2**62 + 1]), np.ones(1)]
    assert lucid.tensor(mixed, dtype="int64").tolist() == [[2**62 + 1], [1]]
    assert lucid.tensor([10**20, 1.0]).tolist() == [float(np.float32(1e20)), 1]


@pytest.mark.parametrize("container", [list, deque])
@pytest.mark.parametrize("copies", [1, 2])
def test_a_list_that_contains_itself_raises(container, copies):
    data = container()
    data += [data] * copies
    with pytest.raises(ValueError, match="contains itself"):
        lucid.tensor(data)


def test_any_nonzero_byte_is_one_true():
    mask = lucid.tensor(np.array([255, 0, 2], "uint8").view(bool))
    assert (mask.sum().item(), (~mask).tolist()) == (2, [False, True, False])


def test_buffers_keep_their_dtype():
    result = lucid.tensor(stdlib_array.array("h", [1, -2]))
    assert (result.tolist(), result.dtype) == ([1, -2], lucid.int16)


@pytest.mark.parametrize("name", ["bool_", "uint64", "bfloat16", "float64", "complex64"])
def test_an_mlx_array_is_copied_in(name):
    with mx.stream(mx.cpu):
        array = mx.arange(6).astype(getattr(mx, name))[::-2]
    want = array.tolist()
    result, nested = lucid.tensor(array), lucid.tensor([array, array])
    np.asarray(array.view(mx.uint8) if name == "bfloat16" else array)[...] = 0
    assert (result.tolist(), nested.tolist()) == (want, [want, want])
    assert result.dtype.name == nested.dtype.name == name.rstrip("_")


def test_pytorch_tensors_arrive_with_their_values(device):
    torch = peer("torch")
    conjugated = torch.tensor([1 + 2j]).conj()
    for given in [
        conjugated,
        conjugated.imag,
        torch.ones(2, requires_grad=True) * 2,
        torch.tensor([[1.5, 3e38]], dtype=torch.bfloat16).expand(2, 2).T,
        torch.tensor(7, dtype=torch.int8),
        torch.zeros(0, 3),
    ]:
        for result in (lucid.tensor(given), lucid.tensor([given])[0]):
            assert (result.tolist(), result.shape) == (given.tolist(), given.shape)
            assert f"torch.{result.dtype.name}" == str(given.dtype)
            assert not result.requires_grad


def test_pytorch_tensors_without_plain_values_raise():
    torch = peer("torch")
    for given in [
        torch.eye(2).to_sparse(),
        torch.ones(2, device="meta"),
        torch.ones(2).to(torch.float8_e5m2),
    ]:
        with pytest.raises(lucid.InvalidType, match="PyTorch tensor cannot be read"):
            lucid.tensor(given)


@pytest.mark.parametrize(
    ("values", "kind", "dtype"),
    [
        ([1, 2], "int32", "int32"),
        ([2**62 + 1, 2], "Int64", "int64"),
        ([1, 2], "UInt8", "uint8"),
        ([0.5, 2], "Float32", "float32"),
        ([True, False], "boolean", "bool"),
        ([3, 5, 3], "category", "int64"),
        ([0, 4], "Sparse[int64]", "int64"),
    ],
)
def test_pandas_columns_keep_their_dtype(values, kind, dtype):
    pandas = peer("pandas")
    column = pandas.Series(values, index=range(len(values), 0, -1), dtype=kind)
    for given in (column, column.array, pandas.Index(column), column.to_frame()):
        result = lucid.tensor(given)
        assert (result.flatten().tolist(), result.dtype.name) == (values, dtype)


def test_missing_values_become_nan_only_in_a_floating_dtype():
    pandas = peer("pandas")
    floats = lucid.tensor(pandas.Series([1, None], dtype="Float32"))
    assert (floats.isnan().tolist(), floats.dtype) == ([False, True], lucid.float32)
    for kind in ("Int64", "boolean"):
        column = pandas.Series([1, None], dtype=kind)
        assert lucid.tensor(column, lucid.float32).isnan().tolist() == [False, True]
        with pytest.raises(ValueError, match="fillna"):
            lucid.tensor(column)


def test_a_data_frame_promotes_its_columns():
    pandas = peer("pandas")
    frame = pandas.DataFrame({"a": pandas.array([1, 2]), "b": [0.5, 1.5], "c": [True, False]})
    assert lucid.tensor(frame).tolist() == [[1, 0.5, 1], [2, 1.5, 0]]
    assert lucid.tensor(frame.assign(a=2**62 + 1), "int64")[0].tolist() == [2**62 + 1, 0, 1]
    with pytest.raises(TypeError, match="expected numbers"):
        lucid.tensor(frame.assign(d=["1", "2"]))
