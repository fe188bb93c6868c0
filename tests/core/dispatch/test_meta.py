"""On "meta" every op gives the shapes and dtypes that it gives on "cpu", and no values."""

import copy
import io
import os
import pickle

import numpy as np
import pytest

import lucid
from lucid.nn import functional as F
from tests.support import replayed
from tests.support.replayed import as_function, looks_at_values

# These cases ask for the CPU, or have lengths that stay there.
ON_CPU = (
    "cpu",
    "double",
    "from_dlpack",
    "from_numpy",
    "pack_padded_sequence",
    "pad_packed_sequence",
)
CASES = [case for case in replayed.CASES if case.op.split(".")[-1] not in ON_CPU]


def meta(*shape, **options):
    return lucid.empty(shape, device="meta", **options)


def specs_of(tensors):
    return [(each.shape, each.dtype) for each in tensors]


def compare(case, dtype):
    function, tensors = as_function(case), case.tensors(lucid, dtype, 0)
    try:
        expected = function(*tensors)
    except lucid.LucidError:
        return
    state = lucid.default_generator._state
    try:
        with lucid.device("meta"):
            found = function(*[each.to("meta") for each in tensors])
    except lucid.InvalidArgument as error:
        assert looks_at_values(case) and "has no values" in str(error)
        return
    assert specs_of(found) == specs_of(expected)
    assert all(each.is_meta for each in found)
    assert lucid.default_generator._state == state


def test_every_op_with_its_gradients():
    """One case of each op is checked; LUCID_TEST_EXAMPLES asks for all, in all their dtypes."""
    is_thorough = "LUCID_TEST_EXAMPLES" in os.environ
    cases = CASES if is_thorough else {x.op: x for x in CASES[::-1]}.values()
    faults = []
    for case in cases:
        for dtype in case.options.dtypes[: None if is_thorough else 1]:
            try:
                compare(case, dtype)
            except Exception as error:
                faults.append(f"{case!r} in {dtype}: {error!r}")
    assert not faults, "\n".join(faults)


NEEDS_VALUES = {
    "item": lambda x: x.sum().item(),
    "bool": lambda x: bool(x[0]),
    "index": lambda x: [1, 2][x.argmax()],
    "tolist": lambda x: x.tolist(),
    "empty tolist": lambda x: x[:0].tolist(),
    "numpy": lambda x: x.numpy(),
    "asarray": np.asarray,
    "dlpack": np.from_dlpack,
    "to_mlx": lambda x: x.to_mlx(),
    "in a list": lambda x: lucid.tensor([x[0], 1.0]),
    "save": lambda x: lucid.save({"x": x}, io.BytesIO()),
    "explain": lucid.explain,
    "mask": lambda x: x[x > 0],
    "nonzero": lucid.nonzero,
    "equal": lambda x: x.equal(x),
    "assert_close": lambda x: lucid.testing.assert_close(x, x),
    "to": lambda x: x.to(lucid.get_default_device()),
    "copy_": lambda x: lucid.ones(3).copy_(x),
    "copy_ into a view": lambda x: lucid.ones(3)[0].copy_(x[0]),
    "setitem": lambda x: lucid.ones(3).__setitem__(0, x[0]),
    "out": lambda x: lucid.add(x, x, out=lucid.ones(3)),
    "add": lambda x: x + lucid.ones(3),
    "add 0-d": lambda x: lucid.ones(3) + x[0],
    "add_ 0-d": lambda x: lucid.ones(()).add_(x[0]),
    "fill_": lambda x: lucid.ones(3).fill_(x[0]),
    "full": lambda x: lucid.full((2,), x[0]),
    "cat": lambda x: lucid.cat([lucid.ones(3), x]),
    "as an index": lambda x: lucid.ones(3)[x.long()],
    "as a position": lambda x: lucid.ones(3).select(0, x.argmax()),
    "as a mask": lambda x: lucid.ones(3).masked_fill(x > 0, 0),
    "with deferred": lambda x: lucid.ones(3).defer() * x,
    "gradient": lambda x: (lucid.ones(3, requires_grad=True).to("meta") * x).sum().backward(),
}


@pytest.mark.parametrize("name", NEEDS_VALUES)
def test_what_needs_values_raises(name, device):
    for _ in range(3):  # the last call has a plan
        with pytest.raises(lucid.InvalidArgument, match="'meta' has no values"):
            NEEDS_VALUES[name](meta(3))


def test_only_0d_cpu_tensors_and_cpu_indices_mix_with_it():
    x = meta(3, 2)
    assert specs_of([x * lucid.tensor(2.0), x[lucid.tensor([0])], x[[0, 1], 1]]) == [
        (shape, lucid.float32) for shape in [(3, 2), (1, 2), (2,)]
    ]
    with pytest.raises(lucid.InvalidArgument, match="'meta' and 'metal'"):
        x * lucid.tensor(2.0, device="metal")


@pytest.mark.usefixtures("unfused")
@pytest.mark.parametrize("transform", ["compile", "vmap", "export"])
def test_transforms_raise(transform, tmp_path):
    with pytest.raises(lucid.TraceError, match=f"{transform} cannot record work on 'meta'"):
        if transform == "export":
            lucid.export(lucid.sin, meta(2, 3), tmp_path / "f")
        (lucid.compile if transform == "compile" else lucid.func.vmap)(lucid.sin)(meta(2, 3))


def test_checks_of_values_are_skipped_and_those_of_shapes_are_not():
    ids = lucid.tensor([9, -9], device="meta")
    results = meta(3)[ids], ids // (ids * 0), lucid.linalg.inv(meta(2, 2)), ids.to(lucid.int4)
    assert [each.shape for each in results] == [(2,), (2,), (2, 2), (2,)]
    for wrong in (lambda: meta(2, 3) @ meta(2, 3), lambda: meta(2) + meta(3), lambda: meta(2**31)):
        with pytest.raises(lucid.InvalidArgument):
            wrong()


def test_sizes_past_any_memory_evaluate_nothing(evaluations):
    n = 2**20
    x = lucid.randn(n, n, device="meta", dtype=lucid.float64, requires_grad=True)
    y = F.layer_norm(x @ x.T, (n,)).softmax(-1)
    for row in range(20):
        y[row] = y[row + 1] * 2
    y.sum().backward()
    lucid.eval(x.grad)
    lucid.synchronize("meta")
    assert x.grad.is_meta and x.grad.shape == (n, n)
    assert lucid.linalg.inv(x).shape == (n, n)
    assert lucid.randperm(2**31 - 1, device="meta").is_meta
    assert not evaluations


def test_ops_that_ask_for_their_memory_first_need_none():
    heads, images = meta(8, 64, 2**17, 128), meta(1024, 512, 512, 512)
    assert F.scaled_dot_product_attention(heads, heads, heads).shape == heads.shape
    assert F.conv2d(images, meta(512, 512, 3, 3), padding=1).shape == images.shape
    assert F.pad(images, (1, 1)).shape[-1] == 514


def test_files_open_there(tmp_path):
    lucid.save({"x": lucid.ones(4, 2).double()}, tmp_path / "f")
    for read in (lucid.load, lucid.open):
        found = read(tmp_path / "f", device="meta")["x"]
        assert found.is_meta and found.dtype is lucid.float64


def test_a_long_chain_leaves_real_work_alone():
    x, real = meta(2**14, 2**14), lucid.zeros(())
    for _ in range(1100):
        x, real = x[:] + real, real + 1
    assert x.is_meta and real.item() == 1100


def test_a_deferred_tensor_moves_there_unread(tmp_path):
    lucid.save(lucid.ones(4, 2), tmp_path / "x.npy")
    x, start = lucid.open(tmp_path / "x.npy"), lucid.get_bytes_read()
    assert (x.to("meta") + 1).shape == (4, 2) and lucid.get_bytes_read() == start


def test_like_and_copies():
    x = meta(2, 3, dtype=lucid.int8)
    for each in (lucid.ones_like(x), copy.deepcopy(x), pickle.loads(pickle.dumps(x.T)).T):
        assert each.is_meta and specs_of([each]) == specs_of([x])
    assert lucid.ones_like(x, device="cpu").tolist() == [[1] * 3] * 2
    assert not lucid.ones(1).is_meta


def test_printing_is_as_in_pytorch():
    assert repr(meta(2, 3)) == "tensor(..., device='meta', size=(2, 3))"
    assert f"{meta(dtype=lucid.int64)}" == "tensor(..., device='meta', size=(), dtype=lucid.int64)"
    assert repr(meta(1, requires_grad=True)).endswith("size=(1,), requires_grad=True)")
