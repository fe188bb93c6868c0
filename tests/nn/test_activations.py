from math import inf, nan

import numpy as np
import pytest

import lucid
from lucid.nn import functional as F
from tests.nn.cases import case, fails
from tests.support.table import Data, T, table_test

SETTINGS = [
    *[(name, {}) for name in ("relu", "relu6", "leaky_relu", "elu", "softplus", "logsigmoid")],
    *[(name, {}) for name in ("gelu", "silu", "mish", "sigmoid", "tanh")],
    ("gelu", {"approximate": "tanh"}),
    ("leaky_relu", {"negative_slope": 1.7}),
    ("elu", {"alpha": 0.3}),
    ("softplus", {"beta": 2.5, "threshold": 4}),
]
EDGES = Data([-1e4, -100, -20, -1e-6, 0, 1e-6, 6, 21, 100, 1e4])

CASES = [
    *[case(name, T(3, 4, low=-7, high=7), **kwargs) for name, kwargs in SETTINGS],
    *[case(name, EDGES, **kwargs).using(variants=(), grad=1) for name, kwargs in SETTINGS],
    *[
        case(name, Data([nan, -inf]), **kwargs).using(variants=(), grad=0, dtypes=("float32",))
        for name, kwargs in SETTINGS
    ],
    case("relu", T(5)).using(dtypes=("int64", "uint8")),
    case("relu6", T(9, high=9)).using(dtypes=("int64",)),
    case("softmax", T(3, 4), dim=0),
    case("log_softmax", T(3, 4), dim=-1),
    case("dropout", T(3, 4), 0.5, False),
    case("dropout", T(3, 4), 0.0),
    case("dropout", T(3, 4), 1.0),
    fails("gelu", T(3), "erf", match="'tanh'"),
    fails("gelu", T(3, dtype="int64"), error=TypeError, match="float"),
    fails("softplus", T(3), 0, match="beta"),
    case("dropout2d", T(2, 3, 2, 2), 1.0).using(variants=("strided", "empty first")),
    case("dropout2d", T(2, 3, 2, 2), training=False).using(variants=()),
    fails("dropout2d", T(3), match="batch, channels"),
    fails("dropout", T(3), 1.5, match="from 0 to 1"),
    fails("dropout", T(3), nan, False, match="from 0 to 1"),
]

test_table = table_test(CASES)


@pytest.mark.parametrize("function", [F.relu, F.relu6, F.leaky_relu, F.elu, F.silu, F.mish])
def test_inplace_writes_the_input_and_keeps_the_gradient(function, device):
    x = lucid.linspace(-7, 7, 9, requires_grad=True)
    hidden = x * 1
    assert function(hidden, inplace=True) is hidden
    assert hidden.equal(function(x))
    assert lucid.autograd.grad(hidden.sum(), x)[0].equal(
        lucid.autograd.grad(function(x).sum(), x)[0]
    )


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.bfloat16])
def test_dropout_drops_its_share_and_rescales_the_rest(dtype, device):
    x = lucid.ones(100_000, dtype=dtype, requires_grad=True)
    y = F.dropout(x, 0.2)
    y.sum().backward()
    assert y.dtype is dtype
    assert y.unique().tolist() == [0, 1.25]
    assert (y == 0).sum().item() == pytest.approx(20_000, abs=5 * np.sqrt(100_000 * 0.16))
    assert x.grad.equal(y)
    assert not F.dropout(x, 0.2).equal(y)
    lucid.manual_seed(0)
    assert F.dropout(x, 0.2).equal(y)


def test_dropout2d_drops_whole_channels(device):
    x = lucid.ones(50, 40, 2, 3, requires_grad=True)
    result = F.dropout2d(x, 0.75)
    result.sum().backward()
    assert result.amin((2, 3)).equal(result.amax((2, 3))) and x.grad.equal(result)
    assert result.unique().tolist() == [0, 4]
    assert result.mean().item() == pytest.approx(1, abs=0.15)
