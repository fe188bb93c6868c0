import json

import pytest

import lucid
from lucid._core import is_deferred

INDEX = "model.safetensors.index.json"
FIRST, SECOND = (f"model-0000{n}-of-00002.safetensors" for n in (1, 2))
SHARDED = {FIRST: "a", SECOND: "b", INDEX: {"a": FIRST, "b": SECOND}}


def filled(folder, files):
    """Write each file: an index for a dict, and for a string a tensor for each of its letters."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text("{}")
    for name, content in files.items():
        if isinstance(content, dict):
            (folder / name).write_text(json.dumps({"metadata": {}, "weight_map": content}))
        else:
            lucid.save({key: lucid.full((2,), ord(key)) for key in content}, folder / name)
    return folder


@pytest.mark.parametrize("read", [lucid.load, lucid.open])
@pytest.mark.parametrize(
    "files",
    [
        {"model.safetensors": "ab"},
        SHARDED,
        {"model.safetensors": "ab", INDEX: dict.fromkeys("ab", "model.safetensors")},
        {"model.safetensors": "a", "x": "b", INDEX: {"a": "./model.safetensors", "b": "x"}},
        {"model.safetensors": "ab", INDEX: SHARDED[INDEX]},
        {"model.safetensors": "ab", "pytorch_model.bin": "c", "other.safetensors": "d"},
        SHARDED | {"pytorch_model.bin": "c", "consolidated.safetensors": "d"},
        {"pytorch_model.bin": "ab", "training_args.bin": "c"},
        {"adapter_model.safetensors": "ab", "._adapter_model.safetensors": "c"},
        {FIRST: "a", SECOND: "b", "unet.safetensors.index.json": SHARDED[INDEX]},
    ],
    ids=" ".join,
)
def test_a_folder_gives_its_weights(tmp_path, read, files):
    found = read(str(filled(tmp_path, files)))
    assert [is_deferred(each) for each in found.values()] == [read is lucid.open] * 2
    assert {name: each.tolist() for name, each in found.items()} == {"a": [97] * 2, "b": [98] * 2}


def test_the_links_of_the_hubs_cache(device, tmp_path):
    blobs, snapshot = filled(tmp_path / "blobs", SHARDED), tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    for number, name in enumerate(SHARDED):
        (blobs / name).rename(blobs / str(number))
        (snapshot / name).symlink_to(f"../../blobs/{number}")
    for source in (snapshot, snapshot / INDEX):
        assert lucid.load(source)["b"].tolist() == lucid.open(source)["b"].tolist() == [98, 98]
    with pytest.raises(FileNotFoundError, match="a folder in its 'snapshots'"):
        lucid.load(tmp_path)
    (blobs / "1").unlink()
    with pytest.raises(FileNotFoundError, match=SECOND):
        lucid.open(snapshot)


@pytest.mark.parametrize(
    ("files", "error", "message"),
    [
        ({}, FileNotFoundError, "it has no weights"),
        ({FIRST: "a"}, FileNotFoundError, f"download the index of the shards '{FIRST}'"),
        ({FIRST: "a", INDEX: SHARDED[INDEX]}, FileNotFoundError, SECOND),
        ({"a.safetensors": "a", "b.safetensors": "b"}, FileNotFoundError, "one of 'a.safe"),
        (SHARDED | {"model.safetensors": "ab"}, lucid.InvalidArgument, "two models"),
    ],
)
def test_a_folder_without_one_whole_model(tmp_path, files, error, message):
    with pytest.raises(error, match=message):
        lucid.load(filled(tmp_path, files))
