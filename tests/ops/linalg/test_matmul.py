import io
import re

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core.dispatch.running import read
from tests.support.table import Case, Data, Fails, T, table_test

NAN = float("nan")

CASES = [
    Case("matmul", T(2, 3), T(3, 4)),
    Case("matmul", T(3), T(3)),
    Case("matmul", T(3), T(2, 3, 4)),
    Case("matmul", T(2, 4, 3), T(3)),
    Case("matmul", T(2, 4, 3), T(3, 2)),
    Case("matmul", T(2, 1, 4, 3), T(3, 3, 2)),
    Case("matmul", T(2, 0), T(0, 3)),
    Case("matmul", T(2, 2, 0), T(0, 3)),
    Case("matmul", T(0, 2, 3), T(3, 2)),
    Case("matmul", T(0, 2, 3), T(1, 3, 2)),
    Case("linalg.matmul", T(2, 3), T(3)),
    Case("mm", T(2, 3), T(3, 4)),
    Case("bmm", T(2, 2, 3), T(2, 3, 4)),
    Case("mv", T(2, 3), T(3)),
    Case("dot", T(3), T(3)),
    Case("dot", T(600, low=-1, high=1), T(600, low=-1, high=1)),
    Case("vdot", T(3), T(3)),
    Case("outer", T(2), T(3)),
    Case("outer", T(2), T(3, dtype="float32")),
    Case("kron", T(2, 3), T(2, 1, 2)).using(lenient=True),  # PyTorch refuses some strides
    Case("trace", T(3, 4)),
    Case("addmm", T(4), T(2, 3), T(3, 4)).using(tolerance=2),
    Case("addmm", T(2, 4), T(2, 3), T(3, 4), beta=0.1, alpha=2.3).using(tolerance=2),
    Case("addmm", Data([NAN], "float32"), T(2, 3), T(3, 4), beta=0),
    Case("addmv", T(2), T(2, 3), T(3), beta=2, alpha=3).using(tolerance=4, variants=["strided"]),
    Case("baddbmm", T(2, 2, 4), T(2, 2, 3), T(2, 3, 4), beta=2, alpha=3).using(tolerance=4),
    Fails("matmul", T(2, 3), T(4, 2), match=r"\(2, 3\) and \(4, 2\)"),
    Fails("matmul", T(2, 2, 2), T(3, 2, 2), match="broadcast"),
    Fails(
        "matmul", T(2), T(2, dtype="float16"), error=TypeError, match="float32 and lucid.float16"
    ),
    Fails("matmul", T(), T(2), match="scalar"),
    Fails("matmul", T(2), [1.0, 2.0], error=TypeError, match="other must be a Tensor"),
    Fails("mm", T(2, 2, 2), T(2, 2)),
    Fails("bmm", T(1, 2, 2), T(3, 2, 2)),
    Fails("trace", T(2, 2, 2), match="diagonal"),
    Fails("addmm", T(3, 2, 2), T(2, 2), T(2, 2)),
    Fails("addmm", T(2), T(2, 2), T(2, 2), alpha=1j, error=TypeError),
]

test_table = table_test(CASES)


@pytest.mark.parametrize("name", ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
def test_integer_products_are_exact_over_the_whole_range(name, device):
    limits, rng = np.iinfo(name), np.random.default_rng(0)
    a, b = rng.integers(limits.min, limits.max, (2, 40, 40), dtype=name, endpoint=True)
    np.testing.assert_array_equal((lucid.tensor(a) @ lucid.tensor(b)).numpy(), a @ b)


def test_an_integer_product_too_long_for_float64_is_exact(device):
    length = 2**21 + 2**18 + 1
    x = lucid.full((length,), 65535, dtype=lucid.int32)
    assert (x @ x).item() == np.int64(length * 65535**2).astype(np.int32)


def test_a_bool_product_is_a_logical_one(device):
    a, b = np.random.default_rng(0).random((2, 9, 9)) < 0.3
    np.testing.assert_array_equal((lucid.tensor(a) @ lucid.tensor(b)).numpy(), a @ b)


@pytest.mark.parametrize(("left", "right"), [((), ()), ((2,), ()), ((2,), (3,))])
@pytest.mark.parametrize(("name", "tolerance"), [("float32", 1e-5), ("float16", 1e-3)])
def test_a_long_contraction_does_not_drift(left, right, name, tolerance, device):
    length = 10**6 + 7
    a = lucid.full((*left, length), 0.1, dtype=name)
    product = a @ lucid.full((length, *right), 0.1, dtype=name)
    np.testing.assert_allclose(product.numpy(), length * a.view(-1)[0].item() ** 2, rtol=tolerance)


def test_a_long_contraction_has_the_usual_gradient(device):
    a, b = lucid.randn(2, 1, 40_001, requires_grad=True), lucid.randn(40_001, 3)
    (a @ b).sum().backward()
    np.testing.assert_allclose(a.grad[1, 0].numpy(), b.numpy().sum(1), atol=1e-5)


def test_factors_keep_float64_precision():
    one = lucid.ones(1, 1, dtype=lucid.float64)
    assert lucid.addmm(one, one, one, alpha=0.1, beta=0).item() == 0.1
    assert lucid.addmm(one, one, one, alpha=0, beta=0.1).item() == 0.1


def test_a_layer_runs_one_product_forward_and_two_backward(device):
    x, weight = lucid.randn(8, 512, requires_grad=True), lucid.randn(512, 4, requires_grad=True)
    seed = lucid.randn(8, 4)
    lucid.eval(x, weight, seed)
    y = x @ weight
    graph = io.StringIO()
    results = [y, *lucid.autograd.grad(y, (x, weight), seed)]
    mx.export_to_dot(graph, *[read(each).array for each in results])
    primitives = re.findall(r'label ="(\w+)', graph.getvalue())
    assert sorted(primitives) == ["Matmul"] * 3 + ["Transpose"] * 2


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.int64, lucid.bool], ids=repr)
@pytest.mark.parametrize(("rows", "length", "columns"), [(0, 3, 2), (2, 0, 3), (3, 2, 0)])
def test_an_empty_operand_never_reaches_mlx_matmul(rows, length, columns, dtype, device):
    """With a strided operand, MLX races on freed memory there, which crashes only now and then."""
    tracked = dtype.is_floating_point
    a = lucid.ones(rows, length, dtype=dtype, requires_grad=tracked)
    b = lucid.ones(length, columns, dtype=dtype, requires_grad=tracked)
    results = [a @ b]
    if tracked:
        results += lucid.autograd.grad(results[0].sum(), (a, b))
    graph = io.StringIO()
    mx.export_to_dot(graph, *[read(each).array for each in results])
    assert "Matmul" not in graph.getvalue()
    assert not any(each.any() for each in results)
