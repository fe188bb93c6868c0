import mlx.core as mx
import numpy as np
import pytest

import lucid

pytestmark = pytest.mark.usefixtures("unfused")


def gate(x, weight, *, power=1):
    return mx.sigmoid(x) ** power * weight


def gate_vjp(grad, result, x, weight, *, power=1):
    return grad * result * power * (1 - mx.sigmoid(x)), grad * mx.sigmoid(x) ** power


def mapped(function):
    return lucid.vmap(function, (0, None))


@pytest.mark.parametrize("vjp", [None, gate_vjp])
@pytest.mark.parametrize("transform", [lambda f: f, lucid.compile, mapped], ids=range(3))
def test_values_and_two_derivatives(device, vjp, transform):
    leaves = lucid.randn(4, 3, requires_grad=True), lucid.randn(3, requires_grad=True)
    custom, found = lucid.custom_op(gate, vjp), []
    for f in (
        transform(lambda x, w: custom(x, weight=w, power=2)),
        lambda x, w: x.sigmoid() ** 2 * w,
    ):
        result = f(*leaves)
        first = lucid.autograd.grad(result.sum(), leaves, create_graph=True)
        found.append([result, *first, *lucid.autograd.grad(first[0].square().sum(), leaves)])
    lucid.testing.assert_close(*found)


def test_it_is_lazy_and_exports(device, evaluations, tmp_path):
    softsign, x = lucid.custom_op(lambda x: x / (1 + mx.abs(x))), lucid.tensor([1.0, -3.0])
    result = softsign(x)
    assert not evaluations and result.device == device and result.tolist() == [0.5, -0.75]
    lucid.export(softsign, x, tmp_path / "softsign")
    assert lucid.load_exported(tmp_path / "softsign")(-x).tolist() == [-0.5, 0.75]


def test_the_rule_replaces_mlxs_and_gets_every_result(device):
    def vjp(grads, results, x, unused):
        assert grads[0] is None and len(results) == 2
        return 10 * grads[1], None

    rounding = lucid.custom_op(lambda x, unused: (x.astype(mx.int32), mx.round(x)), vjp)
    x, unused = (lucid.tensor([1.2], requires_grad=True) for _ in range(2))
    whole, rounded = rounding(x, unused)
    rounded.backward()
    assert (whole.tolist(), x.grad.tolist(), unused.grad.tolist()) == ([1], [10], [0])


def test_compile_sees_what_the_function_reads(device, traces):
    settings = {"copies": 1}
    tiled = lucid.compile(lucid.custom_op(lambda x: mx.tile(x, settings["copies"])))
    assert [len(tiled(lucid.ones(2))) for _ in range(2)] == [2, 2] and len(traces) == 1
    settings["copies"] = 3
    assert len(tiled(lucid.ones(2))) == 6


def test_every_keyword_reaches_the_function(device):
    total = lucid.custom_op(lambda x, axis, keepdims, out: x.sum(axis, keepdims) + out)
    out = lucid.ones(1, 3)
    assert total(lucid.ones(2, 3), axis=0, keepdims=True, out=out).tolist() == [[3, 3, 3]]
    assert out.tolist() == [[1, 1, 1]]


def test_the_gradient_is_for_the_arguments_as_they_were(device):
    x, factors = lucid.ones(1, requires_grad=True), [2.0]
    result = lucid.custom_op(lambda x, factors: x * factors[0])(x, factors)
    factors[0] = 3.0
    assert lucid.autograd.grad(result, x)[0].tolist() == [2]


def test_a_tensor_whose_gradient_would_be_dropped_is_refused(device):
    x, weight = lucid.ones(2), lucid.ones(2, requires_grad=True)
    with pytest.raises(TypeError, match="argument of its own"):
        lucid.custom_op(lambda x, others: x * others[0])(x, [weight])
    for closed_over in (lambda x: x * weight, lambda x: mx.multiply(x, weight)):
        with pytest.raises(lucid.LucidError, match="pass it as an argument"):
            lucid.custom_op(closed_over)(x)


def test_a_write_inside_does_not_reach_the_tensor(device):
    def overwrite(x):
        x[0] = 5
        return x

    x = lucid.zeros(2)
    assert (lucid.custom_op(overwrite)(x).tolist(), x.tolist()) == ([5, 0], [0, 0])


@pytest.mark.parametrize(
    ("fn", "vjp", "message"),
    [
        (3, None, "fn must be a function"),
        (lambda x: np.ones(2), None, "must return MLX arrays"),
        (lambda x: x.reshape(5), None, "Cannot reshape"),
        (lambda x: x + mx.random.normal(), None, "global generator"),
        (mx.exp, lambda grad, result, x: grad.sum(), r"of shapes \[\(2,\)\]; got \[\(\)\]"),
        (mx.exp, lambda grad, result, x: (grad, grad), "for each tensor argument"),
    ],
)
def test_misuse_is_refused(device, fn, vjp, message):
    with pytest.raises(lucid.LucidError, match=message):
        lucid.custom_op(fn, vjp)(lucid.ones(2, requires_grad=True)).sum().backward()
