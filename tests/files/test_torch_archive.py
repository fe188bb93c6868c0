import gc
import io
import json
import weakref
import zipfile

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given, strategies as st

import lucid
from lucid._core import is_deferred
from lucid._core.deferred.sources import traffic
from tests.files.samples import NUMPY_DTYPES, loaded, summaries, summary, tensors_of
from tests.files.torch_samples import (
    archived,
    described,
    entries_of,
    something_of_everything,
    torch,
    torch_saved,
)
from tests.support.peers import peer

config = peer("torch.utils.serialization.config")

FLOAT8 = ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"]


@pytest.fixture(params=[lucid.load, lucid.open])
def read(request, tmp_path):
    def from_a_path(data):
        (tmp_path / "new").write_bytes(data)
        return request.param((tmp_path / "new").replace(tmp_path / "model.pt"))

    return from_a_path


def of_every_dtype(device="cpu"):
    tensors = tensors_of([*NUMPY_DTYPES, "bfloat16"], device)
    return {
        name[:-2]: torch.tensor(each.tolist(), dtype=getattr(torch, name[:-2]))
        for name, each in tensors.items()
        if name.endswith(".0")
    }


def test_every_dtype(device, read):
    tensors = of_every_dtype(device)
    tensors |= {f"{name}.T": each.T[1:] for name, each in tensors.items()}
    found = read(torch_saved(tensors))
    assert summaries(found) == summaries(tensors)
    assert all(each.device == device for each in found.values())


@pytest.mark.parametrize("name", FLOAT8)
def test_8_bit_floats_load_as_bfloat16(name):
    tensor = torch.arange(256).to(torch.uint8).view(getattr(torch, f"float8_{name}"))
    assert summary(loaded(torch_saved(tensor))) == summary(tensor.bfloat16())


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_containers_views_and_plain_values(read, protocol):
    obj = something_of_everything()
    assert described(read(torch_saved(obj, pickle_protocol=protocol))) == described(obj)


def test_training_resumes_from_pytorchs_checkpoint():
    def prepared(library):
        model = library.nn.Linear(2, 1)
        return model, library.optim.Adam(model.parameters(), 0.1)

    def step(library, model, optimizer):
        optimizer.zero_grad()
        model(library.ones(2)).square().sum().backward()
        optimizer.step()

    theirs, ours = prepared(torch), prepared(lucid)
    step(torch, *theirs)
    states = loaded(torch_saved([each.state_dict() for each in theirs]))
    for each, state in zip(ours, states, strict=True):
        each.load_state_dict(state)
    step(torch, *theirs)
    step(lucid, *ours)
    np.testing.assert_allclose(ours[0].weight.detach(), theirs[0].weight.detach(), atol=1e-6)


@pytest.mark.parametrize("place", ["cuda:1", "mps:0"])
def test_tensors_from_another_device(monkeypatch, place):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: place)
    data = torch_saved([torch.ones(2), torch.device(place)])
    tensor, named = loaded(data)
    assert entries_of(data)["data.pkl"].count(place.encode()) == 1
    assert (tensor.tolist(), tensor.device) == ([1, 1], "cpu")
    assert named == place.replace("mps:0", "metal")


def test_the_meta_device_as_a_value():
    assert loaded(torch_saved(torch.device("meta"))) is lucid.device("meta")


def test_a_tensor_from_a_device_without_storages():
    class OnXla:
        def __reduce__(self):
            rebuild = torch._utils._rebuild_device_tensor_from_cpu_tensor
            return rebuild, (torch.ones(2), torch.float32, "xla:0", True)

    assert described(loaded(torch_saved(OnXla()))) == described(torch.ones(2).requires_grad_())


def test_big_endian(read):
    tensors = of_every_dtype()
    entries = entries_of(torch_saved(tensors)) | {"byteorder": b"big"}
    for key, tensor in enumerate(tensors.values()):
        width = 4 if tensor.is_complex() else tensor.itemsize
        entries[f"data/{key}"] = np.frombuffer(entries[f"data/{key}"], f"u{width}").byteswap().data
    assert summaries(read(archived(entries))) == summaries(tensors)


def test_compressed_without_checksums_or_without_a_byte_order(read):
    obj = [something_of_everything(), torch.arange(9)[2:5]]
    entries = entries_of(torch_saved(obj))
    with config.patch("save.compute_crc32", False):
        unchecked = torch_saved(obj)
    files = archived(entries, zipfile.ZIP_DEFLATED), archived(entries | {"byteorder": None})
    for data in (*files, unchecked):
        assert described(read(data)) == described(obj)


@st.composite
def layouts(draw):
    shape = draw(st.lists(st.integers(0, 4), max_size=3))
    return shape, [draw(st.integers(0, 6)) for _ in shape], draw(st.integers(0, 30))


@given(st.lists(layouts(), min_size=1, max_size=3))
def test_any_strides(tmp_path_factory, layouts):
    storage, path = torch.arange(90.0), tmp_path_factory.mktemp("strides") / "model.pt"
    tensors = [storage.as_strided(*layout) for layout in layouts]
    torch.save(tensors, path)
    assert described(lucid.load(path)) == described(lucid.open(path)) == described(tensors)


def test_dtypes_that_share_a_storage(read):
    words = torch.arange(4).view(torch.uint32)
    obj = [words[1:], words.view(torch.uint16)[3:7], words.view(torch.uint8)]
    assert described(read(torch_saved(obj))) == described(obj)


def test_views_see_each_others_writes_as_in_pytorch(read):
    table = torch.zeros(3, 2)
    data = torch_saved([table, table.detach(), table.T[1], table])
    found, expected = read(data), torch.load(io.BytesIO(data))
    for each in (found, expected):
        each[2][1:] = 5
        each[1][0] += 1
    assert described(found) == described(expected) and found[0] is found[3]


def test_parameters_that_share_a_storage_are_leaves(read):
    flat = torch.arange(4.0)
    first, second, plain = read(torch_saved([*map(torch.nn.Parameter, (flat[:3], flat)), flat]))
    (first.square().sum() + second.sum()).backward()
    assert (first.grad.tolist(), second.grad.tolist()) == ([0, 2, 4], [1, 1, 1, 1])
    assert not plain.requires_grad


def test_tied_weights_take_their_memory_once_and_give_it_back(request):
    weight = torch.ones(1024, 256)
    data = torch_saved({"in": weight, "out": weight.detach(), "row": torch.ones(1024, 256)[5]})
    gc.disable()
    request.addfinalizer(gc.enable)
    before = mx.get_active_memory()
    state = loaded(data)
    arrays = [each.to_mlx() for each in state.values()]
    assert weight.nbytes <= mx.get_active_memory() - before < 1.1 * weight.nbytes
    tensor = weakref.ref(state["in"])
    del state, arrays
    assert tensor() is None


def test_open_reads_only_the_rows_that_are_asked_for(tmp_path):
    def table():
        return torch.arange(64_000.0).reshape(1000, 64)

    whole, (first, second) = table(), table().chunk(2)
    obj = [whole, whole.detach(), whole[100:], first, second, table().bfloat16(), table()[:, :48]]
    torch.save(obj, tmp_path / "model.pt")
    before = traffic.total()
    opened = lucid.open(tmp_path / "model.pt")
    assert traffic.total() == before and all(map(is_deferred, opened))
    for found, expected in zip(opened, obj, strict=True):
        before = traffic.total()
        assert found[[400, 3]].tolist() == expected[[400, 3]].tolist()
        assert 0 < traffic.total() - before <= 2 * 64 * 4


def test_a_folder_of_pytorch_shards(tmp_path):
    files = {name: f"pytorch_model-0000{n}-of-00002.bin" for n, name in enumerate("ab", 1)}
    for name, file in files.items():
        torch.save({name: torch.tensor([ord(name)])}, tmp_path / file)
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": files}))
    for state in (lucid.load(tmp_path), lucid.open(tmp_path)):
        assert {name: each.item() for name, each in state.items()} == {"a": 97, "b": 98}


class Claiming:
    """Saves as a tensor with any layout over four floats."""

    def __init__(self, offset, shape, strides):
        self.arguments = offset, shape, strides

    def __reduce__(self):
        rebuild, (storage, *_) = torch.ones(4).__reduce_ex__(2)
        return rebuild, (storage, *self.arguments, False, {})


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ((0, (5,), (1,)), "reaches past the 16 bytes"),
        ((1, (2, 2), (2, 1)), "reaches past"),
        ((4, (), ()), "reaches past"),
        ((0, (2**62, 2**62), (4, 4)), "reaches past"),
        ((-1, (1,), (1,)), "wrong arguments"),
        ((3, (4,), (-1,)), "wrong arguments"),
        ((0, (2, 2), (1,)), "wrong arguments"),
        ((0, (2.0,), (1,)), "wrong arguments"),
        ((0, (1,) * 65, (1,) * 65), "wrong arguments"),
        ((0, (2**30, 2**30), (0, 0)), "GiB"),
        ((0, (2**40,), (0,)), "sizes go from"),
        ((0, (0, 2**40), (1, 1)), "sizes go from"),
        ((0, (0, *[2**30] * 4), (1,) * 5), "impossible shape"),
    ],
    ids=lambda each: str(each)[:40],
)
def test_a_layout_that_does_not_fit(read, layout, message):
    with pytest.raises(lucid.LucidError, match=message):
        read(torch_saved(Claiming(*layout)))


def test_the_stride_of_a_single_position_can_be_anything(read):
    assert read(torch_saved(Claiming(0, (2, 1), (2, 2**62)))).tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data/0": None}, "lacks the entry 'data/0'"),
        ({"data/0": bytes(12)}, "has 12 bytes, and the pickle claims 16"),
        ({"data/0": bytes(20)}, "has 20 bytes, and the pickle claims 16"),
        ({"byteorder": b"middle"}, "byte order is b'middle'"),
        ({"data.pkl": b""}, "pickle is truncated"),
        ({"data.pkl": b"]" * 2**23}, "pickle is compressed, and claims 8,388,608"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_entries_that_disagree(read, changes, message):
    with pytest.raises(lucid.InvalidArgument, match=f"model.pt': .*{message}"):
        read(archived(entries_of(torch_saved(torch.ones(4))) | changes, zipfile.ZIP_DEFLATED))


def test_a_file_that_is_cut_short():
    data = torch_saved(torch.ones(4))
    for length in range(4, len(data), 7):
        with pytest.raises(lucid.InvalidArgument, match="truncated"):
            loaded(data[:length])


def test_a_damaged_byte_never_changes_the_result():
    obj = [torch.arange(3), torch.arange(5.0)[1:3]]
    data, refused = torch_saved(obj), 0
    for position in range(0, len(data), 3):
        damaged = bytearray(data)
        damaged[position] ^= 1 << position % 8
        try:
            assert described(loaded(damaged)) == described(obj)
        except lucid.LucidError:
            refused += 1
    assert refused > len(data) / 9


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", ["old format", "TorchScript"])
def test_other_pytorch_formats_get_a_recipe_that_works(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    model = torch.nn.Linear(2, 1)
    if kind == "TorchScript":
        torch.jit.trace(model, torch.ones(2)).save("model.pt")
    else:
        torch.save(model.state_dict(), "model.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(lucid.InvalidArgument, match=kind) as caught:
        lucid.load("model.pt")
    exec(str(caught.value).split("installed: ")[1], {"torch": torch, "path": "model.pt"})
    assert summaries(lucid.load("converted.pt")) == summaries(model.state_dict())
