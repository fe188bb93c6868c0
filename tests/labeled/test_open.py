"""`labeled.open` gives what `load` gives, and reads only the blocks and samples that are kept."""

import os
import zipfile

import pytest

import lucid
from lucid import Labels, TensorBlock, TensorMap, labeled
from tests.labeled.test_files import DAMAGED, MAP, entries, zipped


@pytest.mark.parametrize("data", [MAP, MAP[0], MAP.keys])
def test_each_kind_opens_and_is_saved_onto_itself(tmp_path, data):
    data.save(path := tmp_path / "a.mts")
    opened = labeled.open(path)
    labeled.save(path, opened)
    assert path.read_bytes() == data.save_buffer()
    assert type(opened) is type(data) and opened == data


def test_a_compressed_file(tmp_path):
    (tmp_path / "a.mts").write_bytes(zipped(entries(MAP), zipfile.ZIP_DEFLATED))
    assert labeled.open(tmp_path / "a.mts") == MAP


@pytest.mark.parametrize("message", DAMAGED)
def test_a_damaged_file_raises_as_in_load(tmp_path, message):
    (tmp_path / "a.mts").write_bytes(DAMAGED[message])
    with pytest.raises(lucid.InvalidArgument, match=f"^open: '.*a.mts': .*{message}"):
        labeled.open(tmp_path / "a.mts")


def large_block(start):
    samples = Labels(["system", "atom"], [[i // 10, i % 10] for i in range(500)])
    values, n = lucid.arange(start, start + 2000.0).reshape(500, 4), Labels.range("n", 4)
    block = TensorBlock(values, samples, [], n)
    block.add_gradient("cell", TensorBlock(-values[:250], Labels.range("sample", 250), [], n))
    return block


@pytest.mark.parametrize(
    ("work", "rows"),
    [
        (lambda x: labeled.slice(x, "samples", Labels("system", [[3], [40]])), 3 * (20 + 10)),
        (lambda x: labeled.slice(x, "samples", [499, 0])[1], 2 + 1),
        (lambda x: labeled.slice_block(x.block(key=2), "samples", Labels("system", [[40]])), 10),
        (lambda x: labeled.slice_block(labeled.slice(x, "properties", [1])[0], "samples", [7]), 2),
        (lambda x: labeled.split(x * 2, "samples", [[1, 2], [3]])[0][0], 2 + 2),
    ],
)
def test_only_what_is_kept_is_read(tmp_path, work, rows):
    tensor = TensorMap(Labels.range("key", 3), [large_block(start) for start in range(3)])
    tensor.save(tmp_path / "a.mts")
    before = lucid.get_bytes_read()
    kept = work(labeled.open(tmp_path / "a.mts"))
    assert lucid.get_bytes_read() == before
    lucid.eval(kept)
    assert lucid.get_bytes_read() - before == rows * 16 and kept == work(tensor)


def test_a_truncated_file_raises_at_the_next_read(tmp_path):
    large_block(0).save(tmp_path / "a.mts")
    opened = labeled.open(tmp_path / "a.mts")
    os.truncate(tmp_path / "a.mts", 100)
    with pytest.raises(lucid.LucidError, match=r"a\.mts' was truncated"):
        opened.values.tolist()
