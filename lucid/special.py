"""Special functions, under the names of `torch.special`."""

import math

import mlx.core as mx

from lucid._core.api.decorators import op
from lucid._core.kernels import metal_math
from lucid._ops.pointwise.digamma_bessel import digamma, digamma as psi, i0
from lucid._ops.pointwise.elementwise import REAL_ANALYTIC, elementwise
from lucid._ops.pointwise.exponential import exp2, expm1, log1p, logit, sigmoid as expit, xlogy
from lucid._ops.pointwise.rounding import round
from lucid._ops.pointwise.special import erf, erfc, erfinv, lgamma as gammaln
from lucid._ops.pointwise.trigonometry import sinc
from lucid._ops.reductions.softmax import log_softmax, logsumexp, softmax
from lucid._ops.selection.fill_where import where
from lucid._tensor import Tensor

__all__ = [
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfinv",
    "exp2",
    "expit",
    "expm1",
    "gammaln",
    "i0",
    "log1p",
    "log_softmax",
    "logit",
    "logsumexp",
    "ndtr",
    "psi",
    "round",
    "sinc",
    "softmax",
    "xlog1py",
    "xlogy",
]


@op
def entr(input: Tensor) -> Tensor:
    """Return `-input * log(input)`, which is 0 at 0 and minus infinity below."""
    return where(input < 0, -math.inf, -xlogy(input, input))


@op
def ndtr(input: Tensor) -> Tensor:
    """Return the probability that a standard normal number is at most `input`."""
    return erfc(input * -math.sqrt(0.5)) / 2


@op
def xlog1py(input: Tensor | float, other: Tensor | float) -> Tensor:
    """Return `input * log1p(other)`, which is 0 where `input` is, unless `other` is NaN."""

    def kernel(x: mx.array, y: mx.array) -> mx.array:
        return x * metal_math.log1p(mx.where((x == 0) & ((y <= -1) | mx.isinf(y)), 0, y))

    return elementwise(REAL_ANALYTIC, kernel, input, other)
