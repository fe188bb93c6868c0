"""`open` gives what `load` gives, and reads only the rows that are asked for."""

import gzip
import io
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

import lucid
from lucid._core import is_deferred
from lucid._core.base.dtypes import BY_NAME
from tests.files.samples import (
    NUMPY_DTYPES,
    entry,
    safetensors_bytes,
    saved,
    summaries,
    summary,
    tensors_of,
)

TABLE = np.arange(600 * 4 * 3).reshape(600, 4, 3)
SELECTIONS = [np.s_[:], np.s_[7], np.s_[5:400], np.s_[::-3], [599, 0, 3, 3, 4, 300], np.s_[2:9, 1]]


def written(path, data):
    path.write_bytes(data)
    return path


def npz_bytes(write, **arrays):
    write(file := io.BytesIO(), **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "dtypes"),
    [
        ("a.ckpt", list(BY_NAME)),
        ("a.safetensors", [*NUMPY_DTYPES, "bfloat16"]),
        ("a.npz", NUMPY_DTYPES),
    ],
)
def test_every_dtype_opens_and_is_saved_again(tmp_path, device, name, dtypes):
    tensors, path = tensors_of(dtypes, device), tmp_path / name
    lucid.save(tensors, path)
    opened, before = lucid.open(path), path.read_bytes()
    assert all(is_deferred(x) and x.device == device for k, x in opened.items() if k[-1] in "0123")
    lucid.save(lucid.open(path), path)
    assert path.read_bytes() == before
    assert list(opened) == list(tensors) and summaries(opened) == summaries(tensors)


@pytest.mark.parametrize("write", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<i2", ">f4", ">c8", "?"])
def test_rows_of_numpy_files(tmp_path, write, order, dtype):
    array = np.asarray(TABLE % 1001, dtype, order=order)
    with open(tmp_path / "a", "wb") as file:
        write(file, array)
    for key in SELECTIONS:
        opened = lucid.open(tmp_path / "a")
        np.testing.assert_array_equal(
            (opened if write is np.save else opened["arr_0"])[key], array[key]
        )


def test_bytes_that_need_decoding(tmp_path):
    header = {
        "flags": entry("BOOL", [256], 0, 256),
        "small": entry("F8_E4M3", [128, 2], 256, 512),
        "halves": entry("BF16", [2**16], 512, 512 + 2**17),
    }
    patterns = np.arange(2**16, dtype="<u2").tobytes()
    path = written(tmp_path / "a", safetensors_bytes(header, bytes(range(256)) * 2 + patterns))
    opened, loaded = lucid.open(path), lucid.load(path)
    assert saved({"x": opened["halves"]}, ".safetensors").endswith(patterns)
    assert opened["flags"].sum().item() == 255
    assert summary(opened["small"][1::2]) == summary(loaded["small"][1::2])


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.bfloat16])
def test_a_checkpoint_keeps_its_nest_ties_and_leaves(tmp_path, dtype):
    weight = lucid.ones(4, 2, dtype=dtype, requires_grad=True)
    lucid.save({"in": weight, "out": [weight, ("x", 1.5)]}, tmp_path / "a")
    state = lucid.open(tmp_path / "a")
    assert state["in"] is state["out"][0] and state["out"][1] == ("x", 1.5)
    assert is_deferred(state["in"]) and state["in"].is_leaf
    (state["in"][1:2] * 3).sum().backward()
    assert state["in"].grad.tolist() == [[0, 0], [3, 3], [0, 0], [0, 0]]


def test_a_shard_index(tmp_path):
    for name in "ab":
        lucid.save({name: TABLE + ord(name)}, tmp_path / f"{name}.safetensors")
    index = json.dumps({"weight_map": {name: f"{name}.safetensors" for name in "ba"}})
    opened = lucid.open(written(tmp_path / "index.json", index.encode()))
    assert list(opened) == ["b", "a"] and all(map(is_deferred, opened.values()))
    np.testing.assert_array_equal(opened["b"][9], TABLE[9] + ord("b"))


def test_streams(tmp_path):
    data = saved(TABLE, ".npy")
    with open(written(tmp_path / "a", b"before" + data), "rb") as file:
        file.read(6)
        held = lucid.open(file)
        assert file.read() == b""
    with gzip.open(written(tmp_path / "b", gzip.compress(data))) as file:
        unpacked = lucid.open(file)
    assert is_deferred(held)
    for tensor in (held, unpacked, lucid.open(io.BytesIO(data))):
        np.testing.assert_array_equal(tensor[[8, 500]], TABLE[[8, 500]])


def outcome(read, path):
    try:
        found = read(path)
        return summaries(found if isinstance(found, dict) else {"": found})
    except lucid.LucidError as error:
        return type(error), error.args


SMALL = np.arange(6, dtype="i1").reshape(3, 2)


@pytest.mark.parametrize(
    "intact",
    [
        saved(SMALL, ".npy"),
        saved({"a": SMALL}, ".safetensors"),
        saved({"a": SMALL}),
        npz_bytes(np.savez, a=SMALL),
        npz_bytes(np.savez_compressed, a=SMALL),
    ],
    ids=["npy", "safetensors", "checkpoint", "npz", "compressed"],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_damaged_file_gives_what_load_gives(tmp_path, intact):
    cases = [intact[:length] for length in range(0, len(intact), 9)] + [intact + b"\0"]
    for position in range(0, len(intact), 2):
        cases.append(bytearray(intact))
        cases[-1][position] ^= 1 << position % 7
    for number, data in enumerate(cases):
        path = written(tmp_path / str(number), data)
        os.utime(path, (1, 1))  # or each `open` would wait for the clock to tick
        assert outcome(lucid.open, path) == outcome(lucid.load, path), number


@pytest.mark.parametrize("array", [np.zeros(2, ">c16"), np.zeros(2, "i4,i4"), np.array(["a"])])
def test_other_element_types_raise_as_in_load(tmp_path, array):
    np.save(path := tmp_path / "a.npy", array)
    assert outcome(lucid.open, path) == outcome(lucid.load, path)
    with pytest.raises(lucid.InvalidArgument, match=r"^open: '.*a\.npy'"):
        lucid.open(path)


def test_float64_is_refused_on_metal(tmp_path, device):
    np.save(path := tmp_path / "a.npy", np.zeros(3))
    assert outcome(lucid.open, path) == outcome(lucid.load, path)
    assert lucid.open(path, device="cpu").dtype is lucid.float64


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_pass_compares_the_checksum(tmp_path, compression):
    with zipfile.ZipFile(path := tmp_path / "a.npz", "w", compression, compresslevel=0) as archive:
        archive.writestr("x.npy", saved(np.ones((3000, 500), "f4"), ".npy"))
    assert lucid.open(path)["x"].sum().item() == 1_500_000
    data = bytearray(path.read_bytes())
    data[data.index(b"\x80\x3f", 10**6)] = 0
    damaged = lucid.open(written(path, data))["x"]
    for use in (damaged.sum().item, damaged[0].tolist):
        with pytest.raises(lucid.InvalidArgument, match=r"a\.npz'\['x'\].*Bad CRC"):
            use()


def test_an_int4_out_of_range_raises_when_it_is_read(tmp_path):
    data = saved(lucid.tensor([1, 2, 3], lucid.int4))
    opened = lucid.open(written(tmp_path / "a", data[:-1] + b"\x09"))
    assert opened[:2].tolist() == [1, 2]
    with pytest.raises(lucid.InvalidArgument, match="9 does not fit"):
        opened.tolist()


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="only Linux counts bytes read")
@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.safetensors", "a.ckpt"])
def test_little_more_than_the_rows_is_read(tmp_path, name):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    def three_rows():
        opened = lucid.open(tmp_path / name)
        return (opened if name == "a.npy" else opened["x"])[[3, 900, 1500]].tolist()

    ones = lucid.ones(2000, 500)
    lucid.save(ones if name == "a.npy" else {"x": ones}, tmp_path / name)
    three_rows()  # which may import modules
    before = bytes_read()
    assert three_rows() == [[1] * 500] * 3
    assert 6000 <= bytes_read() - before < 100_000


def sparse_npy(path, shape, dtype, values):
    with open(path, "wb") as file:
        header = {"descr": dtype, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        start, itemsize = file.tell(), np.dtype(dtype).itemsize
        file.truncate(start + int(np.prod(shape)) * itemsize)
        for position, value in values.items():
            file.seek(start + position * itemsize)
            file.write(np.array(value, dtype).tobytes())
    return path


def test_a_file_larger_than_memory_with_a_dimension_beyond_int32(tmp_path):
    length = max(2**33, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    values = {5: 1, 2**31: 2, 2**32 + 1: 3, length - 1: 4}
    path = sparse_npy(tmp_path / "tokens.npy", (length,), "<u2", values)
    for source in (path, np.load(path, mmap_mode="r")):
        tokens = lucid.open(source)
        assert tokens.shape == (length,)
        assert tokens[[*values]].tolist() == [1, 2, 3, 4]
        assert tokens[2**32 : 2**32 + 3].tolist() == [0, 3, 0] and tokens[-1].item() == 4
        with pytest.raises(lucid.OutOfMemory):
            tokens.eval()
    path.unlink()


def test_only_the_first_dimension_may_be_that_long(tmp_path):
    path = sparse_npy(tmp_path / "wide.npy", (2, 2**31), "|u1", {})
    assert outcome(lucid.open, path) == outcome(lucid.load, path)
    path.unlink()


def test_wrong_sources(tmp_path):
    with pytest.raises(FileNotFoundError):
        lucid.open(tmp_path / "missing")
    for source in ([1, 2], b"bytes", io.StringIO()):
        with pytest.raises(lucid.InvalidType, match="expected a path"):
            lucid.open(source)


def test_open_does_not_replace_the_builtin():
    assert "open" not in lucid.__all__ and "open" not in lucid.labeled.__all__
