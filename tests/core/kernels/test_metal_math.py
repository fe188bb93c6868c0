"""What Metal's own formulas and its fused kernels would get wrong."""

import io
import math
import re

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core.dispatch.running import read
from tests.support.peers import peer

on_metal = pytest.mark.parametrize("device", ["metal"], indirect=True)

# Near an axis, near 0 and 1, and far out: where the textbook formulas cancel.
POINTS = [1 + 3e-4j, 100 + 0.1j, -100 + 0.1j, 3000 + 3000j, 1.0001 + 1e-4j, 1e-6j, 2e-6 - 1e-6j]


@pytest.mark.parametrize("name", ["sqrt", "rsqrt", "asin", "acos", "atan", "asinh", "acosh", "log"])
def test_complex_functions_and_their_gradients_do_not_cancel(device, name):
    torch = peer("torch")
    points = np.array(POINTS, np.complex64)
    x = lucid.tensor(points, requires_grad=True)
    exact = torch.tensor(points.astype(np.complex128), requires_grad=True)
    y, expected = getattr(x, name)(), getattr(exact, name)()
    np.testing.assert_allclose(y.detach().numpy(), expected.detach().numpy(), rtol=5e-6)
    y.real.sum().backward()
    expected.real.sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), exact.grad.numpy(), rtol=5e-6)


def slope(function):
    return lambda xp, x: xp.func.grad(lambda x: function(xp, x).sum())(x)


def per_sample(function):
    return lambda xp, x: xp.vmap(lambda x: function(xp, x))(x)


def fifth_power(xp, x):
    return (x * 2) ** 5 + 1  # the fast `pow` has no value for a negative base


def modulo(xp, x):
    return (x * 1e6) % xp.full_like(x, 0.7).detach() + 1


APPROXIMATED = {
    "pow": fifth_power,
    "pow's slope": slope(fifth_power),
    "pow's curvature": slope(slope(fifth_power)),
    "pow's slope per sample": per_sample(slope(fifth_power)),
    "remainder": modulo,
    "modulo's slope per sample": per_sample(slope(lambda xp, x: xp.tensor(1e3) % x)),
    "floor_divide": lambda xp, x: (x * 1e3) // 0.1,
    "log1p": lambda xp, x: xp.log1p(x * 1e-6) * 2,
    "logaddexp": lambda xp, x: xp.logaddexp(x - 14, x * 0),
    "complex exp": lambda xp, x: xp.exp(x * 1e4j) * 2,
}


@on_metal
@pytest.mark.parametrize("function", APPROXIMATED.values(), ids=APPROXIMATED)
def test_a_fused_kernel_holds_no_approximate_function(device, function, monkeypatch):
    torch, kernels, compile = peer("torch"), set(), mx.compile

    def spying_compile(piece):
        def fused(*arrays):
            results = compiled(*arrays)
            kernels.update(primitives(*results))
            return results

        compiled = compile(piece)
        return fused

    monkeypatch.setattr(mx, "compile", spying_compile)
    data = np.array([-1.5, 0.375, 3], np.float32)
    found = lucid.compile(lambda x: function(lucid, x))(lucid.tensor(data))
    approximate = re.compile("Power|Remainder|Log1p|LogAddExp" + "|Exp" * found.is_complex())
    holders = [name for name in kernels if approximate.search(name.replace("ExpandDims", ""))]
    assert holders
    assert not [name for name in holders if name.startswith("Compiled")]
    np.testing.assert_allclose(found.numpy(), function(torch, torch.tensor(data)), rtol=5e-6)


@on_metal
@pytest.mark.parametrize(("name", "primitive"), [("exp", "Exp"), ("sigmoid", "Sigmoid")])
def test_a_gpu_uses_its_own_exp_and_sigmoid(device, name, primitive, monkeypatch):
    monkeypatch.setattr("lucid._core.kernels.float_math.builds_on_gpu", lambda: True)
    y = getattr(lucid.tensor([0.5]), name)()
    assert primitives(read(y).array) == [primitive]
    assert y.item() == pytest.approx({"exp": math.exp(0.5), "sigmoid": 0.6224593}[name], rel=5e-6)


def primitives(*arrays):
    text = io.StringIO()
    mx.export_to_dot(text, *arrays)
    return re.findall(r'label ="(\w+)', text.getvalue())
