import gzip
import io
import os
import pickle
import signal
import subprocess
import sys
import zipfile

import mlx.core as mx
import numpy as np
import pytest

import lucid
from tests.files.samples import NUMPY_DTYPES, loaded, saved, summaries, summary, tensors_of
from tests.support.processes import ROOT

SUFFIXES = [".npy", ".npz", ".safetensors", ".ckpt"]


def contents(suffix, tensor):
    return tensor if suffix == ".npy" else {"x": tensor}


def values(obj):
    return (obj["x"] if isinstance(obj, dict) else obj).tolist()


def written_by(write, *args, **kwargs):
    file = io.BytesIO()
    write(file, *args, **kwargs)
    return file.getvalue()


def zipped(file, entries):
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)


def test_numpy_reads_what_is_saved(device):
    tensors = tensors_of(NUMPY_DTYPES, device)
    assert summaries(np.load(io.BytesIO(saved(tensors, ".npz")))) == summaries(tensors)
    for tensor in tensors.values():
        assert summary(np.load(io.BytesIO(saved(tensor, ".npy")))) == summary(tensor)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("byte_order", "<>")
def test_what_numpy_saves_is_read(device, order, byte_order):
    tensors = tensors_of(NUMPY_DTYPES, device)
    arrays = {
        name: np.array(each, each.numpy().dtype.newbyteorder(byte_order), order=order)
        for name, each in tensors.items()
    }
    singly = {name: loaded(written_by(np.save, each)) for name, each in arrays.items()}
    archives = [loaded(written_by(write, **arrays)) for write in (np.savez, np.savez_compressed)]
    for back in (singly, *archives):
        assert summaries(back) == summaries(tensors) and list(back) == list(tensors)
        assert all(each.device == device for each in back.values())


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_unusual_names_and_no_tensors_at_all(suffix):
    tensors = {name: lucid.ones(1) for name in ("", "a/b", "é \n", "file", "x.pkl", "y.npy", "y")}
    assert list(loaded(saved(tensors, suffix))) == list(tensors)
    assert loaded(saved({}, suffix)) == {}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_names_are_used_as_given_and_content_decides(tmp_path, suffix):
    obj, path = contents(suffix, lucid.arange(3)), tmp_path / f"Data{suffix.upper()}"
    lucid.save(obj, str(path))
    assert os.listdir(tmp_path) == [path.name] and path.read_bytes() == saved(obj, suffix)
    for name in ("bare", "wrong.npy", "wrong.safetensors"):
        path = path.rename(tmp_path / name)
        assert values(lucid.load(path)) == [0, 1, 2]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("opener", [open, gzip.open, io.FileIO])
def test_open_files_are_used_from_where_they_stand_and_left_open(tmp_path, suffix, opener):
    path = str(tmp_path / f"data{suffix}")
    with opener(path, "ab") as file:
        file.write(b"prefix")
        lucid.save(contents(suffix, lucid.arange(3)), file)
        assert not file.closed
    with opener(path, "rb") as file:
        file.read(6)
        assert values(lucid.load(file)) == [0, 1, 2] and not file.closed


def test_a_raw_file_that_takes_a_little_at_a_time_gets_everything():
    class Slow(io.RawIOBase):
        data = b""

        def write(self, chunk):
            self.data += bytes(chunk[:7])
            return len(chunk[:7])

    lucid.save([1, 2], file := Slow())
    assert loaded(file.data) == [1, 2]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_loaded_values_outlive_the_file(tmp_path, suffix):
    path = tmp_path / f"data{suffix}"
    lucid.save(contents(suffix, lucid.arange(5000)), path)
    lucid.save(lucid.load(path), path)
    obj = lucid.load(path)
    with open(path, "r+b") as file:
        file.write(bytes(path.stat().st_size))
    path.unlink()
    assert values(obj) == list(range(5000))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch, suffix):
    def disk_full(_):
        raise OSError("no space left")

    path = tmp_path / f"data{suffix}"
    path.write_bytes(b"old")
    with pytest.raises(lucid.InvalidType):
        lucid.save({"x": lucid.ones(2), "y": object()}, path)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="no space"):
        lucid.save(contents(suffix, lucid.ones(2)), path)
    assert os.listdir(tmp_path) == [path.name] and path.read_bytes() == b"old"


def test_a_save_that_is_killed_part_way_leaves_the_old_file(tmp_path):
    path = tmp_path / "state.ckpt"
    lucid.save({"x": lucid.arange(3)}, path)
    program = """
import resource, signal, sys, lucid
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
lucid.save({"x": lucid.ones(100_000)}, sys.argv[1])
"""
    finished = subprocess.run([sys.executable, "-c", program, path], cwd=ROOT, timeout=240)
    assert finished.returncode == -signal.SIGXFSZ
    assert values(lucid.load(path)) == [0, 1, 2]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_truncation_is_refused(suffix):
    data = saved(contents(suffix, lucid.arange(3)), suffix)
    for length in range(1, len(data)):
        with pytest.raises(lucid.InvalidArgument, match="truncated"):
            loaded(data[:length])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_damaged_byte_is_refused_clearly_and_never_changes_an_archive(suffix):
    tensors = {"x": lucid.arange(3), "y": lucid.ones(1)}
    data, refused = saved(tensors["x"] if suffix == ".npy" else tensors, suffix), 0
    for position in range(len(data)):
        for flip in (1, 0x80, data[position]):
            damaged = bytearray(data)
            damaged[position] ^= flip
            try:
                back = loaded(damaged)
            except lucid.LucidError:
                refused += 1
            else:  # only a zip has checksums
                assert suffix != ".npz" or summaries(back) == summaries(tensors)
    assert refused > len(data) / 2


NPY = written_by(np.save, np.arange(3))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "nothing to read"),
        (b"a,b\n1,2\n3,4\n", "not a checkpoint, safetensors, NPY or NPZ"),
        (pickle.dumps({"a": 1}), "this is a pickle"),
        (gzip.compress(NPY), "gzip.open"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "web page"),
        (NPY.replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }"), "header claims shape"),
        (written_by(np.save, np.array([{}])), "nothing is unpickled"),
        (written_by(np.save, np.array([1j])), "dtype=lucid.complex64"),
        (written_by(np.save, np.zeros(1, "i4,f4")), "records"),
        (written_by(np.savez, names=np.array(["a"])), "names.npy: the element type"),
        (written_by(zipped, {"notes.txt": "hi"}), "notes.txt: an NPZ file holds only"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_other_content_is_explained_with_the_files_name(tmp_path, data, message):
    (tmp_path / "input").write_bytes(data)
    with pytest.raises(lucid.InvalidArgument, match=f"^load: '.*input': .*{message}"):
        lucid.load(tmp_path / "input")


def test_what_the_finder_adds_to_a_zip_is_ignored():
    entries = {"d/": "", "d/x.npy": NPY, "d/.DS_Store": "?", "__MACOSX/d/._x.npy": "?"}
    assert list(loaded(written_by(zipped, entries))) == ["d/x"]


def test_a_pickle_gets_a_recipe_that_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = pickle.dumps({"a": np.arange(2)})
    with pytest.raises(lucid.InvalidArgument, match="pickle") as caught:
        loaded(data, weights_only=False)
    recipe = str(caught.value).split("convert it: ")[1]
    exec(
        recipe, {"pickle": pickle, "lucid": lucid, "path": "", "open": lambda *_: io.BytesIO(data)}
    )
    assert lucid.load("converted.ckpt")["a"].tolist() == [0, 1]


@pytest.mark.parametrize(
    "data",
    [written_by(np.save, np.array([1 + 2j])), written_by(np.savez, a=1, z=np.array([1 + 2j]))],
    ids=["npy", "npz"],
)
def test_the_advice_for_complex128_works(data):
    with pytest.raises(lucid.InvalidType, match="complex128") as caught:
        lucid.load(io.BytesIO(data))
    recipe = str(caught.value).split("use ")[1]
    found = eval(recipe, {"numpy": np, "lucid": lucid, "path": io.BytesIO(data)})
    assert found.tolist() == [1 + 2j]


@pytest.mark.parametrize("values", [1.5, [[1, -2.5, 2.0**100], [0, -np.inf, 3]]], ids=str)
def test_bfloat16_as_mlx_writes_it(device, tmp_path, values):
    with mx.stream(mx.new_stream(mx.cpu)):
        array = mx.array(values, mx.bfloat16).T
        expected = array.tolist()
        mx.save(tmp_path / "a.npy", array)
        mx.savez(tmp_path / "b.npz", x=array)
        mx.savez_compressed(tmp_path / "c.npz", x=array)
    found = [lucid.load(tmp_path / "a.npy")]
    found += [lucid.load(tmp_path / name)["x"] for name in ("b.npz", "c.npz")]
    for each in found:
        assert (each.dtype, each.device, each.tolist()) == (lucid.bfloat16, device, expected)


@pytest.mark.parametrize(
    ("obj", "suffix", "message"),
    [
        ({"x": lucid.ones(1)}, ".npy", "needs a tensor"),
        (lucid.ones(1), ".npz", "dict from names to tensors"),
        ({"epoch": 3}, ".safetensors", r"obj\['epoch'\]: .*a checkpoint"),
        ({0: lucid.ones(1)}, ".safetensors", "are strings"),
        ({"__metadata__": lucid.ones(1)}, ".safetensors", "cannot hold the name"),
        ({"\ud800": lucid.ones(1)}, ".safetensors", "cannot hold the name"),
        ({"a\0b": lucid.ones(1)}, ".npz", "cannot hold the name"),
        (lucid.ones(1).bfloat16(), ".npy", "no bfloat16; cast to float32"),
        ({"x": lucid.ones(1, dtype="int4")}, ".safetensors", "no int4; cast to int8"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(obj, suffix, message):
    with pytest.raises(lucid.InvalidArgument, match=message):
        saved(obj, suffix)


def test_the_device_can_be_chosen_in_pytorchs_words():
    data = saved(lucid.ones(2))
    assert loaded(data, device="metal").device == "metal"
    assert loaded(data, map_location="metal", weights_only=True).device == "metal"
    with pytest.raises(lucid.InvalidArgument, match="give one"):
        loaded(data, device="cpu", map_location="cpu")
    with pytest.raises(lucid.InvalidType, match="'x': Metal has no float64"):
        loaded(saved({"x": lucid.ones(2).double()}), device="metal")


def test_wrong_arguments_are_explained(tmp_path):
    with pytest.raises(lucid.InvalidType, match="path second"):
        lucid.save("file.npy", lucid.ones(1))
    for file in (io.StringIO(), b"bytes", 3):
        with pytest.raises(lucid.InvalidType, match="binary mode"):
            lucid.load(file)
        with pytest.raises(lucid.InvalidType, match="binary mode"):
            lucid.save(1, file)
    with pytest.raises(FileNotFoundError, match="absent"):
        lucid.load(tmp_path / "absent")


def test_a_traced_tensor_cannot_be_saved(tmp_path):
    path = str(tmp_path / "x")
    with pytest.raises(lucid.TraceError):
        lucid.compile(lambda x: lucid.save(x, path))(lucid.ones(1))
    assert not os.listdir(tmp_path)
