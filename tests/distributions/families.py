"""A small batch of each distribution, built alike in Lucid and in PyTorch."""

import numpy as np


def definite(matrices):
    return matrices @ matrices.mT + (matrices[..., 0] * 0 + 1).diag_embed()


# Each gets the module of distributions, and `x(*shape)`, which gives a leaf from 0.2 to 0.9.
FAMILIES = {
    "Normal": lambda d, x: d.Normal(x(3), x(1)),
    "LogNormal": lambda d, x: d.LogNormal(x(3), x(3)),
    "Laplace": lambda d, x: d.Laplace(x(3), x(3)),
    "Gumbel": lambda d, x: d.Gumbel(x(3), x(3)),
    "Uniform": lambda d, x: d.Uniform(-x(3), x(3)),
    "Exponential": lambda d, x: d.Exponential(x(3)),
    "Gamma": lambda d, x: d.Gamma(x(3) * 2, x(3)),
    "Beta": lambda d, x: d.Beta(x(3) * 4, x(3) * 2),
    "Dirichlet": lambda d, x: d.Dirichlet(x(2, 3) * 4),
    "StudentT": lambda d, x: d.StudentT(x(3) + 9, x(3), x(3)),
    "Bernoulli": lambda d, x: d.Bernoulli(x(3)),
    "Bernoulli of logits": lambda d, x: d.Bernoulli(logits=x(3)),
    "Categorical": lambda d, x: d.Categorical(x(2, 3)),
    "Categorical of logits": lambda d, x: d.Categorical(logits=x(3) * 3),
    "OneHotCategorical": lambda d, x: d.OneHotCategorical(x(2, 3)),
    "Poisson": lambda d, x: d.Poisson(x(3) * 16),
    "NegativeBinomial": lambda d, x: d.NegativeBinomial(x(3) * 9, logits=x(3)),
    "RelaxedBernoulli": lambda d, x: d.RelaxedBernoulli(x() + 1, x(3)),
    "RelaxedOneHotCategorical": lambda d, x: d.RelaxedOneHotCategorical(x() + 1, x(2, 3)),
    "MultivariateNormal": lambda d, x: d.MultivariateNormal(x(3, 2), definite(x(2, 1, 2, 2))),
    "of a precision": lambda d, x: d.MultivariateNormal(x(3), None, definite(x(3, 3))),
    "Wishart": lambda d, x: d.Wishart(x(2) + 5, scale_tril=x(2, 2).tril()),
    "Independent": lambda d, x: d.Independent(d.Normal(x(2, 3), x(3)), 1),
    "squashed": lambda d, x: d.TransformedDistribution(
        d.Normal(x(3), x(3)), [d.TanhTransform(), d.AffineTransform(1, -2), d.SigmoidTransform()]
    ),
    "stretched": lambda d, x: d.TransformedDistribution(
        d.Laplace(x(1), x()), d.AffineTransform(x(2, 1), x(3), event_dim=1)
    ),
}


def built(xp, family, dtype, seed):
    """Return a distribution, and the leaves that it is made from."""
    rng, leaves = np.random.default_rng(seed), []

    def leaf(*shape):
        data = np.asarray(rng.uniform(0.2, 0.9, shape), dtype)
        leaves.append(xp.tensor(data, requires_grad=True))
        return leaves[-1]

    return FAMILIES[family](xp.distributions, leaf), leaves
