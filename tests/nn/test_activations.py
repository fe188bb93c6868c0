from math import inf, nan

import numpy as np
import pytest

import lucid
from lucid.nn import functional as F
from tests.nn.cases import case, fails, light, once
from tests.support.peers import peer
from tests.support.table import WIDE_FLOATS, Data, T, assert_matches, table_test

SETTINGS = [
    *[(name, {}) for name in ("relu", "relu6", "leaky_relu", "elu", "softplus", "logsigmoid")],
    *[(name, {}) for name in ("gelu", "silu", "mish", "sigmoid", "tanh")],
    ("gelu", {"approximate": "tanh"}),
    ("leaky_relu", {"negative_slope": 1.7}),
    ("elu", {"alpha": 0.3}),
    ("softplus", {"beta": 2.5, "threshold": 4}),
]
EDGES = Data([-1e4, -100, -20, -1e-6, 0, 1e-6, 6, 21, 100, 1e4])
FURTHER = {
    **dict.fromkeys(["selu", "softsign", "tanhshrink", "hardswish"], ()),
    **dict.fromkeys(["celu", "hardshrink", "softshrink"], (0.5,)),
    "hardtanh": (-0.5, 3),
    "threshold": (0.5, -2),
    "rrelu": (0.1, 0.4),
}
CORNERS = Data([-100, -3, -0.7, -0.5, 0, 0.1, 0.5, 3, 100])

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
    *[light(name, T(3, 4, low=-5, high=5), *args) for name, args in FURTHER.items()],
    light("hardsigmoid", CORNERS).using(grad=1),
    light("glu", T(3, 4)),
    light("prelu", T(2, 3, 2), T(3)),
    light("softmin", T(3, 4), 0),
    light("gumbel_softmax", Data([[0, 200, -90], [300, 0, 0]]), 0.5, True),
    *[light(name, T(2, 3, 2), 1.0, True) for name in ("dropout1d", "alpha_dropout")],
    *[light(name, T(2, 3, 1, 2), 1.0, True) for name in ("dropout3d", "feature_alpha_dropout")],
]
DETAILS = [
    *[once(name, CORNERS, *args).using(dtypes=WIDE_FLOATS) for name, args in FURTHER.items()],
    *[once(name, Data([nan, inf]), *args).using(grad=0) for name, args in FURTHER.items()],
    once("hardtanh", T(9), -1, 2).using(dtypes=("int64",)),
    once("threshold", T(9), 1, 7).using(dtypes=("int64",)),
    once("prelu", T(), T(1)),
    once("prelu", CORNERS, T()),
    once("glu", T(2, 3), 0),
    once("rrelu", T(3, 4), 0.3, 0.3, True),
    fails("glu", T(2, 3), match="even"),
    fails("prelu", T(2, 3), T(2), match="3 channels"),
    fails("celu", T(2), 0, match="zero"),
    fails("hardtanh", T(2), 1, 0, match="exceed"),
    fails("softshrink", T(2), -1, match="negative"),
    fails("gumbel_softmax", T(2), 0, match="positive"),
    fails("dropout3d", T(2, 2), match="depth"),
]

test_table = table_test([*CASES, *DETAILS])


@pytest.mark.parametrize(
    "name",
    "relu relu6 leaky_relu elu silu mish celu selu hardtanh hardsigmoid hardswish rrelu".split(),  # noqa: SIM905
)
def test_inplace_writes_the_input_and_keeps_the_gradient(name, device):
    function = getattr(F, name)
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


@pytest.mark.parametrize("rank", range(5))
@pytest.mark.parametrize("name", ["Softmax", "LogSoftmax", "Softmin"])
def test_softmax_guesses_pytorchs_dimension_and_warns(name, rank):
    torch = peer("torch")
    x = torch.arange(2.0**rank).reshape([2] * rank)
    with pytest.warns(UserWarning):
        want = getattr(torch.nn, name)()(x)
    with pytest.warns(lucid.LucidWarning, match="pass dim"):
        assert_matches(getattr(lucid.nn, name)()(lucid.tensor(x)), want, 0)


@pytest.mark.parametrize(
    ("drop", "shape", "first"),
    [
        (F.dropout1d, (30, 20, 3), 2),
        (F.dropout1d, (600, 3), 1),
        (F.dropout3d, (30, 20, 2, 1, 2), 2),
        (F.dropout3d, (600, 2, 1, 2), 1),
        (F.feature_alpha_dropout, (30, 20, 3), 2),
    ],
)
def test_channels_are_dropped_whole_and_each_by_itself(drop, shape, first, device):
    result = drop(lucid.ones(shape), 0.25, True).flatten(first).flatten(0, first - 1)
    assert result.amin(1).equal(result.amax(1))
    assert (result <= 0).float().mean().item() == pytest.approx(0.25, abs=0.07)


def test_alpha_dropout_gives_pytorchs_two_values(device):
    torch = peer("torch")
    got, want = (xp.nn.AlphaDropout(0.3)(xp.full((200,), 2.0)).unique() for xp in (lucid, torch))
    assert_matches(got, want, 0)


def test_gumbel_softmax_draws_by_the_scores_and_has_the_soft_gradient(device):
    shares = [0.1, 0.2, 0.7]
    logits, grads = lucid.tensor(shares).log().requires_grad_(), []
    for hard in (False, True):
        lucid.manual_seed(0)
        draws = F.gumbel_softmax(logits.expand(10_000, 3), 0.5, hard)
        grads += lucid.autograd.grad(draws[:, 0].mean(), logits)
    assert draws.unique().tolist() == [0, 1]
    assert draws.mean(0).tolist() == pytest.approx(shares, abs=0.02)
    assert grads[0].all() and grads[0].allclose(grads[1])


def test_rrelu_draws_slopes_evenly(device):
    slopes = -F.rrelu(-lucid.ones(10_000), 0.2, 0.6, training=True)
    quantiles = slopes.quantile(lucid.tensor([0, 0.25, 1]))
    assert quantiles.tolist() == pytest.approx([0.2, 0.3, 0.6], abs=0.01)
