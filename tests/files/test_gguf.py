import hashlib
import math
import pickle
import struct
import zlib

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core import is_deferred
from lucid._core.deferred.sources import traffic
from tests.files.samples import loaded, summaries, summary, tensors_of

F32, Q4_0, Q8_0 = 0, 2, 8
PLAIN = {"float32": 0, "float16": 1, "bfloat16": 30, "float64": 28}
PLAIN |= {"int8": 24, "int16": 25, "int32": 26, "int64": 27}
SHAPE = (3, 512)
ONE = "one", F32, (1,), struct.pack("<f", 1)
DENSE = ("Q2_K", "Q3_K", "Q6_K")
# The type's number; the values and bytes in a block; where its float16 numbers are; and the CRC
# of the float32 values that `gguf.quants.dequantize` (gguf 0.19) gives for `blocks_of` that type.
QUANTISED = {
    "Q4_0": (2, 32, 18, [0], 0x24D5D118),
    "Q4_1": (3, 32, 20, [0, 2], 0x205DBF17),
    "Q5_0": (6, 32, 22, [0], 0x8540D6A3),
    "Q5_1": (7, 32, 24, [0, 2], 0x865A9196),
    "Q8_0": (8, 32, 34, [0], 0x3F74EB23),
    "Q2_K": (10, 256, 84, [80, 82], 0xD7FDA046),
    "Q3_K": (11, 256, 110, [108], 0xD7688AAF),
    "Q4_K": (12, 256, 144, [0, 2], 0x90DD279D),
    "Q5_K": (13, 256, 176, [0, 2], 0xE19530AA),
    "Q6_K": (14, 256, 210, [208], 0x6CAB3645),
}


def blocks_of(name, shape=SHAPE):
    _, length, nbytes, floats, _ = QUANTISED[name]
    noise = hashlib.shake_128(name.encode()).digest(math.prod(shape) // length * nbytes)
    blocks = np.frombuffer(noise, np.uint8).reshape(-1, nbytes).copy()
    for start in floats:
        blocks[:, start + 1] = blocks[:, start + 1] & 0x8F | 0x10  # from 2**-11 to 2**-7
    return blocks.tobytes()


def text(string):
    return struct.pack("<Q", len(string.encode())) + string.encode()


def gguf_bytes(tensors, metadata=(), alignment=32):
    """Return a file of (name, type, shape, data) and of (key, type, data)."""
    header, body = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata)), b""
    for key, kind, data in metadata:
        header += text(key) + struct.pack("<I", kind) + data
    for name, kind, shape, data in tensors:
        body += bytes(-len(body) % alignment)
        fields = len(shape), *reversed(shape), kind, len(body)
        header += text(name) + struct.pack(f"<I{len(shape)}QIQ", *fields)
        body += data
    return header + bytes(-len(header) % alignment) + body


def quantised(name, shape=SHAPE, key="a.weight"):
    return key, QUANTISED[name][0], shape, blocks_of(name, shape)


@pytest.fixture(params=[lucid.load, lucid.open])
def read(request, tmp_path):
    def from_a_path(data):
        (tmp_path / "new").write_bytes(data)
        return request.param((tmp_path / "new").replace(tmp_path / "model.gguf"))

    return from_a_path


@pytest.fixture
def own_stream():
    with mx.stream(mx.new_stream(mx.cpu)):
        yield


def test_plain_types_keep_every_value(device, read):
    tensors = {k: v for k, v in tensors_of(PLAIN, device).items() if v.numel()}
    entries = [
        (name, PLAIN[each.dtype.name], each.shape, lucid_bytes(each))
        for name, each in tensors.items()
    ]
    found = read(gguf_bytes(entries))
    assert summaries(found) == summaries(tensors) and found["int8.0"].device == device


def lucid_bytes(tensor):
    if tensor.dtype is lucid.bfloat16:
        return (tensor.float().numpy().view(np.uint32) >> 16).astype(np.uint16).tobytes()
    return tensor.numpy().tobytes()


@pytest.mark.parametrize("name", QUANTISED)
def test_quantised_values_are_those_of_the_reference(read, own_stream, name):
    found = read(gguf_bytes([quantised(name)]))
    values, *factors = (mx.array(each.numpy()) for each in found.values())
    assert list(found) == ["a.weight", "a.scales", "a.biases"][: 1 if name in DENSE else 3]
    if factors:
        factors = (each.astype(mx.float32) for each in factors)
        values = mx.dequantize(values, *factors, group_size=32, bits=int(name[1]))
    assert (values.shape, values.dtype) == (SHAPE, mx.float32)
    assert zlib.crc32((np.array(values) + 0).tobytes()) == QUANTISED[name][-1]  # -0.0 becomes 0.0


@pytest.mark.parametrize("shape", [SHAPE, (64,), (2, 3, 32), (130, 1024)], ids=str)
@pytest.mark.parametrize("name", ["Q4_0", "Q4_1", "Q8_0"])
def test_the_packing_is_the_one_that_mlx_loads(tmp_path, own_stream, name, shape):
    path = tmp_path / "model.gguf"
    path.write_bytes(gguf_bytes([quantised(name, shape)]))
    expected = summaries(mx.load(str(path)))
    assert summaries(lucid.load(path)) == summaries(lucid.open(path)) == expected


def test_a_file_that_mlx_wrote(tmp_path, own_stream):
    arrays = {"a": mx.arange(3), "b": mx.ones((2, 3), mx.float16)}
    metadata = {"tokens": ["a", "bc"] * 9000, "name": "tiny", "ids": mx.arange(4)}
    mx.save_gguf(str(tmp_path / "model.gguf"), arrays, metadata)
    assert summaries(lucid.open(tmp_path / "model.gguf")) == summaries(arrays)


def test_alignment_nested_metadata_and_other_names(read):
    nested = struct.pack("<IQ", 9, 2) + (struct.pack("<IQ", 8, 1) + text("a")) * 2
    metadata = [("nested", 9, nested), ("general.alignment", 4, struct.pack("<I", 256))]
    tensors = [quantised("Q4_0", key="embedding"), quantised("Q5_0", (0, 32)), ONE]
    found = read(gguf_bytes(tensors, metadata, 256))
    assert list(found)[:3] == ["embedding", "embedding.scales", "embedding.biases"]
    assert (found["a.weight"].shape, found["one"].tolist()) == ((0, 5), [1])


def test_open_reads_only_the_rows_that_are_asked_for(device, tmp_path):
    path = tmp_path / "model.gguf"
    path.write_bytes(gguf_bytes([quantised("Q4_K", (50, 256)), quantised("Q6_K", (50, 256), "b")]))
    whole = lucid.load(path)
    for name, tensor in lucid.open(path).items():
        before = traffic.total()
        assert is_deferred(tensor) and tensor.device == device
        assert summary(tensor[[40, 3]]) == summary(whole[name][[40, 3]])
        assert traffic.total() - before == 2 * tensor[0].nbytes
        assert summary(pickle.loads(pickle.dumps(tensor))) == summary(whole[name])


FAULTS = {
    "'a': its GGUF type is IQ4_NL": gguf_bytes([ONE, ("a", 20, (32,), bytes(18))]),
    "its GGUF type is number 99": gguf_bytes([("a", 99, (1,), bytes(4))]),
    "has version 1": gguf_bytes([ONE]).replace(b"F\3", b"F\1"),
    "is big-endian": gguf_bytes([ONE]).replace(b"F\3\0\0\0", b"F\0\0\0\3"),
    "tensor 'one' twice": gguf_bytes([ONE, ONE]),
    "needs the name 'a.scales'": gguf_bytes([quantised("Q4_0"), ("a.scales", *ONE[1:])]),
    "blocks of 32, and the shape": gguf_bytes([("a", Q4_0, (2, 16), bytes(18))]),
    "claims 9 dimensions": gguf_bytes([("a", F32, (1,) * 9, bytes(4))]),
    "the file is truncated": gguf_bytes([("a", F32, (2**40, 2**40), bytes(4))]),
    "bytes left over": gguf_bytes([("a", F32, (1,), bytes(64))]),
    "'one' starts at byte": gguf_bytes([("a", F32, (16,), bytes(4)), ONE]),
    "sizes go from": gguf_bytes([("a", Q4_0, (2**40, 0), b"")]),
    "power of two": gguf_bytes([ONE], [("general.alignment", 4, bytes(4))]),
    "header is truncated": gguf_bytes([ONE], [("a", 9, struct.pack("<IQ", 8, 2**60))]),
    "nested over": gguf_bytes([ONE], [("a", 9, struct.pack("<IQ", 9, 1) * 2000)]),
    "too large for MLX's float16": gguf_bytes([("a", Q8_0, (1, 32), b"\0\x70" + bytes(32))]),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_file(read, message):
    with pytest.raises(lucid.InvalidArgument, match=f"model.gguf.*{message}"):
        summaries(read(FAULTS[message]))


def test_a_header_that_is_cut_short_or_damaged():
    words = ("words", 9, struct.pack("<IQ", 8, 1) + text("a"))
    data, refused = gguf_bytes([quantised("Q4_0", (1, 32)), ONE], [words]), 0
    for position in range(4, len(data)):
        with pytest.raises(lucid.InvalidArgument, match="truncated"):
            loaded(data[:position])
        for flip in (1, 0x7F, 0x80):
            damaged = bytearray(data)
            damaged[position] ^= flip
            try:
                summaries(loaded(damaged))
            except lucid.LucidError:
                refused += 1
    assert refused > len(data)
