import io

import numpy as np
import pytest

import lucid
from lucid._files.npy import MAGIC, read_npy, write_npy

ARRAYS = [
    np.array(1.5),
    np.zeros((0, 3), np.int8),
    np.arange(24, dtype=">c8").reshape(2, 3, 4).T,
    np.arange(300_000, dtype=np.uint64)[::-1],
    np.array([True, False]),
    np.array([(1, 2.5)], [("a", ">i4"), ("b", "<f2")]),
]


def read(data):
    return read_npy(io.BytesIO(data), len(data))


def with_header(text, data=b""):
    return MAGIC + b"\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


def claiming(descr, shape, data=b""):
    return with_header(repr({"descr": descr, "fortran_order": False, "shape": shape}), data)


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: str(array.dtype))
def test_agrees_with_numpy_in_both_directions(array):
    for version in ((1, 0), (2, 0), (3, 0)):
        theirs = io.BytesIO()
        np.lib.format.write_array(theirs, array, version)
        found = read(theirs.getvalue())
        np.testing.assert_array_equal(
            found, array.astype(array.dtype.newbyteorder("=")), strict=True
        )
    mine = io.BytesIO()
    write_npy(mine, array)
    np.testing.assert_array_equal(np.load(io.BytesIO(mine.getvalue())), array, strict=True)


def test_a_header_from_python_2():
    text = "{'descr': [(u'a', '<i2')], 'fortran_order': False, 'shape': (2L, 1L), }\n"
    with pytest.warns(UserWarning, match="Python 2"):
        assert read(with_header(text, b"\x01\x00\x02\x00"))["a"].tolist() == [[1], [2]]


def test_field_names_beyond_latin_1():
    file = io.BytesIO()
    np.lib.format.write_array(file, np.zeros(1, [("λé", "<i4")]), (3, 0))
    assert read(file.getvalue()).dtype.names == ("λé",)


def test_any_nonzero_byte_is_true():
    assert read(claiming("|b1", (2,), b"\x00\x07")).view(np.uint8).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x93NUM", "header is truncated"),
        (b"plain text", "not NPY data"),
        (MAGIC + b"\x09\x00", "version 9.0"),
        (MAGIC + b"\x02\x00\xff\xff\xff\xff", "header claims 4,294,967,295 bytes"),
        (with_header("print(1)"), "header is damaged"),
        (with_header("[" * 5000), "header is damaged"),
        (with_header("-" * 60_000 + "1"), "header is damaged"),
        (with_header("{'shape': ()}"), "header is damaged"),
        (claiming("<f4", (-1,)), "no valid shape"),
        (claiming("<f4", (10**9, 10**9)), "truncated.*4,000,000,000,000,000,000 bytes"),
        (claiming("<f4", (2**40, 0)), "size 1099511627776"),
        (claiming("<f4", (2**30, 2**30, 2**30, 0)), "impossible shape"),
        (claiming("<f4", (), b"12345"), "left over"),
        (claiming("|O", (1,)), "nothing is unpickled"),
        (claiming([("a", "|O")], (1,)), "nothing is unpickled"),
        (claiming([("a", "<i4"), ("a", "<i4")], (0,)), "header is damaged"),
        (claiming([("a", "<i4"), ("", "|V4")], (0,)), "records of numbers"),
        (claiming([("a", "<i4", (2,))], (0,)), "records of numbers"),
        (claiming("(2,)<i4", (0,)), "records of numbers"),
        (claiming(">V2", (0,)), "records of numbers"),
        (claiming("<f3", (0,)), "header is damaged"),
        (claiming((), (0,)), "header is damaged"),
        (claiming("<f4", (True,), b"1234"), "no valid shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data(data, message):
    with pytest.raises(lucid.InvalidArgument, match=message):
        read(data)


def test_a_stream_shorter_than_promised():
    data = claiming("<f4", (2,), b"1234")
    with pytest.raises(lucid.InvalidArgument, match="data is truncated"):
        read_npy(io.BytesIO(data), len(data) + 4)
