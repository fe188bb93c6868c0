"""An opened file gives its old values or an error, whatever happens to it."""

import copy
import errno
import gc
import os
import pickle
import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lucid
from lucid._files.held_file import HeldFile
from tests.support.processes import run_python

TABLE = np.arange(40_000, dtype="i4").reshape(-1, 4)


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "a.npy", TABLE)
    return tmp_path / "a.npy"


def append(path):
    with path.open("ab") as file:
        file.write(b"more")


def change_one_byte(path):
    with path.open("r+b") as file:
        file.seek(20_000)
        file.write(b"x")


def rewrite_and_restore_the_time(path):
    old = path.stat()
    np.save(path, -TABLE)
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda path: os.truncate(path, 0), "truncated"),
        (lambda path: os.truncate(path, 100_000), "truncated"),
        (lambda path: np.save(path, -TABLE), "rewritten"),
        (append, "rewritten"),
        (change_one_byte, "rewritten"),
        (rewrite_and_restore_the_time, "rewritten"),
    ],
)
def test_a_change_in_place_raises(path, change, message):
    opened = lucid.open(path)
    change(path)
    for key in (0, np.s_[-5:], np.s_[::500]):
        with pytest.raises(lucid.LucidError, match=rf"a\.npy' was {message}"):
            opened[key].tolist()


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_a_change_of_an_archive_raises(tmp_path, write):
    write(tmp_path / "a.npz", x=TABLE)
    opened = lucid.open(tmp_path / "a.npz")["x"]
    assert opened[1].tolist() == [4, 5, 6, 7]
    write(tmp_path / "a.npz", x=TABLE + 1)
    with pytest.raises(lucid.LucidError, match="after it was opened"):
        opened[2].tolist()


def test_a_coarse_clock_ticks_before_open_returns(path):
    hundredth = path.stat().st_mtime_ns // 10**7 * 10**7
    os.utime(path, ns=(hundredth, hundredth))
    lucid.open(path)
    change_one_byte(path)
    assert path.stat().st_mtime_ns >= hundredth + 10**7


@pytest.mark.parametrize(
    "change",
    [
        os.unlink,
        lambda path: lucid.save(lucid.zeros(3), path),
        lambda path: path.rename(path.with_name("b")),
        lambda path: path.chmod(0o400),
        lambda path: os.link(path, path.with_name("b")),
    ],
)
def test_the_old_values_outlive_the_name(path, change):
    opened = lucid.open(path)
    change(path)
    np.testing.assert_array_equal(opened[::500], TABLE[::500])


def test_a_write_does_not_reach_the_file(path):
    opened = lucid.open(path)
    opened[0] = 9
    assert opened[0].tolist() == [9] * 4
    np.testing.assert_array_equal(np.load(path), TABLE)


def test_a_read_error_names_the_file_and_passes(path, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    row = lucid.open(path)[1]
    with monkeypatch.context() as patch, pytest.raises(lucid.LucidError, match=r"a\.npy.*output"):
        patch.setattr(os, "preadv", fail)
        row.tolist()
    assert row.tolist() == [4, 5, 6, 7]


def test_the_descriptor_goes_with_the_tensors(path):
    gc.collect()
    before = len(os.listdir("/dev/fd"))
    opened = lucid.open(path)
    assert (opened + 1)[0, 0].item() == 1 and len(os.listdir("/dev/fd")) == before + 1
    del opened
    gc.collect()
    assert len(os.listdir("/dev/fd")) == before


def test_more_shards_than_descriptors(tmp_path, monkeypatch):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = 2 * max(map(int, os.listdir("/dev/fd"))) + 40
    names = [f"{i}.npy" for i in range(limit + 20)]
    monkeypatch.chdir(tmp_path)
    for i, name in enumerate(names):
        np.save(name, np.full(2, i))
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limits[1]))
    try:
        shards = [lucid.open(name) for name in names]
        monkeypatch.chdir("/")
        assert lucid.cat(shards)[::2].tolist() == list(range(len(names)))
        for name in (names[0], names[-1]):
            lucid.save(lucid.full((2,), -1), tmp_path / name)
        os.unlink(tmp_path / names[-2])
        np.save(tmp_path / names[-3], np.full(2, -1))
        assert shards[0].tolist() == [0, 0]
        for shard, cause in zip(shards[-3:], ["rewritten", "ulimit -n", "ulimit -n"], strict=True):
            with pytest.raises(lucid.LucidError, match=cause):
                shard.tolist()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_copy_never_shares_a_descriptor_that_may_close(path):
    with open(path, "rb") as stream:
        file = HeldFile(stream)
    copies = [copy.deepcopy(file), pickle.loads(pickle.dumps(file))]
    del file
    assert [each.read(1, 5).tobytes() for each in copies] == [b"NUMPY"] * 2
    path.unlink()
    with pytest.raises(lucid.LucidError, match="deleted"):
        copies.pop().read(1, 5)


def test_threads(path):
    opened = lucid.open(path)
    keys = [np.s_[start::400] for start in range(40)]
    with ThreadPoolExecutor(4) as pool:
        for key, rows in zip(keys, pool.map(lambda key: opened[key].numpy(), keys), strict=True):
            np.testing.assert_array_equal(rows, TABLE[key])


def test_a_forked_child_reads(path):
    program = f"""
import os, numpy as np
from lucid._files.held_file import HeldFile
file, starts = HeldFile(open({str(path)!r}, "rb")), np.arange(0, 160_000, 8000)
expected = np.fromfile({str(path)!r}, np.uint8)[starts].tolist()
assert file.read_records(0, starts, 1).tolist() == expected
child = os.fork()
same = all(file.read_records(0, starts, 1).tolist() == expected for _ in range(200))
if not child:
    os._exit(not same)
assert same and os.waitpid(child, 0)[1] == 0
"""
    run_python(program)
