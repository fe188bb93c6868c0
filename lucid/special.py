"""Special functions, under the names of `torch.special`."""

from lucid._ops.pointwise.exponential import exp2, expm1, log1p, logit, sigmoid as expit, xlogy
from lucid._ops.pointwise.rounding import round
from lucid._ops.pointwise.special import erf, erfc, erfinv, lgamma as gammaln
from lucid._ops.pointwise.trigonometry import sinc
from lucid._ops.reductions.softmax import log_softmax, logsumexp, softmax

__all__ = [
    "erf",
    "erfc",
    "erfinv",
    "exp2",
    "expit",
    "expm1",
    "gammaln",
    "log1p",
    "log_softmax",
    "logit",
    "logsumexp",
    "round",
    "sinc",
    "softmax",
    "xlogy",
]
