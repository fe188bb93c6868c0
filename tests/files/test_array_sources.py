"""`open` of other libraries' arrays, each of which takes different indices."""

import os

import numpy as np
import pytest

import lucid
from lucid._core import is_deferred
from tests.support.peers import peer

TABLE = np.arange(3000 * 2, dtype="f4").reshape(3000, 2)
SHUFFLED = np.random.default_rng(0).integers(0, 3000, 1500)
SELECTIONS = [7, np.s_[5:400], np.s_[::-3], SHUFFLED, np.r_[900:950, 10:40], TABLE[:, 0] % 14 == 0]


class Sliced:
    """Takes nothing but slices, and notes the rows that it gives."""

    shape, dtype, name = TABLE.shape, TABLE.dtype, "sensor"

    def __init__(self, change=lambda data: data):
        self.change, self.rows = change, []

    def __getitem__(self, key):
        self.rows += range(3000)[key]
        return self.change(TABLE[key])


def memmap(folder):
    np.save(folder / "a", TABLE.astype(">f4"))
    return np.load(folder / "a.npy", mmap_mode="r")


def hdf5(folder, **options):
    with peer("h5py").File(folder / "a.h5", "w") as file:
        file.create_dataset("x", data=TABLE, **options)
    return peer("h5py").File(folder / "a.h5")["x"]


SOURCES = {
    "array": lambda _: np.asfortranarray(TABLE),
    "memmap": memmap,
    "hdf5": hdf5,
    "chunked hdf5": lambda folder: hdf5(folder, chunks=(500, 2), compression="gzip"),
    "zarr": lambda folder: peer("zarr").create_array(folder / "a", data=TABLE, chunks=(1000, 2)),
    "torch": lambda _: peer("torch").tensor(TABLE),
    "lucid": lambda _: lucid.tensor(TABLE),
    "slices only": lambda _: Sliced(),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_selections(tmp_path, device, kind):
    opened = lucid.open(SOURCES[kind](tmp_path))
    assert (opened.shape, opened.dtype, opened.device) == (TABLE.shape, lucid.float32, device)
    for key in SELECTIONS:
        np.testing.assert_array_equal(opened[key], TABLE[key])
    assert opened.amax(0).tolist() == [5998, 5999] and is_deferred(opened)


def test_only_the_rows_asked_for_are_read_in_order_and_once():
    opened = lucid.open(source := Sliced())
    assert source.rows == []
    opened[[9, 2, 9, 3, 2000]].tolist()
    assert source.rows == [2, 3, 9, 2000]


def test_a_series_is_read_by_position():
    series = peer("pandas").Series([10, 20, 30], index=[2, 1, 0])
    assert lucid.open(series)[[0, 2]].tolist() == [10, 30]


@pytest.mark.parametrize(
    "array",
    [
        np.array(2.5, "f4"),
        np.zeros((0, 3), "i2"),
        np.zeros((3, 0), "?"),
        np.uint8([0, 255]).view("?"),
    ],
)
def test_unusual_arrays_give_what_tensor_gives(array):
    opened, copied = lucid.open(array), lucid.tensor(array)
    assert (opened.shape, opened.dtype) == (copied.shape, copied.dtype)
    assert opened.sum().item() == copied.sum().item()


@pytest.mark.parametrize("array", [np.array(["a"]), np.zeros(2, complex), np.zeros(2, "i4,i4")])
def test_other_dtypes_raise(array):
    with pytest.raises(lucid.InvalidType):
        lucid.open(array)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:, :1], "gave shape"),
        (lambda data: data[0], "gave shape"),
        (lambda data: data.astype(complex), "gave complex128"),
        (lambda data: None, "expected numbers"),
        (lambda data: 1 / 0, "ZeroDivisionError"),
    ],
)
@pytest.mark.parametrize("key", [np.s_[1:4], [1, 5]])
def test_a_faulty_source_is_named_and_can_recover(change, message, key):
    rows = lucid.open(source := Sliced(change))[key]
    with pytest.raises(lucid.LucidError, match=f"Sliced 'sensor'.*{message}"):
        rows.tolist()
    source.change = lambda data: data
    np.testing.assert_array_equal(rows, TABLE[key])


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: np.asarray(x)[100:].T.T])
def test_a_truncated_memmap_raises(tmp_path, mode, view):
    np.save(tmp_path / "a.npy", TABLE)
    mapped = view(np.load(tmp_path / "a.npy", mmap_mode=mode))
    opened = lucid.open(mapped)
    os.truncate(tmp_path / "a.npy", 200)
    for use in (opened[-1].tolist, opened[[5, 2000]].tolist, lambda: lucid.open(mapped)):
        with pytest.raises(lucid.LucidError, match="truncated"):
            use()


@pytest.mark.parametrize("make", [memmap, hdf5])
def test_a_read_only_file_is_watched(tmp_path, make):
    opened = lucid.open(make(tmp_path))
    (path,) = tmp_path.iterdir()
    path.write_bytes(bytes(path.stat().st_size))
    with pytest.raises(lucid.LucidError, match=rf"{path.name}.* was rewritten"):
        opened[-1].tolist()


@pytest.mark.parametrize("make", [memmap, hdf5])
def test_a_replaced_file_keeps_its_values(tmp_path, make):
    opened = lucid.open(make(tmp_path))
    lucid.save(lucid.zeros(1), *tmp_path.iterdir())
    assert opened[-1].tolist() == [5998, 5999]


@pytest.mark.parametrize(
    ("make", "close"), [(memmap, lambda x: x.base.close()), (hdf5, lambda x: x.file.close())]
)
def test_a_closed_source_raises(tmp_path, make, close):
    opened = lucid.open(source := make(tmp_path))
    close(source)
    for use in (opened[0].tolist, opened[[0, 2]].tolist, lambda: lucid.open(source)):
        with pytest.raises(lucid.LucidError):
            use()
