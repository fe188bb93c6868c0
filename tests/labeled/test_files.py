import contextlib
import io
import os
import struct
import zipfile

import numpy as np
import pytest

import lucid
from lucid import Labels, TensorMap, labeled
from tests.labeled.builders import atoms_block, atoms_map, block, labels, single

MAP = atoms_map(nested=True)
SAMPLES, VALUES = "blocks/0/samples.npy", "blocks/0/values.npy"
FIELDS = [("system", "<i4"), ("atom", "<i4")]


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def entries(data):
    with zipfile.ZipFile(io.BytesIO(data.save_buffer())) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(contents, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, data in contents.items():
            if data is not None:
                archive.writestr(name, data)
    return stream.getvalue()


def changed(name, data):
    return zipped({**entries(MAP), name: npy(data) if isinstance(data, np.ndarray) else data})


def with_directory_field(offset, layout, value, compression=zipfile.ZIP_STORED):
    """Overwrite one field of the first record in the zip's directory."""
    data = bytearray(zipped(entries(MAP), compression))
    struct.pack_into(layout, data, data.index(b"PK\x01\x02") + offset, value)
    return bytes(data)


@pytest.mark.parametrize(
    ("data", "loader"),
    [
        (MAP, "load"),
        (TensorMap(Labels.empty("key"), []), "load"),
        (atoms_block(nested=True), "load_block"),
        (block(Labels.empty("a"), Labels.empty("b")), "load_block"),
        (MAP.keys, "load_labels"),
        (labels("", []), "load_labels"),
    ],
)
def test_round_trips(data, loader, tmp_path):
    path, stream, load = tmp_path / "data.mts", io.BytesIO(), getattr(labeled, loader)
    labeled.save(path, data)
    data.save(stream)
    assert path.read_bytes() == stream.getvalue() == labeled.save_buffer(data)
    assert os.listdir(tmp_path) == ["data.mts"]
    stream.seek(0)
    assert load(path) == load(str(path)) == load(stream) == type(data).load(path) == data
    for buffer in (stream.getvalue(), np.fromfile(path, np.uint8)):
        assert getattr(labeled, f"{loader}_buffer")(buffer) == data


def test_saving_from_any_device_and_loading_onto_the_cpu(device):
    pending = atoms_map() * 2
    pending.set_info("unit", "Å")
    loaded = labeled.load_buffer(pending.save_buffer())
    assert loaded.device == "cpu" and loaded.to(device) == pending
    assert loaded.info() == {"unit": "Å"}


def test_the_extension_is_added_with_a_warning(tmp_path):
    with pytest.warns(lucid.LucidWarning, match="data.npz.mts"):
        labeled.save(tmp_path / "data.npz", MAP)
    assert labeled.load(tmp_path / "data.npz.mts") == MAP


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path, n = tmp_path / "data.mts", Labels.range("n", 1)
    labeled.save(path, MAP)
    with pytest.raises(ValueError, match="gradient named 'a/b' cannot be saved"):
        labeled.save(path, single(block(n, n, **{"a/b": block(labels("sample", [0]), n)})))
    with pytest.raises(TypeError, match=r"no bfloat16; .*\.to\(lucid.float32\)"):
        labeled.save(path, MAP.to(lucid.bfloat16))
    assert labeled.load(path) == MAP and os.listdir(tmp_path) == ["data.mts"]


def rewritten(change):
    return zipped({name: npy(change(np.load(io.BytesIO(x)))) for name, x in entries(MAP).items()})


OTHER_WRITERS = {
    "deflate": zipped(entries(MAP), zipfile.ZIP_DEFLATED),
    "big-endian": rewritten(lambda array: array.astype(array.dtype.newbyteorder(">"))),
    "Fortran order": rewritten(np.asfortranarray),
    "a final newline": MAP.save_buffer() + b"\n",
    "another order": zipped(dict(reversed(entries(MAP).items()))),
    "zipped by hand": zipped(
        {"blocks/": "", "blocks/.DS_Store": "", "__MACOSX/blocks/._a.npy": "", **entries(MAP)}
    ),
}


@pytest.mark.parametrize("name", OTHER_WRITERS)
def test_files_of_other_writers(name):
    assert labeled.load_buffer(OTHER_WRITERS[name]) == MAP


DAMAGED = {
    "it is empty": b"",
    "not an .mts file.*starts with b'version https": b"version https://git-lfs",
    "neither 'keys.npy' nor 'values.npy'.*folder/keys.npy": zipped({"folder/keys.npy": ""}),
    "labels are a 1-D array of int32 fields, got .*float64": npy(np.zeros(3)),
    "truncated or damaged": MAP.save_buffer()[:-30],
    "archive is.* damaged": MAP.save_buffer().replace(b"\n", b"\r\n"),  # sent as text
    "compression method 12": with_directory_field(10, "<H", 12),
    "encrypted": with_directory_field(8, "<H", 1),
    "Bad CRC": with_directory_field(16, "<I", 0),
    "claims 4,000,000,000 bytes": with_directory_field(24, "<I", 4 * 10**9),
    "claims 4,000,000,001 bytes": with_directory_field(20, "<I", 4 * 10**9 + 1),
    "claims 4,000,000,002 bytes": with_directory_field(
        24, "<I", 4 * 10**9 + 2, zipfile.ZIP_DEFLATED
    ),
    "outside the file": with_directory_field(42, "<I", 10**9),
    "two entries": changed("keys.npz", b"").replace(b"keys.npz", b"keys.npy"),
    f"'{SAMPLES}' is missing": changed(SAMPLES, None),
    "'blocks/3/values.npy' belongs to no key": changed("blocks/3/values.npy", np.zeros(1)),
    "components/1.npy' belongs to no": changed("blocks/0/components/1.npy", np.zeros(1)),
    "positions/samples.npy' belongs to no": changed(
        "blocks/0/gradients/positions/values.npy", None
    ),
    f"{VALUES}: the data is truncated": changed(VALUES, entries(MAP)[VALUES][:-1]),
    f"{VALUES}: the data has bytes left over": changed(VALUES, entries(MAP)[VALUES] + b"\0"),
    "nothing is unpickled": changed(VALUES, np.array([{}])),
    r"block 0: values of shape \(5, 2, 3\) do not fit": changed(VALUES, np.zeros((5, 2, 3), "f4")),
    "block 0: gradient 'positions': .*share a dtype": changed(VALUES, np.zeros((4, 2, 3))),
    "complex128": changed(VALUES, np.zeros((4, 2, 3), complex)),
    "block 0: samples: entries must be distinct": changed(SAMPLES, np.zeros(4, FIELDS)),
    "int32 fields": changed(SAMPLES, np.zeros(4, [("system", "<i8")])),
    "without names claim 2,000,000,000": changed("keys.npy", np.zeros(2 * 10**9, [])),
    "refers to sample 9": changed(
        "blocks/0/gradients/positions/gradients/cell/samples.npy",
        np.array([(0,), (9,), (1,)], [("sample", "<i4")]),
    ),
    "info.json: this is not valid JSON": changed("info.json", b"{"),
    "info.json: expected an object of strings": changed("info.json", b'{"steps": 3}'),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_a_damaged_file_names_itself_and_the_cause(message, tmp_path):
    path = tmp_path / "damaged.mts"
    path.write_bytes(DAMAGED[message])
    with pytest.raises(lucid.InvalidArgument, match=f"^load: '.*damaged.mts': .*{message}"):
        labeled.load(path)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_changed_byte_gives_an_error_or_the_same_data(compression):
    n = Labels.range("n", 2)
    tensor = single(block(n, n, g=block(labels("sample", [1]), n)))
    tensor.set_info("unit", "eV")
    intact = zipped(entries(tensor), compression)
    for position in range(len(intact)):
        data = bytearray(intact)
        data[position] ^= 1 << position % 8
        with contextlib.suppress(lucid.InvalidArgument):
            loaded = labeled.load_buffer(data)
            assert loaded == tensor and loaded.info() == tensor.info()


@pytest.mark.parametrize("data", [MAP, MAP.keys])
def test_every_truncation_is_an_error(data):
    intact = data.save_buffer()
    for length in range(0, len(intact), 7):
        with pytest.raises(lucid.InvalidArgument):
            type(data).load_buffer(intact[:length])


def test_the_wrong_loader_names_the_right_one():
    kinds = {"load": MAP, "load_block": MAP[0], "load_labels": MAP.keys}
    for right, data in kinds.items():
        for wrong in kinds.keys() - {right}:
            with pytest.raises(ValueError, match=f"^{wrong}: this holds .*read it with {right}$"):
                getattr(labeled, wrong)(io.BytesIO(data.save_buffer()))


def test_bad_arguments(tmp_path):
    with pytest.raises(FileNotFoundError):
        labeled.load(tmp_path / "absent.mts")
    for file in (io.StringIO(), MAP.save_buffer(), 3):
        with pytest.raises(TypeError, match="a path or a file opened in binary mode"):
            labeled.load(file)
    with pytest.raises(TypeError, match="bytes-like"):
        labeled.load_buffer("data.mts")
    with pytest.raises(TypeError, match="save: data must be a TensorMap"):
        labeled.save(MAP, "data.mts")
