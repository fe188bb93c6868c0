"""`save` writes deferred tensors a piece at a time."""

import os

import numpy as np
import pytest

import lucid
from lucid._core import is_deferred
from tests.files.samples import saved

NAMES = ["a.npy", "a.npz", "a.safetensors", "a.ckpt"]
ROWS = 8000


class Counting:
    """32 MB in which each element is the number of its row."""

    shape, dtype = (ROWS, 1000), np.dtype("f4")

    def __init__(self, interrupt_at=ROWS):
        self.interrupt_at = interrupt_at

    def __getitem__(self, key):
        if key.stop > self.interrupt_at:
            raise KeyboardInterrupt
        rows = np.arange(key.start, key.stop, dtype="f4")
        return np.broadcast_to(rows[:, None], (len(rows), 1000))


def packed(tensor, name):
    return tensor if name == "a.npy" else {"x": tensor}


def unpacked(found):
    return found["x"] if isinstance(found, dict) else found


@pytest.mark.parametrize("name", NAMES)
def test_memory_stays_bounded_and_the_file_may_be_its_own_source(tmp_path, name):
    path = tmp_path / name
    lucid.reset_peak_memory()
    before = lucid.get_active_memory()
    lucid.save(packed(lucid.open(Counting()), name), path)
    old = unpacked(lucid.open(path))
    lucid.save(packed(doubled := old * 2, name), path)
    assert lucid.get_peak_memory() - before < old.nbytes * 0.75 and is_deferred(doubled)
    assert old[-1, 0].item() == ROWS - 1
    assert (unpacked(lucid.load(path)).numpy() == 2 * np.arange(ROWS)[:, None]).all()


@pytest.mark.parametrize("name", NAMES)
def test_an_interrupt_leaves_the_old_file(tmp_path, name):
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        lucid.save(packed(lucid.open(Counting(interrupt_at=3000)), name), tmp_path / name)
    assert os.listdir(tmp_path) == [name] and (tmp_path / name).read_bytes() == b"old"


@pytest.mark.parametrize("name", NAMES)
def test_the_bytes_are_those_of_the_loaded_tensor(device, name):
    table = np.arange(60_000, dtype="i4").reshape(-1, 6)
    for work in (lambda x: x[::-1, 1:], lambda x: x.T, lambda x: x.sum(0), lambda x: x.max() > 5):
        deferred, loaded = work(lucid.open(table)), work(lucid.tensor(table))
        assert saved(packed(deferred, name), name) == saved(packed(loaded, name), name)
