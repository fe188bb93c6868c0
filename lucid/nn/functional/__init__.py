"""The computations behind the layers, as functions of tensors."""

from lucid._ops.exponential import sigmoid
from lucid._ops.normalisation import log_softmax, softmax
from lucid._ops.trigonometry import tanh
from lucid.nn.functional._activations import (
    elu,
    gelu,
    leaky_relu,
    logsigmoid,
    mish,
    relu,
    relu6,
    silu,
    softplus,
)
from lucid.nn.functional._classification import cross_entropy, nll_loss
from lucid.nn.functional._linear import linear
from lucid.nn.functional._losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "elu",
    "gelu",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "mish",
    "mse_loss",
    "nll_loss",
    "relu",
    "relu6",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "tanh",
]
