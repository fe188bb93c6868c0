import json

import numpy as np
import pytest

import lucid
from tests.support.peers import peer

FILES = {"b": "one.safetensors", "a": "two.safetensors", "c": "one.safetensors"}


@pytest.fixture
def index(tmp_path):
    save_file = peer("safetensors.numpy").save_file
    save_file({"b": np.float32([1]), "c": np.int8([2, 3])}, tmp_path / "one.safetensors")
    save_file({"a": np.float16([4])}, tmp_path / "two.safetensors")
    return tmp_path / "model.safetensors.index.json"


@pytest.mark.parametrize(
    ("other", "indent", "encoding"),
    [("metadata", 2, "utf-8"), ("meta", None, "utf-8"), ("metadata", 2, "utf-8-sig")],
)
def test_an_index_gives_the_tensors_of_all_shards(device, index, other, indent, encoding):
    index.write_text(json.dumps({other: {}, "weight_map": FILES}, indent=indent), encoding)
    found = lucid.load(index)
    assert [(k, v.tolist()) for k, v in found.items()] == [("b", [1]), ("a", [4]), ("c", [2, 3])]
    assert found["a"].device == device


@pytest.mark.parametrize(
    ("files", "error", "message"),
    [
        (None, ValueError, "JSON without the 'weight_map'"),
        ({"a": "one.safetensors"}, ValueError, "'one.safetensors' lacks the tensor 'a'"),
        ({"b": "one.safetensors"}, ValueError, "holds 'c', which the index does not list"),
        (FILES | {"c": "two.safetensors"}, ValueError, "'c', which the index places in 'two"),
        (FILES | {"d": "."}, ValueError, "in or below the folder"),
        (FILES | {"d": "x", "e": "y"}, FileNotFoundError, r"missing \(2 of 4\).*/x'"),
        ({"a": "three.safetensors"}, FileNotFoundError, "three.safetensors"),
        ({"a": "../two.safetensors"}, ValueError, "in or below the folder"),
        ({"a": "/two.safetensors"}, ValueError, "in or below the folder"),
        ({"a": 2}, ValueError, "in or below the folder"),
        ({"a": "model.safetensors.index.json"}, ValueError, "this is JSON"),
    ],
)
def test_a_faulty_index(index, files, error, message):
    index.write_text(json.dumps({"weight_map": files}))
    with pytest.raises(error, match=message):
        lucid.load(index)


TEXT = json.dumps({"weight_map": FILES})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT[:-9], "shard index, but it is damaged"),
        (TEXT.replace('"c"', '"a"'), "a name appears twice"),
        (f"// edited\n{TEXT}", "line 1 column 1"),
        (f"```json\n{TEXT}\n```", "line 1 column 1"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_an_index_that_is_not_valid_json(index, text, message):
    index.write_text(text)
    with pytest.raises(ValueError, match=message):
        lucid.load(index)


def test_an_open_index_asks_for_its_path(index):
    index.write_text(json.dumps({"weight_map": FILES}))
    with index.open("rb") as file, pytest.raises(ValueError, match="give its path"):
        lucid.load(file)
