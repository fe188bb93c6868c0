"""Writes that follow a plan: what they check on each call, and what they cost."""

import operator
import statistics

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core.dispatch.running import read
from lucid._core.lazy.ledger import ledger
from lucid.nn import functional as F

pytestmark = pytest.mark.usefixtures("prompt_plans")

WRITES = [
    lambda x, new: x.add_(new),
    lambda x, new: x.copy_(new),
    lambda x, new: x.__setitem__(..., new),
    lambda x, new: x.__setitem__(lucid.arange(2), new),
    lambda x, new: lucid.mul(new, 1, out=x),
]


@pytest.mark.parametrize("write", WRITES)
def test_a_plan_refuses_a_leaf_and_a_view_from_no_grad(write):
    leaf = lucid.zeros(2, 2, requires_grad=True)
    with lucid.no_grad():
        untracked = lucid.zeros(2, 2)[0]
    new = lucid.ones(2, requires_grad=True)
    for _ in range(2):
        write((leaf * 1)[0], new), write(lucid.zeros(2, 2)[0], new)
        with pytest.raises(lucid.AutogradError, match="a leaf"):
            write(leaf[0], new)
        with pytest.raises(lucid.AutogradError, match="made under no_grad"):
            write(untracked, new)
    assert not leaf.any() and not untracked.any()


@pytest.mark.parametrize("write", WRITES)
def test_a_plan_writes_at_the_offset_of_each_view_and_records_it(write):
    x, new = lucid.zeros(4, 2), lucid.arange(8.0).view(4, 2).requires_grad_()
    for row in range(4):
        write(x[row], new[row])
    (x * x).sum().backward()
    assert x.tolist() == new.tolist() == (new.grad / 2).tolist()


def test_a_write_to_a_result_changes_no_constant_of_its_plan():
    never = lucid.tensor(False)
    for _ in range(4):
        made = [lucid.full((), 2.0), lucid.zeros(()).fill_(2.0), lucid.where(never, 1.0, 2.0)]
        assert [each.item() for each in made] == [2] * 3
        for each in made:
            each.add_(1)[...] = 7


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.bfloat16])
@lucid.no_grad()
def test_a_decoder_updates_its_caches_in_place_without_a_wait_per_write(monkeypatch, dtype):
    caches = [lucid.zeros(1, 4, 512, 64, dtype=dtype) for _ in range(6)]
    token, waits, addresses, evaluate = lucid.ones(1, 4, 1, 64, dtype=dtype), [], set(), mx.eval
    monkeypatch.setattr(mx, "eval", lambda *arrays: (waits.append(1), evaluate(*arrays))[1])
    counts = []
    for step in range(30):
        x = token
        waits.clear()
        for keys, values in zip(caches[::2], caches[1::2], strict=True):
            keys[:, :, step : step + 1], values[:, :, step : step + 1] = x * 2, x + step
            seen = slice(step + 1)
            x = F.scaled_dot_product_attention(x, keys[:, :, seen], values[:, :, seen]).tanh()
        x.sum().item()
        counts.append(len(waits))
        if step > 10 and step % 6 == 0:
            addresses.add(tuple(address(each) for each in caches))
    assert statistics.median(counts[10:]) <= 2  # a sweep adds some now and then
    assert len(addresses) == 1  # a copy would move a cache
    assert caches[1][0, 0, :30, 0].tolist() == [*range(1, 31)]


UPDATES = [operator.iadd, operator.isub, operator.imul]
PARTS = {
    "row": lambda x, i: x[i],
    "element": lambda x, i: x[i, 2, 1:2],
    "column": lambda x, i: x[..., i],
    "backwards": lambda x, i: x[::-2, i],
    "transposed": lambda x, i: x.swapaxes(0, 2)[i : i + 2],
    "across rows": lambda x, i: x.reshape(-1)[i : i + 50 : 7],
    "everything": lambda x, i: x.swapaxes(0, 1),
    "nothing": lambda x, i: x[i:i],
}


@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "uint8"])
def test_arithmetic_in_place_on_a_view_follows_numpy(device, part, dtype):
    want = (np.arange(120).reshape(4, 5, 6) % 7).astype(dtype)
    x = lucid.tensor(want, device=device)
    for update in UPDATES:
        for i in range(3):
            size = part(want, i).shape[-1]
            operand = (np.arange(size) % 3 + 1).astype(dtype)
            update(part(want, i), operand), update(part(x, i), lucid.tensor(operand, device=device))
            update(part(want, i), 1), update(part(x, i), 1)
    np.testing.assert_array_equal(x.cpu().numpy(), want)


def test_arithmetic_in_place_on_unusual_views_and_operands():
    x, z, bits = lucid.ones(4, 2), lucid.zeros(4, dtype=lucid.complex64), lucid.zeros(4, 2).int()
    for i in range(1, 4):
        x[i] += x[i - 1]
        x[(lucid.arange(4) == i).int().argmax()].mul_(2)
        z.imag[i].add_(i)
        bits.view(lucid.float32)[i].add_(1.0)
        with pytest.raises(lucid.InvalidArgument, match="several elements"):
            x[i].expand(3, 2).add_(1)
    assert x[:, 0].tolist() == [1, 4, 10, 22] and z.tolist() == [0, 1j, 2j, 3j]
    assert bits[:, 0].tolist() == [0, *[0x3F800000] * 3]


def test_arithmetic_in_place_keeps_a_known_range_true():
    index, table = lucid.zeros(5, dtype=lucid.int64), lucid.arange(4)
    for i in range(4):
        index[i] += i
        assert read(index).bounds is not None and table[index].max() == i
    index[3] += 1
    with pytest.raises(IndexError):
        table[index]


@pytest.mark.parametrize("update", [*UPDATES, lambda row, new: new])
def test_a_loop_over_the_rows_of_a_large_tensor_seldom_evaluates(monkeypatch, update):
    x, new, waits, evaluate = lucid.ones(300, 4096), lucid.full((4096,), 3.0), [], mx.eval
    monkeypatch.setattr(mx, "eval", lambda *arrays: (waits.append(1), evaluate(*arrays))[1])
    for i in range(len(x)):
        x[i] = update(x[i], new)
    assert len(waits) <= 3
    assert (x == update(1.0, 3.0)).all()


def test_versions_that_are_kept_still_count_as_pending_memory():
    x, kept = lucid.zeros(300, 4096), []
    for i in range(4):
        x[i] = 1.0
        kept.append(read(x))
        before = ledger.until_sweep
        x[i, 0] = 2.0
        assert not before - x.nbytes < ledger.until_sweep <= before


def address(tensor):
    return np.asarray(memoryview(read(tensor.eval()).array.view(mx.uint8))).ctypes.data
