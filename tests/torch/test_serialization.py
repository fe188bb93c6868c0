"""`torch.save` and `torch.load` exchange files with the real PyTorch, in both directions."""

import json
import pickle
import re
import zipfile
from unittest import mock

import pytest

from tests.support.peers import peer
from tests.support.processes import run

torch = peer("torch")

from tests.torch.programs import saved_objects  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch's, about its fast paths

BAD = {
    "code": "refused.*builtins.print",
    "attributes": "refused.*builtins.type",
    "deep": "nested too deep",
    "nonsense": "truncated or damaged",
    "cut": "truncated or damaged",
    "cut old": "truncated",
    "short storage": "has 4 bytes, and the pickle claims 8",
    "pointer": "git lfs pull",
    "sparse": "sparse tensors, which Lucid lacks",
}


def write_bad_files(folder):
    def changed(name, entry, contents):
        with zipfile.ZipFile(folder / "cuda.pt") as old, zipfile.ZipFile(folder / name, "w") as new:
            for path in old.namelist():
                kept = old.read(path).replace(b"\6\0\0\0cuda:0", b"\3\0\0\0cpu")
                new.writestr(path, contents if path.endswith(entry) else kept)

    changed("code.bad", "data.pkl", pickle.dumps(print, 2))
    changed("attributes.bad", "data.pkl", b"\x80\2ctorch\nTensor\n}b.")
    changed("deep.bad", "data.pkl", b"\x80\2})" + b"\x85" * 10**6 + b"Ns.")
    changed("nonsense.bad", "data.pkl", b"\x80\2\xff.")
    changed("short storage.bad", "data/0", bytes(4))
    (folder / "cut.bad").write_bytes((folder / "weights.pt").read_bytes()[:-99])
    torch.save(torch.ones(2), old := folder / "cut old.bad", _use_new_zipfile_serialization=False)
    old.write_bytes(old.read_bytes()[:-1])
    (folder / "pointer.bad").write_text("version https://git-lfs.github.com/spec/v1")
    torch.save(torch.eye(2).to_sparse(), folder / "sparse.bad")


@pytest.fixture(scope="module")
def exchange(tmp_path_factory):
    """Return PyTorch's folder, Lucid's folder, and what Lucid made of PyTorch's."""
    theirs, ours = tmp_path_factory.mktemp("pytorch"), tmp_path_factory.mktemp("lucid")
    saved_objects.write(theirs)
    with open(theirs / "old.pt", "wb") as file:
        for each in (saved_objects.weights(old_format=True), "the next object"):
            torch.save(each, file, _use_new_zipfile_serialization=False)
    with mock.patch("torch.serialization.location_tag", lambda storage: "cuda:0"):
        torch.save(torch.ones(2), theirs / "cuda.pt")
    write_bad_files(theirs)
    printed = run(
        "-m", "lucid", "run", saved_objects.__file__, theirs, ours, LUCID_EMULATE_METAL="1"
    )
    return theirs, ours, json.loads(printed)


@pytest.mark.parametrize("mmap", [False, True])
def test_weights_keep_their_types_and_what_they_share(exchange, mmap):
    theirs, ours, report = exchange
    expected = saved_objects.after_writes(torch.load(theirs / "weights.pt"))
    assert report["weights"] == expected
    assert report["own weights"] == expected
    assert saved_objects.after_writes(torch.load(ours / "weights.pt", mmap=mmap)) == expected


def test_storages_are_aligned_for_mapping(exchange):
    loaded = torch.load(exchange[1] / "weights.pt", mmap=True)
    assert {each.data_ptr() % 64 for each in loaded["dtypes"]} == {0}


def test_the_old_format_is_read(exchange):
    theirs, _, report = exchange
    expected = saved_objects.after_writes(torch.load(theirs / "old.pt"))
    assert report["old"] == [expected, "the next object"]


def test_whole_modules_give_the_same_outputs(exchange):
    theirs, ours, report = exchange
    expected, in_pytorch = (
        saved_objects.outputs(torch.load(folder / "models.pt", weights_only=False))
        for folder in (theirs, ours)
    )
    for found in (report["models"], report["own models"], in_pytorch):
        for name, (keys, values) in expected.items():
            assert found[name] == [keys, pytest.approx(values, abs=1e-4)], name


def test_options_and_refusals_match_pytorch(exchange):
    theirs, _, report = exchange
    found, expected = (
        {name: each.partition(": ")[0] for name, each in outcomes.items()}
        for outcomes in (report["options"], saved_objects.options(theirs))
    )
    assert found == expected
    assert "argparse.Namespace" in report["options"]["namespace"]
    assert "weights_only=False" in report["options"]["namespace"]
    assert "map_location='cpu'" in report["options"]["cuda"]


def test_metal_is_saved_as_mps(exchange):
    _, ours, report = exchange
    assert report["mps"] == "mps torch.Size([2])"
    assert torch.load(ours / "mps.pt", map_location={"mps:0": "cpu"}).tolist() == [1, 1]


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_explained(exchange, name):
    assert re.search(BAD[name], exchange[2]["bad"][name])
