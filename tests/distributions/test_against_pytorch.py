"""Everything that a distribution computes, and its gradient, is what PyTorch's gives."""

import contextlib
import functools

import pytest

import lucid
from tests.distributions.families import FAMILIES, built
from tests.support.peers import peer
from tests.support.table import assert_matches

PROPERTIES = "mean mode variance stddev probs logits covariance_matrix precision_matrix scale_tril"


def answers(xp, family, dtype, value):
    """Return what the distribution defines, by name, and the leaves that it is made from."""
    (p, leaves), (q, more) = built(xp, family, dtype, 0), built(xp, family, dtype, 1)
    value = xp.tensor(value)
    questions = {
        **{name: functools.partial(getattr, p, name) for name in PROPERTIES.split()},
        "shapes": lambda: [*p.batch_shape, None, *p.event_shape, p.has_rsample],
        "log_prob": lambda: p.log_prob(value),
        "expanded": lambda: p.expand((2, *p.batch_shape)).log_prob(value[0]),
        "cdf": lambda: p.cdf(value),
        "icdf": lambda: p.icdf(xp.tensor([[0.2], [0.7]], dtype=getattr(xp, dtype))),
        "entropy": p.entropy,
        "support": lambda: [p.enumerate_support(), p.enumerate_support(False)],
        "kl": lambda: xp.distributions.kl_divergence(p, q),
    }
    found = {}
    for name, question in questions.items():
        with contextlib.suppress(NotImplementedError, AttributeError):
            found[name] = question()
    return found, leaves + more


def gradient(xp, results, leaves):
    total = sum((i + 1) * x.sin().sum() for i, x in enumerate(results))
    return xp.autograd.grad(total, leaves, materialize_grads=True)


@pytest.mark.filterwarnings("ignore:Singular sample", "ignore:Low df")
@pytest.mark.parametrize("family", FAMILIES)
def test_values_and_gradients(family, device):
    torch = peer("torch")
    dtype, tolerance = ("float64", 1e-7) if device == "cpu" else ("float32", 2e-4)
    torch.manual_seed(0)
    value = built(torch, family, dtype, 0)[0].sample((2,)).numpy()
    want, their_leaves = answers(torch, family, dtype, value)
    got, leaves = answers(lucid, family, dtype, value)
    if family == "Gamma":
        del want["cdf"]  # it needs the incomplete gamma function
    if family == "Wishart":
        del want[
            "kl"
        ]  # PyTorch's mixes up a batch and has no true gradient; EDGES has a single one
    for name, expected in want.items():
        assert_matches(got[name], expected, tolerance, what=name)
    smooth = [
        name
        for name, x in want.items()
        if getattr(x, "requires_grad", False) and x.isfinite().all() and name != "mode"
    ]
    assert_matches(
        gradient(lucid, [got[name] for name in smooth], leaves),
        gradient(torch, [want[name] for name in smooth], their_leaves),
        20 * tolerance,
    )


EDGES = {
    "masked entropy": lambda d, t: d.Categorical(logits=t([0, -lucid.inf, 1])).entropy(),
    "masked kl": lambda d, t: d.kl_divergence(
        d.Categorical(logits=t([[0, -lucid.inf], [0, 0]])), d.Categorical(t([1.0, 0]))
    ),
    "certain coins": lambda d, t: d.kl_divergence(
        d.Bernoulli(t([0, 1, 0.5, 1])), d.Bernoulli(t([0.0, 1, 1, 0]))
    ),
    "uniform to normal": lambda d, t: d.kl_divergence(d.Uniform(1, 3), d.Normal(0.5, 2)),
    "wishart kl": lambda d, t: d.kl_divergence(
        d.Wishart(t(4.0), t([[2.0, 1], [1, 2]])), d.Wishart(t(6.0), t([[1.0, 0], [0, 3]]))
    ),
    "outside": lambda d, t: d.Uniform(0, 1, validate_args=False).log_prob(t([-1, 0.5, 1])),
    "heavy tails": lambda d, t: [(p := d.StudentT(t([0.5, 1.5, 3]))).mean, p.variance],
    "no trials": lambda d, t: d.NegativeBinomial(0.0, t(0.5)).log_prob(t([0.0, 1])),
    "corner": lambda d, t: d.Dirichlet(t([[0.5, 0.7], [0.5, 2]])).mode,
    "cached tanh": lambda d, t: (f := d.TanhTransform(cache_size=1)).inv(f(t(20.0))),
    "composed": lambda d, t: (
        f := d.ComposeTransform([d.ExpTransform(), d.AffineTransform(1, 3, event_dim=1)])
    ).log_abs_det_jacobian(x := t([[0.1, 0.2]]), f(x)),
}


@pytest.mark.parametrize("name", EDGES)
def test_edge_cases(name, device):
    got, want = (EDGES[name](xp.distributions, xp.tensor) for xp in (lucid, peer("torch")))
    assert_matches(got, want, 1e-5)


INVALID = {
    "scale": lambda d, t: d.Normal(0, t([1.0, 0])),
    "NaN": lambda d, t: d.Categorical(logits=t([0, lucid.nan])),
    "negative weight": lambda d, t: d.Categorical(t([2.0, -1])),
    "no categories": lambda d, t: d.Categorical(t(1.0)),
    "both": lambda d, t: d.Bernoulli(0.5, 0.5),
    "neither": lambda d, t: d.Bernoulli(),
    "empty interval": lambda d, t: d.Uniform(1, 1),
    "indefinite": lambda d, t: d.MultivariateNormal(t([0.0, 0]), t([[1.0, 2], [2, 1]])),
    "upper": lambda d, t: d.MultivariateNormal(t([0.0, 0]), scale_tril=t([[1.0, 2], [0, 1]])),
    "too many dimensions": lambda d, t: d.Independent(d.Normal(0, 1), 1),
    "category": lambda d, t: d.Categorical(t([0.5, 0.5])).log_prob(t(-1)),
    "fraction": lambda d, t: d.Bernoulli(0.5).log_prob(t(0.5)),
    "number": lambda d, t: d.Normal(0, 1).log_prob(0.5),
    "batch": lambda d, t: d.Normal(t([0.0, 0]), 1).log_prob(t([0.0, 0, 0])),
    "event": lambda d, t: d.Dirichlet(t([1.0, 1])).log_prob(t([1.0])),
}


@pytest.mark.parametrize("name", INVALID)
def test_what_pytorch_refuses_is_refused(name):
    for xp, error in ((peer("torch"), ValueError), (lucid, lucid.InvalidArgument)):
        with pytest.raises(error):
            INVALID[name](xp.distributions, xp.tensor)
