import gc

import mlx.core as mx
import numpy as np
import pytest

import lucid
from tests.support.table import EVERY, REALS, Case, Data, DType, Fails, T, table_test

CASTS = ["bool", "byte", "char", "short", "int", "long", "half", "bfloat16", "float", "cfloat"]


def method(name):
    return lambda xp, x: getattr(x, name)()


CASES = [
    *[Case(name, T(2, 3, low=0)).using(call=method(name), tolerance=1000) for name in CASTS],
    Case("to", Data([0, 1j, 2], "complex64"), DType("bool")),
    Case("to", T(2, 3), dtype=DType("int32")),
    Case("to", T(2, 3), T(1, dtype="complex64")).using(dtypes=("float32", "int64")),
    Case("type_as", T(2, 3), T(1, dtype="float32")).using(dtypes=REALS, tolerance=1000),
    Case("type", T(2, 3), DType("bool")),
    Case("cpu", T(2, 3)),
    Case("double", T(2, 3)).using(call=lambda xp, x: x.cpu().double(), dtypes=("int64", "float32")),
    Case("clone", T(2, 3)),
    Case("item", T(1, 1)),
    Case("tolist", T(2, 3)),
    Case("is_tensor", T(2)),
    Case("is_floating_point", T(2)),
    Case("is_complex", T(2)),
    *[Case("result_type", T(2), other) for other in (True, 2, 2.5, T(dtype="float32"))],
    *[
        Case("result_type", T(2), T(2, dtype=name))
        for name in EVERY
        if name not in ("float64", "complex64")
    ],
    Fails("item", T(2), match="not one number"),
    Fails("numpy", T(2, dtype="bfloat16"), error=TypeError, match=r"float\(\)"),
    Fails("to", T(2), "cuda", match="unknown device 'cuda'"),
    Fails("eval", [{1}], error=TypeError).using(call=lambda xp, tree: xp.eval(tree)),
]

test_table = table_test(CASES)


def test_to_returns_self_or_an_independent_tensor(device):
    x = lucid.zeros(2)
    assert x.to(device) is x.to(lucid.float32) is x.to(x) is x.float() is x
    other = "cpu" if device == "metal" else "metal"
    copies = [x.to(other), x.to(lucid.int8), x.to(device, copy=True), x.to(other, "float16")]
    for each in copies:
        each += 1
    assert x.tolist() == [0, 0]


def test_a_device_change_moves_no_bytes():
    x = lucid.ones(1000).eval()
    assert np.shares_memory(x.numpy(), x.to("metal").numpy())


def test_numpy_is_read_only_stays_valid_and_never_changes(device):
    x = lucid.ones(100_000) + 1
    arrays = [x.numpy(), np.asarray(x)]
    for step in range(20):
        x[step] = 0
        x += 1
        x.eval()
    del x
    gc.collect()
    mx.clear_cache()
    for array in arrays:
        assert (array == 2).all()
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True


def test_np_array_is_a_writable_copy(device):
    x = lucid.zeros(2)
    np.array(x)[0] = 7
    assert x.tolist() == [0, 0]


def test_python_protocols(device):
    x = lucid.tensor([[1.5, 2.0], [3.0, 4.0]])
    assert (len(x), [row.tolist() for row in x]) == (2, x.tolist())
    assert (float(x[0, 0]), int(x[0, 0]), bool(x[0, 0]), complex(x[0, 0])) == (1.5, 1, True, 1.5)
    assert f"{x[0, 0]:.2f}" == "1.50"
    assert "abc"[lucid.tensor(1)] == "b"
    assert 3 in x and 5 not in x
    assert {x: 1}[x] == 1
    assert (x == "text") is False
    assert (x[0] == [1.5, 3]).tolist() == (x[0] != (0, 2)).tolist() == [True, False]
    for wrong in (lambda: bool(x), lambda: len(x[0, 0]), lambda: "abc"[x[0, 0]]):
        with pytest.raises(lucid.LucidError):
            wrong()


def test_eval_computes_nested_tensors_in_one_pass(evaluations):
    x = lucid.ones(3)
    tree = {"a": [x + 1, None], "b": (x[1:], "name")}
    lucid.eval(tree, x * 2)
    assert len(evaluations) == 1
    assert tree["a"][0].eval().tolist() == [2, 2, 2]
    assert len(evaluations) == 1
