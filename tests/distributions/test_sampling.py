import numpy as np
import pytest

import lucid
from lucid import distributions
from lucid.distributions._sampling import gamma_quantile_slope
from tests.distributions.families import FAMILIES, built
from tests.support.peers import peer

COUNT = 2000


def largest_gap(first, second):
    """Return the Kolmogorov-Smirnov distance between two samples of one size."""
    points = np.concatenate([first, second])
    ranks = [np.searchsorted(np.sort(each), points, "right") for each in (first, second)]
    return np.abs(ranks[0] - ranks[1]).max() / len(first)


@pytest.mark.filterwarnings("ignore:Singular sample", "ignore:Low df")
@pytest.mark.parametrize("family", FAMILIES)
def test_draws_are_distributed_like_pytorchs(family, device):
    draws = []
    for xp in (lucid, peer("torch")):
        xp.manual_seed(0)
        drawn = built(xp, family, "float32", 0)[0].sample((COUNT,))
        assert not drawn.requires_grad
        draws.append(drawn.numpy())
    assert (draws[0].shape, draws[0].dtype) == (draws[1].shape, draws[1].dtype)
    columns = [each.reshape(COUNT, -1).T for each in draws]
    # The sum shows whether elements depend on each other. Rounding hides that of a simplex.
    columns = [[*each, each.sum(0).round(3)] for each in columns]
    assert max(map(largest_gap, *columns)) < 2.3 * (2 / COUNT) ** 0.5  # exceeded once in 20,000


@pytest.mark.parametrize("family", ["Normal", "Uniform", "Gamma", "Beta", "Wishart"])
def test_reparameterised_draws_have_the_gradient_of_the_mean(family):
    lucid.manual_seed(0)
    distribution, leaves = built(lucid, family, "float32", 0)
    exact = lucid.autograd.grad(distribution.mean.sum(), leaves, None, True, materialize_grads=True)
    estimated = lucid.autograd.grad(distribution.rsample((COUNT,)).mean(0).sum(), leaves)
    for got, want in zip(estimated, exact, strict=True):
        np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=0.1, atol=0.1)


def test_the_slope_of_a_gamma_quantile():
    quantile = peer("scipy.special").gammaincinv
    a, levels = np.meshgrid([1.0, 1.5, 7, 300, 1e5], [1e-6, 0.1, 0.45, 0.5, 0.9, 1 - 1e-6])
    expected = (quantile(a * 1.00001, levels) - quantile(a * 0.99999, levels)) / (2e-5 * a)
    slopes = gamma_quantile_slope(lucid.tensor(a), lucid.tensor(quantile(a, levels)))
    np.testing.assert_allclose(slopes.numpy(), expected, rtol=1e-5)


def test_tiny_concentrations_give_valid_draws(device):
    lucid.manual_seed(0)
    beta = distributions.Beta(1e-3, 3e-3)
    drawn = beta.sample((COUNT,))
    assert beta.log_prob(drawn).isfinite().all()
    assert drawn.mean().item() == pytest.approx(0.25, abs=0.04)


def test_a_large_poisson_rate_keeps_its_variance():
    lucid.manual_seed(0)
    drawn = distributions.Poisson(1e6).sample((COUNT,)).double()
    assert drawn.mean().item() == pytest.approx(1e6, abs=90)
    assert drawn.var().item() == pytest.approx(1e6, rel=0.13)
