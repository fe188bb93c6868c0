"""`view(dtype)`: PyTorch's bytes, strides and refusals, in reads and in writes."""

import os
import random

import numpy as np
import pytest

import lucid
from tests.support.peers import peer

NAMES = ["uint8", "int16", "bfloat16", "int32", "float32", "int64", "complex64", "float64"]
ROUNDS = int(os.environ.get("LUCID_TEST_EXAMPLES", "60"))


def next_view(rng, x, names):
    """Return a random function of a library and a tensor like `x` that gives a view."""
    name, start = rng.choice(names), rng.choice([0, 0, 1, 2, 4])
    steps = [lambda xp, x: x.view(getattr(xp, name))] * 4
    if x.ndim:
        steps += [lambda xp, x: x[..., start : start + 8], lambda xp, x: x[::2]]
        steps += [lambda xp, x: x.transpose(0, -1)]
    if x.ndim and len(x):  # to Lucid, the second is an offset that is still pending
        steps += [lambda xp, x: x[-1], lambda xp, x: x[xp.tensor(len(x), device="cpu") - 1]]
    if x.dtype.is_complex:
        steps += [lambda xp, x: x.real, lambda xp, x: x.imag] * 2
    return rng.choice(steps)


def filled(xp, shape, name, seed):
    """Return a tensor that is no view. No NaN is among its bytes, however they are grouped."""
    dtype = getattr(xp, name)
    data = np.random.default_rng(seed).integers(1, 120, (*shape, dtype.itemsize), np.uint8)
    return xp.tensor(data).reshape(-1).view(dtype).reshape(shape).clone()


def bytes_of(xp, x):
    return xp.stack([x.reshape(-1)] * 2)[0].view(xp.uint8).tolist() if x.numel() else []


def test_chains_of_views_read_and_write_as_in_pytorch(device):
    torch, names = peer("torch"), NAMES if device == "cpu" else NAMES[:-1]
    reinterpreted = 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        shape, name = rng.choice([(16,), (3, 8), (2, 3, 16), (4, 9)]), rng.choice(names)
        got = base = filled(lucid, shape, name, seed)
        want = peer_base = filled(torch, shape, name, seed)
        deferred, meta = base.defer(), base.to("meta")
        for _ in range(5):
            step = next_view(rng, got, names)
            try:
                following = step(torch, want)
            except RuntimeError:
                if min(got.shape, default=2) > 1:  # else the strides in question are never used
                    with pytest.raises(lucid.InvalidArgument, match="another size"):
                        step(lucid, got)
                continue
            want = following
            got, deferred, meta = (step(lucid, each) for each in (got, deferred, meta))
            assert (got.shape, meta.shape, meta.dtype) == (want.shape, want.shape, got.dtype), seed
            assert bytes_of(lucid, got) == bytes_of(lucid, deferred) == bytes_of(torch, want), seed
        reinterpreted += got.dtype is not base.dtype
        for xp, view, whole in ((lucid, got, base), (torch, want, peer_base)):
            if view.numel():
                view.copy_(filled(xp, view.shape[1:], got.dtype.name, seed + 1))
            whole[0] = filled(xp, shape[1:], name, seed + 2)
        assert bytes_of(lucid, base) == bytes_of(torch, peer_base), seed
        assert bytes_of(lucid, got) == bytes_of(torch, want), seed
    assert reinterpreted > ROUNDS / 2


def test_pieces_of_a_column_major_array_are_not_taken_for_column_major(device):
    column = lucid.tensor([[1], [2], [3]], lucid.int16)
    other = lucid.zeros(2, 3, dtype=lucid.uint8).T
    assert (column.view(lucid.uint8) + other).tolist() == [[1, 0], [2, 0], [3, 0]]


def test_a_pending_offset_must_be_aligned(device):
    x = lucid.arange(12, dtype=lucid.uint8).view(2, 6)[:, 1:5]
    with pytest.raises(lucid.InvalidArgument, match="multiples of 2"):
        x[lucid.tensor(2) - 1].view(lucid.int16)
    x = lucid.arange(10, dtype=lucid.uint8).view(2, 5)[:, 1:]
    assert x[lucid.tensor(2) - 1].view(lucid.int16).tolist() == [6 + 7 * 256, 8 + 9 * 256]


@pytest.mark.usefixtures("unfused")
@pytest.mark.parametrize("run", [lambda f: f, lucid.compile], ids=["eager", "compiled"])
def test_a_known_range_does_not_survive(device, run):
    table, halves = lucid.arange(4.0), lucid.tensor([1, 1], lucid.int32)
    for _ in range(3):
        with pytest.raises(lucid.InvalidIndex, match=str(2**32 + 1)):
            run(lambda at: table[at])(halves.view(lucid.int64))
        with pytest.raises(lucid.InvalidIndex, match=str(2**32 + 1)):
            run(lambda at: table[at.view(lucid.int64)])(halves)
        with pytest.raises(lucid.InvalidIndex, match=str(2**32 + 1)):
            run(lucid.nn.functional.cross_entropy)(table[None], halves.view(lucid.int64))
        with pytest.raises(lucid.DivisionByZero):
            run(lambda x: 1 // x)(halves.view(lucid.int16))
    index = lucid.tensor([1, 2])
    index.view(lucid.uint8)[0] = 200
    with pytest.raises(lucid.InvalidIndex, match="200"):
        table[index]


def test_bools(device):
    x = lucid.tensor([0, 1, 2, 255], lucid.uint8)
    flags = x.view(lucid.bool)
    assert flags.sum().item() == 3 and (~flags).tolist() == [True, False, False, False]
    assert flags.view(lucid.uint8).tolist() == [0, 1, 2, 255]
    wide = lucid.tensor([0x0500], lucid.int16)
    wide.view(lucid.bool)[0] = True
    assert wide.item() == 0x0501
    mask = lucid.zeros(2, dtype=lucid.bool)
    mask.view(lucid.int16).fill_(256)
    with pytest.raises(lucid.InvalidArgument, match="0 or 1, not 2"):
        mask.view(lucid.uint8).fill_(2)
    assert mask.tolist() == [False, True]


def test_it_takes_no_part_in_gradients(device):
    x, bits = lucid.ones(2, requires_grad=True), lucid.zeros(2, dtype=lucid.int32)
    assert not x.view(lucid.float32).requires_grad and not x.view(lucid.complex64).requires_grad
    with pytest.raises(lucid.AutogradError, match="another dtype"):
        bits.view(lucid.float32).copy_(x)
    leaf = bits.view(lucid.float32).requires_grad_()
    (leaf[1:] * 3).sum().backward()
    assert leaf.grad.tolist() == [0, 3]
    with pytest.raises(lucid.AutogradError):
        leaf.add_(1)
    with lucid.no_grad():
        leaf.add_(1)
    assert bits.tolist() == [0x3F800000] * 2


@pytest.mark.usefixtures("unfused")
@pytest.mark.parametrize("transform", [lucid.compile, lucid.func.vmap])
@pytest.mark.parametrize("dtype", [lucid.uint8, lucid.int32, lucid.int64], ids=str)
def test_a_write_under_a_transform_reaches_the_argument(device, transform, dtype):
    def clear(x):
        x.view(dtype)[..., :1] = 0
        return x + 0

    x = lucid.rand(3, 4) + 1
    expected = clear(x.clone())
    assert not expected.equal(x)
    assert transform(clear)(x).equal(expected) and x.equal(expected)


@pytest.mark.usefixtures("unfused")
def test_results_that_overlap_stay_views_under_compile():
    def both(x):
        y = x + 1
        return y[1], y.view(lucid.uint8)[4:]

    with pytest.warns(lucid.LucidWarning, match="overlap"):
        number, its_bytes = lucid.compile(both)(lucid.ones(2))
    its_bytes.zero_()
    assert number.item() == 0


def test_a_file_of_bytes_is_read_only_where_it_is_used(tmp_path):
    tokens = np.arange(2**16, dtype=np.uint16)
    np.save(tmp_path / "bytes.npy", tokens.view(np.uint8))
    x, start = lucid.open(tmp_path / "bytes.npy").view(lucid.uint16), lucid.get_bytes_read()
    assert x[[5, 60_000]].tolist() == [5, 60_000]
    part = x[300:302].view(lucid.int8)
    assert part.tolist() == part.tolist() == [44, 1, 45, 1]
    assert lucid.get_bytes_read() - start == 8


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda x: x.view(lucid.int4), "int4"),
        (lambda x: x.to(lucid.int4).view(lucid.int8), "int4"),
        (lambda x: x.view(2, dtype=lucid.int32), "not both"),
        (lambda x: x.to("metal").view(lucid.float64), "float64"),
        (lambda x: x.to("meta").new_empty(2**30).view(lucid.uint8), r"2\*\*31"),
    ],
)
def test_refusals(call, match):
    with pytest.raises(lucid.InvalidArgument, match=match):
        call(lucid.ones(2))
