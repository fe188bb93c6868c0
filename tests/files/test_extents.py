"""Every way of reading records gives the bytes that NumPy finds there."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lucid._files import batched_reads, extents

DATA = np.random.default_rng(0).integers(0, 256, 2**23, np.uint8)
PATTERNS = {
    "one": ([5], 3),
    "far apart": (range(1, 2**23 - 9, 7001), 9),
    "touching": (range(0, 9000, 9), 9),
    "near": (range(3, 2**22 - 4, 1000), 4),
    "runs": ([run + 2 * i for run in range(0, 2**22 - 99, 50_000) for i in range(20)], 2),
    "clusters": ([run + 7 * i for run in range(0, 2**22 - 99, 50_000) for i in range(5)], 1),
    "large": (range(0, 2**22 - 10**5, 200_000), 10**5),
}


@pytest.fixture
def descriptor(tmp_path):
    DATA.tofile(tmp_path / "data")
    with open(tmp_path / "data", "rb") as file:
        yield file.fileno()


@pytest.fixture(params=["batched", "one by one", "one by one in a thread"])
def read(request, monkeypatch):
    monkeypatch.setattr(extents, "_MAX_SCRATCH", 2**20)
    if request.param != "batched":
        monkeypatch.setattr(batched_reads, "_CALLS", None)
    if "thread" not in request.param:
        yield extents.read_records
        return
    with ThreadPoolExecutor(1) as pool:
        yield lambda *arguments: pool.submit(extents.read_records, *arguments).result()


def test_records(descriptor, read):
    for name, (starts, size) in PATTERNS.items():
        expected = DATA[np.add.outer(starts, np.arange(size))].reshape(-1)
        np.testing.assert_array_equal(read(descriptor, np.array(starts), size), expected, name)


def test_a_failed_read_raises_and_spoils_no_other(descriptor, read, tmp_path):
    starts = np.arange(len(DATA) - 1, 0, -(10**5))[::-1]
    with pytest.raises(EOFError):
        read(descriptor, starts, 2)
    with open(tmp_path / "data", "ab") as unreadable, pytest.raises(OSError):
        read(unreadable.fileno(), starts, 1)
    np.testing.assert_array_equal(read(descriptor, starts, 1), DATA[starts])


@pytest.mark.parametrize("name", ["near", "touching"])
def test_records_that_are_close_share_a_read(descriptor, monkeypatch, name):
    calls, preadv = [], os.preadv
    monkeypatch.setattr(os, "preadv", lambda *each: calls.append(each) or preadv(*each))
    starts, size = PATTERNS[name]
    extents.read_records(descriptor, np.array(starts), size)
    assert len(calls) == 1
