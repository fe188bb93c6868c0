"""Probability distributions, with the names and the modules of `torch.distributions`."""

from lucid._core.api.shown_signatures import show_signatures_in as _show_signatures_in
from lucid.distributions import constraints, transforms, utils
from lucid.distributions.bernoulli import Bernoulli
from lucid.distributions.beta import Beta
from lucid.distributions.categorical import Categorical
from lucid.distributions.dirichlet import Dirichlet
from lucid.distributions.distribution import Distribution
from lucid.distributions.exponential import Exponential
from lucid.distributions.gamma import Gamma
from lucid.distributions.gumbel import Gumbel
from lucid.distributions.independent import Independent
from lucid.distributions.kl import kl_divergence, register_kl
from lucid.distributions.laplace import Laplace
from lucid.distributions.log_normal import LogNormal
from lucid.distributions.multivariate_normal import MultivariateNormal
from lucid.distributions.negative_binomial import NegativeBinomial
from lucid.distributions.normal import Normal
from lucid.distributions.one_hot_categorical import OneHotCategorical
from lucid.distributions.poisson import Poisson
from lucid.distributions.relaxed_bernoulli import RelaxedBernoulli
from lucid.distributions.relaxed_categorical import RelaxedOneHotCategorical
from lucid.distributions.studentT import StudentT
from lucid.distributions.transformed_distribution import TransformedDistribution
from lucid.distributions.transforms import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    SigmoidTransform,
    TanhTransform,
    Transform,
)
from lucid.distributions.uniform import Uniform
from lucid.distributions.wishart import Wishart

__all__ = [
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Categorical",
    "ComposeTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "Gamma",
    "Gumbel",
    "Independent",
    "Laplace",
    "LogNormal",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "Poisson",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "SigmoidTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "Wishart",
    "constraints",
    "kl_divergence",
    "register_kl",
    "transforms",
    "utils",
]

_show_signatures_in(__name__)
