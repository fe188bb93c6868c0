import json

import pytest

import lucid
from tests.files.samples import (
    NUMPY_DTYPES,
    entry,
    loaded,
    safetensors_bytes,
    saved,
    summaries,
    summary,
    tensors_of,
)
from tests.support.peers import peer


def test_the_safetensors_package_agrees_both_ways(device, tmp_path):
    torch, theirs = peer("torch"), peer("safetensors.torch")
    tensors = tensors_of([*NUMPY_DTYPES, "bfloat16"], device)
    path = tmp_path / "weights.safetensors"
    lucid.save(tensors, path)
    assert summaries(theirs.load_file(path)) == summaries(tensors)
    assert list(lucid.load(path)) == list(tensors)
    exported = {name: torch.from_dlpack(each) for name, each in tensors.items()}
    theirs.save_file(exported, path, metadata={"format": "pt"})
    back = lucid.load(path)
    assert summaries(back) == summaries(tensors)
    assert all(each.device == device for each in back.values())


@pytest.mark.parametrize("name", ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"])
def test_every_float8_value_arrives_exactly_as_bfloat16(name):
    torch, theirs = peer("torch"), peer("safetensors.torch")
    values = torch.arange(256, dtype=torch.uint8).view(getattr(torch, f"float8_{name}"))
    codes = {"e4m3fn": "E4M3", "e8m0fnu": "E8M0"}
    header = {"x": entry(f"F8_{codes.get(name, name.upper())}", [256], 0, 256)}
    files = [safetensors_bytes(header, bytes(range(256)))]
    if name in ("e4m3fn", "e5m2"):
        files.append(theirs.save({"x": values}))
    for data in files:
        assert summary(loaded(data)["x"]) == (repr(values.float().tolist()), (256,), "bfloat16")


def test_bfloat16_keeps_every_bit_pattern():
    data = b"".join(n.to_bytes(2, "little") for n in range(2**16))
    tensors = loaded(safetensors_bytes({"x": entry("BF16", [2**16], 0, len(data))}, data))
    assert saved(tensors, ".safetensors").endswith(data)


def test_every_tensor_is_aligned_for_readers_that_map_the_file():
    tensors = {name: lucid.ones(3, dtype=name) for name in ("int8", "float16", "int64", "int32")}
    data = saved(tensors, ".safetensors")
    start = 8 + int.from_bytes(data[:8], "little")
    for name, fields in json.loads(data[8:start]).items():
        assert (start + fields["data_offsets"][0]) % tensors[name].itemsize == 0


def test_any_nonzero_byte_is_one_true():
    mask = loaded(safetensors_bytes({"x": entry("BOOL", [3], 0, 3)}, b"\0\2\xff"))["x"]
    assert mask.sum().item() == 2


@pytest.mark.parametrize("start", [b"\x80\x02", b"PK", b"\x1f\x8b"])
def test_a_header_length_may_look_like_another_format(start):
    header = json.dumps({"x": entry("U8", [], 0, 1)}).ljust(int.from_bytes(start, "little"))
    assert loaded(safetensors_bytes(header, b"\7"))["x"].item() == 7


@pytest.mark.parametrize(
    ("header", "size", "message"),
    [
        ({"x": entry("F32", [2**40], 0, 2**42)}, 4, "truncated: its header claims 4,398"),
        ({"x": entry("F32", [2**40], 0, 4)}, 4, "tensor 'x': .* and gives it 4"),
        ({"x": entry("F32", [1], 0, 4)}, 5, "bytes left over"),
        ({"x": entry("U8", [4], 0, 4), "y": entry("U8", [4], 0, 4)}, 4, "'y' starts at byte 0"),
        ({"x": entry("U8", [2], 2, 4)}, 4, "starts at byte 2"),
        ({"x": entry("U8", [-1, -4], 0, 4)}, 4, "entry in the header is damaged"),
        ({"x": entry("U8", [True], 0, 1)}, 1, "entry in the header is damaged"),
        ({"x": entry("U8", [1] * 65, 0, 1)}, 1, "entry in the header is damaged"),
        ({"x": entry("U8", [0, 2**40], 0, 0)}, 0, "sizes go from"),
        ({"x": entry("U8", [0] + [2**30] * 4, 0, 0)}, 0, "impossible shape"),
        ({"x": entry("F4", [2], 0, 1)}, 1, "its dtype is F4"),
        ({"x": []}, 0, "entry in the header is damaged"),
        ({"__metadata__": {"a": 1}}, 0, "must hold strings"),
        ('{"x":1,"x":2}', 0, "appears twice"),
        ('{"x":', 0, "header is damaged"),
        pytest.param('{"x":' + "[" * 10**5, 0, "nested too deeply", id="deep"),
    ],
)
def test_a_damaged_header_is_explained(header, size, message):
    with pytest.raises(lucid.InvalidArgument, match=message):
        loaded(safetensors_bytes(header, bytes(size)))


def test_a_header_longer_than_the_file_is_refused_at_once():
    with pytest.raises(lucid.InvalidArgument, match="header claims 4,611,686"):
        loaded((2**62).to_bytes(8, "little") + b"{}")
